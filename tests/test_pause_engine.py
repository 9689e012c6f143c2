"""`research-lib engine`, with `cat` as an engine that says what a test wants, and a real one."""

import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

from research_lib import pause
from research_lib.pause.tests.conftest import ended_afterwards, lock_folder, puppet
from research_lib.pause.tests.helpers import NAME, PATIENCE, Talker, states, until, until_states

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
# The command, except that it looks at the engine's CPU time only when a socket says so.
STEPPED = """
import os, sys
from research_lib import cli
from research_lib.pause.activity import Activity
steps = int(sys.argv[1])
Activity.sleep_until_next_sample = lambda self: (os.write(steps, b"."), os.read(steps, 1))
sys.exit(cli.main(sys.argv[2:]))
"""
LOOKS_UNTIL_IDLE = 50  # 5 s in steps of 0.1 s, with a short lease
BURN = "import os; print(os.getpid(), flush=True)\nwhile True: pass"


@pytest.fixture
def proxy(ended_afterwards):
    def start(*flags, engine=("cat",), **options):
        return ended_afterwards(Talker([*PROXY, *flags, "--", *engine], **options))

    return start


@pytest.fixture
def stepped(ended_afterwards):
    """A proxy with a short lease, for which idle time passes only in `look(times)`."""
    ours, theirs = socket.socketpair()
    ours.settimeout(PATIENCE)

    def look(times):
        for _ in range(times):
            ours.send(b".")
            ours.recv(1)

    def start(*engine):
        words = ["engine", "--name", NAME, "--lease", "0.05", "--timeout", "inf", "--", *engine]
        command = [sys.executable, "-c", STEPPED, str(theirs.fileno()), *words]
        talker = ended_afterwards(Talker(command, pass_fds=[theirs.fileno()]))
        ours.recv(1)
        talker.look = look
        return talker

    with ours, theirs:
        yield start


@pytest.fixture
def stockfish(need_program, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/games")
    return [need_program("fairy-stockfish")]


def echo(engine, *lines):
    for line in lines:
        engine.say(line)
        assert engine.line() == line


def until_it_has_worked(pid):
    process = psutil.Process(pid)
    before = sum(process.cpu_times()[:2])
    until(lambda: sum(process.cpu_times()[:2]) > before + 0.07)


def test_every_byte_passes_unchanged():
    noise = random.Random(0).randbytes(2**20)
    data = b"usi\r\n" + "info string 将棋\n".encode("cp932") + noise + b"x" * 2**18 + b"\n" * 9000
    done = subprocess.run([*PROXY, "--", "cat"], input=data + b"go", capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout == data + b"go"


def test_a_slow_gui_still_gets_the_engines_last_words():
    command = [*PROXY, "--", "head", "-c", "100000", "/dev/zero"]  # two pipes hold it, one does not
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as engine:
        first = engine.stdout.read(1)
        until(lambda: not psutil.Process(engine.pid).children())
        with pytest.raises(subprocess.TimeoutExpired):  # longer than it waits for a silent pipe
            engine.wait(0.8)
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


def test_the_hold_outlasts_the_lease_during_a_think_and_lapses_after_it(stepped):
    engine = stepped("cat")
    for think in "go infinite", "go ponder":
        echo(engine, think)
        assert [(job.state, job.seconds_left) for job in pause.status()] == [("holding", None)]
        echo(engine, "bestmove 7g7f")
        until_states()
    echo(engine, "quit")
    assert states() == []


def test_every_name_is_held_and_waited_for(proxy, puppet):
    first, second = puppet().begin_batch(), puppet().begin_batch("other")
    engine = proxy("--name", "other", "--name", NAME, "--timeout", "inf")
    engine.say("isready")
    until(lambda: states() == states("other") == ["running", "waiting"])
    first.start("gate.wait()")
    until_states("holding", "paused")
    assert engine.is_silent()
    second.start("gate.wait()")
    assert engine.line() == "isready"
    echo(engine, "gameover win")
    assert min(first.finish(), second.finish()) > 0


@pytest.mark.slow
def test_a_silent_engine_is_let_go_on_the_real_clock(proxy):
    engine = proxy("--lease", "0.05")
    began = time.monotonic()
    echo(engine, "go infinite", "ucinewgame")
    until_states()
    assert time.monotonic() - began >= 4.9


@pytest.mark.parametrize(
    "lines",
    [["go infinite"], ["isready", "usinewgame"], ["go ponder", "gameover lose", "isready"]],
)
def test_an_idle_engine_is_let_go_and_its_next_work_waits_for_training(stepped, puppet, lines):
    engine = stepped("cat")
    echo(engine, *lines)
    engine.look(LOOKS_UNTIL_IDLE - 1)
    assert states() == ["holding"]
    engine.look(2 * LOOKS_UNTIL_IDLE)
    assert states() == []
    trainer = puppet().begin_batch()
    engine.say("go depth 9")
    until_states("running", "waiting")
    engine.look(2 * LOOKS_UNTIL_IDLE)  # it cannot be idle at a line that it has not got
    assert states() == ["running", "waiting"]
    trainer.start("gate.wait()")
    assert engine.line() == "go depth 9"


def test_info_lines_keep_the_hold_and_bring_it_back(stepped):
    engine = stepped("cat")
    echo(engine, "go infinite")
    for _ in range(3):
        echo(engine, "info nodes 1", "info nodes 2")
        engine.look(LOOKS_UNTIL_IDLE - 1)
        assert states() == ["holding"]
    engine.look(2 * LOOKS_UNTIL_IDLE)
    assert states() == []
    echo(engine, "info nodes 3")
    until_states("holding")


@pytest.mark.parametrize(
    ("lines", "talk", "expected"),
    [
        (["go infinite", "stop", "ucinewgame"], "info string alive", []),
        (["isready", "usinewgame"], "info string alive", []),
        (["go infinite"], "info string alive", ["holding"]),
        (["go infinite", "stop", "ucinewgame"], "info nodes", ["holding"]),
    ],
)
def test_only_a_search_keeps_the_hold_once_the_gui_has_moved_on(stepped, lines, talk, expected):
    engine = stepped("cat")
    echo(engine, *lines)
    for count in range(6):
        engine.look(LOOKS_UNTIL_IDLE // 2)
        echo(engine, f"{talk} {count}", f"{talk} {count}")
    assert states() == expected


def test_a_silent_search_in_a_wrappers_child_keeps_the_hold(stepped):
    engine = stepped("sh", "-c", '("$0" -c "$1"; :) & cat', sys.executable, BURN)
    pid = int(engine.line())
    try:
        echo(engine, "go infinite")
        for _ in range(3):
            until_it_has_worked(pid)
            engine.look(LOOKS_UNTIL_IDLE - 2)
            assert states() == ["holding"]
    finally:
        os.kill(pid, signal.SIGKILL)
    until(lambda: engine.look(10) or states() == [])


@pytest.mark.parametrize("between", [[], ["gameover lose", "isready", "readyok"]])
def test_a_late_answer_does_not_end_the_next_search(stepped, between):
    engine = stepped("cat")
    echo(engine, "go ponder", *between)
    engine.look(3 * LOOKS_UNTIL_IDLE)
    until_states()
    echo(engine, "go infinite", "bestmove late", "info depth 1", "info depth 2")
    assert [(job.state, job.seconds_left) for job in pause.status()] == [("holding", None)]
    echo(engine, "bestmove 7g7f")
    until_states()
    echo(engine, "go depth 1", "bestmove 3c3d", "info string idle")
    until_states()


def test_a_real_engine_is_held_while_it_searches_and_not_while_it_is_frozen(stepped, stockfish):
    quiet = '"$0" | grep --line-buffered -v ^info'
    engine = stepped("sh", "-c", quiet, *stockfish)
    engine.say("usi", "isready")
    engine.expect("readyok")
    engine.say("position startpos", "go infinite")
    family = psutil.Process(engine.pid).children(recursive=True)
    [search] = [process for process in family if process.name() == "fairy-stockfish"]
    try:
        for _ in range(2):
            until_it_has_worked(search.pid)
            engine.look(LOOKS_UNTIL_IDLE - 2)
            assert states() == ["holding"]
        search.suspend()
        until(lambda: engine.look(10) or states() == [])
        search.resume()
        until(lambda: engine.look(1) or states() == ["holding"])
        engine.say("stop")
        engine.expect("bestmove")
        until_states()
    finally:
        search.kill()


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


def test_real_chess_with_pondering_matches_the_bare_engine(stepped, ended_afterwards, stockfish):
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
        assert [(job.state, job.seconds_left) for job in pause.status()] == [("holding", None)]

    proxied = play(stepped(*stockfish), still_holds)
    until_states()
    assert proxied == play(ended_afterwards(Talker(stockfish)), lambda: None)


def test_a_real_engine_moves_on_the_clock_beside_a_stuck_trainer(proxy, puppet, stockfish):
    puppet().begin_batch()
    engine = proxy("--timeout", "inf", engine=stockfish, stderr=subprocess.DEVNULL)
    engine.say("usi", "usinewgame", "position startpos", "go btime 0 wtime 0 byoyomi 100")
    assert engine.expect("bestmove")
    until_states("running", "waiting")
