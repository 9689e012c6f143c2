"""The statistics of one solver's runs on one problem."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from ..model.constraints import Reals
from ..model.problem import Problem
from ..search.solutions import sign_of
from .solvers import Run, reaches

_WANTED = 0.99  # the chance of a success, within the time to solution
_TAIL = 0.025  # on each side of an interval
_POINTS = 48  # that are kept of a curve


def gaps(problem: Problem, values: Reals, target: float) -> Reals:
    """How far short of the target, as a share of its size, or of 1 if it is 0."""
    gap = sign_of(problem) * (values - target) / (abs(target) or 1)
    return np.where(reaches(problem, values, target), np.minimum(gap, 0), gap) + 0.0


def describe_run(problem: Problem, run: Run, target: float) -> dict[str, Any]:
    seconds, values = run.history.T
    in_time = seconds[reaches(problem, values, target)]
    # The last row in each of some equal steps of a logarithmic clock.
    steps = np.log(np.maximum(seconds, 1e-9))
    steps = np.floor(_POINTS * (steps - steps[:1]) / max(np.ptp(steps) if len(steps) else 0, 1e-9))
    curve = np.column_stack([seconds, gaps(problem, values, target)])
    return {
        "value": float(values[-1]) if len(values) else math.nan,
        "seconds": run.seconds,
        "reached_after": float(in_time[0]) if len(in_time) else math.inf,
        "curve": curve[np.diff(steps, append=math.inf) > 0].tolist(),
    }


def summarise(problem: Problem, runs: Sequence[dict[str, Any]], target: float) -> dict[str, Any]:
    times, values, seconds = (
        np.array([run[name] for run in runs]) for name in ("reached_after", "value", "seconds")
    )
    count, successes, sign = len(runs), np.sort(times[times < math.inf]), sign_of(problem)
    low, high = _interval(len(successes), count)
    # How long a run must be allowed, for this share of successes.
    failures = seconds[times == math.inf]
    length = max(successes.max(initial=1e-9), failures.mean() if len(failures) else 0)
    # The truth may be sooner: as soon as so many had succeeded that the share may be 99%.
    sooner = (t for k, t in enumerate(successes, 1) if _interval(k, count)[1] >= _WANTED)
    found = values[~np.isnan(values)]
    return {
        "runs": count,
        "target": target,
        "best": sign * (sign * found).min() + 0.0 if len(found) else math.nan,
        "median_gap": np.median(np.nan_to_num(gaps(problem, values, target), nan=math.inf)),
        "success_rate": len(successes) / count,
        "success_low": low,
        "success_high": high,
        "median_seconds": np.median(times),
        "tts99": length * _repeats(len(successes) / count),
        "tts99_low": next(sooner, length * _repeats(high)),
        "tts99_high": length * _repeats(low),
    }


@cache
def _interval(successes: int, count: int) -> tuple[float, float]:
    """Clopper and Pearson's, for the chance of a success."""
    from scipy.stats import binomtest  # slow to import

    return tuple(binomtest(successes, count).proportion_ci(1 - 2 * _TAIL))


def _repeats(chance: float) -> float:
    if chance >= _WANTED:
        return 1.0
    return math.log1p(-_WANTED) / math.log1p(-chance) if chance else math.inf
