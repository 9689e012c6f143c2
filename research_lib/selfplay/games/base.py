"""The Game protocol: all that training asks of a game."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from torch import nn

from ..common import Array
from ..nets import Perceptron

Script = Callable[[Any, Array, np.random.Generator], Array]
"""A bot. It takes boards, slots and a generator, and gives a move for each slot."""


class Boards(ABC):
    """The positions of many games in progress, which advance together. `Game.start` makes them.

    A subclass sets `acting`, and defines `step` and `outcomes`.

    Attributes
    ----------
    acting : ndarray of bool, [game, seat]
        Who must move now. A game is over when nobody must.
    watching : ndarray of bool, [game, seat], or None
        Who sees the position without moving, so that a recurrent net can remember it.

    See Also
    --------
    Game : Its example defines both classes.

    Examples
    --------
    >>> import numpy as np
    >>> from research_lib import selfplay
    >>> random = np.random.default_rng(0)
    >>> boards = selfplay.make_game("tictactoe").start(np.ones((1, 2), bool), random)
    >>> trial = boards.copy(random)
    >>> trial.step(np.array([[4, 0]]))
    >>> boards.acting.tolist(), trial.acting.tolist()
    ([[True, False]], [[False, True]])
    """

    acting: Array
    watching: Array | None = None

    @abstractmethod
    def step(self, moves: Array) -> Array | None:
        """Play one turn of every game that is not over, and update `acting`.

        Parameters
        ----------
        moves : ndarray of int, [game, seat]
            Only those of the seats that are acting mean anything.

        Returns
        -------
        ndarray, [game, seat], or None
            The rewards of this turn, if the game has any besides its outcome.
        """

    @abstractmethod
    def outcomes(self) -> Array:
        """The results as [game, seat], from −1 (worst) to 1. A game of NaNs does not count."""

    def frame(self, game: int) -> Any:
        """One game's position as text, for `watch`. By default it is empty.

        Parameters
        ----------
        game : int
            Which of the games.
        """
        return ""

    def copy(self, random: np.random.Generator) -> Self:
        """The same positions, to play on without changing these. By default a deep copy.

        Parameters
        ----------
        random : numpy.random.Generator
            Takes the place of the one that `Game.start` was given, so that a search cannot
            foresee the real game's chance.
        """
        # deepcopy takes these for copies that it has made already.
        attributes = vars(self).values()
        ready: dict[int, Any] = {id(one): one for one in attributes if isinstance(one, Game)}
        ready |= {id(one): random for one in attributes if isinstance(one, np.random.Generator)}
        return copy.deepcopy(self, ready)


class Game(ABC):
    """A vectorised game: its rules, and how a net sees them. Subclass it to write your own.

    A subclass sets `seats`, `actions` and `observation_shape`, and defines `start` and `observe`.
    Its ``__init__``, if it has one, takes ``game_args`` as keywords. A *slot* is one seat of one
    game, numbered ``game * seats + seat``.

    Attributes
    ----------
    name : str
        By default that of the class.
    seats : int
        The number of players.
    actions : int or None
        The width of a net's policy. None leaves it to the net.
    observation_shape : tuple of int, or None
        That of one observation, if it is a single array.
    scale : float or None
        If observations are stored as small integers, what to multiply them by for the net.
    defaults : dict
        Values for the settings that a `Config` leaves at None, such as ``eval_opponents``, and the
        ``preset`` for a `Config` that says nothing of opponents.
    scripts : dict
        Bots by name: functions of ``(boards, slots, random)`` that give a legal move for each
        slot. ``"random"`` is always there.
    hides_information : bool
        Whether the boards hold anything that a player may not see. Search is then refused.
    symmetries : list of (function, ndarray)
        Ways to turn a position into an equal one, for training with search. The function turns a
        batch of observations, and ``array[a]`` is the action that becomes action ``a``.

    See Also
    --------
    Boards : The positions.
    check_game : Finds mistakes in a game.

    Examples
    --------
    >>> import numpy as np
    >>> from research_lib import selfplay
    >>> class Bids(selfplay.Boards):
    ...     def __init__(self, count):
    ...         self.acting = np.ones((count, 2), bool)
    ...     def step(self, moves):
    ...         self.lead, self.acting[:] = np.sign(moves - moves[:, ::-1]), False
    ...     def outcomes(self):
    ...         return self.lead
    >>> class HigherWins(selfplay.Game):
    ...     seats, actions, observation_shape = 2, 3, (1,)
    ...     def start(self, followed, random):
    ...         return Bids(len(followed))
    ...     def observe(self, boards, slots):
    ...         return np.ones((len(slots), 1), np.float32), np.ones((len(slots), 3), bool)
    >>> selfplay.check_game(HigherWins)
    >>> run = selfplay.train(selfplay.Config(HigherWins), "run", epochs=10, progress=False)
    >>> selfplay.evaluate(run)["random"].mean > 0.75
    True
    """

    name: str
    seats: int
    actions: int | None = None
    observation_shape: tuple[int, ...] | None = None
    scale: float | None = None
    defaults: Mapping[str, Any] = {}
    scripts: Mapping[str, Script] = {}
    hides_information: bool = False
    symmetries: Sequence[tuple[Callable[[Any], Any], Array]] = ()

    @abstractmethod
    def start(self, followed: Array, random: np.random.Generator) -> Boards:
        """Set up ``len(followed)`` new games.

        Parameters
        ----------
        followed : ndarray of bool, [game, seat]
            The seats whose outcomes matter. A game may end early once those are settled. Most
            games need only its length.
        random : numpy.random.Generator
            For all chance in these games. The boards may keep it as an attribute.
        """

    @abstractmethod
    def observe(self, boards: Any, slots: Array) -> tuple[Any, Array]:
        """What some players see, and what they may do.

        Parameters
        ----------
        boards : Boards
            The positions.
        slots : ndarray of int
            The players, in rising order.

        Returns
        -------
        observations : ndarray, [slot, ...]
            Of ``float32``, or of small integers if the game has a `scale`. A net of your own may
            also take lists, tuples and dicts of arrays. Later steps must not change them.
        legal : ndarray of bool, [slot, action]
            Columns that are left off are illegal.
        """

    def net(self) -> nn.Module:
        """A new, untrained net. By default a perceptron with two layers of 128."""
        if self.observation_shape is None or self.actions is None:
            raise ValueError(f"{self.name} has no net() method: add one, or pass net=")
        return Perceptron(math.prod(self.observation_shape), (128, 128), self.actions)

    def __repr__(self) -> str:
        return f"<Game {self.name}, {self.seats} seats>"


class HandyRLGame(NamedTuple):
    """A built-in game's `stands_in_for`: the game of HandyRL's that it replaces."""

    name: str
    module: str
    how_alike: str


def games_in_an_epoch(moves_in_a_game: float, moves: int = 8192) -> int:
    """So many games that an epoch has about so many moves, but no fewer than 8."""
    return int(np.clip(moves // max(moves_in_a_game, 1), 8, 1024))


def draw_among(allowed: Array, random: np.random.Generator) -> Array:
    """For each row, one of its true columns."""
    return np.where(allowed, random.random(allowed.shape), -1).argmax(axis=1)
