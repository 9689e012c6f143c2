"""Ctrl-C ends a call with KeyboardInterrupt, whatever Numba, torch or a user's game make of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch

from .._interrupt import NotedInterrupt


class Interrupts(NotedInterrupt):
    saving = False
    """Once set, Ctrl-C waits for the block's end. Setting it takes no call, so none can cut in."""

    def _hold(self, *arguments: Any) -> None:
        if self.saving:
            self._held = arguments
        else:
            super()._hold(*arguments)

    def forget(self) -> None:
        self._held = ()


_innermost: ContextVar[Interrupts | None] = ContextVar("interrupts", default=None)


@contextmanager
def interruptible() -> Iterator[Interrupts]:
    """Also a decorator."""
    outer, gradients = _innermost.get(), torch.is_grad_enabled()
    try:
        with Interrupts() as interrupts:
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
