"""Finds where a list of edges or entries starts, and which column holds what."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice, pairwise, permutations, takewhile

from .sheet import Row, Sheet, are_numbers, is_count, is_number, show

_SAMPLE_ROWS, _MOST_COLUMNS = 100, 30
_GRAPH_ENDS = (
    {"source", "src", "from", "start", "origin", "tail", "u", "node1", "nodea", "vertex1"},
    {"target", "dst", "dest", "destination", "to", "end", "head", "v", "node2", "nodeb", "vertex2"},
)
_MATRIX_ENDS = {("i", "j"), ("row", "col"), ("row", "column")}
_COEFFICIENTS = {"bias", "value", "coefficient"}
_VALUES = _COEFFICIENTS | {"weight", "w", "cost", "length", "distance", "capacity"}
_ROW_NUMBERS = {"id", "key", "index", "edge", "unnamed0"}
_NOT_VALUES = _ROW_NUMBERS | {"label", "type", "timestamp", "date", "year"}
# What networkx's write_edgelist puts after the two nodes.
_ATTRIBUTES = re.compile(rb"(?<=[ \t,;|])\{(?:'.*)?\}$", re.MULTILINE)
_WEIGHT = re.compile(rb"'weight': (?:np\.\w+\()?([^,)}]*)")


@dataclass(frozen=True)
class Listing:
    """The layout of a list. The "ends" of a row are its two nodes or variables."""

    sheet: Sheet
    rows: list[Row]  # the first few
    width: int
    columns: tuple[int, ...]  # of the two ends, and of the value if there is one
    heading: tuple[str, ...] = ()  # the names of those columns, if a heading was recognised
    error: str = ""  # to be raised if it is read as a list
    warning: str = ""

    @property
    def after(self) -> int:
        """The line above the first entry."""
        return self.rows[0].line - 1

    @property
    def ends(self) -> list[list[str]]:
        return [[_cell(row, column) for column in self.columns[:2]] for row in self.rows]

    @property
    def is_headed_as_graph(self) -> bool:
        has_graph_ends = bool(self.heading) and _are_graph_ends(*self.heading[:2])
        # dimod calls a term's variables u and v too.
        return has_graph_ends and not (self.heading[0] == "u" and self.is_headed_as_matrix)

    @property
    def is_headed_as_matrix(self) -> bool:
        values = set(self.heading[2:])
        has_matrix_ends = self.heading[:2] in _MATRIX_ENDS
        return bool(values & _COEFFICIENTS or (has_matrix_ends and values - _VALUES))


def find_listing(sheet: Sheet) -> Listing | None:
    """None if the rows are not shaped like a list. A small matrix is shaped like one too."""
    if _ATTRIBUTES.search(sheet.text, 0, 2**16):
        sheet = sheet.rewritten(_ATTRIBUTES.sub(_weight_of, sheet.text))
    rows = list(islice(sheet.rows(), _SAMPLE_ROWS))
    # The sheet chose the separator that gives most numbers, which says little if nodes have names.
    if rows and not (len(rows[-1].cells) > 1 and all(map(is_number, rows[-1].cells))):
        sheet = sheet.split_at(sheet.best_separator(_entry_score))
        rows = list(islice(sheet.rows(), _SAMPLE_ROWS))
    if not rows:
        return None
    for k, row in enumerate(takewhile(lambda row: not all(map(is_number, row.cells)), rows[:-1])):
        if listing := _under_heading(sheet, row, rows[k + 1 :]):
            return listing
    ((width, _),) = Counter(len(row.cells) for row in reversed(rows)).most_common(1)
    return _without_heading(sheet, rows, width) if width in (2, 3) else None


def _weight_of(attributes: re.Match[bytes]) -> bytes:
    weight = _WEIGHT.search(attributes[0])
    return weight[1] if weight else b"1"


def _entry_score(cells: list[str]) -> int:
    """Whether a row is two ends and a value, or two ends, with no separator left in them."""
    words = [cell for cell in cells if not is_number(cell)]
    if len(cells) < 2 or any(re.search(r"[;|\t]|,\S|,$", cell) for cell in [*cells[:2], *words]):
        return 0
    if len(cells) == 2:
        return 2
    return 3 if is_number(cells[-1]) else 1


def _cell(row: Row, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""


def _normalised(heading: str) -> str:
    """Such as "source" for "Source_ID", and "node1" for "Node 1"."""
    word = re.sub(r"[\W_]", "", heading.lower())
    return re.sub(r"(?<=\w\w)(node|vertex)?(id|name)?$", "", word, count=1)


def _are_graph_ends(first: str, second: str) -> bool:
    return first in _GRAPH_ENDS[0] and second in _GRAPH_ENDS[1]


def _under_heading(sheet: Sheet, heading: Row, rows: list[Row]) -> Listing | None:
    """The list, if `heading` names its columns."""
    words, width = [_normalised(cell) for cell in heading.cells], len(heading.cells)
    widest = max(len(row.cells) for row in rows)
    if widest > width or (widest < width and sheet.separator is None):
        return None  # a title
    ends = _end_columns(words, len(rows))
    if ends is None or any(map(is_number, heading.cells)):
        return _beside_row_numbers(sheet, heading, rows)
    # A labelled matrix may have variables that are called "source" and "target".
    if len(rows) <= width and {row.cells[0] for row in rows} <= set(heading.cells):
        return None
    warning = ""
    if width == 2 and {cell for row in rows for cell in row.cells} & set(heading.cells):
        if len(words[0]) == 1:  # "u v" is then an edge like the others
            return None
        warning = (
            f"line {heading.line} is read as a heading. If it is an edge, put a heading above it"
        )
    # A column with no name holds the row numbers that pandas and R write.
    others = [k for k, word in enumerate(words) if word and k not in ends]
    numeric = [k for k in others if any(re.search(r"\d", _cell(row, k)) for row in rows)]
    values = (
        [k for k in others if words[k] == "weight"]
        or [k for k in others if words[k] in _VALUES]
        or [k for k in numeric if words[k] not in _NOT_VALUES]
    )
    error = ""
    if len(values) > 1 or (values and len(others) > 1 and words[values[0]] not in _VALUES):
        listed = " or ".join(show(heading.cells[k]) for k in values[:4])
        error = f'line {heading.line}: the weights may be under {listed}: call theirs "weight"'
    columns = *ends, *values[:1]
    return Listing(sheet, rows, width, columns, tuple(words[k] for k in columns), error, warning)


def _end_columns(words: list[str], rows: int) -> tuple[int, int] | None:
    """The columns that the heading names as ends, or else the two beside a column of values."""
    for first, second in permutations(range(min(len(words), _MOST_COLUMNS)), 2):
        names = words[first], words[second]
        # Far apart, with no weight beside them, they may be two of a matrix's labels.
        is_likely = abs(first - second) == 1 or _VALUES.intersection(words) or rows != len(words)
        if is_likely and (_are_graph_ends(*names) or names in _MATRIX_ENDS):
            return first, second
    if len(words) == 3 and all(words):
        for value, ends in (2, (0, 1)), (1, (0, 2)), (0, (1, 2)):
            if words[value] in _COEFFICIENTS | {"weight"} and (value == 2 or rows != 3):
                return ends
    return None


def _beside_row_numbers(sheet: Sheet, heading: Row, rows: list[Row]) -> Listing | None:
    """As pandas and R save a table, whatever its columns are called."""
    width, numbers = len(heading.cells), [row.cells[0] for row in rows]
    if heading.cells[0] or width not in (3, 4) or not all(map(is_count, numbers)):
        return None
    return Listing(sheet, rows, width, tuple(range(1, width)))


def _without_heading(sheet: Sheet, rows: list[Row], width: int) -> Listing | None:
    """Titles, and a heading in words of the user's own, are told from entries by their shape."""
    columns = tuple(range(width))

    def fits(row: Row) -> bool:
        return len(row.cells) == width and (width == 2 or is_number(row.cells[2]))

    def is_numbered(row: Row) -> bool:
        return len(row.cells) > 1 and all(map(is_number, row.cells[:2]))

    fitting = [row for row in rows if fits(row)]
    if not fitting:
        return None
    has_names = not all(map(is_numbered, fitting[1:] or fitting))
    nodes = Counter(cell for row in rows for cell in row.cells[:2])

    def is_entry(row: Row) -> bool:
        """With no count to check against, a damaged first entry must not pass for a title."""
        if has_names:
            return fits(row) or (len(row.cells) > 1 and any(nodes[c] > 1 for c in row.cells[:2]))
        if sum(map(is_number, row.cells)) >= 2 or are_numbers(row.cells):
            return True
        has_digits = all(re.search(r"\d", cell) for cell in row.cells)
        if width == 2:
            return fits(row) and sheet.separator is not None and any(map(is_number, row.cells))
        return fits(row) and (has_digits or row == last_title)

    last_title = next((a for a, b in pairwise(rows) if is_numbered(b)), None)
    start = next((k for k, row in enumerate(rows) if is_entry(row)), 0)
    first, error = rows[start], ""
    if width == 2 and len(rows) == 1 and _are_graph_ends(*map(_normalised, first.cells)):
        return None  # a heading alone
    has_unique_ends = all(nodes[cell] == 1 for cell in first.cells[:2])
    if has_names and width == 2 and has_unique_ends and len(rows) > start + 1:
        error = (
            f"line {first.line} may be a heading or an edge: put the heading "
            '"source,target" in its place, or above it'
        )
    elif not has_names and fits(first) and not is_numbered(first):
        column = 1 + is_number(first.cells[0])
        error = (
            f"line {first.line}, column {column}: {show(first.cells[column - 1])} is not a number. "
            'Put "#" before a title, or the heading "source,target,weight" above a list with names'
        )
    warning = ""
    if has_names and has_unique_ends and sheet.separator is None:  # such as "Road network 2024"
        warning = f'line {first.line} is read as an edge. If it is a title, put "#" before it'
    return Listing(sheet, rows[start:], width, columns, (), error, warning)
