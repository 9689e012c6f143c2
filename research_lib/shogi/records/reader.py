"""Files and folders of game records."""

import os
import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from types import ModuleType

from ..._support.files import read_unpacked
from ..._support.progress import progress_bar
from ..._support.text import decode
from ..backends import need
from . import csa, japanese, usi
from .details import Details
from .game import Game
from .sources import Skipped, holds_many, sources
from .text import Line, check_length, lines_of

_MAX_FILE_BYTES = 2**26
_MEMORY_PER_BYTE = 12
_REASONS_SHOWN = 3
_UTF_8_WORDS = re.compile("歩|手".encode())
_JKF = re.compile(r'"header" ?: ?\{|"moves" ?: ?\[ ?(?:\{|$)')


class Games(list[Game]):
    r"""A list of `Game`, which also says what `read` had to skip.

    Parameters
    ----------
    games : iterable of Game, default ()
        What the list holds at first.

    Attributes
    ----------
    skipped : list of (str, str)
        The ``source`` and the ``reason`` of each file or game that could not be read.

    Examples
    --------
    >>> import warnings
    >>> from pathlib import Path
    >>> from research_lib import shogi
    >>> _ = Path("games.usi").write_text("startpos moves 7g7f\nstartpos moves 7g7e\n")
    >>> with warnings.catch_warnings(action="ignore"):
    ...     games = shogi.read("games.usi", strict=False)
    >>> len(games), games.skipped[0].reason
    (1, 'line 2: move 1, 7g7e, is illegal')
    """

    def __init__(self, games: Iterable[Game] = ()) -> None:
        super().__init__(games)
        self.skipped: list[Skipped] = []


def read(path: str | os.PathLike[str], *, strict: bool | None = None) -> Games:
    r"""Read the CSA, KIF, KI2 or USI games in a file, a folder or an archive.

    The content decides the format, the encoding (Shift_JIS, UTF-8 or UTF-16) and the compression.
    Every move is checked against the rules. Only a game's main line is kept, with its players, date
    and ratings.

    Parameters
    ----------
    path : str or path-like
        A file, which may hold many games, a folder and those below it, or a zip, tar or 7z
        archive, which counts as a folder. Hidden files are left out.
    strict : bool, optional
        Whether a file or game that cannot be read raises an error. If not, it is listed in the
        result's ``skipped``, with one warning. By default a file is strict and a folder is not.
        Unless it is ``True``, Ctrl-C returns the games so far.

    Returns
    -------
    Games
        A list of `Game`, in the order of the files' names.

    Raises
    ------
    ValueError
        If no game can be read, or reading is strict and one cannot. It names the file, the line
        and the reason.

    See Also
    --------
    learn : Learn evaluation tables from the games.

    Examples
    --------
    >>> from pathlib import Path
    >>> from research_lib import shogi
    >>> _ = Path("game.csa").write_text("PI\n+\n+7776FU\n-3334FU\n%TORYO\n")
    >>> games = shogi.read("game.csa")
    >>> games[0].moves
    ['7g7f', '3c3d']
    """
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise ValueError(f"path must name a file or a folder, not {path!r}")
    need("cshogi")
    root, games = Path(path).expanduser(), Games()
    is_folder = holds_many(root)
    entries = (
        entry
        for source in sources(root, _MAX_FILE_BYTES)
        for entry in ([source] if isinstance(source, Skipped) else read_file(*source[:2]))
    )
    try:
        for entry in progress_bar("reading", entries, unit=" games", delay=2, leave=True):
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


def read_file(path: Path, name: str) -> Iterator[Game | Skipped]:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise ValueError(f"is past the size limit, {_MAX_FILE_BYTES:,} bytes: split it")
        if not path.is_file():
            raise ValueError("is not an ordinary file")
        content = read_unpacked(path, _MAX_FILE_BYTES, _MEMORY_PER_BYTE)
        # A stray byte must not turn a whole UTF-8 file into Shift_JIS.
        lines = lines_of(decode(content, "utf-8" if _UTF_8_WORDS.search(content) else "cp932"))
        del content
        yield from _read_games(lines, name)
    except OSError as error:
        yield Skipped(name, f"cannot be read: {error.strerror}")
    except ValueError as error:
        yield Skipped(name, str(error))


def _read_games(lines: list[Line], name: str) -> Iterator[Game | Skipped]:
    notation = _notation(lines)
    records = notation.split(lines)
    first_two, details = list(islice(records, 2)), Details(lines)
    for record in chain(first_two, records):
        about = details.of(record, is_only_game=len(first_two) == 1)
        try:
            check_length(record[0].number, sum(len(line.text) for line in record))
            replay = notation.parse(record)
        except ValueError as error:
            yield Skipped(name, str(error))
        else:
            source = name if len(first_two) == 1 else f"{name}:{record[0].number}"
            yield Game(replay.start, replay.moves, source, **about)


def _notation(lines: list[Line]) -> ModuleType:
    """The module that reads these lines: the first whose ``SIGNATURE`` matches one of them.

    Its ``split`` cuts the lines into games, and its ``parse`` replays one game.
    """
    if not lines:
        raise ValueError("is empty")
    if lines[0].text[0] in "{[" and any(_JKF.search(line.text) for line in lines):
        raise ValueError("is JKF (JSON Kifu Format), which is not read: save it as KIF or CSA")
    for _, text in lines:
        for notation in japanese, csa, usi:
            if notation.SIGNATURE.match(text):
                return notation
    raise ValueError("is not a CSA, KIF or USI record, nor KI2, in UTF-8 or Shift_JIS")
