import signal
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest

from research_lib import shogi
from research_lib._support import memory
from research_lib.shogi import checkpoint, learning

from .samples import OWN_GAMES, START

STORED = Path(__file__).with_name("checkpoint-v1.npz")
LEARN = f"""
    from research_lib import shogi
    games = shogi.read({str(OWN_GAMES)!r})[:20] if comm.rank == 0 else None
    result = shogi.learn(games, comm, epochs=2, checkpoint="run.npz")
    assert (result is None) == (comm.rank > 0)
"""


@pytest.fixture(scope="module")
def alone(own_games):
    return shogi.learn(own_games[:20], epochs=2, progress=False)


def assert_same(result, other):
    assert [row[:3] for row in result.history] == [row[:3] for row in other.history]
    assert np.array_equal(result.tables.kkp, other.tables.kkp)
    assert np.array_equal(result.tables.kpp, other.tables.kpp)


def test_agreement_on_unseen_games_rises_clearly(alone, own_games):
    unseen = own_games[-10:]
    assert alone.tables.agreement(unseen) > shogi.Tables().agreement(unseen) + 0.05


def test_kpp_depends_on_the_kings_square(alone):
    assert not np.array_equal(alone.tables.kpp[44], alone.tables.kpp[0])


@pytest.mark.slow
def test_public_games_teach_too(public_data):
    games = shogi.read(public_data / "shogi/games500.usi")
    result = shogi.learn(games[:40], epochs=1, held_out=games[-20:], progress=False)
    before, after = result.history
    assert before.held_out == shogi.Tables().agreement(games[-20:])
    assert after.held_out == result.tables.agreement(games[-20:]) > before.held_out + 0.03


@pytest.mark.slow
def test_a_killed_rank_costs_one_epoch_and_workers_change_nothing(alone, run_ranks, tmp_path):
    """Epoch 1 runs on two workers, epoch 2 on one, and `alone` on none."""
    die_in_epoch_2 = """
    import os
    from research_lib.shogi import tables

    def search(kkp, kpp, game, real=tables.search, **window):
        if not window and kkp.any():
            os.kill(os.getpid(), 9)
        return real(kkp, kpp, game, **window)

    tables.search = search
    """
    killed = run_ranks(die_in_epoch_2 + LEARN, ranks=3, check=False)
    assert killed.returncode != 0
    assert checkpoint.load(tmp_path / "run.npz").history[-1].epoch == 1
    printed = run_ranks(LEARN, ranks=2).stdout
    assert "resuming after epoch 1" in printed
    assert "epoch 1:" not in printed
    assert_same(shogi.load(tmp_path / "run.npz"), alone)


def test_bad_input_on_the_master_releases_the_workers(run_ranks):
    code = """
        from research_lib import shogi
        try:
            assert shogi.learn([], comm) is None
        except ValueError as error:
            print(comm.rank, error)
    """
    assert run_ranks(code).stdout.startswith("0 games holds no game")


def test_ctrl_c_returns_the_last_epoch_and_a_checkpoint_fits_one_run(
    own_games, monkeypatch, tmp_path
):
    def interrupt(*_):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt as error:
            raise SystemError("as from a function that Numba compiled") from error

    monkeypatch.setattr(learning, "improve", interrupt)
    games, options = own_games[:3], {"checkpoint": tmp_path / "run", "progress": False}
    result = shogi.learn(games, **options)
    assert result.interrupted
    assert result.history == shogi.load(tmp_path / "run").history
    assert [row.epoch for row in result.history] == [0]
    saved = (tmp_path / "run").read_bytes()
    for other_games, seed in (games, 1), (games[:2], 0):
        with pytest.raises(ValueError, match="other games"):
            shogi.learn(other_games, seed=seed, **options)
    assert (tmp_path / "run").read_bytes() == saved


def test_no_held_out_game_is_learned_from(own_games):
    games = own_games[:10]
    train, test = learning._split(games, 0.3, seed=0)
    assert (len(train), len(test)) == (7, 3)
    assert not [game for game in train if game in test]
    assert learning._split(games, games[8:], seed=0) == (games[:8], games[8:])


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"games": "games.usi"}, "list of games"),
        ({"games": [shogi.Game(START, ["7g7f"])] * 2}, "two different games"),
        ({"games": [shogi.Game(START, ["7g7e"])]}, "illegal"),
        ({"epochs": -1}, "epochs"),
        ({"seed": 0.5}, "seed"),
        ({"held_out": 1}, "between 0 and 1"),
        ({"checkpoint": "no/such/folder/run.npz"}, "does not exist"),
        ({"checkpoint": __file__}, "not a checkpoint"),
    ],
)
def test_bad_arguments(own_games, options, reason):
    with pytest.raises(ValueError, match=reason):
        shogi.learn(**{"games": own_games[:3]} | options)


def test_a_stored_checkpoint_keeps_its_meaning():
    result = shogi.load(STORED)
    assert [row.epoch for row in result.history] == [0, 1]
    sfen = "lnsgkgsnl/1r5b1/ppppppppp/9/9/2P6/PP1PPPPPP/1B5R1/LNSGKGSNL w - 1"
    assert result.tables.evaluate(sfen) == -143.625
    assert zlib.crc32(result.tables.kpp, zlib.crc32(result.tables.kkp)) == 1258066264


def test_damaged_and_foreign_checkpoints_are_refused(tmp_path):
    path, content = tmp_path / "run.npz", STORED.read_bytes()
    with np.load(STORED) as stored:
        fields = dict(stored)
    for change, reason in [
        ({"version": 2}, "version 2"),
        ({"shared": fields["shared"][1:]}, "damaged"),
        ({"entries": fields["entries"] - 2**30}, "damaged"),
        ({"history": fields["history"][1:]}, "damaged"),
        ({"fingerprint": np.array([print], object)}, "damaged"),  # a pickle
    ]:
        np.savez(path, **fields | change)
        with pytest.raises(ValueError, match=reason):
            shogi.load(path)
    middle = len(content) // 2
    for damaged in b"", content[:middle], content[:middle] + b"damage" + content[middle + 6 :]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match="damaged"):
            shogi.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("shared.npy", b"")
        archive.filelist[0].file_size = 2**31
    with pytest.raises(ValueError, match="size limit"):
        shogi.load(path)


def test_a_deeply_nested_array_header_is_refused(tmp_path):
    header = b"[" * 4000 + b"]" * 4000
    with zipfile.ZipFile(tmp_path / "run.npz", "w") as archive:
        archive.writestr("version.npy", b"\x93NUMPY\1\0" + (8000).to_bytes(2, "little") + header)
    with pytest.raises(ValueError, match="damaged"):
        shogi.load(tmp_path / "run.npz")


def test_too_little_memory_is_refused_before_the_work(own_games, monkeypatch):
    for megabytes, work, purpose in [
        (500, lambda: shogi.learn(own_games[:3]), "learning"),
        (180, lambda: shogi.load(STORED), "npz: its tables"),
        (100, lambda: shogi.load(STORED), "npz: reading it"),
    ]:
        monkeypatch.setattr(memory, "available_memory", lambda size=megabytes: size * 10**6)
        with pytest.raises(ValueError, match=f"{purpose} would need .* of memory"):
            work()
