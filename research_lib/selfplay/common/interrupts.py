"""Ctrl-C ends a call with KeyboardInterrupt, whatever Numba, torch or a user's game make of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

from ..._support.interrupts import NotedInterrupt

_innermost: ContextVar[NotedInterrupt | None] = ContextVar("interrupts", default=None)


@contextmanager
def interruptible() -> Iterator[NotedInterrupt]:
    """A block or decorator that a swallowed or disguised Ctrl-C still ends."""
    outer, gradients = _innermost.get(), torch.is_grad_enabled()
    try:
        with NotedInterrupt() as interrupts:
            _innermost.set(interrupts)
            yield interrupts
    except KeyboardInterrupt as interrupt:
        raise interrupt from None  # hides the error that a library turned it into
    finally:
        _innermost.set(outer)
        torch.set_grad_enabled(gradients)  # Ctrl-C inside no_grad's exit leaves them off


def raise_if_interrupted() -> None:
    """For loops, so that a Ctrl-C that was swallowed takes effect before their end."""
    if interrupts := _innermost.get():
        interrupts.release()
