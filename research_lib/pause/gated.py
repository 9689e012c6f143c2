"""A loader whose loops go through a gate."""

import copy
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

if TYPE_CHECKING:
    from .gate import Gate

Item = TypeVar("Item")


class Gated(Generic[Item]):
    """What `Gate.wrap` returns. Unless a `with` keeps it open, the gate closes as a loop ends.

    Attributes and indexes are the loader's, and do not wait.
    """

    _gated_by: "Gate"
    _gated_batches: Any

    def __init__(self, gate: "Gate", batches: Iterable[Item]) -> None:
        vars(self).update(_gated_by=gate, _gated_batches=batches)

    def __iter__(self) -> Iterator[Item]:
        with self._gated_by as gate:
            for batch in self._gated_batches:
                gate.wait()
                yield batch

    def __reversed__(self) -> Iterator[Item]:
        return iter(Gated(self._gated_by, reversed(self._gated_batches)))

    def __len__(self) -> int:
        return len(self._gated_batches)

    def __bool__(self) -> bool:
        return bool(self._gated_batches)

    def __getitem__(self, index: Any) -> Any:
        return self._gated_batches[index]

    def __getattr__(self, name: str) -> Any:
        # The loader's special methods, such as `__setstate__`, would act on it in our place.
        if name.startswith(("__", "_gated_")):
            raise AttributeError(name)
        return getattr(self._gated_batches, name)

    def __setattr__(self, name: str, value: object) -> None:
        try:
            setattr(self._gated_batches, name, value)
        except AttributeError:
            if hasattr(self._gated_batches, name):
                raise
            vars(self)[name] = value  # a list or a generator takes no new attribute

    def __delattr__(self, name: str) -> None:
        if name in vars(self):
            del vars(self)[name]
        else:
            delattr(self._gated_batches, name)

    def __dir__(self) -> list[str]:
        return list({*super().__dir__(), *dir(self._gated_batches)})

    def __repr__(self) -> str:
        return f"<{type(self._gated_batches).__name__} behind the gate {self._gated_by.name!r}>"

    def __copy__(self) -> Self:
        batches = self._gated_batches  # a generator cannot be copied
        return self._around(batches if isinstance(batches, Iterator) else copy.copy(batches))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self._around(copy.deepcopy(self._gated_batches, memo))

    def _around(self, batches: Iterable[Item]) -> Self:
        other = type(self)(self._gated_by, batches)
        vars(other).update(vars(self), _gated_batches=batches)
        return other
