"""pandas tables and series, whose entries go by their labels. pandas itself is not imported."""

from collections.abc import Hashable, Sequence
from typing import Any

from numpy.typing import NDArray


def is_pandas(source: object, dimensions: int) -> bool:
    return hasattr(source, "iloc") and getattr(source, "ndim", None) == dimensions


def labels_of(index: Any, name: str) -> list[Hashable] | None:
    """None for the numbers 0, 1, 2, ... that pandas gives to what has no labels."""
    labels = index.tolist()
    if not index.is_unique:
        raise ValueError(f"{name} has the label {index[index.duplicated()].tolist()[0]!r} twice")
    return None if index.dtype.kind in "iu" and labels == list(range(len(labels))) else labels


def square_table(table: Any, name: str) -> tuple[NDArray[Any], Sequence[Hashable]]:
    """Its values, with the columns in the order of the rows, and their labels."""
    row_names, column_names = ({str(label).lower() for label in axis} for axis in table.axes)
    if {"source", "target"} <= column_names - row_names:
        raise ValueError(f"{name} looks like a list of edges: pass a networkx graph or a dict")
    if table.shape[0] != table.shape[1]:
        raise ValueError(f"{name} must be a square matrix, not of shape {table.shape}")
    rows, columns = labels_of(table.index, name), labels_of(table.columns, name)
    numbers = range(len(table))
    if (places := _places(rows or numbers, columns or numbers)) is not None:
        values = table.to_numpy()
        return values if places == list(numbers) else values[:, places], rows or numbers
    # A pivot table's axes have names, and their numbers are labels even where they count from 0.
    is_pivot = all(axis.name is not None for axis in table.axes)
    if (rows is None or columns is None) and not is_pivot:
        return table.to_numpy(), rows or columns or numbers
    odd = next(label for label in rows or numbers if label not in table.columns)
    raise ValueError(
        f"{name} has a row {odd!r} and no such column: give both the same labels, or pass "
        f"{name}.to_numpy() to go by position"
    )


def in_order(source: Any, labels: Sequence[Hashable], name: str) -> NDArray[Any] | None:
    """A series, or a table's columns, in the order of `labels`. None if its own labels differ."""
    own = labels_of(source.axes[-1], name)
    if (places := _places(labels, own or range(source.shape[-1]))) is not None:
        return source.to_numpy()[..., places]
    # Where one side has no labels, positions are all that there is to go by.
    is_unlabelled = own is None or list(labels) == list(range(len(own)))
    return source.to_numpy() if is_unlabelled and source.shape[-1] == len(labels) else None


def _places(wanted: Sequence[Hashable], given: Sequence[Hashable]) -> list[int] | None:
    """Where each wanted label is. read_csv makes numbers of row labels, and text of the others."""
    for key in (lambda label: label), str:
        place = {key(label): k for k, label in enumerate(given)}
        if len(place) == len(given) == len(wanted) and place.keys() == set(map(key, wanted)):
            return [place[key(label)] for label in wanted]
    return None
