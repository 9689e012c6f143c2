"""The exported files, read as YaneuraOu's evaluate.h and eval/kppt describe them."""

import shutil

import numpy as np
import pytest

from research_lib import shogi

pytestmark = pytest.mark.slow

FIRST_IN_HAND = {"P": (1, 20), "L": (39, 44), "N": (49, 54), "S": (59, 64), "G": (69, 74)}
FIRST_IN_HAND |= {"B": (79, 82), "R": (85, 88)}
POINTS = {"P": 90, "L": 315, "N": 405, "S": 495, "G": 540, "B": 855, "+B": 945, "R": 990}
POINTS |= {"+R": 1395}
HANDICAP = "1nsgkgsn1/9/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL w - 1"


def engines_value(folder, sfen):
    """In 1/32 of a point, for the side to move."""
    from . import reference

    def table(name, dtype, *shape):
        return np.memmap(folder / f"{name}_synthesized.bin", dtype, "r").reshape(*shape, 2)

    kk, kkp = table("KK", "<i4", 81, 81), table("KKP", "<i4", 81, 81, 1548)
    kpp, board = table("KPP", "<i2", 81, 1548, 1548), reference.cshogi.Board(sfen)
    sums = []
    for side in 0, 1:
        king, other, names = reference.seen_by(board, side)
        pieces = [
            FIRST_IN_HAND[kind][not own] + n - 1
            if place == "hand"
            else 90 + 162 * list(POINTS).index(kind) + 81 * (not own) + n
            for kind, own, place, n in names
        ]
        pieces += [0] * (38 - len(pieces))
        assert not kpp[king, pieces, pieces].any()  # the engine's incremental sums read these
        sums.append(kpp[king][np.ix_(pieces, pieces)][np.tril_indices(38, -1)].sum(0, int))
        if side == 0:
            sums[0] += kk[king, other] + kkp[king, other, pieces].sum(0)
            sums[0][0] += 32 * sum(POINTS[kind] * (1 if own else -1) for kind, own, *_ in names)
    return (sums[0][0] - sums[1][0]) * (-1 if board.turn else 1) + sums[0][1] + sums[1][1]


@pytest.fixture(scope="module")
def folder(random_tables, tmp_path_factory):
    random_tables.save_kppt(folder := tmp_path_factory.mktemp("kppt") / "eval")
    yield folder
    shutil.rmtree(folder)


def test_the_engines_sum_and_the_tables_read_back_give_our_value(folder, random_tables, own_games):
    from . import reference

    back = shogi.Tables.load_kppt(folder)
    sfens = [sfen for game in own_games[:12] for sfen in reference.positions(game)]
    for sfen in HANDICAP, *sfens[::3]:
        ours = random_tables.evaluate(sfen)
        assert engines_value(folder, sfen) / 32 == ours == back.evaluate(sfen)


@pytest.mark.parametrize(
    ("name", "at", "cause"),
    [
        ("KK", 0, "kings alone"),
        ("KKP", 8 * 200 + 4, "side to move"),
        ("KKP", 8 * 200, "other values for White"),
        ("KPP", 4 * 200 + 2, "side to move"),
        ("KPP", 4 * 200, "two values"),
    ],
)
def test_what_the_tables_cannot_hold_is_refused(folder, name, at, cause):
    data = np.memmap(folder / f"{name}_synthesized.bin", np.uint8, "r+")
    data[at] ^= 1
    try:
        with pytest.raises(ValueError, match=cause):
            shogi.Tables.load_kppt(folder)
    finally:
        data[at] ^= 1


def test_missing_and_short_files_are_named(tmp_path):
    with pytest.raises(ValueError, match="has no file KK_synthesized"):
        shogi.Tables.load_kppt(tmp_path)
    (tmp_path / "KK_synthesized.bin").write_bytes(b"1")
    with pytest.raises(ValueError, match="has 1 bytes, but KPPT has 52,488"):
        shogi.Tables.load_kppt(tmp_path)
    with pytest.raises(ValueError, match="cannot be made a folder"):
        shogi.Tables().save_kppt(tmp_path / "KK_synthesized.bin")
