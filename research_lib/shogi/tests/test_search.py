import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from research_lib import shogi
from research_lib.shogi.search import search

from . import samples
from .samples import START


@pytest.fixture
def cshogi(need_module):
    return need_module("cshogi")


@pytest.fixture
def reference(cshogi):
    from . import reference

    return reference


def test_the_tables_have_bonanzas_size():
    assert round(shogi.Tables().kpp.nbytes / 1e6) == 177


@given(st.integers(0, 10**6), st.integers(0, 200))
def test_the_evaluation_is_the_plain_sum(cshogi, reference, random_tables, seed, plies):
    sfen, _ = samples.random_game(seed, plies, length=1)
    assert 32 * random_tables.evaluate(sfen) == reference.evaluate(
        random_tables, cshogi.Board(sfen)
    )


@pytest.fixture
def check_search(cshogi, reference, random_tables):
    def check(sfen):
        board = cshogi.Board(sfen)
        expected = {
            cshogi.move_to_usi(move): reference.value_of(random_tables, board, move)
            for move in list(board.legal_moves)
        }
        found = random_tables.analyse(sfen)
        assert {moves[0]: 32 * value for moves, value in found} == expected
        assert [32 * value for _, value in found] == sorted(expected.values(), reverse=True)
        for moves, value in found:
            assert reference.leaf_value(random_tables, sfen, moves) == 32 * value
        return found

    return check


def test_values_and_variations_are_those_of_plain_minimax(reference, check_search, own_games):
    for game in own_games[:6]:
        for sfen in list(reference.positions(game))[15::20]:
            check_search(sfen)
    for seed in range(3):
        check_search(samples.random_game(seed, 40, length=1)[0])


def test_a_long_exchange_is_cut_at_eight_plies(cshogi, reference, random_tables, own_games):
    sfen, (moves, value) = next(
        (sfen, variation)
        for game in own_games
        for sfen in reference.positions(game)
        for variation in random_tables.analyse(sfen)
        if len(variation.moves) >= 8
    )
    board = cshogi.Board(sfen)
    assert len(moves) == 8
    assert 32 * value == reference.value_of(random_tables, board, board.move_from_usi(moves[0]))
    assert 32 * value == reference.leaf_value(random_tables, sfen, moves)


def test_pins_handicaps_and_mate(check_search):
    check_search("4k4/4g4/5p3/9/4R4/7B1/9/9/K8 b P 1")
    check_search("3gkg3/9/ppppppppp/9/9/9/PPPPPPPPP/1B5R1/LNSGKGSNL w - 1")
    check_search("4k4/9/9/9/9/9/9/9/4K4 b - 1")
    assert check_search("4k4/4G4/4P4/9/9/9/9/9/4K4 w - 1") == []


def test_material_alone_takes_a_free_piece_and_leaves_a_guarded_one():
    tables = shogi.Tables()
    assert tables.evaluate(START) == 0
    assert tables.analyse("k8/9/9/9/4p4/9/9/4R4/8K b - 1")[0] == (["5h5e"], 830)
    assert tables.analyse("k8/9/9/4g4/4p4/9/9/4R4/8K b - 1")[0].moves[0] != "5h5e"
    assert tables.agreement([shogi.Game(START, ["7g7f"])]) == 1 / 30  # all 30 moves tie


@pytest.mark.parametrize("material_only", [False, True])
def test_windows_lose_nothing(cshogi, reference, random_tables, own_games, material_only):
    tables, game, window = shogi.Tables() if material_only else random_tables, own_games[0], 8192
    found, first, credits = search(tables.kkp, tables.kpp, game, window), 0, []
    for sfen, played, end in zip(reference.positions(game), game.moves, found.ends, strict=True):
        values = {moves[0]: 32 * value for moves, value in tables.analyse(sfen)}
        names = [cshogi.move_to_usi(move) for move in found.lines[first:end, 0].tolist()]
        near = {move: v for move, v in values.items() if abs(v - values[played]) < window}
        assert names[0] == played
        assert dict(zip(names, found.values[first:end], strict=True)) == near
        best = [move for move in values if values[move] == max(values.values())]
        credits.append((played in best) / len(best))
        first = end
    assert found.credit.tolist() == credits
    assert tables.agreement([game]) == np.mean(credits)


def test_bad_input():
    tables = shogi.Tables()
    for use, reason in [
        (lambda: tables.evaluate("startpos moves"), "not an SFEN"),
        (lambda: tables.analyse(None), "expected an SFEN"),
        (lambda: tables.evaluate("4k4/9/9/9/9/9/9/9/9 b G 1"), "both kings"),
        (lambda: tables.agreement([shogi.Game(START, ["1a1b"])]), r"games\[0\]: move 1"),
        (lambda: tables.agreement([shogi.Game(START, None)]), "list of USI"),
        (lambda: shogi.Tables(tables.kkp[:80], tables.kpp), "kkp must be"),
    ]:
        with pytest.raises(ValueError, match=reason):
            use()
