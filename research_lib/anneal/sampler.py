"""The solver as a dimod sampler."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._extras import need
from .build import from_dimod
from .schedule import LEVELS
from .solver import solve

if TYPE_CHECKING:
    import dimod
else:
    dimod = need("dimod", extra="dimod")


class Sampler(dimod.Sampler):  # type: ignore[misc]
    """Stands in for dwave.samplers.SimulatedAnnealingSampler, and takes its usual parameters."""

    @property
    def properties(self) -> dict[str, Any]:
        return {"beta_schedule_options": ("linear", "geometric", "custom")}

    @property
    def parameters(self) -> dict[str, list[str]]:
        return {name: [] for name in Sampler.sample.__kwdefaults__ or ()}

    def sample(
        self,
        bqm: Any,
        *,
        num_reads: int | None = None,
        num_sweeps: int | None = None,
        num_sweeps_per_beta: int = 1,
        beta_range: tuple[float, float] | None = None,
        beta_schedule_type: str = "geometric",
        beta_schedule: Any = None,
        initial_states: Any = None,
        initial_states_generator: str = "random",
        seed: int | None = None,
        time_limit: float | None = None,
        target: float | None = None,
        device: str = "auto",
        **unknown: Any,
    ) -> Any:
        """Anneal independent replicas for `num_sweeps` (1,000 by default) or for `time_limit`.

        A read is its replica's best state. With a `beta_range` or a `beta_schedule` it is the
        replica's last state, as in Ocean, so that a fixed beta gives thermal samples.
        """
        self.remove_unknown_kwargs(**unknown)
        problem = from_dimod(bqm)
        counts = {"num_reads": num_reads, "num_sweeps": num_sweeps}
        for name, count in (counts | {"num_sweeps_per_beta": num_sweeps_per_beta}).items():
            if count is not None and not (isinstance(count, int | np.integer) and count > 0):
                raise ValueError(f"{name} must be a positive whole number, not {count!r}")
        schedule = _temperatures(beta_range, beta_schedule_type, beta_schedule)
        if num_sweeps is None and time_limit is None:
            num_sweeps = 1000 if beta_schedule is None else len(beta_schedule) * num_sweeps_per_beta
        initial = None
        if initial_states is not None:
            given = dimod.Initialized().parse_initial_states(
                bqm,
                initial_states,
                initial_states_generator,
                num_reads,
                None if seed is None else seed % 2**32,
            )
            columns = [given.initial_states.variables.index(label) for label in problem.labels]
            initial, num_reads = given.initial_states.record.sample[:, columns], given.num_reads
        elif num_reads is None and time_limit is None:
            num_reads = 1

        options: dict[str, Any] = {"replicas": num_reads, "schedule": schedule, "initial": initial}
        result = solve(
            problem, time_limit, target, num_sweeps, seed, device, independent=True, **options
        )
        states = result.states if schedule is None else result.final_states
        return dimod.SampleSet.from_samples(
            (np.ascontiguousarray(states), problem.labels),
            bqm.vartype,
            energy=problem.value(states),
            info={"timing": result.timings, "device": result.device, "seed": result.seed},
        )


def _temperatures(beta_range: Any, spacing: str, beta_schedule: Any) -> Any:
    if spacing not in ("linear", "geometric", "custom"):
        raise ValueError(f"beta_schedule_type must be linear, geometric or custom, not {spacing!r}")
    if beta_schedule is None and spacing == "custom":
        raise ValueError('beta_schedule_type="custom" needs a beta_schedule')
    if beta_schedule is None and beta_range is None:
        return None
    betas = np.asarray(beta_range if beta_schedule is None else beta_schedule, dtype=np.float64)
    if betas.ndim != 1 or not betas.size or not (betas >= 0).all():
        raise ValueError("beta_range and beta_schedule must be lists of numbers, none negative")
    if beta_schedule is None:
        if len(betas) != 2 or np.isinf(betas).any() or (spacing == "geometric" and not betas.all()):
            raise ValueError(
                "beta_range must be two finite numbers, both positive if spaced geometrically"
            )
        betas = (np.linspace if spacing == "linear" else np.geomspace)(betas[0], betas[1], LEVELS)
    # Doubled, so that two levels are not taken for the two ends of a range.
    return np.repeat(1 / np.maximum(betas, 1e-300), 2 if len(betas) == 2 else 1)
