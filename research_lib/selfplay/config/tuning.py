"""Constants that only measurement can settle, each with how to refit it.

A game's own are in its `defaults`, and are refitted as `GAME_DEFAULTS` is.
"""

from typing import Any

# For the settings that a Config leaves at None and the game's `defaults` do not give. To refit
# the numbers, train several games for the same time with each candidate, and compare `evaluate`.
GAME_DEFAULTS: dict[str, Any] = {
    "opponents": (),
    "eval_opponents": ("random",),
    "games_per_epoch": 256,
    "batch_size": 512,
    "entropy": 0.05,
    "exploiters": 0,
    "simulations": 0,
}

# For the contests of OpenSpiel, PettingZoo and Kaggle. With less entropy, self-play narrows to a
# few lines of play, and a league's members grow alike.
CONTEST_ENTROPY = 0.12
# For games that step in Python, beside which more updates cost little.
SLOW_GAME_BATCH = 128

# How far an update may move an action's probability, and the longest gradient. To refit, compare
# the scores of `benchmarks/selfplay.py targets`.
PPO_CLIP = 0.2
MAX_GRADIENT = 1.0

# The comparisons behind a win rate in the pool. Older ones fade, as the learner improves. To
# refit, compare "prioritised" in `benchmarks/strength.py pools`.
COMPARISONS_REMEMBERED = 500

# The league. Exploiters get this share of the games, and start again from the learner's weights
# after so many snapshots. The payoff table gets this many games for each game of training. To
# refit, compare the exploitability in `benchmarks/strength.py poker`.
EXPLOITED_SHARE = 0.33
EXPLOITER_SNAPSHOTS = 2
TABLE_SHARE = 1.0

# Training with search. A game opens at random, and each step goes on doing so with this chance. A
# sample is learned from this often in a pass, as it took far longer to make. To refit, compare
# `benchmarks/strength.py connectx`.
OPENING_GOES_ON = 0.8
SEARCH_REUSE = 4

# Evaluation plays this many games side by side. To refit, time `evaluate` with 10,000 games, and
# take the smallest that is no slower.
GAMES_AT_ONCE = 1024

# The value's loss counts for a tenth in imitation, as a few thousand outcomes are soon learned by
# heart. To refit either, compare the `accuracy` that `imitate` gives on held-out games.
IMITATION_BATCH = 256
IMITATION_VALUE_DIVISOR = 10
