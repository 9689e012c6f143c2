"""Checking that a game keeps to the Game protocol, and that a net fits it."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import nets
from ..agents.base import ScriptAgent
from ..agents.factory import new_net
from ..agents.net import NetAgent
from ..common import Array, interruptible, nested, seeded
from ..config import Config, completed, is_weights_file, whole
from ..games import make_game
from ..games.base import Boards, Game, draw_among
from ..games.kaggle_game import KaggleGame
from .play import play


@interruptible()
def check_game(
    game: str | type,
    args: Mapping[str, Any] | None = None,
    observers: bool = False,
    *,
    net: nets.NetSource = None,
    games: int = 16,
) -> None:
    """Play a game at random, and raise at the first thing that would spoil training.

    It checks the shapes and values of observations, legal actions, rewards and outcomes; that games
    end, and repeat from a seed; that a copy of a position plays on independently; and that the
    game's defaults, its bots and its net work. It cannot judge the rules themselves.

    Parameters
    ----------
    game, args, observers
        As for `make_game`.
    net : torch.nn.Module or callable, optional
        A net, or a function that makes one, in place of the game's own.
    games : int, default 16
        How many are played side by side. More find rarer faults.

    Raises
    ------
    ValueError
        Naming the fault. An error in the game's own code passes through.

    Warns
    -----
    UserWarning
        If positions cannot be copied, which training does not need.

    Examples
    --------
    >>> from research_lib import selfplay
    >>> selfplay.check_game("tictactoe")
    >>> class TooFewActions(type(selfplay.make_game("tictactoe"))):
    ...     actions = 8
    >>> selfplay.check_game(TooFewActions)
    Traceback (most recent call last):
    ValueError: tictactoe: observe() gives 9 columns of legal actions, but `actions` is 8
    """
    games = whole("games", games, 1, 100_000)
    first, again, copied = (_Checker(make_game(game, args, observers), games) for _ in range(3))
    expected = first.play_through()
    first.require(
        _same(again.play_through(), expected),
        "the same seed gave other games: take chance from start()'s `random`, or else from the "
        "global generators of `random` and NumPy, and keep nothing from earlier games",
    )
    first.require(
        _same(copied.play_through(copies=True), expected),
        "playing on a copy changed the original: keep the whole position in the object's own "
        "attributes, and none of it in its class, the Game or a global",
    )
    if copied.why_no_copy:
        warnings.warn(f"positions cannot be copied: {copied.why_no_copy}", stacklevel=3)
    config = completed(Config(), first.game.defaults)
    opponents = [*first.game.scripts, *(config.opponents or ()), *(config.eval_opponents or ())]
    for name in dict.fromkeys(name for name in opponents if not is_weights_file(name)):
        first.play_script(name)
    check_net(NetAgent(first.game, new_net(first.game, net), nets.CPU))


def check_net(agent: NetAgent, seed: int = 0) -> None:
    """One move shows whether the net and the game agree."""
    game = agent.game
    with seeded(seed) as random:
        everyone = np.ones((2, game.seats), bool)
        boards = game.start(everyone, random)
        if not len(slots := np.flatnonzero(boards.acting)):
            return
        agent.begin(slots, everyone)
        shapes = nested.apply(lambda leaf: list(leaf.shape), game.observe(boards, slots)[0])
        try:
            agent.decide(boards, slots, random)
        except (RuntimeError, TypeError) as error:
            raise ValueError(
                f"the net cannot take a batch of {game.name}, of the shape {shapes}, "
                f"as forward(x, hidden): {error}"
            ) from error


class _Checker:
    """An Agent that takes every seat, plays at random and checks all that it is shown."""

    watches = True

    def __init__(self, game: Game, games: int) -> None:
        self.game, self.why_no_copy = game, ""
        self._seating = np.zeros((games, game.seats), int)
        self._layout: Any = None
        self._observations: list[Any] = []

    def require(self, condition: Any, fault: str) -> None:
        if not condition:
            raise ValueError(f"{self.game.name}: {fault}")

    def play_through(self, copies: bool = False) -> list[Any]:
        """Gives all that happened. With `copies`, some positions are also copied and played out."""
        history: list[Any] = []

        def after_step(rewards: Array | None) -> None:
            seen, as_it_was = self._observations
            self.require(_same(seen, as_it_was), "step() changed an observation: give out a copy")
            if rewards is not None:
                self._require_table(rewards, "step()'s rewards")
                self.require(np.isfinite(rewards).all(), "rewards must be finite")
            if history:
                alike = (rewards is None) == (history[-1][1] is None)
                self.require(alike, "step() must give rewards at every step or at none")
            self._check_position(boards)
            self.require(not boards.acting[over].any(), "a game went on after it was over")
            over[:] = ~boards.acting.any(axis=1)
            history.append([as_it_was, nested.apply(np.copy, rewards)])
            if copies and len(history).bit_count() == 1:  # after steps 1, 2, 4, ...
                self._play_a_copy(boards)

        with seeded(0) as random:
            boards = self._start(random)
            over = ~boards.acting.any(axis=1)
            if copies:
                self._play_a_copy(boards)
            played = play(boards, [self], self._seating, False, random, after_step)
        self._check_outcomes(played.outcomes)
        return [history, played]

    def play_script(self, name: str) -> None:
        script = self.game.script(name)

        def checked(boards: Boards, slots: Array, random: np.random.Generator) -> Array:
            return self._checked_moves(script(boards, slots, random), slots, f"the script {name!r}")

        with seeded(0) as random:
            play(self._start(random), [ScriptAgent(checked)], self._seating, False, random)

    def begin(self, slots: Array, best: Array) -> None:
        pass

    def act(self, boards: Boards, slots: Array, random: np.random.Generator) -> Array:
        seen, legal = self.game.observe(boards, slots)
        self._check_observations(seen, len(slots))
        self._check_legal(legal, len(slots))
        self._observations = [seen, nested.apply(np.copy, seen)]
        moves = self.game.moves(boards, slots, draw_among(legal, random))
        return self._checked_moves(moves, slots, "moves()")

    def _start(self, random: np.random.Generator) -> Boards:
        boards = self.game.start(self._seating == 0, random)
        self.require(isinstance(boards, Boards), "start() must give a subclass of Boards")
        self._check_position(boards)
        return boards

    def _play_a_copy(self, boards: Boards) -> None:
        with seeded(1) as random:
            try:
                copy = boards.copy(random)
            except (TypeError, ValueError, RuntimeError) as error:
                self.why_no_copy = str(error)
                return
            self.require(_same(copy.acting, boards.acting), "a copy has other players to move")
            before = boards.acting.copy()
            play(copy, [ScriptAgent(self.game.script("random"))], self._seating, False, random)
            self.require(_same(boards.acting, before), "playing on a copy changed the original")

    def _require_table(self, table: Any, what: str) -> None:
        shape = getattr(table, "shape", type(table).__name__)
        wanted = self._seating.shape
        self.require(
            shape == wanted, f"{what} must be an array [game, seat], {wanted}, not {shape}"
        )

    def _check_position(self, boards: Boards) -> None:
        for name in ["acting"] if boards.watching is None else ["acting", "watching"]:
            self._require_table(getattr(boards, name, None), f"`{name}`")
            self.require(getattr(boards, name).dtype == bool, f"`{name}` must hold booleans")
        frame = boards.frame(0)
        is_drawn = isinstance(self.game, KaggleGame) and self.game.is_frame(frame)
        self.require(is_drawn or isinstance(frame, str), "frame() must give text")

    def _check_observations(self, seen: Any, count: int) -> None:
        def layout_of(leaf: Any) -> tuple[Any, ...]:
            has_rows = isinstance(leaf, np.ndarray) and leaf.shape[:1] == (count,)
            self.require(has_rows, "observations must be arrays with a row for each slot")
            is_finite = leaf.dtype.kind in "biufc" and np.isfinite(leaf).all()
            self.require(is_finite, "observations must hold finite numbers")
            return leaf.shape[1:]

        layout = nested.apply(layout_of, seen)
        self._layout = self._layout or self.game.observation_shape or layout
        self.require(layout == self._layout, f"an observation is {layout}, not {self._layout}")

    def _check_legal(self, legal: Any, count: int) -> None:
        is_mask = isinstance(legal, np.ndarray) and legal.dtype == bool and legal.ndim == 2
        self.require(is_mask and len(legal) == count, "legal must be booleans, [slot, action]")
        width, actions = legal.shape[1], self.game.actions
        fault = f"observe() gives {width} columns of legal actions, but `actions` is {actions}"
        self.require(width <= (actions or width), fault)
        self.require(legal.any(axis=1).all(), "a player has no legal action")

    def _checked_moves(self, moves: Array, slots: Array, source: str) -> Array:
        self.require(np.shape(moves) == slots.shape, f"{source} must give one move for each slot")
        return moves

    def _check_outcomes(self, outcomes: Array) -> None:
        self._require_table(outcomes, "outcomes()")
        counted = outcomes[~np.isnan(outcomes).all(axis=1)]
        self.require(len(counted), "every game was discarded")
        self.require(np.isfinite(counted).all(), "a game's outcomes must be finite, or all NaN")


def _same(first: Any, second: Any) -> bool:
    try:
        np.testing.assert_equal(first, second)
    except AssertionError:
        return False
    return True
