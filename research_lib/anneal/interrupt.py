"""Ctrl-C as a request to stop and return what there is, however often it is pressed."""

from collections.abc import Callable
from typing import Any, TypeVar

from .._interrupt import HeldInterrupt

T = TypeVar("T")


class Interrupt(HeldInterrupt):
    """Notes Ctrl-C in `pending`. If `raises` is set, the next one is raised too, and no other."""

    pending = False
    raises = False

    def around(self, work: Callable[[], T]) -> T:
        """Like a `with` block, but keeps the result from a Ctrl-C that comes as the block ends."""
        results = []
        try:
            with self:
                results.append(work())
        except KeyboardInterrupt:
            if not results:
                raise
            self.pending = True
        return results[0]

    def _hold(self, *arguments: Any) -> None:
        raises, self.raises = self.raises, False
        try:
            self._handler(*arguments)
        except KeyboardInterrupt:
            self.pending = True
            if raises:
                raise
        else:  # the program has a handler of its own, which lets the work go on
            self.raises = raises
