"""What the lines between a GUI and a USI or UCI engine mean for the hold."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import takewhile

# Commands at which an engine may use the GPU. Most load their network at `isready`.
STARTS_WORK = frozenset({b"isready", b"usinewgame", b"ucinewgame", b"go", b"ponderhit"})

_REQUEST_OF = {b"readyok": b"isready", b"bestmove": b"go", b"checkmate": b"go"}
_SUPERSEDES = {b"stop": [b"go"]} | {
    command: [b"go", b"isready"] for command in (b"usinewgame", b"ucinewgame", b"gameover", b"quit")
}
_PROGRESS = frozenset({b"depth", b"nodes", b"score", b"pv", b"currmove"})
_URGENT = frozenset({b"stop", b"ponderhit", b"gameover", b"quit"})
_SHARE_OF_CLOCK = 0.02
_LONGEST_WAIT_ON_THE_CLOCK = 1.0
_SECONDS_TO_EXIT = 0.5
_LONGEST_HEAD = 1024


class Lines:
    """Cuts a stream after each newline. It delays no byte, and keeps only the start of a line."""

    def __init__(self) -> None:
        self._head = b""

    def cut(self, chunk: bytes) -> Iterator[tuple[bytes, list[bytes]]]:
        """Pieces, each with the words of the line that it ends. An empty chunk ends the stream."""
        *whole, rest = chunk.split(b"\n")
        for piece in whole:
            yield piece + b"\n", self._finish(piece)
        if rest:
            self._head = (self._head + rest)[:_LONGEST_HEAD]
            yield rest, []
        elif not chunk:
            yield b"", self._finish(b"")

    def _finish(self, piece: bytes) -> list[bytes]:
        line, self._head = (self._head + piece)[:_LONGEST_HEAD], b""
        return line.removeprefix(b"\xef\xbb\xbf").split()


def allowed_delay(words: list[bytes]) -> float:
    """How many seconds this line can be kept from the engine without risking the game.

    The engine is not told of the delay, so it must fit in time that the engine would not use.
    """
    if not words:
        return math.inf
    if words[0] in _URGENT:
        return 0
    if words[0] != b"go" or b"ponder" in words:  # until `ponderhit`, the opponent's clock runs
        return math.inf
    try:
        clocks = _numbers(words, b"btime", b"wtime")
        per_move = _numbers(words, b"byoyomi", b"movetime", b"binc", b"winc")
        is_last_move = _numbers(words, b"movestogo") == [1]
    except ValueError:
        return 0
    if not clocks and not per_move:
        return math.inf
    if is_last_move:
        return 0
    # With little more than a move's time left, engines plan to use all of it.
    spare = min(clocks, default=0) - 2 * max(per_move, default=0)
    return min(_SHARE_OF_CLOCK * min(max(spare, 0), 10**9) / 1000, _LONGEST_WAIT_ON_THE_CLOCK)


def _numbers(words: list[bytes], *keys: bytes) -> list[int]:
    following = [*words[1:], b""]
    return [int(value) for key, value in zip(words, following, strict=True) if key in keys]


class Awaited:
    """The requests whose answers the GUI still wants, as it has not stopped them or moved on."""

    def __init__(self) -> None:
        self._wanted: Counter[bytes] = Counter()
        self._superseded: Counter[bytes] = Counter()  # not wanted, but answered first if at all
        self._answered: set[bytes] = set()  # kinds of request answered since they were last made
        self._progress: list[bytes] = []

    def __bool__(self) -> bool:
        return self._wanted.total() > 0

    def from_gui(self, words: list[bytes]) -> None:
        command = words[0] if words else b""
        for request in _SUPERSEDES.get(command, []):
            self._superseded[request] += self._wanted.pop(request, 0)
        if _is_request(words):
            if command in self._answered:  # the GUI took that answer as final, so forget older ones
                self._answered.remove(command)
                self._wanted[command] = 0
            self._wanted[command] += 1

    def from_engine(self, words: list[bytes]) -> bool:
        """Whether the line is a sign of work. With nothing awaited, only a search's progress is."""
        if request := _REQUEST_OF.get(words[0] if words else b""):
            self._answered.add(request)
            if self._superseded[request]:
                self._superseded[request] -= 1
            elif self._wanted[request]:
                self._wanted[request] -= 1
                self.expect_no_late_answers()
            return True
        keys = takewhile(b"string".__ne__, words)
        if words[:1] == [b"info"] and words != self._progress and _PROGRESS.intersection(keys):
            self._progress = words
            return True
        return bool(self)

    def expect_no_late_answers(self) -> None:
        self._superseded.clear()


def _is_request(words: list[bytes]) -> bool:
    """`go perft` has no `bestmove`."""
    return bool(words) and words[0] in _REQUEST_OF.values() and b"perft" not in words


class Dialogue:
    """Follows both sides. For each line it returns for how long from now the GPU is needed.

    That is `math.inf` while an answer is due, 0 to let go, and None if the line changes nothing.
    """

    def __init__(self, lease: float) -> None:
        self._lease = lease
        self._pings = self._searches = 0  # this game's unanswered `isready` and `go`
        self._abandoned = 0  # searches of a finished game, which may or may not be answered
        self._unanswered: Counter[bytes] = Counter()  # by request, of finished games too
        self._asked: set[bytes] = set()  # the kinds of request made in this game

    @property
    def may_owe_an_answer(self) -> bool:
        """An answer does not name its request, so the latest may have been for an earlier one."""
        return any(self._unanswered[request] for request in self._asked)

    @property
    def is_searching(self) -> bool:
        return self._searches > 0

    def from_gui(self, words: list[bytes]) -> float | None:
        command = words[0] if words else b""
        if command in (b"gameover", b"quit"):
            self._abandoned += self._searches
            self._pings = self._searches = 0
            self._asked.clear()
            # An engine's memory is free only once it has exited.
            return min(_SECONDS_TO_EXIT, self._lease) if command == b"quit" else 0
        if command not in STARTS_WORK:
            return None
        if _is_request(words):
            self._pings += command == b"isready"
            self._searches += command == b"go"
            self._unanswered[command] += 1
            self._asked.add(command)
        return self._seconds_needed()

    def from_engine(self, words: list[bytes]) -> float | None:
        request = _REQUEST_OF.get(words[0], b"") if words else b""
        if not self._unanswered[request]:
            return None
        self._unanswered[request] -= 1
        if request == b"isready" and self._pings:
            self._pings -= 1
            self._abandoned = 0
        elif request == b"go" and self._abandoned:
            self._abandoned -= 1
            return None
        elif request == b"go" and self._searches:
            self._searches -= 1
        elif request not in self._asked:
            return None
        return self._seconds_needed()

    def _seconds_needed(self) -> float:
        return math.inf if self._pings or self._searches else self._lease
