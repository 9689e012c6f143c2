"""Reads the entries of a `Listing`, whose nodes may be numbered or have names."""

import re
import unicodedata
from collections.abc import Hashable, Iterator
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from ...model.limits import MAX_VARIABLES
from .entries import PASS_KIND, Entries, from_table
from .lines import FAILED_CELL
from .listing import Listing
from .sheet import Row, RowLengthError, is_count, is_number, is_word, show

_NAME_AND_COMMENT = re.compile(rb'(?m)(?<=[^\d\s,;|"]) # [^"\n]{0,60}$')


def read_listed(listing: Listing, allow_names: bool) -> tuple[Entries, list[Hashable] | None]:
    """The entries, and the variables' labels unless they are numbered."""
    if listing.error:
        raise ValueError(listing.error)
    if len(listing.columns) == 2 and not allow_names:
        raise ValueError(f"lists edges without weights: {PASS_KIND}")
    sheet, after = listing.sheet, listing.after
    sheet.first_entry_line = after + 1
    sheet.warnings += [listing.warning] if listing.warning else []
    try:
        if len(listing.columns) == listing.width:
            table = sheet.table(after, listing.width)[:, listing.columns]
        else:
            table = _table(listing, {})
        return from_table(sheet, after, table, None, 0), None
    except ValueError as error:
        if not allow_names or isinstance(error, RowLengthError) or not (labels := _labels(listing)):
            raise
    order = {label: k for k, label in enumerate(dict.fromkeys(labels.values()))}
    table = _table(listing, {cell: order[label] for cell, label in labels.items()})
    return from_table(sheet, after, table, len(order), 0), list(order)


def _table(listing: Listing, indices: dict[str, int]) -> NDArray[np.float64]:
    """The listing's columns as numbers. Ends that are names are looked up in `indices`."""
    named = listing.columns[:2] if indices else ()
    numbers = (
        indices[row.cells[k]] if k in named else listing.sheet.number(row, k)
        for row in _rows(listing)
        for k in listing.columns
    )
    return np.fromiter(numbers, np.float64).reshape(-1, len(listing.columns))


def _rows(listing: Listing) -> Iterator[Row]:
    for row in listing.sheet.rows(listing.after):
        if not max(listing.columns) < len(row.cells) <= listing.width:
            raise RowLengthError(row, len(row.cells), listing.width)
        yield row


def _labels(listing: Listing) -> dict[str, Hashable] | None:
    """Each end's label, if they are names, or numbers too large to count up to."""
    lines: dict[str, int] = {}  # where each end first occurs
    for row in _rows(listing):
        for k in listing.columns[:2]:
            if (cell := row.cells[k]) not in lines:
                if not cell or re.fullmatch(FAILED_CELL, cell):
                    what = f"{show(cell)} is not a name" if cell else "the cell is empty"
                    raise ValueError(f"line {row.line}, column {k + 1}: {what}")
                lines[cell] = row.line
    # With no heading, a number such as 1.5 or -1 more likely shows that this is no list of edges.
    is_name = (lambda cell: not is_count(cell)) if listing.heading else is_word
    names = list(filter(is_name, lines))
    if not names:
        numbers: dict[str, Hashable] = {c: int(Fraction(c)) for c in lines if is_count(c)}
        are_large = any(float(cell) >= MAX_VARIABLES for cell in numbers)
        return numbers if are_large and len(numbers) == len(lines) else None
    if 4 * len(names) < len(lines):  # perhaps a slip, or a row of totals
        listing.sheet.warnings.append(
            f"line {lines[names[0]]} has {show(names[0])} among numbers, so all are read as names"
        )
    _warn_of_names_alike(listing, names)
    _warn_of_names_like_comments(listing, lines)
    if listing.sheet.separator and (cut := _NAME_AND_COMMENT.search(listing.sheet.text)):
        listing.sheet.warnings.append(
            f"{show(cut[0].decode(errors='replace'))} is read as a comment. "
            "If it is part of a name, put that in quotes"
        )
    return {cell: cell for cell in lines}


def _warn_of_names_alike(listing: Listing, names: list[str]) -> None:
    spellings: dict[str, str] = {}
    for name in names:
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(". ")
        # Single letters in both cases are usually meant.
        if (other := spellings.setdefault(plain, name)) != name and len(plain) > 1:
            listing.sheet.warnings.append(f"{other!a:.40} and {name!a:.40} are read as two nodes")
            return


def _warn_of_names_like_comments(listing: Listing, names: dict[str, int]) -> None:
    separator = re.escape(listing.sheet.separator or " ").encode()
    cells = rb"(?:%b[^\n%b]+){%d}" % (separator, separator, listing.width - 1)
    pattern = rb"^[#%%][^\s#%%%b][^\n%b]*%b$" % (separator, separator, cells)
    for match in re.finditer(pattern, listing.sheet.text, re.MULTILINE):
        first, *rest = (cell.strip() for cell in re.split(separator, match[0]))
        if rest[0].decode() in names or is_number(rest[-1].decode()):
            listing.sheet.warnings.append(
                f"the line that starts with {show(first.decode())} is skipped as a comment. "
                "If that is a name, put it in quotes"
            )
            return
