"""Processing elements, and the only two ways in which values travel between them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from ...._support.phases import PhaseRecorder
from ..layout import BROADCAST, REDUCTION, WAITING
from .costs import MeshCosts, flight


class Element(PhaseRecorder):
    """A PE: its own `time` in cycles, its place, and the last message that reached it."""

    def __init__(self, name: str, y: int, x: int) -> None:
        super().__init__(name)
        self.y, self.x = y, x
        self.inbox: Any = None

    def work(self, phase: str, cycles: float) -> None:
        if cycles > 0:
            self.mark(phase, self.time + cycles)

    def wait_until(self, moment: float) -> None:
        if moment > self.time:
            self.mark(WAITING, moment)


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
    sent, busy = sender.time, words * costs.word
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
