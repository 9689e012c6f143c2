"""The solver as a dimod sampler."""

import inspect
import math
import secrets
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from time import perf_counter, perf_counter_ns
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._support.extras import need
from .model.build import from_dimod
from .model.problem import Problem
from .model.result import Result
from .ocean import SPACINGS, WrongTypeError, check_betas, reciprocal, whole_number
from .run import Plan, run
from .solver import check_limits
from .thresholds import Rule

if TYPE_CHECKING:
    import dimod
else:
    dimod = need("dimod", extra="dimod")

_MOST_READS_BETWEEN_CALLS = 64  # of an interrupt_function


class Sampler(dimod.Sampler):  # type: ignore[misc]
    """Stands in for dwave.samplers.SimulatedAnnealingSampler, and takes all its parameters."""

    @property
    def properties(self) -> dict[str, Any]:
        return {"beta_schedule_options": SPACINGS}

    @property
    def parameters(self) -> dict[str, list[str]]:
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
        """Anneal independent replicas for `num_sweeps` (1,000 by default) or for `time_limit`.

        A read is its replica's best state. With a `beta_range` or a `beta_schedule` it is the
        replica's last state, as in Ocean, so that a fixed beta gives thermal samples.
        Ctrl-C raises KeyboardInterrupt, whose `samples` are the best states so far.
        """
        began, began_ns = perf_counter(), perf_counter_ns()
        self.remove_unknown_kwargs(**kwargs)
        problem, is_timed = from_dimod(bqm), time_limit is not None
        betas = check_betas(
            beta_range, beta_schedule_type, beta_schedule, num_sweeps, num_sweeps_per_beta, is_timed
        )
        time_limit, target = check_limits(math.inf if time_limit is None else time_limit, target)
        seed = secrets.randbits(64) if seed is None else whole_number("seed", seed, 0, 64)
        reads = None if num_reads is None else whole_number("num_reads", num_reads, 1, 30)
        if interrupt_function is not None and not callable(interrupt_function):
            raise WrongTypeError(f"interrupt_function must be callable, not {interrupt_function!r}")
        starts = None
        if initial_states is not None or initial_states_generator != "random":
            given = dimod.Initialized().parse_initial_states(
                bqm, initial_states, initial_states_generator, reads, seed % 2**32
            )
            columns = [given.initial_states.variables.index(label) for label in problem.labels]
            starts, reads = given.initial_states.record.sample[:, columns] == 1, given.num_reads
        are_thermal, ends = betas.given is not None, betas.ends(np.empty(0))

        def levels(derived: NDArray[np.float64]) -> NDArray[np.float64]:
            ends[:] = betas.ends(derived)
            return reciprocal(betas.values(derived))

        plan = Plan(
            time_limit=time_limit,
            target=target,
            sweeps=betas.sweeps,
            seed=seed,
            device=device,
            replicas=reads or (None if is_timed else 1),
            starts=starts,
            levels=levels,
            hottest=0.0 if betas.given is None else float(reciprocal(betas.given).max()),
            independent=True,
            rule=_rule(proposal_acceptance_criteria, randomize_order, are_thermal),
        )
        results: list[Result] = []
        try:
            results += _batches(problem, plan, began, interrupt_function)
        except KeyboardInterrupt:  # between two batches
            if not results:
                raise
            results[-1] = replace(results[-1], stop_reason="interrupted")
        searched_ns, is_interrupted = perf_counter_ns(), results[-1].stop_reason == "interrupted"
        wants_last = are_thermal and not is_interrupted
        states = np.concatenate([r.final_states if wants_last else r.states for r in results])
        timing: Counter[str] = Counter()
        for result in results:
            timing.update(result.timings)
        info = {"beta_range": ends, "beta_schedule_type": betas.spacing, "seed": seed}
        samples = dimod.SampleSet.from_samples(
            (np.ascontiguousarray(states), problem.labels),
            bqm.vartype,
            energy=problem.value(states),
            info=info | {"device": results[0].device},
        )
        sampling_ns = max(1, round(1e9 * timing["anneal"]))
        samples.info["timing"] = {
            **timing,
            "preprocessing_ns": searched_ns - began_ns - sampling_ns,
            "sampling_ns": sampling_ns,
            "postprocessing_ns": perf_counter_ns() - searched_ns,
        }
        if is_interrupted:
            interrupt = KeyboardInterrupt()
            interrupt.samples = samples  # type: ignore[attr-defined]
            raise interrupt
        return samples


def _rule(criteria: Any, randomize_order: Any, are_thermal: bool) -> Rule:
    if str(criteria).lower() not in ("metropolis", "gibbs"):
        raise ValueError(
            f'proposal_acceptance_criteria must be "Metropolis" or "Gibbs", not {criteria!r}'
        )
    if not isinstance(randomize_order, int | np.bool_):
        raise WrongTypeError(f"randomize_order must be True or False, not {randomize_order!r}")
    gibbs, random_order = criteria.lower() == "gibbs", bool(randomize_order)
    # One who chooses betas, an order or a rule gets Ocean's chain, with no proposal skipped.
    if are_thermal or gibbs or random_order:
        return Rule(skips=False, gibbs=gibbs, random_order=random_order)
    return Rule(exact_sparse=False, exact_dense=False)


def _batches(
    problem: Problem, plan: Plan, began: float, should_stop: Callable[[], Any] | None
) -> Iterator[Result]:
    """Reads run side by side, so `should_stop` is asked afterwards, once for each."""
    if should_stop is None:
        yield run(problem, plan, began)
        return
    done, total = 0, plan.replicas
    while True:
        # The clock paces one batch of all reads. Otherwise they start small, to stop soon.
        size = total
        if total is not None and plan.time_limit == math.inf:
            size = min(done + 1, _MOST_READS_BETWEEN_CALLS, total - done)
        starts = None if plan.starts is None else plan.starts[done:][:size]
        seed = int(np.random.SeedSequence([plan.seed, done]).generate_state(1, np.uint64)[0])
        result = run(problem, replace(plan, replicas=size, starts=starts, seed=seed), began)
        done, began = done + len(result.states), perf_counter()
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
