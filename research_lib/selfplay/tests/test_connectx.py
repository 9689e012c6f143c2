"""The built-in ConnectX against Kaggle's own, and its submission."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from research_lib import selfplay
from research_lib.selfplay.games.base import draw_among
from research_lib.selfplay.games.connectx import bots

from .helpers import quick, train


@pytest.fixture
def theirs(need_module):
    return need_module("kaggle_environments.envs.connectx.connectx")


def new_games(count, **sizes):
    game, random = selfplay.make_game("connectx", sizes), np.random.default_rng(0)
    return game, game.start(np.ones((count, 2), bool), random), random


def first_state():
    return [
        SimpleNamespace(status=status, reward=0, observation=SimpleNamespace(board=[], mark=mark))
        for mark, status in ((1, "ACTIVE"), (2, "INACTIVE"))
    ]


@pytest.mark.parametrize(
    ("count", "rows", "columns", "inarow"),
    [
        (3000, 6, 7, 4),
        (300, 4, 5, 4),
        (200, 7, 3, 3),
        (100, 2, 3, 5),
        (20, 1, 1, 1),
        (50, 9, 11, 6),
    ],
)
def test_every_transition_is_kaggles(theirs, count, rows, columns, inarow):
    game, boards, random = new_games(count, rows=rows, columns=columns, inarow=inarow)
    env = SimpleNamespace(configuration=SimpleNamespace(**game.configuration), done=False)
    states, ends = [first_state() for _ in range(count)], set()
    while len(slots := np.flatnonzero(boards.acting)):
        legal, moves = game.observe(boards, slots)[1], np.zeros((count, 2), int)
        assert (legal == (boards.cells[slots // 2, :columns] == 0)).all()
        careless = random.random(len(slots)) < 0.01
        anything = random.integers(-1, columns + 1, len(slots))
        moves.put(slots, np.where(careless, anything, draw_among(legal, random)))
        boards.step(moves)
        for k, seat in zip(*np.divmod(slots, 2), strict=True):
            states[k][seat].action = int(moves[k, seat])
            state = theirs.interpreter(states[k], env)
            assert state[0].observation.board == boards.cells[k].tolist()
            assert [one.status == "ACTIVE" for one in state] == boards.acting[k].tolist()
            if state[seat].status.startswith("Invalid"):
                assert boards.outcomes()[k, [seat, 1 - seat]].tolist() == [-1, 1]
                ends.add("invalid")
            else:
                assert [one.reward for one in state] == boards.outcomes()[k].tolist()
                ends |= {state[0].reward} if state[0].status == "DONE" else set()
    assert count < 3000 or ends == {"invalid", -1, 0, 1}


def test_negamax_is_kaggles(theirs, monkeypatch):
    """Kaggle's breaks ties by a coin: always heads gives the last best move, tails the first."""
    game, boards, random = new_games(4, rows=4, columns=5)
    configuration, compared = SimpleNamespace(**game.configuration), 0
    while len(slots := np.flatnonzero(boards.acting)):
        for slot, scores in zip(slots, bots.negamax_scores(boards, slots), strict=True):
            best = np.flatnonzero(scores == scores.max())
            for coin, wanted in (False, best[0]), (True, best[-1]):
                monkeypatch.setattr(theirs, "choice", lambda _, coin=coin: coin)
                seen = SimpleNamespace(**game.kaggle_observation(boards, slot))
                assert theirs.negamax_agent(seen, configuration) == wanted
                compared += 1
        moves = np.zeros((4, 2), int)
        moves.put(slots, draw_among(game.observe(boards, slots)[1], random))
        boards.step(moves)
    assert compared > 80


def test_a_mirrored_game_gives_the_mirrored_observations():
    (game, boards, random), (_, mirrored, _) = new_games(20), new_games(20)
    [(turn, order)] = game.symmetries
    while len(slots := np.flatnonzero(boards.acting)):
        seen, legal = game.observe(boards, slots)
        np.testing.assert_equal(game.observe(mirrored, slots), (turn(seen), legal[:, order]))
        moves = np.zeros((20, 2), int)
        moves.put(slots, draw_among(legal, random))
        boards.step(moves)
        mirrored.step(6 - moves)


def test_an_agents_file_sees_what_it_sees_on_kaggle(kaggle, tmp_path):
    log, bot = tmp_path / "log", tmp_path / "bot.py"
    bot.write_text(
        "import json\n"
        "def act(obs, config):\n"
        f"    with open({str(log)!r}, 'a') as file: print(json.dumps([obs, config]), file=file)\n"
        "    return obs.step % 3\n"
    )
    kaggle.make("connectx").run([str(bot)] * 2)
    on_kaggle = list(map(json.loads, log.read_text().splitlines()))
    log.unlink()
    selfplay.watch("connectx", [bot])
    assert list(map(json.loads, log.read_text().splitlines())) == on_kaggle


def test_from_its_name_to_a_submission_that_searches(kaggle, tmp_path, run_python):
    config = quick("kaggle:connectx", game_args={"rows": 5, "columns": 6}, games_per_epoch=4)
    run = train(config, tmp_path / "run", epochs=1)
    assert (run.config.simulations, run.config.learner_share) == (16, 1)
    path = selfplay.export(run.folder, tmp_path / "submission.py", simulations=1000)
    # Only column 3 wins by force: it leaves three in a row with both ends open.
    code = f"""
        names = {{}}
        exec(open({str(path)!r}).read(), names)
        agent = [value for value in names.values() if callable(value)][-1]
        board = [0] * 18 + [0, 2, 2, 0, 0, 0] + [0, 1, 1, 0, 0, 0]
        print(agent(dict(board=board, mark=1), dict(rows=5, columns=6, actTimeout=60)))
        print(agent(dict(board=board, mark=1), dict(actTimeout=0)) in range(6))
        try:
            agent(dict(board=board, mark=1), dict(rows=6))
        except ValueError as error:
            print(error)
    """
    printed = run_python(code, hidden=["torch", "numba", "scipy", "research_lib"]).stdout
    assert printed.splitlines() == ["3", "True", "this agent was trained with rows 5"]
