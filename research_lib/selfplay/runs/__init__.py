"""A run: its folder, the loop that trains it, and measuring its agents."""
