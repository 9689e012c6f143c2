"""Ways to propose moves, and the race that gives the time to the one that does best."""

from dataclasses import dataclass

import numpy as np

from ... import tuning
from .tables import Tables

Score = tuple[float, float]


@dataclass(frozen=True)
class Style:
    name: str
    objective: float = 1.0  # what the objective counts for. At 0, only feasibility is sought.
    focus: float = 0.2  # the share of moves that start at something broken, if anything is
    recent: float = 0.5  # the share of variables that are drawn from those that changed lately
    persist: float = 0.5  # the chance that a move which is too dear goes on to one more change
    stiffness: float = 0.0  # if above 0, the most that an inequality weighs, in temperatures
    candidates: int = 1  # for a repair, of which the cheapest is taken
    partners: int = 0  # coupled variables that a move looks at, to go on when nothing is broken


# To refit these, change one and compare the gaps that benchmarks/constrained.py prints.
REPAIRS = Style("short repairs")
SINGLE = Style("single changes", recent=0.2, persist=0.0)
PRICED = Style("priced inequalities", focus=0.0, recent=0.8, stiffness=4.0)
CHAINS = Style("long chains", recent=0.3, persist=0.85, candidates=3, partners=16)
CONFLICTS = Style("conflicts first", objective=0.0, focus=0.99, recent=0.0, persist=0.0)
CONFLICT_CHAINS = Style("conflicts first, with repairs", objective=0.0, focus=0.9, recent=0.0)


def styles_for(tables: Tables) -> list[Style]:
    """Those that could differ on this problem. The first serves when there is no time to race."""
    rows = tables.rows[:-1]
    can_break = len(rows) or len(tables.clashes)
    has_inequalities = (np.isinf(rows["high"] - rows["low"]) & (rows["power"] == 0)).any()
    if not tables.objective_sizes.any():
        return [CONFLICT_CHAINS, CONFLICTS]
    if not can_break:
        return [SINGLE, CHAINS]
    return [REPAIRS, *[PRICED] * bool(has_inequalities), CHAINS, SINGLE, CONFLICT_CHAINS, CONFLICTS]


class Race:
    """In each round, every style that is left gets a cycle of the same length."""

    def __init__(self, styles: list[Style]) -> None:
        self._ranked, self._waiting = styles, styles[:1]  # a first cycle, to find the temperatures
        self._scores: dict[Style, Score] = {}
        self._losses = dict.fromkeys(styles, 0.0)

    @property
    def is_between_rounds(self) -> bool:
        return not self._waiting

    def next_style(self, share_spent: float) -> Style:
        if share_spent > tuning.RACE_ENDS:
            self._waiting, self._scores = [], {}
            return self._ranked[0]
        if not self._waiting:
            self._waiting = self._ranked[: None if share_spent < tuning.RACE_NARROWS else 2]
        return self._waiting.pop(0)

    def note(self, style: Style, score: Score) -> None:
        self._scores[style] = score
        if self._waiting:
            return
        ran, self._scores = self._scores, {}
        if len(ran) > 1:
            # One round is partly luck, so the shorter ones before it count too, for less.
            for each, own in ran.items():
                self._losses[each] = 0.6 * self._losses[each] + sum(s < own for s in ran.values())
            self._ranked = sorted(ran, key=self._losses.__getitem__)
        # Once a style that minds the objective finds feasible states, the others have no use.
        if any(style.objective and not score[0] for style, score in ran.items()):
            self._ranked = [style for style in self._ranked if style.objective]
