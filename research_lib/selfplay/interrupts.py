"""Ctrl-C ends a call with KeyboardInterrupt, whatever Numba, torch or a user's game make of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

from .._support.interrupts import NotedInterrupt

_innermost: ContextVar[NotedInterrupt | None] = ContextVar("interrupts", default=None)


@contextmanager
def interruptible() -> Iterator[NotedInterrupt]:
    """Also a decorator."""
    outer, gradients = _innermost.get(), torch.is_grad_enabled()
    try:
        with NotedInterrupt() as interrupts:
            _innermost.set(interrupts)
            yield interrupts
    except KeyboardInterrupt as interrupt:
        raise interrupt from None  # the error that a library made of it is no news
    finally:
        _innermost.set(outer)
        torch.set_grad_enabled(gradients)  # Ctrl-C at the edge of a no_grad leaves them off


def raise_if_interrupted() -> None:
    """For loops, so that a Ctrl-C that was swallowed takes effect before their end."""
    if interrupts := _innermost.get():
        interrupts.release()
