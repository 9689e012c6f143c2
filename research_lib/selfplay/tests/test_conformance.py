"""`check_game` passes every game that we have and names each fault, and positions can be copied."""

import random
import threading

import numpy as np
import pytest

from research_lib import selfplay
from research_lib.selfplay.games import BUILT_IN, find_script

from . import games
from .test_new_game import Heaps, TakeAway
from .test_old_handyrl import February, January, Spring
from .test_scores import Bluff

ENVIRONMENTS = [games.Nim, games.Doors, games.Recall, games.Overhear, games.Wages, Bluff]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("game", [*BUILT_IN, *ENVIRONMENTS, Spring, February, January, TakeAway])
def test_every_game_conforms(game):
    assert selfplay.check_game(game, observers=game in (games.Overhear, Spring)) is None


def play_on(game, boards, seed):
    """Every later position of the first game."""
    random, frames = np.random.default_rng(seed), []
    while len(slots := np.flatnonzero(boards.acting)):
        moves = np.zeros(boards.acting.shape, int)
        moves.put(slots, find_script(game, "random")(boards, slots, random))
        boards.step(moves)
        frames.append(boards.frame(0))
    return frames


@pytest.mark.parametrize("name", [*BUILT_IN, games.Nim, TakeAway])
def test_a_copy_plays_on_independently(name):
    game = selfplay.make_game(name)
    boards = game.start(np.ones((3, game.seats), bool), np.random.default_rng(0))
    start = boards.frame(0)
    first, twin, other = (boards.copy(np.random.default_rng(1)) for _ in range(3))
    frames = play_on(game, first, seed=2)
    assert boards.frame(0) == twin.frame(0) == start
    assert boards.acting.any(axis=1).all()
    play_on(game, boards, seed=3)
    assert play_on(game, twin, seed=2) == frames
    assert play_on(game, other, seed=4) != frames


def test_a_copy_does_not_foresee_chance():
    boards = selfplay.make_game("hungry_geese").start(
        np.ones((50, 4), bool), np.random.default_rng(0)
    )
    boards.food[:] = -1
    copy = boards.copy(np.random.default_rng(1))
    for one in boards, copy:
        one.step(np.zeros((50, 4), int))
    assert (boards.food == copy.food).mean() < 0.2


def variant(base, **members):
    return type("Broken", (base,), members)


def with_boards(**members):
    kind = variant(Heaps, **members)
    return variant(TakeAway, start=lambda self, followed, random: kind(np.full(len(followed), 8)))


def seeing(change):
    return variant(TakeAway, observe=lambda *arguments: change(*TakeAway.observe(*arguments)))


def after_each_step(then):
    return with_boards(step=lambda boards, moves: Heaps.step(boards, moves) or then(boards))


def revive(boards):
    if not (boards.stones[0] or boards.acting[0].any()):
        boards.revived = getattr(boards, "revived", 0) + 1
        boards.stones[0], boards.acting[0, 0] = [boards.revived == 2] * 2


class SharedBuffer(TakeAway):
    observation_shape = (1,)

    def observe(self, boards, slots):
        return boards.stones[: len(slots), None], super().observe(boards, slots)[1]


class SharedStones(games.Nim):
    """Its position is in its class, so that a copy shares it."""

    heaps = {}  # noqa: RUF012
    stones = property(
        lambda self: self.heaps[self.id], lambda self, left: self.heaps.update({self.id: left})
    )

    def __init__(self, args):
        self.start, self.id = 7, args["id"]

    def legal_actions(self, player):
        return [0]

    def play(self, action, player):
        self.stones, self.moves = self.stones - 1, self.moves + 1

    def terminal(self):
        return self.stones <= 0


def unseeded(self, followed, random):
    return Heaps(np.random.default_rng().integers(1, 9, len(followed)))


def with_attribute(name, value):
    return variant(
        TakeAway, __init__=lambda self: TakeAway.__init__(self) or setattr(self, name, value)
    )


FAULTS = {
    "lacks observe, start": variant(selfplay.Game),
    r"seats must be a whole number": variant(TakeAway, seats=0),
    "must give a subclass of Boards": variant(TakeAway, start=lambda *_: object()),
    r"`acting` must be an array \[game, seat\], \(16, 3\), not \(16, 2\)": variant(
        TakeAway, seats=3
    ),
    "`watching` must hold booleans": with_boards(watching=np.zeros((16, 2))),
    r"frame\(\) must give text": with_boards(frame=lambda self, game: {}),
    "a row for each slot": seeing(lambda seen, legal: (seen[:1], legal)),
    "finite numbers": seeing(lambda seen, legal: (seen * np.nan, legal)),
    r"an observation is \(5,\), not \(9,\)": seeing(lambda seen, legal: (seen[:, :5], legal)),
    "legal must be booleans": seeing(lambda seen, legal: (seen, legal * 1)),
    "no legal action": seeing(lambda seen, legal: (seen, legal & False)),
    "2 columns of legal actions, but `actions` is 1": variant(TakeAway, actions=1),
    "changed an observation": SharedBuffer,
    "rewards must be an array": after_each_step(lambda boards: boards.stones),
    "rewards must be finite": after_each_step(lambda boards: np.full((16, 2), np.inf)),
    "at every step or at none": after_each_step(lambda b: None if b.stones.all() else b.results),
    "went on after it was over": after_each_step(revive),
    "did not end within 50 steps": with_boards(step=lambda self, moves: None),
    r"outcomes\(\) must be an array": with_boards(outcomes=lambda self: self.results[:, 0]),
    "finite, or all NaN": with_boards(outcomes=lambda self: self.results * [1, np.nan]),
    "every game was discarded": variant(games.Nim, step=lambda self, actions: True),
    "the same seed gave other games": variant(TakeAway, start=unseeded),
    "playing on a copy changed the original$": with_boards(copy=lambda self, random: self),
    "playing on a copy changed the original: keep": SharedStones,
    "'batchsize': did you mean 'batch_size'": with_attribute("defaults", {"batchsize": 8}),
    "unknown opponent 'perfect'": with_attribute("scripts", {}),
    "the script 'perfect' must give one move": with_attribute("scripts", {"perfect": lambda *_: 0}),
    "the script 'perfect' made an illegal move": with_attribute(
        "scripts", {"perfect": lambda boards, slots, random: np.full(len(slots), 2)}
    ),
    r"observe\(\) must give a pair": seeing(lambda seen, legal: seen),
    "the net cannot take a batch": variant(games.Nim, net=lambda self: games.Net(4, 3)),
    r"an observation is \(\d,\), not \(7,\)": variant(
        games.Nim, observation=lambda self, player: np.ones(7 - self.moves)
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named(fault, monkeypatch):
    monkeypatch.setattr("research_lib.selfplay.playing.play.MAX_STEPS", 50)
    with pytest.raises(ValueError, match=fault):
        selfplay.check_game(FAULTS[fault])


def test_a_game_that_cannot_be_copied_passes_with_a_warning():
    class Locked(games.Nim):
        def reset(self):
            super().reset()
            self.lock, self.stones = threading.Lock(), random.randint(4, 9)

    with pytest.warns(UserWarning, match="cannot be copied: .*lock"):
        selfplay.check_game(Locked)
