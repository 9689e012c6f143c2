"""Search for simultaneous moves and for chance: each move is tried in many short, sampled futures.

A tree would let one seat answer a move that it cannot have seen. Here every other seat draws from
the net's policy, blind to the move on trial. All of a seat's moves meet the same draws, so that a
few futures tell them apart.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

STEPS = 8  # the length of a future
TRUST = 0.9  # each step's value counts this much of the one before; the last takes the rest
MOVES = 8  # the most moves on trial, the likeliest first
UNLIKELY = -7.0  # the logarithm of the chance below which a move is not tried
DOUBT = 0.04  # the weight of the net's policy against the mean value of a single future


def log_chances(logits: Any, legal: Any) -> Any:
    logits = np.where(legal, logits, -np.inf)
    logits = logits - logits.max(axis=1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


def look_ahead(
    fork: Any,
    evaluate: Any,
    seats: Any,
    simulations: int,
    random: np.random.Generator,
    at_once: int = 1024,
    go_on: Callable[[], bool] = lambda: True,
) -> tuple[Any, Any, Any]:
    """For the seat of each root: the action to play, the improved policy and the value.

    Each root gets up to `simulations` futures, about `at_once` of all roots' in a batch.
    """
    roots = np.arange(len(seats))
    positions = fork(roots)
    seen, legal = positions.observe(roots * positions.acting.shape[1] + seats)
    logits, values = evaluate([seen])
    logs = log_chances(logits, legal)
    on_trial = logs >= np.sort(logs, axis=1)[:, -MOVES:][:, :1].clip(min=UNLIKELY)
    on_trial &= np.cumsum(on_trial, axis=1) <= MOVES
    on_trial &= on_trial.sum(axis=1, keepdims=True) > 1
    tried, actions = np.nonzero(on_trial)
    totals, done = np.zeros(len(tried)), 0
    wanted = -(-simulations // min(MOVES, logs.shape[1])) if len(tried) else 0
    while done < wanted and go_on():
        count = min(wanted - done, max(1, at_once // len(tried)))
        rows = tried.repeat(count)
        same_draws = np.unique(rows * count + np.arange(len(rows)) % count, return_inverse=True)[1]
        futures = fork(rows), evaluate, seats[rows], actions.repeat(count), same_draws, random
        totals += play_futures(*futures).reshape(-1, count).sum(axis=1)
        done += count
    means = np.repeat(values[:, None], logs.shape[1], axis=1)
    if done:
        means[tried, actions] = totals / done
        logs[~on_trial & on_trial.any(axis=1, keepdims=True)] = -np.inf
    improved = np.exp(log_chances(logs + means * max(done, 1) ** 0.5 / DOUBT, True))
    return improved.argmax(axis=1), improved, (improved * means).sum(axis=1)


def play_futures(
    positions: Any, evaluate: Any, seats: Any, first: Any, same_draws: Any, random: Any
) -> Any:
    """What each future is worth to its seat, which begins with the action `first`."""
    rows, width = np.arange(len(seats)), positions.acting.shape[1]
    worth, weight = np.zeros(len(seats)), 1.0
    for step in range(STEPS + 1):
        acting = positions.acting.copy()
        slots = np.flatnonzero(acting)
        known = ~acting if positions.eliminates else ~acting.any(axis=1, keepdims=True)
        values = np.zeros(acting.shape)
        if known.any():
            values += np.where(known, np.nan_to_num(positions.outcomes()), 0)
        if len(slots):
            seen, legal = positions.observe(slots)
            logits, predicted = evaluate([seen])
            values.put(slots, predicted)
            # The net speaks only for seats that move, and those that wait are taken to make the
            # sum 0. Among survivors the sum is 0, which evens out the errors of their values.
            sharing = acting if positions.eliminates else ~acting & ~known
            values -= sharing * (values.sum(axis=1) / sharing.sum(axis=1).clip(min=1))[:, None]
        if step == STEPS or not len(slots):
            break
        if step:
            worth += weight * (1 - TRUST) * values[rows, seats]
            weight *= TRUST
        noise = random.gumbel(size=(same_draws.max() + 1, width, logits.shape[1]))
        games, movers = np.divmod(slots, width)
        # The searching seat will search again, so it plays closer to its best than the others.
        noise = noise[same_draws[games], movers] * np.where(movers == seats[games], 0.5, 1)[:, None]
        actions = np.zeros(acting.shape, np.int64)
        actions.put(slots, np.where(legal, logits + noise, -np.inf).argmax(axis=1))
        if step == 0:
            actions[rows, seats] = first
        positions.step(actions)
    return worth + weight * values[rows, seats]
