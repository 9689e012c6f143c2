"""A USI engine over `Tables`. One thread reads commands while another searches."""

import math
import threading
import time
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any

from .. import __version__
from .backends import need
from .features import SCALE
from .learning import load_tables
from .records.game import Replay
from .records.position import START
from .search import state_of
from .tables import Tables
from .thinking import MATE, MOST_PLIES, Search, Thought

_MOVES_LEFT = 30  # the share of the clock that a move may take is one in this many
_SECONDS_WITHOUT_A_LIMIT = 1.0
_SPINS = {"DepthLimit": (0, 32), "NodesLimit": (0, 10**9), "NetworkDelay": (100, 10_000)}
_CLOCK = "btime", "wtime", "binc", "winc", "byoyomi", "movetime"


class Engine:
    def __init__(self, tables: str, say: Callable[[str], object]) -> None:
        self._say, self._wanted = say, tables
        self._spins = {name: default for name, (default, _) in _SPINS.items()}
        self._loaded: tuple[str, Tables] | None = None
        self._board: Any = Replay(START).board  # None after a bad position
        self._thread: threading.Thread | None = None
        self._may_answer = threading.Event()
        self._deadline = self._seconds = math.inf

    def serve(self, lines: Iterable[str]) -> None:
        """Until `quit` or the end of the input. Tables that cannot be read raise ValueError."""
        try:
            for line in lines:
                command, *words = line.split() or [""]
                if command == "quit":
                    return
                self._obey(command, words, line)
            if self._thread and self._may_answer.is_set():  # as when commands are piped in
                self._thread.join()
        finally:
            self._stop()

    def _obey(self, command: str, words: list[str], line: str) -> None:
        if command == "usi":
            self._introduce()
        elif command == "setoption" and words[:1] == ["name"] and words[1:]:
            self._set_option(words[1], line.partition(" value ")[2].strip())
        elif command == "isready":
            self._tables()
            self._say("readyok")
        elif command == "position":
            self._set_position(words)
        elif command == "go":
            self._go(words)
        elif command == "ponderhit":
            self._deadline = time.monotonic() + self._seconds
            self._may_answer.set()
        elif command in ("stop", "gameover"):
            self._stop()
        elif command not in ("", "usinewgame"):
            self._say(f"info string unknown command {command[:30]!a}")

    def _introduce(self) -> None:
        self._say(f"id name research_lib {__version__}")
        self._say("id author research_lib")
        self._say(f"option name Tables type string default {self._wanted or '<empty>'}")
        for name, (default, most) in _SPINS.items():
            self._say(f"option name {name} type spin default {default} min 0 max {most}")
        self._say("usiok")

    def _set_option(self, name: str, value: str) -> None:
        if name == "Tables":
            self._wanted = "" if value == "<empty>" else value
        elif name in _SPINS and value.isdecimal():
            self._spins[name] = int(value)
        elif not name.startswith("USI_"):
            self._say(f"info string cannot set {name[:30]!a} to {value[:30]!a}")

    def _tables(self) -> Tables:
        if not self._loaded or self._loaded[0] != self._wanted:
            self._loaded = None  # to make room
            try:
                self._loaded = self._wanted, load_tables(self._wanted) if self._wanted else Tables()
            except ValueError as error:
                self._say(f"info string {error}")  # a GUI does not show stderr
                raise
            # This compiles or loads the loops, before any clock runs.
            list(Search(self._loaded[1], Replay(START).board, lambda _: False).deepen(2))
        return self._loaded[1]

    def _set_position(self, words: list[str]) -> None:
        split = words.index("moves") if "moves" in words else len(words)
        try:
            replay = Replay(START if words[:split] == ["startpos"] else " ".join(words[1:split]))
            for move in words[split + 1 :]:
                replay.play(move)
            state_of(replay.board)
            self._board = replay.board
        except ValueError as error:
            self._board = None
            self._say(f"info string bad position: {error}")

    def _go(self, words: list[str]) -> None:
        began = time.monotonic()
        self._stop()
        if "mate" in words:
            self._say("checkmate notimplemented")
            return
        given = {a: int(b) for a, b in pairwise(words) if b.removeprefix("-").isdecimal()}
        depth = given.get("depth") or self._spins["DepthLimit"]
        nodes = given.get("nodes") or self._spins["NodesLimit"]
        is_endless = "ponder" in words or "infinite" in words
        self._seconds = math.inf if depth or nodes else _SECONDS_WITHOUT_A_LIMIT
        if self._board and given.keys() & _CLOCK:
            self._seconds = self._time_for_move(given, "bw"[self._board.turn])
        self._deadline = math.inf if is_endless else began + self._seconds
        self._may_answer.clear() if is_endless else self._may_answer.set()
        limits = self._tables(), self._board, max(depth, 0) or MOST_PLIES, nodes or math.inf
        self._thread = threading.Thread(target=self._think, args=limits)
        self._thread.start()

    def _time_for_move(self, given: dict[str, int], side: str) -> float:
        clock, extra = given.get(f"{side}time", 0), given.get("byoyomi", given.get("movetime", 0))
        extra += given.get(f"{side}inc", 0)  # in USI it may be spent on this move
        wanted, available = clock / _MOVES_LEFT + extra, clock + extra
        return min(wanted, max(available - self._spins["NetworkDelay"], available / 2)) / 1000

    def _stop(self) -> None:
        self._deadline = -math.inf
        self._may_answer.set()
        if self._thread:
            self._thread.join()

    def _think(self, tables: Tables, board: Any, depth: int, nodes: float) -> None:
        answer = "resign"
        if board and board.is_nyugyoku():
            answer = "win"
        elif board and not board.is_game_over():
            began = time.monotonic()
            search = Search(
                tables, board, lambda n: n >= nodes or time.monotonic() >= self._deadline
            )
            for thought in search.deepen(depth):
                line = [need("cshogi").move_to_usi(move) for move in thought.line]
                found = f"score {_score(thought)} pv {' '.join(line)}"
                effort = f"nodes {search.nodes} time {1000 * (time.monotonic() - began):.0f}"
                self._say(f"info depth {thought.depth} {effort} {found}")
                answer = " ponder ".join(line[:2])
        self._may_answer.wait()
        self._say(f"bestmove {answer}")


def _score(thought: Thought) -> str:
    if (plies := MATE - abs(thought.value)) <= MOST_PLIES:
        return f"mate {plies if thought.value > 0 else -plies}"
    return f"cp {max(-30_000, min(round(thought.value / SCALE), 30_000))}"
