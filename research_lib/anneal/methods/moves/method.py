"""The cycles of the search: each anneals in one style, and then refines the best state."""

from dataclasses import asdict
from functools import partial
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
from .replicas import LONGEST_SWEEP, SETTINGS, Replicas
from .styles import Race, styles_for
from .tables import Tables
from .temperatures import Temperatures, Watch

_SETTLING = 0.05  # the share at an anneal's end in which weights only rise, to end feasible
_FASTEST_CHANGE = 0.4  # of a weight, in a sweep


class MoveSearch(CyclicMethod):
    """With a `conflict_price`, what is broken stands for the objective, and is feasible."""

    def __init__(
        self,
        problem: QuadraticProgram,
        structure: Structure,
        device: KernelDevice,
        start: Start,
        budget: Budget,
        conflict_price: float = 0.0,
    ) -> None:
        tables, count = Tables(problem, structure), start.replicas or 1
        self._n, self._offset = problem.n, problem.sign * problem.offset
        self._budget, self._conflict_price = budget, conflict_price
        self._is_warm = start.given is not None
        self.description = self._found = _describe(tables, structure)
        self.shortest_cycle = STAGES * max(1, len(tables.movable) // LONGEST_SWEEP)
        self._most_broken = int(tuning.MOST_BROKEN * len(tables.movable) ** 0.5) + 10
        styles = styles_for(tables)
        self._race, self._usual = Race(styles), styles[0]
        self._temperatures = Temperatures(tables.objective_sizes)
        self._largest_size = tables.objective_sizes.max()
        self._watch: Watch | None = None
        self._adopted: Values | None = None
        self._progress: float | None = None  # None until the cycle's first sweep
        self._settings, self._sweeps_before = np.zeros(1, SETTINGS), 0

        self._replicas = Replicas(tables, device, count, start.stream)
        with budget.compiling():
            self._replicas.compile()
        random = np.random.default_rng([start.stream, 1])
        self._draw = partial(first_states, tables, structure.grids, count, random)
        # With no state given, that of all zeros is worth a look: it is often feasible.
        given = np.where(problem.is_spin, 1, 0) if start.given is None else start.given
        self._replicas.start(self._draw(given), self._settings)

    def is_next_cycle_longer(self) -> bool:
        return self._race.is_between_rounds

    def begin_cycle(self) -> None:
        self._end_anneal()
        done = self._budget.sweeps_done
        self._expected_sweeps = max(
            STAGES, self.shortest_cycle // 3, done - self._sweeps_before or self._budget.sweeps or 0
        )
        self._style = self._race.next_style(self._budget.share_spent)
        self.description = f"{self._style.name}, {self._found}"
        self._progress, self._is_refining, self._sweeps_before = None, False, done

    def advance(self, progress: float, sweeps: int, temperature: float | None) -> None:
        if progress != self._progress:
            self._begin_stage(progress, temperature)
            self._progress = progress
        self._replicas.advance(sweeps, self._settings)

    def adopt(self, state: Values) -> None:
        self._adopted = state

    def _begin_stage(self, progress: float, given: float | None) -> None:
        # A state that the user gave, or that ignored the objective, has the most to gain.
        has_far_to_go = self._is_warm or self._style.objective != self._usual.objective
        turn = 1.0 if given is not None else 0.5 if has_far_to_go else 0.9
        states = None
        if progress > turn and not self._is_refining:
            self._end_anneal()
            self._is_refining, states = True, self._replicas.best_states()
            if self._adopted is not None:
                states[0], self._adopted = self._draw(self._adopted)[0], None
            self._style = self._style if self._style.objective else self._usual
            hot, cold = self._temperatures.ends(self._style)
            self._ends = np.sqrt(hot * cold), cold
        elif self._progress is None:
            # Later cycles start afresh, so that no style wins by a state that it was left.
            is_later = self._sweeps_before and given is None
            states = self._draw(None) if is_later else self._replicas.states()
            self._ends = self._temperatures.ends(self._style)
            if given is None:
                self._watch = Watch(self._style, self._temperatures)
        share = (progress - turn) / (1 - turn) if self._is_refining else progress / turn
        self._settings = self._settings_at(share, given)
        if states is not None:
            self._replicas.start(states, self._settings)
        if self._watch is not None:
            temperature = float(self._settings["temperature"][0]) * (share <= 1 - _SETTLING)
            self._watch.begin_stage(temperature, self._replicas.counters())

    def _settings_at(self, share: float, given: float | None) -> NDArray[Any]:
        style, (hot, cold) = self._style, self._ends
        temperature = hot * (cold / hot) ** share
        if not style.objective:  # a user's temperature is in the units of the objective
            values = {"rise": tuning.CONFLICT_RISE, "fall": 0, "first_scale": 1}
            values["most_broken"] = 2**31 - 1
        else:
            temperature = temperature if given is None else given
            # Weights that swing stir the state as heat does, so they calm down as it cools.
            rate = tuning.WEIGHT_CHANGE_PER_CYCLE / self._expected_sweeps
            rate = max(rate, tuning.SLOWEST_WEIGHT_CHANGE)
            rate *= tuning.LAST_WEIGHT_CHANGE ** (share - 0.5)
            rate = max(rate, 0.1) if share < _SETTLING else rate  # to leave the first weights soon
            # A state to refine must not melt before its weights have fallen to what it needs.
            is_refined = self._is_refining or (self._is_warm and given is not None)
            scale = max(2 * self._largest_size if is_refined else 3 * hot, 3 * temperature)
            values = {"rise": min(rate, _FASTEST_CHANGE), "first_scale": scale}
            values |= {"fall": values["rise"], "most_broken": self._most_broken}
        if share > 1 - _SETTLING:
            temperature /= 4 if given is None else 1
            values |= {"rise": min(8 * values["rise"], _FASTEST_CHANGE), "fall": 0, "stiffness": 0}
            values |= {"focus": max(style.focus, 0.5), "most_broken": values["most_broken"] // 16}
        values = asdict(style) | values | {"temperature": temperature}
        return np.array([tuple(values[name] for name in SETTINGS.names or ())], SETTINGS)

    def _end_anneal(self) -> None:
        if self._watch is not None:
            self._race.note(self._watch.style, self._watch.end(self._replicas.counters()))
        self._watch = None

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
