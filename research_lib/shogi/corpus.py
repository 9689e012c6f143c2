"""Training files of any size, cut into rounds that fit the memory.

Games are checked once and copied to a temporary file, a line each. Packed positions are read where
they lie. A round takes its share of both, so the memory does not grow with the files.
"""

import hashlib
import math
import os
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._support.files import plain_suffix
from .._support.progress import progress_bar
from . import packed
from .records import Game, Skipped
from .records.reader import read_file
from .records.sources import Source, holds_many, sources

POSITIONS_IN_A_ROUND = 2**15
_POSITIONS_IN_A_TASK = 512
_RECORDS_IN_A_READ = 16  # neighbours come from one game, so a round takes few of them
_MOST_HELD_OUT = 4000  # positions, of games and of packed files each
_HELD_OUT_ONE_IN = 10
_MOST_REASONS = 3


class Positions(NamedTuple):
    kind: str
    records: NDArray[Any]


Task = Game | Positions


class _PackedFile(NamedTuple):
    path: Path
    kind: str
    length: int  # in records

    def read(self, starts: Iterable[int], count: int) -> NDArray[Any]:
        dtype, pieces = packed.DTYPES[self.kind], []
        with self.path.open("rb", buffering=0) as file:
            for start in starts:
                file.seek(start * dtype.itemsize)
                pieces.append(file.read(min(count, self.length - start) * dtype.itemsize))
        return np.frombuffer(b"".join(pieces), dtype)


class Corpus:
    """`scratch` is an empty folder that outlives it."""

    def __init__(
        self, paths: list[Path], keep: Callable[[Game], object] | None, scratch: Path, bar: bool
    ) -> None:
        self.games = self.moves = self.filtered = self.skipped = 0
        self.reasons: list[str] = []  # for the first few that were skipped
        self.held_out: list[Task] = []
        self._keep, self._scratch, self._hash = keep, scratch, hashlib.sha256()
        self._files: list[_PackedFile] = []
        self._held_lines: dict[bytes, Game] = {}
        self._held_moves = 0
        games = (game for path in paths for game in self._read(path))
        with (scratch / "games").open("wb") as lines:
            for game in progress_bar("reading", games, unit=" games", delay=2, disable=not bar):
                lines.write(self._line_to_learn(game))
        self._hold_out()
        self.positions = sum(file.length for file in self._files)
        self.rounds = math.ceil((self.moves + self.positions) / POSITIONS_IN_A_ROUND)
        self.fingerprint = self._hash.hexdigest()

    def tasks(self, number: int, rng: np.random.Generator) -> list[Task]:
        """Those of one round. The rounds together hold everything once."""
        tasks: list[Task] = [*self._games_of_round(number)]
        for kind in packed.DTYPES:
            blocks, pieces = 0, [np.empty(0, packed.DTYPES[kind])]
            for file in (file for file in self._files if file.kind == kind):
                first, step = (number - blocks) % self.rounds, _RECORDS_IN_A_READ
                pieces.append(file.read(range(first * step, file.length, self.rounds * step), step))
                blocks += math.ceil(file.length / step)
            tasks += _cut(kind, rng.permutation(np.concatenate(pieces)))
        return tasks

    def _games_of_round(self, number: int) -> Iterator[Game]:
        """The lines that start in its share of the file."""
        with (self._scratch / "games").open("rb") as lines:
            size = lines.seek(0, os.SEEK_END)
            start, end = (size * k // self.rounds for k in (number, number + 1))
            lines.seek(max(start - 1, 0))
            if start:
                lines.readline()
            while lines.tell() < end:
                position, _, moves = lines.readline().decode().partition(",")
                yield Game(position, moves.split())

    def _read(self, root: Path) -> Iterator[Game]:
        is_strict = not holds_many(root)
        for source in sources(root, math.inf):
            for entry in [source] if isinstance(source, Skipped) else self._read_source(source):
                if isinstance(entry, Game):
                    is_strict = False  # one bad game must not end a long run
                    yield entry
                elif is_strict and entry.reason[:5] != "line ":
                    raise ValueError(f"{root}: {entry.reason}")
                else:
                    self.skipped += 1
                    self.reasons = [*self.reasons, ": ".join(entry)][:_MOST_REASONS]

    def _read_source(self, source: Source) -> Iterable[Game | Skipped]:
        from xopen import xopen

        if not source.path.is_file():
            return read_file(source.path, source.name)  # it names the cause
        try:
            # By descriptor, so that xopen goes by the content.
            with (
                open(os.open(source.path, os.O_RDONLY | getattr(os, "O_BINARY", 0)), "rb") as raw,
                xopen(raw, "rb", threads=0) as file,
            ):
                head = file.read(packed.HEAD_BYTES)
                if (suffix := plain_suffix(Path(source.name))) == ".hcpe3":
                    raise ValueError("is hcpe3, which is not read: convert it to hcpe")
                if not (kind := packed.format_of(head, suffix)):
                    return read_file(source.path, source.name)
                path = source.path
                if source.is_temporary or file is not raw:
                    with (path := self._scratch / str(len(self._files))).open("wb") as copy:
                        copy.write(head)
                        shutil.copyfileobj(file, copy)
            self._add_packed(path, kind)
        except ValueError as error:
            return [Skipped(source.name, str(error))]
        except Exception as error:  # each decompressor has its own class
            return [Skipped(source.name, f"cannot be read: {error}")]
        return []

    def _add_packed(self, path: Path, kind: str) -> None:
        size = packed.DTYPES[kind].itemsize
        length, rest = divmod(path.stat().st_size, size)
        if rest or not length:
            raise ValueError(f"is not whole {kind} records of {size} bytes: is it cut short?")
        file = _PackedFile(path, kind, length)
        sample = file.read(range(0, length, math.ceil(length / 64)), 1)
        if 2 * sum(1 for _ in packed.decode(kind, sample)) < len(sample):
            raise ValueError(f"does not hold {kind} positions, or is damaged")
        self._files.append(file)
        self._hash.update(f"{kind} {length}".encode() + sample.tobytes())

    def _line_to_learn(self, game: Game) -> bytes:
        """Empty for a game that is held out, filtered or of no use."""
        if self._keep and not self._keep(game):
            self.filtered += 1
            return b""
        if not (game.moves and "K" in game.start and "k" in game.start):
            return b""
        line = f"{game.start},{' '.join(game.moves)}\n".encode()
        self._hash.update(line)
        # By content, so that a repeated game is not on both sides. Some must be, so the first is.
        is_drawn = zlib.crc32(line) % _HELD_OUT_ONE_IN == 0 or not self._held_lines
        if line not in self._held_lines and is_drawn and self._held_moves < _MOST_HELD_OUT:
            self._held_lines[line] = game
            self._held_moves += len(game.moves)
        if line in self._held_lines:
            return b""
        self.games, self.moves = self.games + 1, self.moves + len(game.moves)
        return line

    def _hold_out(self) -> None:
        """Of packed positions, the end of the longest file, as that keeps games together."""
        self.held_out = [*self._held_lines.values()]
        if self._files:
            file = max(self._files, key=lambda file: file.length)
            count = min(math.ceil(file.length / _HELD_OUT_ONE_IN), _MOST_HELD_OUT)
            self.held_out += _cut(file.kind, file.read([file.length - count], count))
            self._files[self._files.index(file)] = file._replace(length=file.length - count)


def _cut(kind: str, records: NDArray[Any]) -> list[Positions]:
    starts = range(0, len(records), _POSITIONS_IN_A_TASK)
    return [Positions(kind, records[start : start + _POSITIONS_IN_A_TASK]) for start in starts]
