"""A channel's receiving side: claims a message, takes its body and unpacks it."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._support.interrupts import HeldInterrupt
from .._support.memory import available_memory
from .flows import Incoming, Offered, Progress, Tag, TransferError, checksum
from .link import Arrival, Link, whole_message
from .packing import Array, unpack
from .waiting import Wait

BROADCAST = 0  # a tag that no user can give
# Asking how much memory is free takes longer than receiving a smaller message.
_CHECK_MEMORY_FROM = 2**26


class RootFailed(NamedTuple):
    """Broadcast in place of an object that cannot be pickled."""

    reason: str


def receive(
    link: Link,
    source: int | None,
    tag: Tag | None,
    timeout: float | None,
    out: Any,
    progress: Progress | None,
    finish: Callable[[int, str, Any], Any] | None = None,
) -> Any:
    """The object, or `finish(source, tag, object)`.

    Ctrl-C at any point in here puts the message back. After this returns it would lose the message,
    so callers do any further work in `finish`.
    """
    out = None if out is None else _to_be_filled(out)
    wait = None if timeout is None else Wait(timeout)  # the short cut has no need of a clock
    seen: list[Arrival] = []
    claimed: list[Incoming] = []
    opening = False
    try:
        if out is None and progress is None:
            link.watch(source, tag, seen)
        if seen:
            [(_, sender, (_, name, _, layout, buffers, _))], opening = seen, True
            obj = unpack(layout, buffers)
        else:
            message = _take(link, source, tag, wait or Wait(), out, progress, claimed)
            link.remove(message)
            sender, name, opening = message.source, message.tag, True
            obj = _check_and_unpack(message, out)
            if not (out is None or isinstance(out, np.ndarray) or isinstance(obj, RootFailed)):
                opening = False  # if PyTorch refuses the state, the message stays
                obj = _fill(out.out, obj, sender)
        return obj if finish is None else finish(sender, name, obj)
    except BaseException as error:
        # A message that cannot be unpacked is dropped, or every later call would fail on it.
        if not (opening and isinstance(error, Exception)):
            for message in claimed + [whole_message(*arrival) for arrival in seen]:
                link.release(message)
        raise


def _to_be_filled(out: Any) -> Any:
    """An array as it is, and PyTorch's objects as a `Target`."""
    if isinstance(out, np.ndarray):
        if out.flags.writeable:
            return out
    elif sys.modules.get("torch") and (target := _tensor_out().Target(out)):
        return target
    raise ValueError(
        "out must be a writable NumPy array or memory map, or else a tensor, module or "
        "optimiser, alone or in dicts and lists"
    )


def _tensor_out() -> Any:
    from . import tensor_out  # it loads PyTorch

    return tensor_out


def broadcast_object(root: int, _: str, obj: Any) -> Any:
    if isinstance(obj, RootFailed):
        raise TransferError(f"rank {root} could not broadcast: {obj.reason}")
    return obj


def _take(
    link: Link,
    source: int | None,
    tag: Tag | None,
    wait: Wait,
    out: Any,
    progress: Progress | None,
    claimed: list[Incoming],
) -> Incoming:
    """A message that is all here. It is put in `claimed` first, for the caller to give back."""
    while True:
        message = _claim(link, source, tag, wait, claimed)
        if out is not None and not (tag == BROADCAST and _root_failed(message)):
            (_check_fit if isinstance(out, np.ndarray) else _check_fit_of_tensors)(message, out)
        if isinstance(message, Offered):
            with HeldInterrupt() as interrupt:
                _take_body(link, message, wait, out, progress, interrupt)
        elif progress:
            progress(message.nbytes, message.nbytes)
        if not message.withdrawn:
            return message
        claimed.clear()


def _root_failed(message: Incoming) -> bool:
    pickled = message.layout is None and message.finished
    return pickled and isinstance(_check_and_unpack(message, None), RootFailed)


def _claim(
    link: Link, source: int | None, tag: Tag | None, wait: Wait, claimed: list[Incoming]
) -> Incoming:
    last_look = False
    while True:
        with link.lock:
            found = link.find(source, tag)
            if heard := found is None and link.read_next():
                found = link.find(source, tag)
            if found is not None and not found.finished:  # it may have been withdrawn since
                link.catch_up()
                found = link.find(source, tag)
            if found is not None:
                found.claimed = True
                claimed.append(found)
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
    out: Any,
    progress: Progress | None,
    interrupt: HeldInterrupt,
) -> None:
    reported = message.moved
    if message.buffers is None:
        if reason := too_large(link, message.nbytes, out):
            link.refuse(message, reason)
            raise ValueError(f"refused a message from rank {message.source}: {reason}")
        message.accept(out)
    wait.restart()
    while not (message.drained or (message.finished and message.moved == message.nbytes)):
        interrupt.release()
        if message.step(link.comm):
            if progress and message.moved > reported and not message.withdrawn:
                progress(reported := message.moved, message.nbytes)
            wait.restart()
        elif wait.expired(mid_message=True):
            raise TimeoutError(
                f"rank {message.source} fell silent after {message.moved:,} of "
                f"{message.nbytes:,} bytes; the channel is usable, and recv will carry on"
            )
        elif not link.read_next():
            wait.pause(mid_message=True)


def too_large(link: Link, nbytes: int, out: Any) -> str:
    """Why this rank must refuse a message, or "" if it fits."""
    if nbytes > (limit := link.limits[link.rank]):
        return f"its {nbytes:,} bytes are past max_bytes, {limit:,}"
    needs_memory = out is None and nbytes >= _CHECK_MEMORY_FROM
    if needs_memory and nbytes > (free := available_memory()):
        return f"its {nbytes:,} bytes are more than the {free:,} of memory available"
    return ""


def _check_and_unpack(message: Incoming, out: Any) -> Any:
    assert message.buffers is not None
    if message.sent_crc is not None:
        crc = message.crc if message.offer else checksum(message.buffers)
        if crc != message.sent_crc:
            raise TransferError(
                f"a message from rank {message.source} failed its checksum and was dropped: "
                "it was damaged, or changed while it was being sent"
            )
    obj = unpack(message.layout, message.buffers) if message.out is None else message.out
    if not isinstance(out, np.ndarray) or out is obj or isinstance(obj, RootFailed):
        return obj
    out[...] = obj
    return out


def _fill(out: Any, obj: Any, sender: int) -> Any:
    try:
        return _tensor_out().fill(out, obj)
    except Exception as error:  # whichever `load_state_dict` raises
        cause = f"out cannot load the message from rank {sender}, and may hold part of it"
        raise ValueError(f"{cause}; it can still be received: {error!r}") from error


def _check_fit_of_tensors(message: Incoming, out: Any) -> None:
    if message.offer:
        sent = message.offer.contents[1] if message.offer.contents else {}
    else:
        sent = _tensor_out().entries_of(unpack(message.layout, message.buffers or ()))
    if reason := out.misfit(sent):
        raise ValueError(f"{reason}; it is from rank {message.source}, and can still be received")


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
