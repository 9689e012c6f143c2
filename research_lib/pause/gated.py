"""A loader whose loops go through a gate."""

import copy
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, Self, TypeVar

Item = TypeVar("Item")
Loop = Callable[[Iterable[Item]], Iterator[Item]]


class Gated(Generic[Item]):
    """What `Gate.wrap` returns. `loop` yields the items, with a wait at the gate before each.

    Attributes and indexes are the loader's, and do not wait. The prefix keeps this class's own
    attributes from hiding any.
    """

    _gated_loop: Loop[Item]

    def __init__(self, batches: Iterable[Item], loop: Loop[Item], gate_name: str) -> None:
        vars(self).update(_gated_batches=batches, _gated_loop=loop, _gated_name=gate_name)

    def __iter__(self) -> Iterator[Item]:
        return self._gated_loop(self._gated_batches)

    def __reversed__(self) -> Iterator[Item]:
        return self._gated_loop(reversed(self._gated_batches))

    def __len__(self) -> int:
        return len(self._gated_batches)

    def __bool__(self) -> bool:
        return bool(self._gated_batches)

    def __getitem__(self, index: Any) -> Any:
        return self._gated_batches[index]

    def __getattr__(self, name: str) -> Any:
        # The loader's special methods, such as `__setstate__`, would act on it, not on this.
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
        return f"<{type(self._gated_batches).__name__} behind the gate {self._gated_name!r}>"

    def __copy__(self) -> Self:
        batches = self._gated_batches  # a generator cannot be copied
        return self._copy_with(batches if isinstance(batches, Iterator) else copy.copy(batches))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self._copy_with(copy.deepcopy(self._gated_batches, memo))

    def _copy_with(self, batches: Iterable[Item]) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), _gated_batches=batches)
        return other
