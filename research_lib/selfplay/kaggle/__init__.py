"""From Kaggle's replays to a warm start, and from a run to a submission."""
