"""Packed positions, and learning from files a round at a time."""

import gzip
import tracemalloc
import zipfile
from collections import Counter

import numpy as np
import pytest

from research_lib import shogi
from research_lib.shogi import corpus, packed, streaming

from .samples import OWN_GAMES


def teach(games, kind, score=lambda board: 0, winner=0):
    """Records as cshogi writes them. `score` is for Black, and `winner` is 1 for Black or -1."""
    import cshogi

    is_hcpe = kind == packed.HCPE
    dtype = cshogi.HuffmanCodedPosAndEval if is_hcpe else cshogi.PackedSfenValue
    records, sfens = np.zeros(sum(len(game.moves) for game in games), dtype), []
    for game in games:
        board = cshogi.Board(game.start)
        for usi in game.moves:
            row, sign = records[len(sfens)], -1 if board.turn else 1
            move = cshogi.move16(board.move_from_usi(usi))
            if is_hcpe:
                board.to_hcp(row["hcp"])
                row["eval"], row["bestMove16"] = sign * score(board), move
                row["gameResult"] = [cshogi.DRAW, cshogi.BLACK_WIN, cshogi.WHITE_WIN][winner]
            else:
                board.to_psfen(row["sfen"])
                row["score"], row["move"] = sign * score(board), cshogi.move16_to_psv(move)
                row["game_result"] = sign * winner
            sfens.append(board.sfen().rpartition(" ")[0])
            board.push_usi(usi)
    return records.tobytes(), sfens


@pytest.fixture(params=[packed.HCPE, packed.PSV])
def kind(request):
    return request.param


def test_records_are_recognised_and_give_what_was_written(own_games, kind):
    import cshogi

    data, sfens = teach(own_games[:9], kind, lambda board: 70, winner=-1)
    assert packed.format_of(data[: packed.HEAD_BYTES], ".bin") == kind
    assert packed.format_of(bytes(80) + data[80 : packed.HEAD_BYTES], ".bin") == kind
    assert packed.format_of(OWN_GAMES.read_bytes()[: packed.HEAD_BYTES], ".bin") is None
    found = [
        (board.sfen().rpartition(" ")[0], cshogi.move_to_usi(scored.move), *scored[1:])
        for board, scored in packed.decode(kind, np.frombuffer(data, packed.DTYPES[kind]))
    ]
    moves = [move for game in own_games[:9] for move in game.moves]
    rest = [(70, 0) if " b " in sfen else (-70, 1) for sfen in sfens]
    assert found == [(*pair, *more) for *pair, more in zip(sfens, moves, rest, strict=True)]


def test_damaged_records_crash_nothing(own_games, kind):
    data = np.frombuffer(teach(own_games[:20], kind)[0], np.uint8)
    rng = np.random.default_rng(0)
    flips = (rng.random(len(data)) < 0.04) << rng.integers(8, size=len(data))
    mixed = np.concatenate([data ^ flips, rng.integers(256, size=760 * 40), [0] * 760])
    records = mixed.astype(np.uint8).view(packed.DTYPES[kind])
    found = streaming._search(shogi.Tables(), corpus.Positions(kind, records), 8000, 0.5)
    assert 300 < len(found.ends) < len(data) // records.itemsize
    assert np.isnan(found.credit).any()  # some have lost their move alone


@pytest.fixture
def small_rounds(monkeypatch):
    monkeypatch.setattr(corpus, "POSITIONS_IN_A_ROUND", 500)


def open_corpus(folder, paths):
    (scratch := folder / f"scratch{len(list(folder.iterdir()))}").mkdir()
    return corpus.Corpus(paths, None, scratch, False)


def test_the_rounds_and_the_held_out_hold_everything_once(own_games, tmp_path, small_rounds):
    (folder := tmp_path / "in").mkdir()
    hcpe, psv = (teach(own_games[:n], kind)[0] for n, kind in [(9, packed.HCPE), (4, packed.PSV)])
    (folder / "a.hcpe").write_bytes(hcpe)
    (folder / "b.gz").write_bytes(gzip.compress(hcpe[: 38 * 33]))
    with zipfile.ZipFile(folder / "c.zip", "w") as archive:
        archive.writestr("teacher", psv)
        archive.writestr("games.usi", "".join(" ".join(g.moves) + "\n" for g in own_games[:30]))
    files = open_corpus(tmp_path, [folder])
    rounds = [files.tasks(k, np.random.default_rng(k)) for k in range(files.rounds)]
    seen = Counter()
    for task in [*(task for tasks in rounds for task in tasks), *files.held_out]:
        is_game = isinstance(task, shogi.Game)
        seen.update([tuple(task.moves)] if is_game else map(bytes, task.records))
    wanted = Counter(tuple(game.moves) for game in own_games[:30])
    for data, size in (hcpe + hcpe[: 38 * 33], 38), (psv, 40):
        wanted.update(data[at : at + size] for at in range(0, len(data), size))
    assert files.rounds > 4
    assert seen == wanted


def test_ten_times_the_positions_take_no_more_memory(own_games, tmp_path, small_rounds):
    data, peaks = teach(own_games[:60], packed.HCPE)[0], []
    for times in 1, 10, 100:  # the first loads the libraries
        (path := tmp_path / f"{times}.hcpe").write_bytes(data * times)
        tracemalloc.start()
        open_corpus(tmp_path, [path]).tasks(0, np.random.default_rng(0))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1] < len(data) * 10


def learn(paths, **options):
    return shogi.learn_from_files(paths, **{"epochs": 1, "progress": False} | options)


@pytest.mark.parametrize(("result_weight", "favoured"), [(0, 1), (1, -1)])
def test_it_learns_scores_or_results(own_games, tmp_path, result_weight, favoured):
    """The scores say that Black is ahead, and the results that White is."""
    data, sfens = teach(own_games[:12], packed.PSV, lambda board: 900, winner=-1)
    (tmp_path / "a.bin").write_bytes(data)
    tables = learn(tmp_path / "a.bin", result_weight=result_weight, epochs=2).tables
    blank = shogi.Tables()
    gains = [
        (tables.evaluate(sfen) - blank.evaluate(sfen)) * (1 if " b " in sfen else -1)
        for sfen in sfens[:700:5]
    ]
    assert favoured * np.mean(gains) > 50


def test_a_run_resumes_in_mid_epoch_to_the_same_tables(
    own_games, tmp_path, small_rounds, monkeypatch
):
    (tmp_path / "a.hcpe").write_bytes(teach(own_games[:6], packed.HCPE)[0])
    (tmp_path / "b.usi").write_text("".join(" ".join(g.moves) + "\n" for g in own_games[6:11]))
    paths, run = [tmp_path / "a.hcpe", tmp_path / "b.usi"], tmp_path / "run.npz"
    straight, improve, calls = learn(paths), streaming.improve, []

    def interrupted(*arguments):
        if calls:
            raise KeyboardInterrupt
        calls.append(1)
        return improve(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(streaming, "improve", interrupted)
        assert learn(paths, checkpoint=run).interrupted
    assert len(learn(paths, checkpoint=run, time_limit=0).history) == 1
    assert shogi.load(run).tables.kpp.any()
    resumed = learn(paths, checkpoint=run)
    assert np.array_equal(resumed.tables.kpp, straight.tables.kpp)
    assert resumed.history[1][:3] == straight.history[1][:3]
    assert straight.history[1].train > straight.history[0].train
    for other in {"seed": 1}, {"keep": lambda game: game.moves != own_games[7].moves}:
        with pytest.raises(ValueError, match="other games or settings"):
            learn(paths, checkpoint=run, **other)


def test_bad_input_is_named(own_games, tmp_path):
    data = teach(own_games[:1], packed.HCPE)[0]
    files = {
        "cut.hcpe": (data[:-1], "not whole hcpe records of 38 bytes"),
        "cut.bin": (data[:-1], "not whole hcpe records"),
        "empty.psv": (b"", "not whole PackedSfenValue"),
        "zeros.hcpe": (bytes(380), "does not hold hcpe"),
        "new.hcpe3": (data, "is hcpe3"),
        "cut.gz": (gzip.compress(data)[:-40], "cannot be read"),
        "notes.txt": (b"hello", "is not a CSA"),
        "one.usi": (b"7g7f", "at least two"),
    }
    for name, (content, cause) in files.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(ValueError, match=cause):
            learn(tmp_path / name)
    with pytest.raises(ValueError, match="no such file"):
        learn([OWN_GAMES, tmp_path / "missing"])
    for name, value in {"result_weight": 2, "time_limit": -1, "keep": 3, "epochs": 0.5}.items():
        with pytest.raises(ValueError, match=name):
            learn(OWN_GAMES, **{name: value})
