"""From an objective to a simpler one that has the same best states."""
