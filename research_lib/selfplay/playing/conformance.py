"""Checking that a game keeps to the Game protocol, and that a net fits it."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..agents import AgentFactory, NetAgent, ScriptAgent, SearchAgent
from ..common import Array, interruptible, nested, seeded
from ..config import Config, is_weights_file, settings
from ..games import REPLAYED, Boards, Game, KaggleGame, find_script, make_game
from ..nets import NetSource
from .play import play

_GAMES = 16


@interruptible()
def check_game(
    game: str | type,
    args: Mapping[str, Any] | None = None,
    observers: bool = False,
    *,
    net: NetSource = None,
) -> None:
    """Play 16 games at random, and raise at the first thing that would spoil training.

    It checks the shapes and values of observations, legal actions, rewards and outcomes; that games
    end, and repeat from a seed; that a copy of a position plays on independently; and that the
    game's defaults, its bots and its net work. It cannot judge the rules themselves.

    Parameters
    ----------
    game, args, observers
        As for `make_game`.
    net : torch.nn.Module or callable, optional
        A net, or a function that makes one, in place of the game's own.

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
    ValueError: observe() gives 9 columns of legal actions, but `actions` is 8
    """
    first, second, third = (make_game(game, args, observers) for _ in range(3))
    expected = _play_checked(first)
    advice = "use start()'s `random` or the global generators, and keep nothing from earlier games"
    _require(_same(_play_checked(second), expected), f"the same seed gave other games: {advice}")
    advice = "keep the whole position in its own attributes, and none in a class or a global"
    is_unchanged = _same(_play_checked(third, copies=True), expected)
    _require(is_unchanged, f"playing on a copy changed the original: {advice}")
    config = settings.completed(Config(game, args or {}, observers=observers), first.defaults)
    for name in sorted({*first.scripts, *(config.opponents or ()), *(config.eval_opponents or ())}):
        if not is_weights_file(name):
            _play_checked(first, name)
    check_net(AgentFactory(config, net).new_agent(seed=0))


def check_net(agent: NetAgent | SearchAgent, seed: int = 0) -> None:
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


def _play_checked(game: Game, bot: str = "random", copies: bool = False) -> Any:
    """Gives all that happened. With `copies`, some positions are also copied and played out."""
    script, seating = find_script(game, bot), np.zeros((_GAMES, game.seats), int)
    running, seen, seen_then, rewards = [], list[Any](), [], list[Array | None]()

    def act(boards: Boards, slots: Array, random: np.random.Generator) -> Array:
        if copies and len(seen).bit_count() <= 1:  # after 0, 1, 2, 4, ... steps
            _play_a_copy(game, boards, seating)
        running.append(boards.acting.any(axis=1))
        seen.append(_observe_checked(game, boards, seen[0] if seen else None))
        seen_then.append(nested.apply(np.copy, seen[-1]))
        moves = script(boards, slots, random)
        _require(np.shape(moves) == slots.shape, f"the script {bot!r} must give one move a slot")
        if not isinstance(game, KaggleGame):  # whose moves are not its nets' actions
            choices = map(np.flatnonzero, game.observe(boards, slots)[1])
            _require(all(map(np.isin, moves, choices)), f"the script {bot!r} made an illegal move")
        return moves

    def after_step(given: Array | None) -> None:
        _check_position(game, boards)
        if given is not None:
            _require_table(game, given, "step()'s rewards")
        rewards.append(nested.apply(np.copy, given))

    with seeded(0) as random:
        boards = game.start(seating == 0, random)
        _check_position(game, boards)
        played = play(boards, [ScriptAgent(act)], seating, False, random, after_step)
    _require_table(game, played.outcomes, "outcomes()")
    counted = played.outcomes[~np.isnan(played.outcomes).all(axis=1)]
    paid = [one for one in rewards if one is not None]
    _require(_same(seen, seen_then), "step() changed an observation: give out a copy")
    _require(len(paid) in (0, len(rewards)), "step() must give rewards at every step or at none")
    _require(np.isfinite(paid).all(), "rewards must be finite")
    _require(np.all(np.less_equal(running[1:], running[:-1])), "a game went on after it was over")
    _require(len(counted), "every game was discarded")
    _require(np.isfinite(counted).all(), "a game's outcomes must be finite, or all NaN")
    return seen_then, rewards, played


def _check_position(game: Game, boards: Boards) -> None:
    _require(isinstance(boards, Boards), "start() must give a subclass of Boards")
    for name in ["acting"] if boards.watching is None else ["acting", "watching"]:
        _require_table(game, getattr(boards, name, None), f"`{name}`")
        _require(getattr(boards, name).dtype == bool, f"`{name}` must hold booleans")
    frame = boards.frame(0)
    is_drawn = any(kaggle_game.is_frame(frame) for kaggle_game in REPLAYED)
    _require(is_drawn or isinstance(frame, str), "frame() must give text")


def _observe_checked(game: Game, boards: Boards, earlier: Any) -> Any:
    """The observations of all who act or watch, which must be laid out as the `earlier` ones."""
    slots = np.flatnonzero(boards.acting | (False if boards.watching is None else boards.watching))
    _require(isinstance(both := game.observe(boards, slots), tuple), "observe() must give a pair")
    seen, legal = both

    def check(leaf: Any) -> None:
        has_rows = isinstance(leaf, np.ndarray) and leaf.shape[:1] == slots.shape
        _require(has_rows, "observations must be arrays with a row for each slot")
        is_finite = leaf.dtype.kind in "biufc" and np.isfinite(leaf).all()
        _require(is_finite, "observations must hold finite numbers")

    nested.apply(check, seen)
    shape, wanted = nested.apply(lambda leaf: leaf.shape[1:], (seen, earlier))
    wanted = game.observation_shape or wanted or shape
    _require(shape == wanted, f"an observation is {shape}, not {wanted}")
    is_mask = isinstance(legal, np.ndarray) and legal.dtype == bool and legal.ndim == 2
    _require(is_mask and len(legal) == len(slots), "legal must be booleans, [slot, action]")
    width = legal.shape[1]
    fault = f"observe() gives {width} columns of legal actions, but `actions` is {game.actions}"
    _require(width <= (game.actions or width), fault)
    _require(legal.any(axis=1).all(), "a player has no legal action")
    return seen


def _play_a_copy(game: Game, boards: Boards, seating: Array) -> None:
    with seeded(1) as random:
        try:
            copy, acting = boards.copy(random), boards.acting.copy()
        except (TypeError, ValueError, RuntimeError) as error:
            return warnings.warn(f"{game.name}: positions cannot be copied: {error}", stacklevel=1)
        _require(_same(copy.acting, acting), "a copy has other players to move")
        play(copy, [ScriptAgent(find_script(game, "random"))], seating, False, random)
        _require(_same(boards.acting, acting), "playing on a copy changed the original")


def _require_table(game: Game, table: Any, what: str) -> None:
    shape, wanted = getattr(table, "shape", type(table).__name__), (_GAMES, game.seats)
    _require(shape == wanted, f"{what} must be an array [game, seat], {wanted}, not {shape}")


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _same(first: Any, second: Any) -> bool:
    try:
        np.testing.assert_equal(first, second)
    except AssertionError:
        return False
    return True
