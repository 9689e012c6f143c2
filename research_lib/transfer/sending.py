"""A channel's sending side: offers a message, and moves it in this thread or the courier's."""

from concurrent.futures import Future

from .._support.interrupts import HeldInterrupt
from .flows import WHOLE, Outgoing, Progress, Tag, TransferError, checksum
from .link import Link
from .packing import Packed, flatten
from .receiving import too_large
from .waiting import Wait

# Up to this size a message travels inside its header, and `send` does not wait for `recv`.
_SMALL_BYTES = 2**18
MOST_UNSENT = 256


def is_small(link: Link, packed: Packed, dest: int) -> bool:
    if packed.nbytes <= link.limits[dest]:
        return packed.nbytes <= min(link.chunk_bytes, _SMALL_BYTES) or dest == link.rank
    if dest == link.rank:
        raise ValueError(too_large(link, packed.nbytes, None))
    return False  # it is offered, so that both ranks learn of the refusal


def wait_for_room(link: Link, dest: int, wait: Wait) -> None:
    while len(link.unsent.requests) >= MOST_UNSENT:
        if wait.expired():
            raise TimeoutError(_not_sent([dest], wait))
        wait.pause()


def post_whole(
    link: Link, packed: Packed, dest: int, tag: Tag, progress: Progress | None = None
) -> None:
    buffers = flatten(packed)
    crc = checksum(buffers) if link.checked[dest] else None
    link.post(dest, (WHOLE, tag, packed.nbytes, packed.layout, buffers, crc))
    if progress:
        progress(packed.nbytes, packed.nbytes)


def send_large(
    link: Link, packed: Packed, dests: list[int], tag: Tag, wait: Wait, progress: Progress | None
) -> None:
    """One rank's refusal does not keep the message from the others."""
    with HeldInterrupt() as interrupt:
        flows = [Outgoing(link, packed, dest, tag) for dest in dests]
        try:
            failures = _drive(link, flows, wait, progress, interrupt)
        finally:
            for flow in flows:
                flow.withdraw()
    if failures:
        raise failures[0]


def _drive(
    link: Link,
    flows: list[Outgoing],
    wait: Wait,
    progress: Progress | None,
    interrupt: HeldInterrupt,
) -> list[Exception]:
    active, reported = flows, 0
    failures: list[Exception] = []
    wait.restart()
    while active:
        interrupt.release()
        heard, progressed = link.pump(), False
        for flow in active:
            try:
                progressed |= flow.step()
            except (ValueError, TransferError) as error:
                failures.append(error)
                flow.withdraw()
        active = [flow for flow in active if not flow.finished]
        if progressed:
            if progress and (moved := sum(flow.moved for flow in flows)) > reported:
                progress(reported := moved, sum(flow.nbytes for flow in flows))
            wait.restart()
        elif active:
            if wait.expired(mid_message=any(flow.accepted for flow in active)):
                raise TimeoutError(_not_sent([flow.dest for flow in active], wait))
            if not heard:
                wait.pause(mid_message=any(flow.pushing for flow in active))
    return failures


class Background:
    """An `isend`, as the communication thread serves it."""

    def __init__(self, flow: Outgoing, future: "Future[None]", progress: Progress | None) -> None:
        self._flow, self._future, self._progress = flow, future, progress

    @property
    def finished(self) -> bool:
        return self._future.done()

    @property
    def mid_message(self) -> bool:
        return self._flow.pushing

    def step(self) -> bool:
        flow, before = self._flow, self._flow.moved
        try:
            progressed = flow.step()
            if self._progress and flow.moved > before:
                self._progress(flow.moved, flow.nbytes)
        except BaseException as error:
            flow.withdraw()
            self._future.set_exception(error)
            return True
        if flow.finished:
            self._future.set_result(None)
        return progressed


def _not_sent(ranks: list[int], wait: Wait) -> str:
    return (
        f"rank {', '.join(map(str, ranks))} did not take the message within {wait.timeout} s; it "
        "is withdrawn, and the channel is usable. Ranks that send to each other at once need isend"
    )
