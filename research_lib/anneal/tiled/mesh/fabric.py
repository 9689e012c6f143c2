"""The clocks of all processing elements (PEs), and the only two ways in which values travel.

A PE is known by its lane, a number. Each operation takes arrays of lanes, and moves all at once.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...._support.span_table import SpanTable
from ...encoding.arrays import Integers
from ..layout import BROADCAST, PHASES, REDUCTION, WAITING
from .costs import MeshCosts, flight

# Work, and the message that it began with: who sent it, or -1, and when.
_FIELDS = {"lane": "i4", "phase": "i1", "start": "f8", "end": "f8", "sender": "i4", "sent": "f8"}
_SPAN = np.dtype(list(_FIELDS.items()))
_CODES = {phase: code for code, phase in enumerate(PHASES)}


@dataclass(frozen=True)
class Episode:
    """What some PEs did from a moment on, so that they can be made to do it again."""

    spans: NDArray[Any]
    totals: NDArray[np.float64]
    time: NDArray[np.float64]  # -inf for a PE that did nothing


class Fabric:
    """`places` has each PE's row and column. Spans are kept for as long as `is_tracing`."""

    def __init__(self, places: Integers, costs: MeshCosts, is_tracing: bool = True) -> None:
        self.places, self.costs, self.is_tracing = places, costs, is_tracing
        self.time, self.totals = np.zeros(len(places)), np.zeros((len(PHASES), len(places)))
        self.traced, self._log = 0, list[tuple[NDArray[Any], int, float]]()

    def work(self, lanes: Any, phase: str, cycles: Any) -> None:
        start = self.time[lanes]
        self._spend(lanes, phase, start, start + cycles)

    def send(self, senders: Any, receivers: Integers, words: Any, phase: str = BROADCAST) -> None:
        """Routers pass a message along a line, and each hands its PE a copy.

        With several senders, each has a column of `receivers`.
        """
        if receivers.size:
            sent, busy = self.time[senders], words * self.costs.word
            self._spend(senders, phase, sent, sent + busy)
            hops = np.abs(self.places[receivers] - self.places[senders]).sum(axis=-1)
            start = np.maximum(self.time[receivers], sent + flight(self.costs, hops))
            self._spend(receivers, phase, start, start + busy, senders, sent)

    def reduce(self, lines: Integers, words: int, numbers: int = 1) -> None:
        """Each PE adds its part to what the one before it sends, and passes that on to the next.

        The `numbers` follow each other along the lines, which run down the first axis.
        """
        if len(lines) < 2:
            return
        costs = self.costs
        passing = words * costs.word
        adding, link = passing + costs.add, passing + costs.add + flight(costs, 1)
        rest = (numbers - 1) * (adding + passing * (len(lines) > 2))
        ready, steps = self.time[lines], np.arange(len(lines)).reshape(-1, *[1] * (lines.ndim - 1))
        # When each sends its first sum: once it is ready, or a link's time after the one before.
        sent = np.maximum.accumulate(ready + adding * (steps > 0) - link * steps) + link * steps
        start = np.maximum(ready[1:], sent[:-1] + flight(costs, 1))
        end = start + adding + rest + passing * (steps[1:] < len(lines) - 1)
        self._spend(lines[0], REDUCTION, ready[0], ready[0] + passing + rest)
        self._spend(lines[1:], REDUCTION, start, end, lines[:-1], sent[:-1])

    def _spend(
        self, lanes: Any, phase: str, start: Any, end: Any, sender: Any = -1, sent: Any = 0
    ) -> None:
        self.time[lanes] = end
        self.totals[_CODES[phase], lanes] += end - start
        if self.is_tracing:
            spans = np.empty(np.shape(lanes), _SPAN)
            values = lanes, _CODES[phase], start, end, sender, sent
            for name, value in zip(_FIELDS, values, strict=True):
                spans[name] = value
            self._keep(spans.ravel(), 0, 0)

    def _keep(self, spans: NDArray[Any], first_lane: int, moment: float) -> None:
        self._log.append((spans, first_lane, moment))
        self.traced += len(spans)

    def episode(self) -> Episode:
        spans = self._spans()
        time = np.full(len(self.time), -np.inf)
        time[spans["lane"]] = self.time[spans["lane"]]
        return Episode(spans, self.totals, time)

    def replay(self, episode: Episode, lanes: slice, moment: float) -> None:
        np.maximum(self.time[lanes], episode.time + moment, out=self.time[lanes])
        self.totals[:, lanes] += episode.totals
        if self.is_tracing:
            self._keep(episode.spans, lanes.start, moment)

    def _spans(self) -> NDArray[Any]:
        """It empties the log, which would double the memory."""
        parts, firsts, moments = zip(*self._log, strict=True)
        # As bytes, which NumPy joins far sooner than records.
        spans, self._log = np.concatenate([part.view(np.uint8) for part in parts]).view(_SPAN), []
        first, moment = (np.repeat(a, list(map(len, parts))) for a in (np.int32(firsts), moments))
        spans["lane"] += first
        spans["sender"] += first * (spans["sender"] >= 0)
        for name in "start", "end", "sent":
            spans[name] += moment
        return spans

    def end(self) -> float:
        """All wait for the last. Return that time."""
        elapsed = float(self.time.max())
        self._spend(np.arange(len(self.time)), WAITING, self.time.copy(), elapsed)
        self.totals[_CODES[WAITING]] += elapsed - self.totals.sum(axis=0)
        return elapsed

    def table(self, names: list[str]) -> tuple[SpanTable, NDArray[np.int32], NDArray[np.float64]]:
        """The spans with waits in their gaps, and each wait's sender and time of sending."""
        logged = self._spans()
        order = np.argsort(logged["lane"], kind="stable")
        lane, phase, start, end, sender, sent = (logged[name][order] for name in _FIELDS)
        del logged, order
        before = np.where(np.diff(lane, prepend=-1), 0, np.roll(end, 1))
        has_waited = start - before > 1e-13 * start  # by more than rounding
        start = np.where(has_waited, start, before)
        # Each span comes after its wait. Those of no length are then dropped.
        is_kept = np.column_stack([has_waited, end > start]).ravel()

        def interleave(waits: Any, works: Any) -> NDArray[Any]:
            both = np.empty((len(lane), 2), works.dtype)
            both[:, 0], both[:, 1] = waits, works
            return both.ravel()[is_kept]

        pairs = (lane, lane), (_CODES[WAITING], phase), (before, start), (start, end)
        spans = SpanTable(names, list(PHASES), *(interleave(*pair) for pair in pairs))
        sender, sent = interleave(sender, sender), interleave(sent, sent)
        # Work that goes straight on in the same phase is one span.
        is_first = (np.diff(spans.lane, prepend=-1) != 0) | (np.diff(spans.phase, prepend=-1) != 0)
        is_first |= spans.phase == _CODES[WAITING]
        merged = replace(spans.take(is_first), end=spans.end[np.roll(is_first, -1)])
        return merged, sender[is_first], sent[is_first]
