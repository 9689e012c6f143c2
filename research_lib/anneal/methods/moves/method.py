"""The cycles of the search: each anneals in one style, and then refines the best state."""

from dataclasses import asdict
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....compute import KernelDevice
from ... import tuning
from ...model.constrained import QuadraticProgram
from ...model.constraints import Reals
from ...model.problem import Values
from ...model.result import counted
from ...search.budget import Budget
from ...search.cycles import STAGES, CyclicMethod
from ...search.start import Start
from ...transforms.structure import Structure
from .first_states import first_states
from .replicas import SETTINGS, Replicas
from .styles import Race, Style, styles_for
from .tables import Tables
from .temperatures import Temperatures

_SETTLING = 0.05  # the share of a cycle's end in which weights only rise, so that it ends feasible
_FASTEST_CHANGE = 0.4  # of a weight, in a sweep


class MoveSearch(CyclicMethod):
    def __init__(
        self,
        problem: QuadraticProgram,
        structure: Structure,
        device: KernelDevice,
        start: Start,
        budget: Budget,
        conflict_price: float = 0.0,
    ) -> None:
        """With a `conflict_price`, what is broken stands for the objective, and is feasible."""
        self._conflict_price = conflict_price
        tables, count = Tables(problem, structure), start.replicas or 1
        self._n, self._offset = problem.n, problem.sign * problem.offset
        self._budget, self._is_warm = budget, start.given is not None
        self._found, self._movable = _describe(tables, structure), len(tables.movable)
        styles, sizes = styles_for(tables), tables.objective_sizes
        self._race, self._usual = Race(styles), styles[0]
        self._temperatures = Temperatures(sizes)
        self._largest_size = sizes.max(initial=0)
        self._style = self._entrant = styles[0]
        self.description, self._is_refining = self._found, False
        self._progress: float | None = None  # None until the cycle's first sweep
        self._settings, self._rate = np.zeros(1, SETTINGS), _FASTEST_CHANGE
        self._sweeps_before = self._uphill = self._sweeps = 0

        self._replicas = Replicas(tables, device, count, start.stream)
        began = perf_counter()
        self._replicas.compile()
        budget.timings["compile"] += perf_counter() - began
        random = np.random.default_rng([start.stream, 1])
        self._draw = partial(first_states, tables, structure.grids, count, random)
        self._replicas.start(self._draw(start.given), self._settings)

    def is_next_cycle_longer(self) -> bool:
        return self._race.is_between_rounds

    def begin_cycle(self) -> None:
        if self._progress is not None:
            self._end_stage()
            if not self._is_refining:
                self._note_score()
        sweeps = self._sweeps - self._sweeps_before or self._budget.sweeps or STAGES
        rate = tuning.WEIGHT_CHANGE_PER_CYCLE / sweeps
        self._rate = float(np.clip(rate, tuning.SLOWEST_WEIGHT_CHANGE, _FASTEST_CHANGE))
        self._entrant = self._race.next_style(self._budget.share_spent)
        self._record = (np.inf, np.inf), 0.0
        self.description = f"{self._entrant.name}, {self._found}"
        self._progress, self._is_refining, self._sweeps_before = None, False, self._sweeps
        # A state that the user gave, or that ignored the objective, has the most to gain.
        has_far_to_go = self._is_warm or self._entrant.objective != self._usual.objective
        self._refines_from = 0.5 if has_far_to_go else 0.9

    def advance(self, progress: float, sweeps: int, temperature: float | None) -> None:
        if progress != self._progress:
            self._begin_stage(progress, temperature)
        self._replicas.advance(sweeps, self._settings)

    def _begin_stage(self, progress: float, given: float | None) -> None:
        is_first, states = self._progress is None, None
        if not is_first:
            self._end_stage()
        turn = self._refines_from if given is None else 2.0
        if is_first:
            self._take_style(self._entrant if given is None else self._usual)
            # Later cycles start afresh, so that no style wins by a state that it was left.
            states = self._draw(None) if self._sweeps and given is None else self._replicas.states()
        if progress > turn and not self._is_refining:
            if not is_first:
                self._note_score()
            if not self._style.objective:
                self._take_style(self._usual)
            self._is_refining, states = True, self._replicas.best_states()
        self._progress = progress

        # Refining repeats the cooler half of the temperatures.
        share = (progress - turn) / (1 - turn) if self._is_refining else progress / min(turn, 1)
        place = (1 + share) / 2 if self._is_refining else share
        temperature = self._hot * (self._cold / self._hot) ** place
        self._settings = self._settings_at(share, temperature if given is None else given)
        if states is not None:
            self._replicas.start(states, self._settings)

    def _take_style(self, style: Style) -> None:
        self._style, (self._hot, self._cold) = style, self._temperatures.ends(style)

    def _settings_at(self, share: float, temperature: float) -> NDArray[Any]:
        values = asdict(self._style) | {"temperature": temperature}
        if not self._style.objective:
            values |= {"rise": tuning.CONFLICT_RISE, "fall": 0, "first_scale": 1}
        else:
            # A state to refine must not melt before its weights have fallen to what it needs.
            scale = 2 * self._largest_size if self._is_refining else 3 * self._hot
            rate = max(self._rate, 0.1) if share < _SETTLING else self._rate
            values |= {"rise": rate, "fall": rate, "first_scale": max(scale, 3 * temperature)}
        if share > 1 - _SETTLING:
            values |= {"rise": min(4 * self._rate, _FASTEST_CHANGE), "fall": 0, "stiffness": 0}
            values |= {"focus": max(self._style.focus, 0.5), "temperature": temperature / 4}
        self._is_measured = (
            self._style.objective and not self._is_refining and share <= 1 - _SETTLING
        )
        return np.array([tuple(values[name] for name in SETTINGS.names or ())], SETTINGS)

    def _end_stage(self) -> None:
        counters = self._replicas.counters()
        uphill, sweeps = int(counters["uphill"].sum()), int(counters["sweeps"][0])
        proposed = (sweeps - self._sweeps) * self._movable * len(counters)
        if self._is_measured:
            temperature = float(self._settings["temperature"][0])
            self._temperatures.note_stage(self._style, temperature, uphill - self._uphill, proposed)
            if (
                score := min(counters[["cycle_violation", "cycle_energy"]].tolist())
            ) < self._record[0]:
                self._record = score, temperature
        self._uphill, self._sweeps = uphill, sweeps

    def _note_score(self) -> None:
        counters = self._replicas.counters()
        score = counters["cycle_violation"].mean(), counters["cycle_energy"].mean()
        self._race.note(self._entrant, score)
        if self._record[1]:
            self._temperatures.note_record(self._entrant, self._record[1])

    def best_scores(self) -> Reals:
        counters = self._replicas.counters()
        violation, energy = counters["best_violation"], counters["best_energy"] + self._offset
        if self._conflict_price:
            violation, energy = 0 * violation, energy + self._conflict_price * violation
        return np.column_stack([violation, energy])

    def best_states(self) -> Values:
        return self._replicas.best_states()[:, : self._n]

    def states(self) -> Values:
        return self._replicas.states()[:, : self._n]


def _describe(tables: Tables, structure: Structure) -> str:
    in_grids = sum(map(len, structure.grids))
    counts = {
        "permutation": len(structure.grids),
        "one-hot group": int((structure.counts == 1).sum()) - in_grids,
        "cardinality constraint": int((structure.counts > 1).sum()),
    }
    kept = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    weighed = counted(len(tables.rows) - 1 + len(tables.clashes) // 2, "constraint")
    return f"keeping {kept}, and weighing {weighed}" if kept else f"weighing {weighed}"
