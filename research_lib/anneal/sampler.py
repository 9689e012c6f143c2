"""The solver as a dimod sampler."""

import inspect
import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

import numpy as np

from .._support.checks import WrongTypeError, whole_number
from .._support.extras import need
from ..compute import Device
from .devices import faster_device
from .methods.metropolis.annealing import Annealing
from .methods.metropolis.small import SmallAnneal, Terms, cpu_for
from .model.build import from_dimod
from .model.constrained import QuadraticProgram
from .model.cqm import is_cqm
from .model.result import Result
from .ocean import SPACINGS, Betas, check_betas, check_rule
from .run import run
from .search.budget import Budget
from .search.start import Start, check_replicas, check_seed
from .solver import solve

if TYPE_CHECKING:
    import dimod
else:
    dimod = need("dimod", extra="dimod")

_MOST_READS_BETWEEN_CALLS = 64  # of an interrupt_function


class Sampler(dimod.Sampler):  # type: ignore[misc]
    """The annealer as a dimod sampler. It needs the ``dimod`` extra.

    It stands in for ``dwave.samplers.SimulatedAnnealingSampler``, and `sample` takes all its
    parameters. ``sample_qubo``, ``sample_ising`` and dimod's composites work as they do there.
    `sample_cqm` takes constraints, as ``dwave.system.LeapHybridCQMSampler`` does.

    Examples
    --------
    >>> from research_lib import anneal
    >>> samples = anneal.Sampler().sample_ising({"a": 1}, {("a", "b"): 2}, num_reads=10, seed=0)
    >>> float(samples.first.energy), int(samples.first.sample["b"])
    (-3.0, 1)
    """

    @property
    def properties(self) -> dict[str, Any]:
        """The choices that `parameters` refers to."""
        return {"beta_schedule_options": SPACINGS}

    @property
    def parameters(self) -> dict[str, list[str]]:
        """The keywords of `sample`, each with the `properties` that bear on it."""
        names = list(inspect.signature(Sampler.sample).parameters)[2:-1]
        return {name: [] for name in names} | {"beta_schedule_type": ["beta_schedule_options"]}

    def sample(
        self,
        bqm: Any,
        beta_range: tuple[float, float] | None = None,
        num_reads: int | None = None,
        num_sweeps: int | None = None,
        num_sweeps_per_beta: int = 1,
        beta_schedule_type: str = "geometric",
        seed: int | None = None,
        interrupt_function: Callable[[], Any] | None = None,
        beta_schedule: Any = None,
        initial_states: Any = None,
        initial_states_generator: str = "random",
        randomize_order: bool = False,
        proposal_acceptance_criteria: str = "Metropolis",
        *,
        time_limit: float | None = None,
        target: float | None = None,
        device: str = "auto",
        **kwargs: Any,
    ) -> Any:
        """Anneal independent replicas of a model, one for each read.

        A read is its replica's best state. With a `beta_range` or a `beta_schedule` it is the
        replica's last state, as in Ocean, so that a fixed beta gives thermal samples.

        Parameters
        ----------
        bqm : dimod.BinaryQuadraticModel
            The model.
        beta_range : pair of floats, optional
            The first and the last inverse temperature. By default they are derived from the model.
        num_reads : int, optional
            The default is 1, or one for each initial state, or with `time_limit` enough to fill
            the device.
        num_sweeps : int, optional
            Of each read. The default is 1,000, or with `time_limit` as many as fit.
        num_sweeps_per_beta : int, default 1
            It must divide `num_sweeps`.
        beta_schedule_type : {"geometric", "linear", "custom"}
            How the betas are spaced. "custom" takes them from `beta_schedule`.
        seed : int, optional
            By default a fresh one, which ``info["seed"]`` records.
        interrupt_function : callable, optional
            Called after each read. Sampling stops once it returns True.
        beta_schedule : list of floats, optional
            Every beta, in order.
        initial_states : samples-like, optional
            Where the reads start.
        initial_states_generator : {"random", "tile", "none"}
            How to make up too few initial states.
        randomize_order : bool, default False
            Whether each proposal draws its variable, in place of a fixed order.
        proposal_acceptance_criteria : {"Metropolis", "Gibbs"}
            The rule by which a flip is accepted.
        time_limit, target, device
            As for `solve`.
        **kwargs
            Ignored, with dimod's warning.

        Returns
        -------
        dimod.SampleSet
            A row for each read.

        Raises
        ------
        KeyboardInterrupt
            At Ctrl-C. Its ``samples`` are the best states so far.
        """
        began_ns, is_timed = perf_counter_ns(), time_limit is not None
        budget = Budget(time_limit if is_timed else math.inf, target)
        self.remove_unknown_kwargs(**kwargs)
        if is_cqm(bqm):
            raise WrongTypeError("bqm is a ConstrainedQuadraticModel: pass it to sample_cqm")
        betas = check_betas(
            beta_range, beta_schedule_type, beta_schedule, num_sweeps, num_sweeps_per_beta, is_timed
        )
        budget.sweeps, are_thermal = betas.sweeps, betas.given is not None
        seed, reads, starts = check_seed(seed), check_replicas(num_reads, "num_reads"), None
        if interrupt_function is not None and not callable(interrupt_function):
            raise WrongTypeError(f"interrupt_function must be callable, not {interrupt_function!r}")
        rule = check_rule(proposal_acceptance_criteria, randomize_order, are_thermal)
        is_given = initial_states is not None or initial_states_generator != "random"
        if not (is_given or interrupt_function or rule.gibbs or rule.random_order):
            samples = _sample_small(bqm, betas, budget, Start(seed, reads), device)
            if samples is not None:
                return _with_timing(samples, budget.timings, began_ns, perf_counter_ns())
        problem = from_dimod(bqm)
        if is_given:
            given = dimod.Initialized().parse_initial_states(
                bqm, initial_states, initial_states_generator, reads, seed % 2**32
            )
            columns = [given.initial_states.variables.index(label) for label in problem.labels]
            starts, reads = given.initial_states.record.sample[:, columns] == 1, given.num_reads
        start = Start(seed, reads or (None if is_timed else 1), starts)

        def anneal_on(budget: Budget, device: str | Device, start: Start = start) -> Result:
            return run(problem, Annealing(betas, rule, independent=True), budget, start, device)

        chosen = faster_device(problem, start.replicas, budget, device, anneal_on)

        def anneal(budget: Budget, start: Start) -> Result:
            return anneal_on(budget, chosen, start)

        results: list[Result] = []
        try:
            results += _batches(anneal, budget, start, interrupt_function)
        except KeyboardInterrupt:  # between two batches
            if not results:
                raise
            results[-1] = replace(results[-1], stop_reason="interrupted")
        searched_ns, is_interrupted = perf_counter_ns(), results[-1].stop_reason == "interrupted"
        wants_last = are_thermal and not is_interrupted
        states = np.concatenate([r.final_states if wants_last else r.states for r in results])
        timing = {phase: sum(r.timings[phase] for r in results) for phase in results[0].timings}
        samples = dimod.SampleSet.from_samples(
            (np.ascontiguousarray(states), problem.labels),
            bqm.vartype,
            energy=problem.value(states),
            info=_info(betas, seed, results[0].device),
        )
        return _return_or_raise(_with_timing(samples, timing, began_ns, searched_ns), results[-1])

    def sample_cqm(
        self,
        cqm: Any,
        time_limit: float | None = None,
        *,
        target: float | None = None,
        seed: int | None = None,
        num_reads: int | None = None,
        num_sweeps: int | None = None,
        initial_states: Any = None,
        device: str = "auto",
        **kwargs: Any,
    ) -> Any:
        """Search for the best feasible state of a model with constraints.

        Parameters
        ----------
        cqm : dimod.ConstrainedQuadraticModel
            The model: see `from_dimod`.
        time_limit : float, optional
            Seconds for the search, once the model is read. The default is 2, or no limit if
            `num_sweeps` is given.
        target : float, optional
            Stop once a feasible state has this energy or less.
        seed : int, optional
            By default a fresh one, which ``info["seed"]`` records.
        num_reads : int, optional
            The number of replicas. The default is as for `solve`.
        num_sweeps : int, optional
            Of each replica. The same seed then gives the same samples.
        initial_states : samples-like, optional
            One state for all replicas to start from, or one for each.
        device : str, default "auto"
            As for `solve`.
        **kwargs
            Ignored, with dimod's warning.

        Returns
        -------
        dimod.SampleSet
            Each replica's best state, with ``is_feasible``, and ``is_satisfied`` in the order of
            ``info["constraint_labels"]``. As ``first`` goes by energy alone, it has only the
            feasible states or, if there is none, those that break the constraints least.

        Raises
        ------
        KeyboardInterrupt
            At Ctrl-C. Its ``samples`` are the best states so far.

        Examples
        --------
        >>> import dimod
        >>> from research_lib import anneal
        >>> x, y = dimod.Integer("x", upper_bound=9), dimod.Integer("y", upper_bound=9)
        >>> model = dimod.ConstrainedQuadraticModel()
        >>> model.set_objective(-x * y)
        >>> _ = model.add_constraint(x + 2 * y <= 8, label="fence")
        >>> best = anneal.Sampler().sample_cqm(model, num_sweeps=100, seed=0).first
        >>> float(best.energy), int(best.sample["x"]), bool(best.is_feasible)
        (-8.0, 4, True)
        """
        self.remove_unknown_kwargs(**kwargs)
        if not is_cqm(cqm):
            raise WrongTypeError(
                f"cqm must be a dimod ConstrainedQuadraticModel, not {type(cqm).__name__}"
            )
        reads = check_replicas(num_reads, "num_reads")
        sweeps = None if num_sweeps is None else whole_number("num_sweeps", num_sweeps, 1)
        problem, initial = from_dimod(cqm), None
        if initial_states is not None:
            rows, labels = dimod.as_samples(initial_states, labels_type=dimod.variables.Variables)
            for label in (label for label in problem.labels if label not in labels):
                raise ValueError(f"initial_states has no value for variable {label!r}")
            initial = rows[0 if len(rows) == 1 else ..., list(map(labels.index, problem.labels))]
        result = solve(
            problem, time_limit, target, sweeps, seed, device, replicas=reads, initial=initial
        )
        # Not by dimod's from_samples_cqm, which is slow, and lets 1,000,001 <= 1,000,000 pass.
        states, violation = result.states, np.zeros(len(result.states))
        excess = np.zeros((len(states), 0))
        if isinstance(problem, QuadraticProgram):
            excess = problem.constraints.excess(states, problem.row_sizes, problem.tolerances)
            violation = excess @ problem.constraints.is_hard
        kept = violation == violation.min()
        info = {"seed": result.seed, "device": result.device, "timing": result.timings}
        samples = dimod.SampleSet.from_samples(
            (states[kept], problem.labels),
            "INTEGER",
            energy=result.values[kept],
            is_satisfied=excess[kept] == 0,
            is_feasible=violation[kept] == 0,
            info=info | {"constraint_labels": list(cqm.constraint_labels)},
        )
        return _return_or_raise(samples, result)


def _sample_small(bqm: Any, betas: Betas, budget: Budget, start: Start, device: str) -> Any:
    """None if the model or the search is not small. Building a `Problem` would take too long."""
    if not isinstance(bqm, dimod.BQM) or bqm.dtype == object or not budget.is_plain:
        return None
    if betas.sweeps is None:  # an endless run
        return None
    is_thermal = betas.given is not None
    levels = betas.levels(np.empty(0)) if is_thermal else (betas.spacing, betas.count)
    anneal = SmallAnneal(start.replicas or 1, betas.sweeps, start.seed, levels, not is_thermal)
    n, pairs = bqm.num_variables, bqm.num_interactions
    if not anneal.is_short(n, pairs) or not (chosen := cpu_for(n, device, budget)):
        return None
    linear, (rows, columns, biases), offset = bqm.to_numpy_vectors(sort_labels=False)
    terms = Terms(linear, biases, rows, columns, low=-(bqm.vartype is dimod.SPIN))
    if not math.isfinite(offset) or not (found := anneal.run(terms, chosen, budget)):
        return None
    if not is_thermal:
        betas.ends = [1 / float(found.levels[0]), 1 / float(found.levels[-1])]
    states, energies = found.states[+is_thermal], found.energies[+is_thermal] + offset
    info = _info(betas, start.seed, str(chosen))
    return dimod.SampleSet.from_samples((states, list(bqm.variables)), bqm.vartype, energies, info)


def _info(betas: Betas, seed: int, device: str) -> dict[str, Any]:
    ocean = {"beta_range": betas.ends, "beta_schedule_type": betas.spacing}
    return ocean | {"seed": seed, "device": device}


def _with_timing(samples: Any, seconds: dict[str, float], began_ns: int, searched_ns: int) -> Any:
    sampling_ns = max(1, round(1e9 * seconds.get("anneal", 0)))
    samples.info["timing"] = {
        **seconds,
        "preprocessing_ns": searched_ns - began_ns - sampling_ns,
        "sampling_ns": sampling_ns,
        "postprocessing_ns": perf_counter_ns() - searched_ns,
    }
    return samples


def _return_or_raise(samples: Any, result: Result) -> Any:
    if result.stop_reason == "interrupted":
        interrupt = KeyboardInterrupt()
        interrupt.samples = samples  # type: ignore[attr-defined]
        raise interrupt
    return samples


def _batches(
    anneal: Callable[[Budget, Start], Result],
    budget: Budget,
    start: Start,
    should_stop: Callable[[], Any] | None,
) -> Iterator[Result]:
    """Reads run side by side, so `should_stop` is asked afterwards, once for each."""
    if should_stop is None:
        yield anneal(budget, start)
        return
    done, total = 0, start.replicas
    while True:
        # Under a time limit, all reads are one batch. Otherwise batches start small, to stop soon.
        size = total
        if total is not None and budget.time_limit == math.inf:
            size = min(done + 1, _MOST_READS_BETWEEN_CALLS, total - done)
        starts = None if start.given is None else start.given[done:][:size]
        seed = int(np.random.SeedSequence([start.seed, done]).generate_state(1, np.uint64)[0])
        result = anneal(budget, Start(seed, size, starts))
        done += len(result.states)
        budget = Budget(budget.time_limit, budget.target, budget.sweeps)
        for kept in range(1, len(result.states) + 1):
            try:
                is_last = result.stop_reason != "interrupted" and _asks_to_stop(should_stop)
            except KeyboardInterrupt:
                result, is_last = replace(result, stop_reason="interrupted"), False
            if is_last:
                states, final_states = result.states[:kept], result.final_states[:kept]
                yield replace(result, states=states, final_states=final_states)
                return
        yield result
        if total is None or done >= total or result.stop_reason in ("interrupted", "target"):
            return


def _asks_to_stop(function: Callable[[], Any]) -> bool:
    try:
        return bool(function())
    except Exception as error:  # as in Ocean, the reads so far are kept
        warnings.warn(f"interrupt_function raised {error!r}, so sampling stopped", stacklevel=4)
        return True
