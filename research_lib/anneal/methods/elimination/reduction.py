"""Exact reductions: a smaller problem with the same lowest energy, and the way back from it."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ....compute.driver import DriverDevice
from ... import tuning
from ...encoding.arrays import Encoding, Integers, narrowest
from ...model.problem import Bits
from ...search.budget import Budget
from ..loading import load_kernel
from .graph import make_room, upload_problem


class NoReduction:
    """`smaller` is what to search. An energy of it, plus `offset`, is one of `whole`."""

    is_complete = False  # whether no variable is left

    def __init__(self, whole: Encoding) -> None:
        self.whole = self.smaller = whole
        self.offset = 0

    def shrink(self, states: Bits) -> Bits:
        return states

    def expand(self, states: Bits) -> Bits:
        """Give the removed variables their best values."""
        return states


class Reduction(NoReduction):
    """Removes variables that their fields decide, or that have up to three couplings and fields."""

    def __init__(self, whole: Encoding, device: DriverDevice, budget: Budget) -> None:
        self.whole, self._device, n = whole, device, whole.n
        reduce = load_kernel(device, budget, "reduce.cl", "reduce")
        self._expand = load_kernel(device, budget, "reduce.cl", "expand")
        nodes, ends, weights, self._removals = room = make_room(whole, device, groups=1)
        blocks, zeros = np.arange(1, n + 1, dtype=np.int32), np.zeros(n, np.int8)
        start = device.argument(blocks), device.argument(zeros)
        reduce(
            1, *upload_problem(whole, device), *room, *start, totals := device.empty(3, np.int64)
        )
        edges, self._removed, self.offset = device.download(totals).tolist()

        is_kept = np.ones(n + 1, np.bool_)
        is_kept[device.download(self._removals).view(np.int32)[: self._removed, 0]] = False
        # A search needs a variable, so if none is left, the fixed node stands in for one.
        self.is_complete = self._removed == n
        self._kept = np.flatnonzero(is_kept)[not self.is_complete :]
        fields = device.download(nodes)[self._kept, 0] * (self._kept > 0)
        couplings = -device.download(weights)[:edges]
        pairs = (np.cumsum(is_kept, dtype=np.int32) - 2)[device.download(ends)[:edges, :, 0]]
        used = np.flatnonzero(couplings)
        self.smaller = _encode(whole, fields, pairs[used], couplings[used])
        self.expand(np.zeros((1, self.smaller.n), np.bool_))  # which compiles it

    def shrink(self, states: Bits) -> Bits:
        return states[..., self._kept - 1]

    def expand(self, states: Bits) -> Bits:
        nodes = np.zeros((len(states), 1 + self.whole.n), np.int8)
        if not self.is_complete:
            for own, state in zip(nodes, states, strict=True):  # far quicker than all at once
                own[self._kept] = state
        on_device = self._device.argument(nodes)
        n, removed = np.int32(self.whole.n), np.int32(self._removed)
        self._expand(len(states), n, self._removals, removed, on_device)
        return self._device.download(on_device)[:, 1:] != 0


def _encode(whole: Encoding, fields: Integers, pairs: Integers, couplings: Integers) -> Encoding:
    n, ends = len(fields), (pairs.T.ravel(), pairs.T[::-1].ravel())
    graph = sparse.csr_array((np.tile(couplings, 2), ends), (n, n))
    ones, largest = np.ones(n, np.int64), int(np.abs(graph.data).max(initial=0))
    stiffness, bias = abs(graph) @ ones, (fields - graph @ ones) // 2
    dtype, field_bound = narrowest(largest), int((np.abs(fields) + stiffness).max(initial=0)) // 2
    bias = bias.astype(np.promote_types(dtype, narrowest(field_bound)))
    graph.data = graph.data.astype(dtype)
    return replace(whole, couplings=graph, bias=bias, stiffness=stiffness, largest=largest)


def reduce_if_worth_it(whole: Encoding, device: DriverDevice, budget: Budget) -> NoReduction:
    if whole.is_dense or whole.n < tuning.FEWEST_TO_REDUCE:
        return NoReduction(whole)
    fields, degrees = whole.spin_fields, np.diff(whole.couplings.indptr)
    removable = (degrees + (fields != 0) <= 3) | (np.abs(fields) >= whole.stiffness)
    # With `sweeps`, the time limit must not change the search.
    seconds = tuning.REDUCING_SECONDS_PER_TERM * (whole.n + whole.couplings.nnz)
    has_time = budget.sweeps is not None or seconds < budget.time_limit / 4
    try:
        if has_time and removable.mean() >= tuning.SHARE_TO_REDUCE:
            return Reduction(whole, device, budget)
    except MemoryError:
        pass  # the search itself needs far less
    return NoReduction(whole)
