"""Games between agents, in batches: for samples to learn from, for scores, or to watch."""
