"""Files and folders of game records."""

import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from tqdm import tqdm

from ..._support.files import read_unpacked
from ..backends import need
from . import csa, japanese, usi
from .game import Game
from .text import Line, check_length, lines_of

_MAX_FILE_BYTES = 2**26
_MEMORY_PER_BYTE = 12
_REASONS_SHOWN = 3
_JKF = re.compile(r'"header" ?: ?\{|"moves" ?: ?\[ ?(?:\{|$)')


class Skipped(NamedTuple):
    source: str
    reason: str


class Games(list[Game]):
    """A list of games, which also knows what was `skipped`."""

    def __init__(self, games: Iterable[Game] = ()) -> None:
        super().__init__(games)
        self.skipped: list[Skipped] = []


def read(path: str | os.PathLike[str], *, strict: bool | None = None) -> Games:
    """Reads the CSA, KIF, KI2 or USI games in a file, or in a folder and those below it.

    A file or game that cannot be read raises ValueError if `strict`, the default for a file.
    Otherwise it is listed in the result's `skipped`, with one warning.
    """
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise ValueError(f"path must name a file or a folder, not {path!r}")
    need("cshogi")
    root, games = Path(path).expanduser(), Games()
    is_folder = os.path.isdir(root)
    files = _files_in(root, games.skipped) if is_folder else [root]
    entries = (
        entry
        for file in files
        for entry in _read_file(file, file.relative_to(root).as_posix() if is_folder else file.name)
    )
    notebook = "ipykernel" in sys.modules
    stream, hidden = (sys.stdout, False) if notebook else (sys.stderr, None)
    try:
        for entry in tqdm(entries, "reading", unit=" games", delay=2, file=stream, disable=hidden):
            if isinstance(entry, Game):
                games.append(entry)
                continue
            games.skipped.append(entry)
            if strict or (strict is None and not is_folder):
                hint = " (strict=False skips such games)" if games else ""
                raise ValueError(f"{entry.source}: {entry.reason}{hint}")
    except KeyboardInterrupt:
        if strict or not games:
            raise
        games.skipped.insert(0, Skipped(f"all after {games[-1].source}", "reading was interrupted"))
    reasons = "; ".join(map(": ".join, games.skipped[:_REASONS_SHOWN]))
    if not games or (strict and games.skipped):
        raise ValueError(f"{path}: no game can be read{reasons and ': '}{reasons}")
    if games.skipped:
        count = len(games.skipped)
        warnings.warn(f"skipped {count:,}, all listed in .skipped: {reasons}", stacklevel=2)
    return games


def _files_in(root: Path, skipped: list[Skipped]) -> list[Path]:
    def note(error: OSError) -> None:
        skipped.append(Skipped(os.path.relpath(error.filename, root), f"{error.strerror}"))

    files, seen = [], set()
    for folder, folders, names in os.walk(root, onerror=note, followlinks=True):
        is_new = os.path.realpath(folder) not in seen  # links may form a loop
        seen.add(os.path.realpath(folder))
        folders[:] = sorted(name for name in folders if is_new and name[0] != ".")
        files += [Path(folder, name) for name in sorted(names) if is_new and name[0] != "."]
    return files


def _read_file(path: Path, name: str) -> Iterator[Game | Skipped]:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise ValueError(f"is past the size limit, {_MAX_FILE_BYTES:,} bytes: split it")
        if not path.is_file():
            raise ValueError("is not an ordinary file")
        lines = lines_of(read_unpacked(path, _MAX_FILE_BYTES, _MEMORY_PER_BYTE))
        yield from _read_games(lines, name)
    except OSError as error:
        yield Skipped(name, f"cannot be read: {error.strerror}")
    except ValueError as error:
        yield Skipped(name, str(error))


def _read_games(lines: list[Line], name: str) -> Iterator[Game | Skipped]:
    notation = _notation(lines)
    records = notation.split(lines)
    first_two = list(islice(records, 2))
    for record in chain(first_two, records):
        try:
            check_length(record[0].number, sum(len(line.text) for line in record))
            replay = notation.parse(record)
        except ValueError as error:
            yield Skipped(name, str(error))
        else:
            source = name if len(first_two) == 1 else f"{name}:{record[0].number}"
            yield Game(replay.start, replay.moves, source)


def _notation(lines: list[Line]) -> ModuleType:
    """Goes by the first line that only one notation can have."""
    if not lines:
        raise ValueError("is empty")
    if lines[0].text[0] in "{[" and any(_JKF.search(line.text) for line in lines):
        raise ValueError("is JKF (JSON Kifu Format), which is not read: save it as KIF or CSA")
    for _, text in lines:
        for notation in japanese, csa, usi:
            if notation.SIGN.match(text):
                return notation
    raise ValueError("is not a CSA, KIF or USI record, nor KI2, in UTF-8 or Shift_JIS")
