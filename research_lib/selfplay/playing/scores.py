"""From the outcomes of games to scores and their intervals.

A *comparison* is between two seats of one game. Its *stake* is half the gap between their outcomes,
so that 1 against -1 has the stake 1. A score is the share of the stakes that a player won.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..common import Array

_Z = 1.959964  # for 95% intervals


class Interval(NamedTuple):
    mean: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{self.mean:+.3f} ({self.low:+.3f} to {self.high:+.3f})"


class _ScoreFields(NamedTuple):
    mean: float
    low: float
    high: float
    games: int


class Score(_ScoreFields):
    """The share of opponents that a player beat, with its 95% interval. `evaluate` gives these.

    Ties count half. Where a game's outcomes are more than a ranking, each comparison is weighted
    by the gap between them. A score unpacks as ``(mean, low, high, games)``.

    Parameters
    ----------
    mean : float
        From 0 to 1. Equal players score 0.5.
    low, high : float
        The ends of the interval.
    games : int
        How many were played.

    Attributes
    ----------
    outcome : tuple or None
        The ``mean``, ``low`` and ``high`` of the player's outcome, in the game's own units.
    independent : int or None
        The games that the intervals count: one for each seat, if nothing ever varied.

    Examples
    --------
    >>> from research_lib import selfplay
    >>> print(selfplay.Score.of([1] * 7 + [0.5, 0, 0]))
    0.750 (0.442 to 0.919)
    """

    outcome: Interval | None = None
    independent: int | None = None

    @classmethod
    def of(cls, scores: Sequence[float] | Array) -> "Score":
        """The mean of your own games, with Wilson's interval, which errs wide if there are ties.

        Parameters
        ----------
        scores : array_like
            One for each independent game, from 0 to 1.
        """
        mean = float(np.mean(scores))
        return cls(mean, *_wilson(mean, len(scores)), len(scores))

    def __str__(self) -> str:
        text = f"{self.mean:.3f} ({self.low:.3f} to {self.high:.3f})"
        if self.outcome and abs(self.outcome.mean - (2 * self.mean - 1)) > 1e-6:
            text += f", mean outcome {self.outcome}"
        if self.independent and self.independent < self.games:
            text += f", only {self.independent} distinct game{'s' * (self.independent > 1)}"
        return text


def score_of(outcomes: Array, independent: int) -> Score:
    """From outcomes[game, seat], with the player in seat 0."""
    own = outcomes[:, 0]
    if outcomes.shape[1] == 1:
        staked = np.maximum(abs(own), 1)
        won = (own + staked) / 2
    else:
        gaps = own[:, None] - outcomes[:, 1:]
        stakes = _stakes(outcomes)(gaps)
        staked, won = stakes.mean(axis=1), (stakes * (np.sign(gaps) + 1) / 2).mean(axis=1)
    score = Score(*_share(won, staked, independent), len(own))
    score.outcome = _mean_outcome(own, max(1.0, float(abs(outcomes).max())), independent)
    score.independent = independent
    return score


def score_of_side(outcomes: Array, own: Array, independent: int) -> Score:
    """Of the player in the seats where own[game, seat] is true, against one in all the others."""
    gaps, meets = outcomes[:, :, None] - outcomes[:, None], own[:, :, None] & ~own[:, None]
    stakes = _stakes(outcomes)(gaps)
    won, staked = (
        x.mean(axis=(1, 2), where=meets) for x in (stakes * (np.sign(gaps) + 1) / 2, stakes)
    )
    score = Score(*_share(won, staked, independent), len(own))
    score.independent = independent
    return score


def pairwise(outcomes: Array, seating: Array, agents: int) -> tuple[Array, Array]:
    """[i, j]: the stakes that agent i won from agent j, and the number of their comparisons."""
    counted = ~np.isnan(outcomes).any(axis=1)
    outcomes, seating = outcomes[counted], seating[counted]
    won, comparisons = np.zeros((2, agents, agents))
    stakes = _stakes(outcomes)
    for seat in range(seating.shape[1]):
        gaps, pairs = outcomes[:, [seat]] - outcomes, (seating[:, [seat]], seating)
        np.add.at(won, pairs, stakes(gaps) * (np.sign(gaps) + 1) / 2)
        np.add.at(comparisons, pairs, 1)
    others = 1 - np.eye(agents)
    return won * others, comparisons * others


def _stakes(outcomes: Array) -> Callable[[Array], Array]:
    """Gives the stake for each gap. In games that only rank the seats, all are the same."""
    if not (spreads := np.ptp(outcomes, axis=1)).any():
        return np.ones_like
    places = sum(np.sign(outcomes - other[:, None]) for other in outcomes.T)
    gaps = outcomes - outcomes.mean(axis=1, keepdims=True)
    per_place = abs(gaps).sum() / np.abs(places).sum()
    if np.allclose(gaps / per_place, places, rtol=0, atol=0.05):  # a third may be written 0.33
        if np.isin(outcomes, (-1, 0, 1)).all():  # 1, to match a batch with only draws
            return np.ones_like
        stake = float(f"{per_place * (outcomes.shape[1] - 1):.6g}")
        return lambda gaps: np.full(gaps.shape, stake)
    of_a_tie = spreads[spreads > 0].mean()
    return lambda gaps: np.where(gaps == 0, of_a_tie, abs(gaps)) / 2


def _wilson(mean: float, games: float) -> tuple[float, float]:
    pull = _Z**2 / games
    centre = (mean + pull / 2) / (1 + pull)
    half = math.sqrt(pull * mean * (1 - mean) + pull**2 / 4) / (1 + pull)
    return min(max(centre - half, 0), mean), max(min(centre + half, 1), mean)


def _share(won: Array, staked: Array, independent: int) -> Interval:
    """Wilson's interval, for as many equal games as would vary as much as these unequal ones."""
    won, staked = won / staked.max(), staked / staked.max()
    mean, total = float(won.sum() / staked.sum()), float(staked.mean() * independent)
    # The size of a typical win and loss. One imagined game of the largest stake joins each.
    win, loss = (
        float(((part * staked).mean() * independent + 1) / (part.mean() * independent + 1))
        for part in (won, staked - won)
    )
    low = high = mean
    for _ in range(20):  # the variance at each end depends on where that end is
        low = _wilson(mean, total / (win + low * (loss - win)))[0]
        high = _wilson(mean, total / (win + high * (loss - win)))[1]
    return Interval(mean, low, high)


def _mean_outcome(own: Array, largest: float, independent: int) -> Interval:
    """Agresti and Coull's interval: imagined games at both extremes allow for rare ones."""
    mean, games = float(own.mean()), independent + _Z**2
    centre = mean / largest * independent / games
    square = (np.mean((own / largest) ** 2) * independent + _Z**2) / games
    half = _Z * math.sqrt((square - centre**2) / games)
    low, high = (np.clip([centre - half, centre + half], -1, 1) * largest).tolist()
    return Interval(mean, min(low, mean), max(high, mean))
