"""Ocean's parameters for simulated annealing, checked, and turned into temperatures and a rule."""

from typing import Any

import numpy as np

from .._support.checks import WrongTypeError, whole_number
from .encoding.schedule import LEVELS, Levels
from .methods.metropolis.thresholds import SEARCHING, Rule
from .model.numbers import as_real

SPACINGS = ("linear", "geometric", "custom")
_MOST_BETAS = 2**16  # past this, neighbouring ones are as good as equal


class Betas:
    """The `Temperatures` of Ocean, which gives each as its reciprocal, beta.

    `given` is a range's two ends, or all of a custom schedule. `sweeps` is None in a timed run.
    """

    def __init__(self, sweeps: int | None, spacing: str, given: Levels | None, count: int) -> None:
        self.sweeps, self.spacing, self.given, self.count = sweeps, spacing, given, count
        self.hottest = 0.0 if given is None else float(reciprocal(given).max())
        # `levels` replaces this default, unless there is nothing to anneal.
        self.ends = [0.1, 1.0] if given is None else given[[0, -1]].tolist()

    def levels(self, derived: Levels) -> Levels:
        if self.given is None and derived.any():
            self.ends = reciprocal(derived[derived > 0][[0, -1]]).tolist()
        if self.given is not None and self.spacing == "custom":
            return reciprocal(self.given)
        spaced, (first, last) = np.linspace if self.spacing == "linear" else np.geomspace, self.ends
        return reciprocal(spaced(first, last, self.count) if self.count > 1 else np.array([last]))


def reciprocal(values: Levels) -> Levels:
    """Between betas and temperatures. That of 0 is large but finite."""
    return 1 / np.maximum(values, 1e-300)


def check_betas(
    beta_range: Any, spacing: Any, schedule: Any, sweeps: Any, per_beta: Any, is_timed: bool
) -> Betas:
    if spacing not in SPACINGS:
        raise ValueError(f"beta_schedule_type must be linear, geometric or custom, not {spacing!r}")
    per_beta = whole_number("num_sweeps_per_beta", per_beta, 1)
    sweeps = None if sweeps is None else whole_number("num_sweeps", sweeps, 0)
    ends = None if beta_range is None else _numbers("beta_range", beta_range)
    if sweeps is None and is_timed and per_beta > 1:
        raise ValueError("num_sweeps_per_beta needs num_sweeps: time_limit alone paces the betas")

    if schedule is not None:
        betas = _numbers("beta_schedule", schedule)
        whole = len(betas) * per_beta
        if spacing == "linear":  # "geometric" is the default, so it may not have been asked for
            raise ValueError('beta_schedule needs beta_schedule_type="custom", not "linear"')
        if ends is not None and ends.tolist() != [betas[0], betas[-1]]:
            raise ValueError("beta_range must be None, or the two ends of beta_schedule")
        if per_beta > 1 and sweeps not in (None, whole):
            raise ValueError(f"num_sweeps must be {whole}: num_sweeps_per_beta for each beta")
        sweeps = whole if sweeps is None and not is_timed else sweeps
        return Betas(sweeps, "custom", betas, len(betas))

    if spacing == "custom":
        raise ValueError('beta_schedule_type="custom" needs a beta_schedule')
    if ends is not None and (len(ends) != 2 or np.isinf(ends).any()):
        raise ValueError("beta_range must be two finite numbers")
    if ends is not None and spacing == "geometric" and not ends.all():
        raise ValueError("beta_range must be positive, if it is spaced geometrically")
    if sweeps is None and is_timed:
        return Betas(None, spacing, ends, LEVELS)
    sweeps = 1000 if sweeps is None else sweeps
    if sweeps % per_beta:
        raise ValueError(f"num_sweeps, {sweeps}, must be a multiple of num_sweeps_per_beta")
    # Each new beta costs a little time, which buys nothing where the user has not chosen them.
    most = LEVELS if ends is None and per_beta == 1 else _MOST_BETAS
    return Betas(sweeps, spacing, ends, min(sweeps // per_beta, most))


def check_rule(criteria: Any, randomize_order: Any, are_thermal: bool) -> Rule:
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
    return SEARCHING


def _numbers(name: str, values: Any) -> Levels:
    betas = as_real(values, name).astype(np.float64)
    if betas.ndim != 1 or not betas.size or not (betas >= 0).all():
        raise ValueError(f"{name} must be a list of numbers, none negative")
    return betas
