"""`research-lib engine`, with `cat` as an engine that says what a test wants, and a real one."""

import os
import random
import shutil
import signal
import subprocess
import sys
import time

import pytest

from research_lib.pause.tests.helpers import (
    NAME,
    Talker,
    ended_afterwards,
    lock_folder,
    puppet,
    states,
    until,
    until_states,
)

__all__ = ["ended_afterwards", "lock_folder", "puppet"]

PROXY = [sys.executable, "-m", "research_lib.cli", "engine", "--name", NAME]
TRAIN = """
    batches = []
    def train():
        with pause.Gate(NAME) as gate:
            while True:
                gate.wait()
                began = time.monotonic()
                time.sleep(0.02)
                batches.append((began, time.monotonic()))
    threading.Thread(target=train, daemon=True).start()
"""


@pytest.fixture
def proxy(ended_afterwards):
    def start(*flags, engine=("cat",), **options):
        return ended_afterwards(Talker([*PROXY, *flags, "--", *engine], **options))

    return start


@pytest.fixture
def stockfish(need_program, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/games")
    return [need_program("fairy-stockfish")]


def echo(engine, *lines):
    for line in lines:
        engine.say(line)
        assert engine.line() == line


def test_every_byte_passes_unchanged():
    noise = random.Random(0).randbytes(2**20)
    data = b"usi\r\n" + "info string 将棋\n".encode("cp932") + noise + b"x" * 2**18 + b"\n" * 9000
    done = subprocess.run([*PROXY, "--", "cat"], input=data + b"go", capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout == data + b"go"


def test_a_slow_gui_still_gets_the_engines_last_words():
    command = [*PROXY, "--", "head", "-c", "100000", "/dev/zero"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as engine:
        first = engine.stdout.read(1)
        time.sleep(0.8)
        assert len(first + engine.stdout.read()) == 100000


def test_it_ends_with_the_engine_although_a_child_talks_on():
    script = "(while echo chatter; do sleep 0.05; done) & echo last; exit 3"
    with subprocess.Popen(
        [*PROXY, "--", "sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as engine:
        try:
            assert engine.wait(60) == 3
        finally:
            engine.kill()
        assert b"last\n" in engine.stdout.read()


@pytest.mark.parametrize("line", ["isready", "ucinewgame", "go infinite", "go ponder byoyomi 1"])
def test_the_engine_gets_work_only_once_training_has_stopped(proxy, puppet, line):
    trainer, engine = puppet().begin_batch(), proxy("--timeout", "100")
    echo(engine, "usi", "setoption name USI_Hash value 1")
    assert states() == ["running"]
    engine.say(line)
    until_states("waiting", "running")
    assert engine.is_silent()
    trainer.start("gate.wait()")
    assert engine.line() == line
    echo(engine, "gameover win")
    assert trainer.finish() > 0


@pytest.mark.parametrize(
    "lines",
    [
        ["go btime 0 wtime 0 byoyomi 1000"],
        ["usinewgame", "position startpos", "go btime 3000 wtime 3000"],
        ["go ponder", "ponderhit"],
        ["go infinite", "stop"],
    ],
)
def test_a_stuck_trainer_cannot_run_down_the_clock(proxy, puppet, lines):
    trainer, engine = puppet().begin_batch(), proxy("--timeout", "inf", stderr=subprocess.PIPE)
    engine.say(*lines)
    assert [engine.line() for _ in lines] == lines
    with engine.process.stderr as warnings:
        assert f"still in use by process {trainer.pid}" in warnings.readline().decode()
    echo(engine, "bestmove 7g7f", "isready", "go infinite")  # it waits only once
    trainer.start("gate.wait()")
    until_states("holding", "paused")


def test_the_hold_outlasts_the_lease_during_a_think_and_lapses_after_it(proxy):
    engine = proxy("--lease", "0.05")
    for think in "go infinite", "go ponder":
        echo(engine, think)
        assert engine.is_silent()
        assert states() == ["holding"]
        echo(engine, "bestmove 7g7f")
        until_states()
    echo(engine, "quit")
    assert states() == []


def test_quit_lets_go_even_of_an_engine_that_lingers(proxy):
    engine = proxy("--lease", "1000")
    echo(engine, "go", "quit")
    until_states()
    assert engine.process.poll() is None


def test_the_engines_death_lets_go_though_its_child_keeps_the_pipe(proxy):
    engine = proxy(engine=["sh", "-c", "sleep 100 & echo $$ $!; exec cat"])
    pid, child = map(int, engine.line().split())
    try:
        echo(engine, "go infinite")
        os.kill(pid, signal.SIGKILL)
        assert engine.process.wait(60) == 137
        assert states() == []
    finally:
        os.kill(child, signal.SIGKILL)


def test_a_lock_error_in_mid_game_is_reported_and_the_game_goes_on(proxy, lock_folder):
    engine = proxy(stderr=subprocess.PIPE)
    echo(engine, "usi")
    shutil.rmtree(lock_folder)
    lock_folder.touch()
    echo(engine, "go infinite")
    with engine.process.stderr as warnings:
        assert b"cannot hold" in warnings.readline()


def test_real_shogi_games_pause_training_and_only_they_do(proxy, puppet, stockfish, need_module):
    cshogi, trainer = need_module("cshogi"), puppet()
    trainer.do(TRAIN)
    players, games = [proxy("--timeout", "100", engine=stockfish) for _ in range(2)], []
    for player in players:
        player.say("usi")
        player.expect("usiok")
    for _ in range(2):
        trained = trainer.do("len(batches)")
        until(lambda trained=trained: trainer.do("len(batches)") > trained + 2)
        for player in players:
            player.say("isready", "usinewgame")
            player.expect("readyok")
        began, board, moves = time.monotonic(), cshogi.Board(), []
        while not board.is_game_over() and not board.is_draw() and len(moves) < 256:
            player, depth = players[len(moves) % 2], 4 - 3 * (len(moves) % 2)
            player.say(f"position startpos moves {' '.join(moves)}", f"go depth {depth}")
            if (move := player.expect("bestmove").split()[1]) == "resign":
                break
            assert move in map(cshogi.move_to_usi, board.legal_moves)
            board.push_usi(move)
            moves.append(move)
        assert len(moves) > 10
        games.append((began, time.monotonic()))
        for player in players:
            player.say("gameover draw")
        until_states("running")
    batches = trainer.do("batches")
    assert not [(a, b) for a, b in batches for start, end in games if a < end and start < b]
    for player in players:
        player.say("quit")
        assert player.process.wait(60) == 0


def test_real_chess_with_pondering_matches_the_bare_engine(proxy, ended_afterwards, stockfish):
    def play(engine, check):
        engine.say("uci", "setoption name Ponder value true", "ucinewgame", "isready")
        engine.expect("readyok")
        moves = []
        for _ in range(20):
            engine.say(f"position startpos moves {' '.join(moves)}", "go depth 4")
            moves.append(engine.expect("bestmove").split()[1])
        engine.say("go ponder wtime 1000 btime 1000")
        engine.expect("info depth")
        check()
        engine.say("ponderhit")
        engine.expect("bestmove")
        return moves

    def still_holds():
        time.sleep(0.2)
        assert states() == ["holding"]

    proxied = play(proxy("--lease", "0.05", engine=stockfish), still_holds)
    until_states()
    assert proxied == play(ended_afterwards(Talker(stockfish)), lambda: None)


def test_a_real_engine_moves_on_the_clock_beside_a_stuck_trainer(proxy, puppet, stockfish):
    puppet().begin_batch()
    engine = proxy("--timeout", "inf", engine=stockfish, stderr=subprocess.DEVNULL)
    engine.say("usi", "usinewgame", "position startpos", "go btime 0 wtime 0 byoyomi 100")
    assert engine.expect("bestmove")
    until_states("running", "waiting")
