"""Payoff tables and ratings."""

import itertools
from dataclasses import dataclass, field, replace

import numpy as np

from ..._support.progress import progress_bar
from ..agents import Agent
from ..common import Array, seeded
from ..playing.play import Matches
from ..playing.scores import Score, pairwise, score_of_side


@dataclass(frozen=True)
class Payoff:
    """The results of every pair of players against each other. `payoff` gives one.

    Parameters
    ----------
    names : list of str
        The players, in the order of the rows and columns.
    wins : ndarray, [i, j]
        How often i finished above j, weighted by the stakes, ties counting half.
    outcomes : ndarray, [i, j], optional
        The mean outcome of i against j.
    repeats : ndarray, [i, j], optional
        How often each of their games was played if nothing ever varied, or else 1.
    pairs : dict, optional
        The `Score`, with its interval, of each name against each other, by the two names.

    See Also
    --------
    research_lib.plots.payoff_table, research_lib.plots.ratings

    Examples
    --------
    >>> import numpy as np
    >>> from research_lib import selfplay
    >>> table = selfplay.Payoff(["old", "new"], np.array([[0.0, 25], [75, 0]]))
    >>> table.scores.tolist(), round(table.ratings["new"])
    ([[0.5, 0.25], [0.75, 0.5]], 94)
    """

    names: list[str]
    wins: Array
    outcomes: Array | None = None
    repeats: Array | None = None
    pairs: dict[tuple[str, str], Score] | None = field(default=None, repr=False)

    @property
    def scores(self) -> Array:
        """The win rate of i against j, as an array [i, j]."""
        meetings = self.wins + self.wins.T
        return np.divide(self.wins, meetings, out=np.full(meetings.shape, 0.5), where=meetings > 0)

    @property
    def ratings(self) -> dict[str, float]:
        """Bradley–Terry strengths on the Elo scale, with the mean 0."""
        import choix

        wins = self.wins if self.repeats is None else self.wins / self.repeats
        # Half a win each way keeps the rating of an unbeaten agent finite.
        wins = wins + (1 - np.eye(len(self.names))) / 2
        strengths = choix.ilsr_pairwise_dense(wins, max_iter=10_000)
        return dict(zip(self.names, (strengths * 400 / np.log(10)).tolist(), strict=True))


def rating_margins(table: Payoff) -> Array:
    """Half the width of each rating's 95% interval, from the curvature of the likelihood."""
    games, ratings = np.zeros(table.wins.shape), np.array(list(table.ratings.values()))
    for both, score in (table.pairs or {}).items():
        games[tuple(map(table.names.index, both))] = score.independent
    per_strength = 400 / np.log(10)
    chances = 1 / (1 + np.exp((ratings - ratings[:, None]) / per_strength))
    information = (games + 1) * chances * (1 - chances)
    curvature = np.diag(information.sum(axis=1)) - information
    return 1.96 * per_strength * np.sqrt(np.linalg.pinv(curvature, rcond=1e-12).diagonal())


def _even_layouts(seats: int, most: int) -> Array:
    """[layout, seat]: the ways to share the seats between two players."""
    halves = itertools.combinations(range(seats), seats // 2)
    layouts = np.array([np.isin(range(seats), h) for h in itertools.islice(halves, most)])
    if seats % 2:  # each has the larger half in turn
        layouts = np.stack([layouts, ~layouts], axis=1).reshape(-1, seats)
    return layouts


def leads(matches: Matches, first: Agent, second: Agent) -> Array:
    """For each deal, half the gap between the mean outcomes of their seats.

    A deal is played twice from one seed, with the seats exchanged, so that much luck cancels.
    """
    deals, seed, gaps = -(-matches.games // 2), int(matches.random.integers(2**63)), []
    layouts = _even_layouts(matches.game.seats, deals)
    for pair in [first, second], [second, first]:
        with seeded(seed) as random:
            once = replace(matches, games=deals, random=random)
            outcomes, seating, _ = once.play(pair, layouts, np.ones_like(layouts))
        gaps.append(
            outcomes.mean(axis=1, where=seating == 0) - outcomes.mean(axis=1, where=seating == 1)
        )
    counted = min(map(len, gaps))  # a game may have been discarded
    return (gaps[0][:counted] - gaps[1][:counted]) / 4


def round_robin(matches: Matches, names: list[str], agents: list[Agent]) -> Payoff:
    seats, games = matches.game.seats, matches.games
    if len(set(names)) < max(len(names), 2) or seats < 2:
        raise ValueError("a payoff table needs two seats, and two or more different players")
    layouts = _even_layouts(seats, games)
    wins, means = np.zeros((2, len(names), len(names)))
    repeats, everyone = np.ones_like(wins), np.ones_like(layouts)
    pairs, meetings = {}, list(itertools.combinations(range(len(names)), 2))
    for i, j in progress_bar("playing pairs", meetings, delay=5):
        outcomes, seating, independent = matches.play([agents[i], agents[j]], layouts, everyone)
        if len(outcomes):
            won, comparisons = pairwise(outcomes, seating, 2)
            wins[np.ix_([i, j], [i, j])] += won * (comparisons[0, 1] / won.sum())
            means[i, j], means[j, i] = (outcomes[seating == k].mean() for k in (0, 1))
            repeats[i, j] = repeats[j, i] = len(outcomes) / independent
            for side, both in enumerate([(names[i], names[j]), (names[j], names[i])]):
                pairs[both] = score_of_side(outcomes, seating == side, independent)
    return Payoff(names, wins, means, repeats, pairs)
