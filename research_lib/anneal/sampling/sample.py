"""`sample`: burns in, draws, and judges what was drawn."""

import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._support.checks import whole_number
from ..._support.interrupts import StopRequest
from ..._support.memory import check_memory
from ..._support.progress import progress_bar
from ...compute import Device
from ...compute.choose import first_with_room
from .. import tuning
from ..encoding.schedule import Levels
from ..model.objective import Objective
from ..model.problem import Problem, check_problem, check_unconstrained
from ..search.start import check_seed
from .chains import ThermalChains, effective_sizes
from .samples import Samples

_FEWEST_DRAWS = 32  # of a chain, to estimate an effective size from
_TRIAL_DRAWS = 48
_MIXED_WITHIN = 3  # draws, of a trial: chains that forget as soon as this have burnt in


def sample(
    problem: Problem,
    temperature: ArrayLike,
    count: int = 1000,
    seed: int | None = 0,
    device: str | Device = "auto",
    *,
    chains: int | None = None,
    burn_in: int | None = None,
    thin: int | None = None,
    progress: bool | None = None,
) -> Samples:
    """Draw states from the Boltzmann distribution: with odds of ``exp(-value / temperature)``.

    If the problem's sense is "max", the odds are ``exp(value / temperature)``. It warns if the
    chains disagree. Ctrl-C returns the samples so far, once there are some.

    Parameters
    ----------
    problem : Problem
        One with no constraints.
    temperature : float or list of floats
        In the units of the value. A list is a ladder, whose neighbours swap their states, which
        helps the cold ones to cross barriers.
    count : int, default 1000
        Samples at each temperature.
    seed, device, progress
        As for `solve`.
    chains : int, optional
        Chains, or whole ladders, from independent starts. The default is from 8 to 64.
    burn_in : int, optional
        Sweeps before the first sample, of which half cool the chains from hot. By default they go
        on until they agree, for up to about ten seconds' work.
    thin : int, optional
        Sweeps for each sample. The default is twice the time that the chains take to forget, which
        is measured after the burn-in, and adds to it.

    Returns
    -------
    Samples
        With ``states``, their ``values``, and the ``effective_size``.

    Examples
    --------
    Two spins that prefer to agree do so with a chance of 1 / (1 + exp(-2 / T)), or 0.73:

    >>> from research_lib import anneal
    >>> samples = anneal.sample(anneal.ising(None, {(0, 1): -1}), temperature=2, count=20_000)
    >>> bool(abs((samples.values == -1).mean() - 0.73) < 0.02)
    True
    """
    check_problem(problem)
    check_unconstrained(problem, "sample")
    given, count, seed = (
        _check_levels(temperature),
        whole_number("count", count, 1),
        check_seed(seed),
    )
    usual = min(64, max(8, count // _FEWEST_DRAWS))
    chains = usual if chains is None else whole_number("chains", chains, 1)
    burn_in = None if burn_in is None else whole_number("burn_in", burn_in)
    thin = None if thin is None else whole_number("thin", thin, 1)
    if not problem.n:
        raise ValueError("the problem has no variables to sample")
    levels, draws = np.atleast_1d(given), max(_FEWEST_DRAWS, -(-count // chains))
    size = len(levels) * (count * (3 * problem.n + 16) + chains * (16 * problem.n + 64 * draws))
    check_memory(size, f"{count:,} samples of {problem.n:,} variables")
    order, objective, interrupt = (
        np.argsort(levels, kind="stable"),
        Objective(problem),
        StopRequest(),
    )

    def tick(sweeps: int) -> None:
        bar.update(sweeps)
        if interrupt.pending:
            raise KeyboardInterrupt

    def start(on: Device) -> ThermalChains:
        return ThermalChains(objective, levels[order], chains, seed, on, tick)

    def draw_all() -> Samples:
        spacing = _burn_in(ladders, burn_in, thin)
        burnt, numbers, drawn = ladders.sweeps, [], 0
        bits = np.empty((len(levels), count, problem.n), np.bool_)
        bar.total = burnt + draws * spacing
        bar.set_description_str("sampling", refresh=False)
        try:
            for states, own in _draws(ladders, draws, spacing):
                bits[order, drawn : drawn + chains] = states[:, : count - drawn]
                drawn = min(count, drawn + chains)
                numbers.append(own)
        except KeyboardInterrupt:
            if not drawn:
                raise
        bits, sizes = bits[:, :drawn], np.full(len(levels), np.nan)
        if (
            ladders.encoding.is_mirrored
        ):  # a cold chain stays on one side, though both are as likely
            bits ^= np.random.default_rng([seed, 0, 1]).random((len(levels), drawn, 1)) < 0.5
        if len(numbers) >= _FEWEST_DRAWS:
            sizes[order] = drawn * np.minimum(1, effective_sizes(numbers) / (chains * len(numbers)))
            _warn_if_stuck(levels, sizes / drawn * len(numbers))
        states = objective.convention.states(bits)
        values, pick = np.array(list(map(problem.value, states))), slice(None) if given.ndim else 0
        return Samples(
            problem=problem,
            states=states[pick],
            values=values[pick],
            temperature=given if given.ndim else float(given),
            effective_size=sizes if given.ndim else float(sizes[0]),
            chains=chains,
            burn_in=burnt,
            thin=spacing,
            swap_rates=ladders.ladder.swap_rates,
            stop_reason="interrupted" if interrupt.pending else "count",
            device=str(chosen),
            seed=seed,
        )

    chosen, ladders = first_with_room(device, start)
    with progress_bar("burning in", wanted=progress, unit=" sweeps") as bar:
        return interrupt.around(draw_all)


def _check_levels(temperature: Any) -> Levels:
    try:
        levels = np.array(temperature, np.float64)
    except (TypeError, ValueError):
        levels = np.empty(0)
    if levels.ndim > 1 or not levels.size or not (np.isfinite(levels) & (levels > 0)).all():
        raise ValueError(
            f"temperature must be a finite number above 0, or a list of them, not {temperature!r}"
        )
    return levels


def _draws(ladders: ThermalChains, draws: int, spacing: int) -> Iterator[tuple[Any, Any]]:
    for _ in range(draws):
        ladders.advance(spacing)
        yield ladders.draw()


def _burn_in(ladders: ThermalChains, burn_in: int | None, thin: int | None) -> int:
    """Return the sweeps for each sample. Trials, each twice as long as the last, measure them."""
    most = tuning.TERMS_IN_A_BURN_IN / (ladders.terms_in_a_sweep + tuning.TERMS_FOR_A_SWEEPS_UPKEEP)
    sweeps = tuning.FIRST_BURN_IN if burn_in is None else burn_in
    ladders.cool(sweeps // 2)
    ladders.advance(sweeps - sweeps // 2)
    spacing = 1
    while burn_in is None or thin is None:
        numbers = [own for _, own in _draws(ladders, _TRIAL_DRAWS, spacing)]
        forgetting = len(numbers) * numbers[0].shape[-1] / effective_sizes(numbers).min()
        if forgetting <= _MIXED_WITHIN:
            return thin or math.ceil(2 * forgetting * spacing)
        if ladders.sweeps + 2 * _TRIAL_DRAWS * spacing > most:
            break
        spacing *= 2
    return thin or spacing


def _warn_if_stuck(levels: Levels, worth_of_a_chain: Levels) -> None:
    """A chain that is worth only a few samples has not been far enough to be trusted."""
    if (stuck := levels[worth_of_a_chain < 4]).size:
        warnings.warn(
            f"at temperature {stuck.max():.4g} the chains mix too slowly, so the samples may be "
            "biased: give a larger burn_in and thin, or a ladder up to a hotter temperature",
            stacklevel=5,
        )
