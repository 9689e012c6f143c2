"""The rules, views and scripts of Hungry Geese, against Kaggle's own code and plain sets."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from research_lib import selfplay
from research_lib.selfplay.games.geese import bots, futures, view
from research_lib.selfplay.games.geese.rules import GeeseBoards


def new_boards(count, seed=0):
    random = np.random.default_rng(seed)
    return GeeseBoards(np.ones((count, 4), bool), random), random


def mixed_moves(boards, random, blunders):
    """Careful play, with a chance for each game of a random move."""
    slots, moves = np.flatnonzero(boards.acting), np.zeros(boards.acting.shape, np.int64)
    moves.put(slots, bots.careful(boards, slots, random))
    blunder = random.random(moves.shape) < np.reshape(blunders, (-1, 1))
    return np.where(blunder, random.integers(4, size=moves.shape), moves)


def positions(games, seed=0):
    boards, random = new_boards(games, seed)
    while boards.acting.any():
        yield boards
        boards.step(mixed_moves(boards, random, 0.002))


class Seat(SimpleNamespace):
    def __contains__(self, name):
        return hasattr(self, name)

    def __getitem__(self, name):
        return getattr(self, name)


class Referee:
    """Kaggle's interpreter function, without the copying and validation that make `env` slow."""

    def __init__(self, interpreter, frame, causes):
        self.interpreter, self.done, self.configuration = interpreter, False, bots.CONFIGURATION
        self.debug_print = lambda text: causes.add(text.partition(":")[0])
        board = {"geese": frame["geese"], "food": frame["food"], "index": 0}
        seen = [board, *(Seat(index=k) for k in (1, 2, 3))]
        self.seats = [Seat(status="ACTIVE", reward=0, observation=one) for one in seen]
        self.steps = [None]

    def step(self, moves):
        for seat, move in zip(self.seats, moves, strict=True):
            seat.action = view.DIRECTIONS[move]
        self.interpreter.interpreter(self.seats, self)
        self.steps.append([{"action": seat.action} for seat in self.seats])
        return self.seats[0].observation


@pytest.mark.slow
def test_every_transition_of_thousands_of_games_is_kaggles(interpreter, monkeypatch):
    count, causes, served = 2000, set(), []
    boards, random = new_boards(count)
    referees = [Referee(interpreter, boards.frame(game), causes) for game in range(count)]
    blunders = random.choice([0, 0.03, 0.1, 0.5], count, p=[0.1, 0.3, 0.3, 0.3])

    def serve_our_food(available, needed):
        fresh = [cell for cell in served if cell in available]
        assert len(fresh) == needed
        return fresh

    monkeypatch.setattr(interpreter, "sample", serve_our_food)
    while len(running := np.flatnonzero(boards.acting.any(axis=1))):
        moves = mixed_moves(boards, random, blunders)
        boards.step(moves)
        for game in running.tolist():
            ours, referee = boards.frame(game), referees[game]
            served[:] = ours["food"]
            theirs = referee.step(moves[game].tolist())
            assert (ours["geese"], sorted(ours["food"])) == (theirs.geese, sorted(theirs.food))
            assert ours["rewards"] == [seat.reward for seat in referee.seats]
            if ours["step"] < 199:
                assert ours["acting"] == [seat.status == "ACTIVE" for seat in referee.seats]
    assert causes == {"Opposite action", "Body Hit", "Goose Starved", "Goose Collision"}
    assert boards.steps.max() == 199


def follow(steps):
    """Plays a Kaggle replay's moves and checks each position. Only new food is taken from it."""
    boards, _ = new_boards(1)
    board = steps[0][0]["observation"]
    boards.bodies[0, :, 0], boards.food[0] = np.ravel(board["geese"]), board["food"]
    for seats in steps[1:]:
        before, board = set(boards.food[0].tolist()), seats[0]["observation"]
        boards.step(np.array([[view.DIRECTIONS.index(seat["action"]) for seat in seats]]))
        ours = boards.frame(0)
        assert ours["geese"] == board["geese"]
        assert ours["rewards"] == [seat["reward"] for seat in seats]
        assert ours["acting"] == [seat["status"] == "ACTIVE" for seat in seats]
        assert before - {cell for goose in ours["geese"] for cell in goose} <= set(
            ours["food"]
        ) or (not all(ours["geese"]))
        boards.food[0] = board["food"]
    return boards


def test_a_ladder_game_replays(public_data):
    episode = json.loads((public_data / "geese/ladder-episode.json").read_text("utf-8"))
    boards = follow(episode["steps"])
    assert boards.rewards[0].tolist() == [10115, 10110, 8713, 10215]
    assert boards.outcomes()[0] == pytest.approx([1 / 3, -1 / 3, -1, 1])


def test_the_game_ends_at_the_step_that_kaggle_ends_it(kaggle, interpreter, monkeypatch):
    # Each goose runs along a row of its own, where food is served as it needs it.
    def rows_apart(cells, count):
        if count == 4:
            return [0, 22, 44, 66]
        geese = env.state[0].observation.geese if env else []
        hungry = sorted((len(goose), goose[0] // 11) for goose in geese if 0 < len(goose) < 7)
        wanted = [c for _, row in hungry for c in sorted(cells) if c // 11 == row]
        return (wanted + [c for c in sorted(cells) if c // 11 % 2])[:count]

    env = None
    monkeypatch.setattr(interpreter, "sample", rows_apart)
    env = kaggle.make("hungry_geese")
    env.reset(4)
    env.state[0].observation.food[:] = [5, 27]
    while not env.done:
        env.step(["EAST"] * 4)
    assert follow(env.steps).steps[0] == 199


def test_new_food_is_uniform_over_the_empty_cells():
    boards, _ = new_boards(14_400)
    boards.bodies[:, :, 0], boards.food[:] = [0, 22, 44, 66], [1, 40]
    boards.step(np.ones((14_400, 4), np.int64))
    counts = np.bincount(boards.food[:, 0], minlength=77)
    assert np.flatnonzero(counts == 0).tolist() == [0, 1, 23, 40, 45, 67]
    assert abs(counts[counts > 0] - 14_400 / 71).max() < 60  # over four standard deviations


def test_ending_early_changes_no_followed_place():
    followed = np.tile([True, False, False, False], (200, 1))
    ends = []
    for mask in followed, np.ones_like(followed):
        boards, random = GeeseBoards(mask, np.random.default_rng(1)), np.random.default_rng(2)
        while boards.acting.any():
            turns = random.choice([0, 0, 1, 3], mask.shape)
            boards.step((boards.headings + turns) % 4)
        ends.append(boards)
    assert ends[0].steps.sum() < ends[1].steps.sum()
    assert np.array_equal(ends[0].outcomes()[:, 0], ends[1].outcomes()[:, 0])


def test_greedy_is_kaggles(interpreter, monkeypatch):
    monkeypatch.setattr(interpreter, "choice", lambda moves: SimpleNamespace(name="any"))
    agent, compared = interpreter.GreedyAgent(interpreter.Configuration(bots.CONFIGURATION)), 0
    for boards in positions(6):
        slots = np.flatnonzero(boards.acting)
        for slot, move in zip(
            slots, bots.greedy(boards, slots, np.random.default_rng(0)), strict=True
        ):
            heading = boards.headings.flat[slot]
            agent.last_action = (
                interpreter.Action[view.DIRECTIONS[heading]] if heading >= 0 else None
            )
            theirs = agent(interpreter.Observation(boards.frame(slot // 4) | {"index": slot % 4}))
            assert theirs in ("any", view.DIRECTIONS[move])
            compared += theirs != "any"
    assert compared > 1000


def test_the_scripts_rank_as_their_names_say():
    rated = selfplay.payoff("hungry_geese", ["random", "greedy", "careful"], games=120).ratings
    assert rated["random"] + 100 < rated["greedy"] < rated["careful"] - 100


@given(st.sets(st.integers(0, 76)))
def test_sets_of_bits_behave_as_sets(cells):
    def bits(members):
        number = sum(1 << cell for cell in members)
        return number % 2**44, number >> 44

    around = {
        (cell // 11 + down) % 7 * 11 + (cell + right) % 11
        for cell in cells
        for down, right in [(0, 1), (1, 0), (0, -1), (-1, 0)]
    }
    assert view.spread(*bits(cells)) == bits(around)
    assert view.size(*bits(cells)) == len(cells)


@pytest.mark.parametrize(
    ("name", "plain"),
    [("hungry_geese", view.own_view), ("hungry_geese_handyrl", view.handyrl_view)],
)
def test_a_submission_sees_what_training_saw(name, plain):
    game, last = selfplay.make_game(name), None
    for boards in positions(1, seed=3):
        frame, slots = boards.frame(0), np.flatnonzero(boards.acting)
        rebuilt = view.position(frame["geese"], frame["food"], frame["step"], last)
        for ours, theirs in zip(game.observe(boards, slots), plain(slots, *rebuilt), strict=True):
            assert np.array_equal(ours, theirs)
        last = frame["geese"]
    assert frame["step"] > 80


def test_the_window_turns_with_the_goose():
    # Heading east from row 3, column 5. Food is two ahead, and a rival one to the left.
    arrays = view.position([[38, 37, 36], [27], [], []], [40], 5, [[37], [16], [], []])
    seen, legal = view.own_view([0], *arrays)
    planes = seen[0, :294].reshape(6, 7, 7)
    where = [np.argwhere(plane).tolist() for plane in planes]
    assert where[0] == [[3, 3], [4, 3]]
    assert where[2] == [[3, 3], [4, 3], [5, 3]]
    assert (where[3], where[4]) == ([[3, 2]], [[1, 3]])
    assert where[5] == [[2, 2], [4, 2]]
    assert legal.all()


def test_a_dead_end_is_seen_and_a_body_is_masked():
    wall = [17, 28, 29, 40, 51, 50, 61, 62, 63, 64, 65, 55, 56, 57]  # closes in cell 39
    arrays = view.position([[38, 37, 36, 35], wall, [], []], [], 5, None)
    seen, legal = view.own_view([0], *arrays)
    left, ahead, right = seen[0, view.MOVES_AT : view.RIVALS_AT].reshape(3, -1)[:, 9]
    assert (left, right) == (0, 0)
    assert ahead > 0.9 * view.ONE
    arrays = view.position([[39, 38, 37, 36], wall, [], []], [], 5, None)
    assert legal.all()
    assert view.own_view([0], *arrays)[1].all()  # with no way out, any move will do
    arrays = view.position([[27, 26, 25, 24], wall, [], []], [], 5, None)
    assert view.own_view([0], *arrays)[1].tolist() == [[True, False, True]]


def test_handyrls_planes():
    arrays = view.position([[1, 0], [], [30, 31, 32], [70]], [9, 10], 7, [[0], [50], [31], [69]])
    seen, legal = view.handyrl_view([2], *arrays)
    cells = [np.flatnonzero(plane).tolist() for plane in seen[0]]
    assert cells[0:4] == [[30], [70], [1], []]
    assert cells[4:8] == [[32], [70], [0], []]
    assert cells[8:12] == [[30, 31, 32], [70], [0, 1], []]
    assert cells[12:] == [[31], [69], [0], [50], [9, 10]]
    assert legal.tolist() == [[True, True, True, False]]  # heading west, so not east


def test_a_kaggle_agent_can_be_an_opponent_with_globals_for_each_seat(tmp_path, capsys):
    bot = tmp_path / "bot.py"
    bot.write_text(
        "seen = []\n"
        "def act(obs, config):\n"
        "    assert (len(seen), config.columns) == (obs.step, 11) and obs['geese'][obs.index]\n"
        "    seen.append(obs)\n"
        "    print(obs)\n"
        "    return 'EAST'\n"
    )
    assert selfplay.evaluate("hungry_geese", [bot], player="careful", games=8)["bot.py"].mean > 0.7
    assert capsys.readouterr().out == ""
    bot.write_text("def act(obs): return 'UP'")
    with pytest.warns(UserWarning, match="forfeits.*'UP' is not one of NORTH"):
        assert selfplay.watch("hungry_geese", [bot, "random"]).outcomes[0] == -1


def test_a_submissions_rules_and_view_are_those_of_training():
    boards, random = new_boards(40)
    game, blunders = selfplay.make_game("hungry_geese"), random.choice([0, 0.03, 0.3], 40)
    boards.steps[::2] = 120  # so that some reach the last step
    while len(slots := np.flatnonzero(boards.acting)):
        theirs = futures.Futures(boards.position, 1, futures.own_views, None, random)
        theirs.acting, theirs.rewards = boards.acting.copy(), boards.rewards.copy()
        np.testing.assert_equal(theirs.observe(slots), game.observe(boards, slots))
        running, moves = boards.acting.any(axis=1), mixed_moves(boards, random, blunders)
        before = boards.food.copy()
        boards.step(moves)
        theirs.advance(moves)
        assert (theirs.acting == boards.acting).all()
        assert (theirs.outcomes() == boards.outcomes()).all()
        for k in np.flatnonzero(running):
            bodies, lengths, food = (theirs.position[part][k] for part in (0, 1, 4))
            geese = [body[:length].tolist() for body, length in zip(bodies, lengths, strict=True)]
            assert geese == boards.frame(k)["geese"]
            assert len({*food} - {-1, *(cell for goose in geese for cell in goose)}) == 2
            heads = view.NEXT[boards.last_heads[k], moves[k]]
            assert all(old == new or old in heads for old, new in zip(before[k], food, strict=True))
    assert boards.steps.max() == 199
