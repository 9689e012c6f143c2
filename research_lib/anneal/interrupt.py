"""Ctrl-C as a request to stop and return what there is."""

import signal
from typing import Any

from .._interrupt import HeldInterrupt


class Interrupt(HeldInterrupt):
    """Notes Ctrl-C in `pending` instead of raising it. A second one raises as usual."""

    pending = False

    def _hold(self, *arguments: Any) -> None:
        self.pending = True
        signal.signal(self._signal, self._handler)
