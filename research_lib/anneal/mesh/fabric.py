"""Processing elements, and the only two ways in which values travel between them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from ...trace import Span
from ..tiling import BROADCAST, PHASES, REDUCTION, WAITING
from .costs import MeshCosts, flight


class Element:
    """A PE: a clock of its own, an account of its cycles, and the last message that reached it."""

    __slots__ = "clock", "inbox", "name", "spans", "totals", "traced", "x", "y"

    def __init__(self, name: str, y: int, x: int) -> None:
        self.name, self.y, self.x = name, y, x
        self.clock = 0.0
        self.totals = dict.fromkeys(PHASES, 0.0)
        self.spans: list[Span] = []
        self.traced = True
        self.inbox: Any = None

    def work(self, phase: str, cycles: float) -> None:
        if cycles <= 0:
            return
        start, self.clock = self.clock, self.clock + cycles
        self.totals[phase] += cycles
        if self.traced:
            if self.spans and self.spans[-1].phase == phase:
                start = self.spans.pop().start
            self.spans.append(Span(self.name, phase, start, self.clock))

    def wait_until(self, moment: float) -> None:
        self.work(WAITING, moment - self.clock)


def send(
    sender: Element,
    receivers: Sequence[Element],
    message: Any,
    words: int,
    costs: MeshCosts,
    phase: str = BROADCAST,
) -> None:
    """Routers pass a message along a line, a hop at a time, and each hands its PE a copy."""
    sender.inbox = message
    if not receivers:
        return
    sent, busy = sender.clock, words * costs.word
    sender.work(phase, busy)
    for receiver in receivers:
        hops = abs(receiver.x - sender.x) + abs(receiver.y - sender.y)
        receiver.wait_until(sent + flight(costs, hops))
        receiver.work(phase, busy)
        receiver.inbox = message


def reduce(line: Sequence[Element], parts: Sequence[int], words: int, costs: MeshCosts) -> int:
    """Each PE adds its part to what its neighbour sends, and passes that on towards the first."""
    total = parts[-1]
    for (near, far), part in zip(list(pairwise(line))[::-1], parts[-2::-1], strict=True):
        send(far, [near], total, words, costs, REDUCTION)
        near.work(REDUCTION, costs.add)
        total = near.inbox + part
    return total
