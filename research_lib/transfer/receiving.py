"""A channel's receiving side: claims a message, takes its body and unpacks it."""

from typing import Any, NamedTuple

import numpy as np
import psutil

from .._interrupt import HeldInterrupt
from .flows import Incoming, Offered, Progress, Tag, TransferError, checksum
from .link import Link
from .packing import Array, unpack
from .waiting import Wait

BROADCAST = 0  # a tag that no user can give
# Asking how much memory is free takes longer than receiving a smaller message.
_CHECK_MEMORY_FROM = 2**26


class RootFailed(NamedTuple):
    reason: str


def receive(
    link: Link,
    source: int | None,
    tag: Tag | None,
    wait: Wait,
    out: Array | None,
    progress: Progress | None,
) -> tuple[int, str, Any]:
    if out is None and progress is None and (seen := link.watch(source, tag)):
        sender, (_, name, _, layout, buffers, _) = seen
        return sender, name, unpack(layout, buffers)
    if out is not None and not (isinstance(out, np.ndarray) and out.flags.writeable):
        raise ValueError("out must be a writable NumPy array or memory map")
    while True:
        message = _claim(link, source, tag, wait)
        try:
            if out is not None and message.layout is None and tag == BROADCAST:
                _raise_if_root_failed(link, message)
            if out is not None:
                _check_fit(message, out)
            if isinstance(message, Offered):
                with HeldInterrupt() as interrupt:
                    _take_body(link, message, wait, out, progress, interrupt)
            elif progress:
                progress(message.nbytes, message.nbytes)
        except BaseException:
            link.release(message)
            raise
        if not message.withdrawn:
            link.remove(message)
            return message.source, str(message.tag), _open(message, out)


def _raise_if_root_failed(link: Link, message: Incoming) -> None:
    if message.finished and isinstance(note := _open(message, None), RootFailed):
        link.remove(message)
        raise TransferError(f"rank {message.source} could not broadcast: {note.reason}")


def _claim(link: Link, source: int | None, tag: Tag | None, wait: Wait) -> Incoming:
    last_look = False
    while True:
        with link.lock:
            found = link.find(source, tag)
            if heard := found is None and link.pump():
                found = link.find(source, tag)
            if found is not None and not found.finished:  # it may have been withdrawn since
                link.catch_up()
                found = link.find(source, tag)
            if found is not None:
                found.claimed = True
                return found
            gone = link.closing and (
                source in link.closing or len(link.closing) >= link.size - (source is None)
            )
        if gone or last_look:
            sender = "any other rank" if source is None else f"rank {source}"
            what = "broadcast" if tag == BROADCAST else "message"
            what += f" tagged {tag!r}" if isinstance(tag, str) else ""
            if gone:
                raise TransferError(f"no {what} can come from {sender}: it closed its channel")
            raise TimeoutError(
                f"no {what} came from {sender} within {wait.timeout} s; the channel is usable"
            )
        if last_look := wait.expired():
            link.catch_up()
        elif not heard:
            wait.pause()


def _take_body(
    link: Link,
    message: Offered,
    wait: Wait,
    out: Array | None,
    progress: Progress | None,
    interrupt: HeldInterrupt,
) -> None:
    reported = message.moved
    if message.buffers is None:
        if reason := too_large(link, message.nbytes, out):
            link.refuse(message, reason)
            raise ValueError(f"refused a message from rank {message.source}: {reason}")
        message.accept(link, out)
    wait.restart()
    while not (message.drained or (message.finished and message.moved == message.nbytes)):
        interrupt.release()
        if message.step(link):
            if progress and message.moved > reported and not message.withdrawn:
                progress(reported := message.moved, message.nbytes)
            wait.restart()
        elif wait.expired(mid_message=True):
            raise TimeoutError(
                f"rank {message.source} fell silent after {message.moved:,} of "
                f"{message.nbytes:,} bytes; the channel is usable, and recv will carry on"
            )
        elif not link.pump():
            wait.pause(mid_message=True)


def too_large(link: Link, nbytes: int, out: Array | None) -> str:
    if nbytes > (limit := link.limits[link.rank]):
        return f"its {nbytes:,} bytes are past max_bytes, {limit:,}"
    needs_memory = out is None and nbytes >= _CHECK_MEMORY_FROM
    if needs_memory and nbytes > (free := psutil.virtual_memory().available):
        return f"its {nbytes:,} bytes are more than the {free:,} of memory available"
    return ""


def _open(message: Incoming, out: Array | None) -> Any:
    assert message.buffers is not None
    if message.sent_crc is not None:
        crc = message.crc if message.offer else checksum(message.buffers)
        if crc != message.sent_crc:
            raise TransferError(
                f"a message from rank {message.source} failed its checksum and was dropped: "
                "it was damaged, or changed while it was being sent"
            )
    obj = unpack(message.layout, message.buffers) if message.out is None else message.out
    if out is None or out is obj:
        return obj
    out[...] = obj
    return out


def _check_fit(message: Incoming, out: Array) -> None:
    if message.layout is None:
        sent = "not a plain array"
    elif (np.dtype(message.layout[0]), message.layout[1]) != (out.dtype, out.shape):
        sent = f"{np.dtype(message.layout[0])} of shape {message.layout[1]}"
    else:
        return
    raise ValueError(
        f"out is {out.dtype} of shape {out.shape}, but the message from rank {message.source} is "
        f"{sent}; it can still be received"
    )
