"""What the callbacks for other libraries' trainers share."""

from collections.abc import Iterable
from typing import Any

from .gates import Gates, checked_names
from .offload import callbacks


class TrainerGates:
    """Gates that exist only while a trainer works, so that the trainer can still be pickled."""

    def __init__(self, names: str | Iterable[str], offload: bool) -> None:
        self.names, self._offload, self.pauses = checked_names(names), offload, 0
        self._gates: Gates | None = None
        self._things: tuple[Any, ...] = ()

    def wait(self, *things: Any) -> None:
        """`things` are the model and optimisers, as they are now."""
        self._things = things if self._offload else ()
        self._gates = self._gates or Gates(self.names, **callbacks(lambda: self._things))
        before = self._gates.pauses
        self._gates.wait()
        self.pauses += self._gates.pauses - before

    def close(self) -> None:
        if self._gates:
            self._gates.close()
        self._gates, self._things = None, ()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_gates": None, "_things": ()}
