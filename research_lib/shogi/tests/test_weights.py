"""The evaluation is linear in the tables, so a gradient can be checked along any direction."""

import numpy as np
import pytest
from scipy.special import softmax

from research_lib import shogi
from research_lib.shogi import weights
from research_lib.shogi.tables import variations


@pytest.fixture(scope="module")
def random_weights():
    blank = weights.material_only()
    shared = np.random.default_rng(0).integers(-3, 4, len(blank.shared)).astype(np.float32)
    return blank._replace(shared=shared)


@pytest.fixture(scope="module")
def expanded(random_weights):
    return weights.expand(random_weights)


@pytest.fixture
def game(own_games):
    return shogi.Game(own_games[1].start, own_games[1].moves[:50])


def gains(tables, game, found):
    """For each position: what the tables, without material, add along each of its variations."""
    import cshogi

    from . import reference

    zero, by_position = shogi.Tables(), np.split(found.lines, found.ends[:-1])
    for sfen, lines in zip(reference.positions(game), by_position, strict=True):
        usi = [[cshogi.move_to_usi(move) for move in line if move] for line in lines.tolist()]
        values = np.array(
            [[reference.leaf_value(t, sfen, moves) for moves in [[], *usi]] for t in (tables, zero)]
        )
        added = (values[0] - values[1]) / 32
        yield 1 if sfen.split()[1] == "b" else -1, added[1:] - added[0]


def test_the_slopes_and_the_shared_gradient(game, random_weights, expanded):
    from research_lib.shogi import kernels

    found, matrix = variations(shogi.Tables(), game), weights.sharing()
    moved = matrix @ random_weights.shared
    slopes, gradient = np.empty(len(found.values), np.float32), np.zeros_like(moved)
    leaves = np.empty((600, kernels.ROW), np.int16)
    lines = found.ends, found.lines, found.values
    kernels.pair_gradient(found.roots, leaves, *lines, moved, 50.0, slopes, gradient)
    expected, along = [], 0
    by_position = np.split(found.values, found.ends[:-1])
    for (sign, gain), values in zip(gains(expanded, game, found), by_position, strict=True):
        slope = softmax((values / 32 + gain) / 50) - (np.arange(len(gain)) == 0)
        expected += list(sign * slope)
        along += slope @ (gain * (abs(slope) > kernels.LEAST_PAIR_SLOPE))
    assert slopes == pytest.approx(expected, abs=1e-5)
    assert (matrix.T @ gradient) @ random_weights.shared == pytest.approx(along, rel=1e-3)


def test_the_gradient_of_scores(game, random_weights, expanded):
    from research_lib.shogi import kernels

    from . import reference

    found, matrix = variations(shogi.Tables(), game), weights.sharing()
    moved, targets = matrix @ random_weights.shared, np.linspace(0, 1, len(found.ends))
    gradient, leaf = np.zeros_like(moved), np.empty(kernels.ROW, np.int16)
    lines = found.ends, found.lines, found.values
    kernels.score_gradient(found.roots, leaf, *lines, targets, moved, 600, 3.0, gradient)
    along, firsts = 0, found.lines[np.append(0, found.ends[:-1])].tolist()
    for sfen, line, target in zip(reference.positions(game), firsts, targets, strict=True):
        moves = [reference.cshogi.move_to_usi(move) for move in line if move]
        new, old = (reference.leaf_value(t, sfen, moves) / 32 for t in (expanded, shogi.Tables()))
        along += 3 * (1 / (1 + np.exp(-new / 600)) - target) * (new - old)
    assert (matrix.T @ gradient) @ random_weights.shared == pytest.approx(along, rel=1e-2)


def test_the_gradient_of_single_entries(game, random_tables):
    from research_lib.shogi import kernels

    found = variations(shogi.Tables(), game)
    slopes = np.random.default_rng(0).choice([-1, 0, 2], len(found.values)).astype(np.float32)
    kkp, kpp = (np.zeros(t.shape, np.float32) for t in (random_tables.kkp, random_tables.kpp))
    leaf = np.empty(kernels.ROW, np.int16)
    kernels.entry_gradient(found.roots, leaf, found.ends, found.lines, slopes, kkp, kpp)
    along = 0
    for gradient, table in (kkp, random_tables.kkp), (kpp, random_tables.kpp):
        touched = gradient != 0
        along += gradient[touched].astype(float) @ table[touched]
    for_black = np.concatenate([sign * gain for sign, gain in gains(random_tables, game, found)])
    assert along / 32 == slopes @ for_black


def test_shared_weights_treat_both_wings_alike(expanded):
    sfen = "ln1g4l/1ks2+R3/1ppp5/p8/9/2P3b2/PP1PP4/2K6/LNSG5 b GPs2p 1"
    mirror = "l4g1nl/3+R2sk1/5ppp1/8p/9/2b3P2/4PP1PP/6K2/5GSNL b GPs2p 1"
    assert expanded.evaluate(sfen) == expanded.evaluate(mirror) != shogi.Tables().evaluate(sfen)


def test_a_correction_grows_under_a_steep_gradient_and_otherwise_fades():
    gradient, last = np.zeros(weights.ENTRIES, np.float32), weights.ENTRIES - 1
    gradient[[5, 6, last]] = 100, weights._PENALTY / 2, -100
    blank, step = weights.material_only(), weights._CORRECTION_STEP
    old = blank._replace(entries=np.int32([7, 8]), corrections=np.int16([step, -2 * step]))
    entries, corrections = weights._correct(old, gradient)
    assert dict(zip(entries, corrections, strict=True)) == {5: -step, 8: -step, last: step}
    tables = weights.expand(blank._replace(entries=entries, corrections=corrections))
    assert (tables.kkp[0, 0, 5], tables.kpp[-1, -1]) == (-step, step)
