"""Searches over a net's policy and value. They need only NumPy, as a submission holds them.

`tree` is for games in which one seat moves at a time and chance has no part, and `rollouts` for
all others. Both take `fork` and `evaluate`:

- `fork(roots)` gives a copy of each of these root positions, with `acting`, `observe(slots)`,
  `step(actions)` and `outcomes()`. Setting a row of `acting` to false leaves that copy behind.
  `eliminates` says that a seat which does not act is out, and that outcomes sum to 0.
- `evaluate(parts)` gives logits and values for a list of batches of observations.
"""
