"""The USI engine, in this process. tests/test_shogi_cli.py plays it as a program."""

import queue
import threading

import pytest

from research_lib import shogi


class Gui:
    def __init__(self, tables=""):
        from research_lib.shogi.engine import Engine

        self.commands, self.answers = queue.Queue(), queue.Queue()
        self.engine = Engine(tables, self.answers.put)
        self.thread = threading.Thread(target=self.engine.serve, args=[iter(self.commands.get, 0)])
        self.thread.start()

    def ask(self, *commands, until="bestmove"):
        for command in commands:
            self.commands.put(command)
        lines = [self.answers.get(timeout=120)]
        while not lines[-1].startswith(until):
            lines.append(self.answers.get(timeout=120))
        return lines

    def move(self, position, go="depth 3"):
        return self.ask(f"position {position}", f"go {go}")[-1].split()[1]


@pytest.fixture
def gui():
    yield (gui := Gui())
    gui.commands.put("quit")
    gui.thread.join()


def test_depth_one_is_the_best_of_analyse(own_games, random_tables):
    from research_lib.shogi.thinking import Search

    from . import reference

    for sfen in list(reference.positions(own_games[0]))[:60:4]:
        [thought] = Search(random_tables, reference.cshogi.Board(sfen), lambda _: False).deepen(1)
        assert thought.value / 32 == random_tables.analyse(sfen)[0].value


def test_it_finds_the_short_mates_that_cshogi_finds(gui, own_games):
    from . import reference

    boards = (reference.cshogi.Board(s) for game in own_games for s in reference.positions(game))
    mates = [board for board in boards if board.mate_move(3)]
    assert len(mates) >= 4
    for board in mates:
        *_, info, best = gui.ask(f"position sfen {board.sfen()}", "go depth 4")
        assert " score mate " in info
        board.push_usi(best.split()[1])
        assert board.is_game_over() or board.is_mate(4)


@pytest.mark.parametrize(
    ("sfen", "answer"),
    [
        ("4k4/9/4P4/9/9/9/9/9/4K4 b G 1", "G*5b"),
        ("4k4/4G4/4P4/9/9/9/9/9/4K4 w - 1", "resign"),
        ("+R+R+B+BKGGGG/SS7/9/9/9/9/9/9/4k4 b 4P 1", "win"),
        ("4k4/9/9 b - 1", "resign"),
        ("4k4/9/9/9/9/9/9/9/9 b G 1", "resign"),
    ],
)
def test_ends_of_games_and_bad_positions(gui, sfen, answer):
    assert gui.move(f"sfen {sfen}") == answer


def test_it_does_not_lose_by_perpetual_check(gui):
    checks = "2i1i 1a2a 1i2i 2a1a " * 3
    assert gui.move(f"sfen 8k/9/9/9/9/9/9/9/K6R1 b - 1 moves {checks}") != "2i1i"


@pytest.mark.parametrize(("go", "end"), [("infinite", "stop"), ("ponder byoyomi 1", "ponderhit")])
def test_it_answers_only_when_asked_to_and_is_ready_meanwhile(gui, go, end):
    gui.ask("position sfen 4k4/9/4P4/9/9/9/9/9/4K4 b G 1", f"go {go}", until="info depth")
    assert gui.ask("isready", until="readyok") == ["readyok"]
    assert gui.ask(end) == ["bestmove G*5b"]


def test_limits_end_a_search(gui):
    for go in "nodes 3000", "btime 0 wtime 0 byoyomi 1", "btime 90 wtime 0 binc 10 winc 10":
        assert len(gui.move("startpos moves 7g7f", go)) == 4
    gui.ask("position startpos", "go infinite", until="info depth 2")
    gui.ask("stop")
    assert "info depth 2 " in gui.ask("setoption name DepthLimit value 2", "go byoyomi 99999")[-2]
    assert gui.ask("go mate 100", until="checkmate") == ["checkmate notimplemented"]


@pytest.mark.parametrize(
    ("clock", "seconds"),
    [
        ({"btime": 60_000, "wtime": 5}, 2),
        ({"btime": 0, "byoyomi": 1000}, 0.9),
        ({"btime": 300, "binc": 5000}, 5.01),
        ({"byoyomi": 60}, 0.03),
    ],
)
def test_the_time_for_a_move(gui, clock, seconds):
    assert gui.engine._time_for_move(clock, "b") == pytest.approx(seconds)


def test_the_option_loads_tables(gui):
    from pathlib import Path

    path = Path(__file__).with_name("checkpoint-v1.npz")
    gui.ask(f"setoption name Tables value {path}", "isready", until="readyok")
    best = shogi.load(path).tables.analyse(shogi.records.position.START)[0]
    info = gui.ask("position startpos", "go depth 1")[0]
    assert f"score cp {round(best.value)} " in info
    assert round(best.value) != 0
