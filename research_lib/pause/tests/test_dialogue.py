import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from research_lib.pause.dialogue import Awaited, Dialogue, Lines, allowed_delay

LEASE, BUSY = 60, math.inf


@pytest.mark.parametrize(
    ("line", "seconds"),
    [
        ("go btime 600000 wtime 600000 binc 10000 winc 10000", 1),
        ("go btime 30000 wtime 10000", 0.2),
        ("go btime 30000 wtime 30000 byoyomi 10000", 0.2),
        ("go btime 0 wtime 0 byoyomi 10000", 0),
        ("go btime 5000 wtime 90000 byoyomi 10000", 0),
        ("go wtime -20 btime 90000", 0),
        ("go wtime 90000 btime 90000 movestogo 1", 0),
        ("go movetime 1000", 0),
        ("go btime soon", 0),
        ("go btime", 0),
        ("go btime " + "9" * 400, 1),
        ("go ponder btime 0 wtime 0 byoyomi 100", math.inf),
        ("go infinite", math.inf),
        ("go depth 9", math.inf),
        ("isready", math.inf),
        ("stop", 0),
        ("ponderhit", 0),
        ("", math.inf),
    ],
)
def test_how_long_a_line_can_wait(line, seconds):
    assert allowed_delay(line.encode().split()) == pytest.approx(seconds)


@pytest.mark.parametrize(
    "script",
    [
        [(">usi", None), ("<usiok", None), (">setoption name go", None), (">", None)],
        [(">isready", BUSY), ("<readyok", LEASE), (">usinewgame", LEASE), (">gameover win", 0)],
        [(">go", BUSY), ("<info string bestmove", None), ("<bestmove 7g7f", LEASE), (">quit", 0.5)],
        [(">go ponder", BUSY), (">ponderhit", BUSY), ("<bestmove 7g7f", LEASE)],
        [(">go ponder", BUSY), (">stop", None), (">go", BUSY), ("<bestmove a", BUSY)],
        [(">go infinite", BUSY), (">isready", BUSY), ("<readyok", BUSY), ("<bestmove a", LEASE)],
        [(">go mate 100", BUSY), ("<checkmate nomate", LEASE), (">go perft 2", LEASE)],
        [(">go ponder", BUSY), (">gameover lose", 0), ("<bestmove a", None), ("<readyok", None)],
        [(">go", BUSY), (">gameover", 0), (">go", BUSY), ("<bestmove", None), ("<bestmove", LEASE)],
        [
            *[(">go", BUSY), (">gameover", 0), (">isready", BUSY), ("<readyok", LEASE)],
            *[(">go", BUSY), ("<bestmove", LEASE)],
        ],
    ],
)
def test_what_each_line_means_for_the_hold(script):
    dialogue = Dialogue(LEASE)
    sides = {">": dialogue.from_gui, "<": dialogue.from_engine}
    assert [(line, sides[line[0]](line[1:].encode().split())) for line, _ in script] == script


@pytest.mark.parametrize(
    ("script", "is_awaited"),
    [
        (">go >ponderhit >isready <readyok", True),
        (">go >stop", False),
        (">go >ucinewgame", False),
        (">isready >stop", True),
        (">isready >usinewgame", False),
        (">ucinewgame >isready", True),
        (">go >go <bestmove", True),
        (">go >stop >go <bestmove", True),  # that may be the first search's answer
        (">go >stop >go <bestmove <bestmove", False),
        (">go >stop >go <bestmove >go <bestmove", False),
        (">go >gameover >isready <readyok >go <bestmove", False),
    ],
)
def test_whether_the_gui_still_wants_an_answer(script, is_awaited):
    awaited = Awaited()
    for line in script.split():
        (awaited.from_gui if line[0] == ">" else awaited.from_engine)([line[1:].encode()])
    assert bool(awaited) == awaited.from_engine(b"info string depth 1".split()) == is_awaited
    assert [awaited.from_engine(b"info nodes 5".split()) for _ in range(2)] == [True, is_awaited]


@given(st.lists(st.sampled_from(["go", "isready", "gameover", "bestmove", "readyok"]), min_size=12))
def test_however_late_answers_come_it_knows_whether_this_games_work_is_done(lines):
    """The engine answers each kind of request in order, and `due` has each request's game."""
    dialogue, game, due = Dialogue(LEASE), 0, {"go": [], "isready": []}
    for line in lines:
        if line in ("bestmove", "readyok"):
            requests = due["go" if line == "bestmove" else "isready"]
            seconds = dialogue.from_engine([line.encode()])
            if requests and requests.pop(0) == game:
                assert seconds == LEASE or (seconds == BUSY and dialogue.may_owe_an_answer)
        else:
            dialogue.from_gui([line.encode()])
            game += line == "gameover"
            due.get(line, []).append(game)
        assert dialogue.may_owe_an_answer == (game in due["go"] + due["isready"])


@given(st.lists(st.lists(st.sampled_from([*b"go \r\n\n\xff\0"]), min_size=1).map(bytes)))
def test_however_a_stream_is_chunked_bytes_and_lines_are_the_same(chunks):
    lines, stream = Lines(), b"".join(chunks)
    pieces = [piece for chunk in [*chunks, b""] for piece in lines.cut(chunk)]
    assert b"".join(data for data, _ in pieces) == stream
    expected = [line.split() for line in stream.split(b"\n") if line.split()]
    assert [words for _, words in pieces if words] == expected


def test_a_byte_order_mark_does_not_hide_the_first_command():
    assert next(Lines().cut(b"\xef\xbb\xbfisready\r\n"))[1] == [b"isready"]
