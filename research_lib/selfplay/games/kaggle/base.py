"""What a game adds to meet Kaggle's agents, to be exported, and to read and write replays."""

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ...common import Array
from ..base import Game

FORFEIT = -1
"""The move of an agent that has failed. Its seat ranks last."""


class Demonstrations(NamedTuple):
    """The moves of a replay as a net sees them, one a row."""

    observations: Array
    legal: Array
    actions: Array
    imitated: Array
    """True for the legal moves of a winner."""
    outcomes: Array


class Pictures(NamedTuple):
    """Pieces of SVG, and their size in pixels."""

    width: int
    height: int
    backdrop: str
    frames: list[str]


class Submission(NamedTuple):
    """A game's part of an exported file."""

    modules: list[ModuleType]
    """They may import NumPy, and with `from . import` those before them."""
    source: str
    """It ends by defining Kaggle's agent. It may use the modules, and what `Player` offers."""
    simulations: int
    """The usual number for a move, or 0 if it has no search."""


class KaggleGame(Game):
    """Several may share one kind of boards, each with its own observations and actions."""

    title: str
    kaggle_name: str
    configuration: Mapping[str, Any]
    """As Kaggle's interpreter hands it to an agent."""
    default_answer: Any = None
    """What Kaggle plays for an agent that answers None."""
    overage: float = 60
    """The seconds by which an agent's moves may together overrun their limit."""

    def moves(self, boards: Any, slots: Array, actions: Array) -> Array:
        """The boards' moves that a net's actions stand for."""
        return actions

    @abstractmethod
    def kaggle_observation(self, boards: Any, slot: int) -> dict[str, Any]:
        """What Kaggle would show an agent, in lists of its own."""

    @abstractmethod
    def move_of(self, answer: Any) -> int:
        """The move that an agent's answer stands for, or a ValueError."""

    @abstractmethod
    def submission(self) -> Submission: ...


class ReplayedGame(KaggleGame):
    """One that is drawn in pictures, and whose replay files are read and written."""

    @abstractmethod
    def is_frame(self, frame: Any) -> bool:
        """Whether it came from this game's `Boards.frame`."""

    @abstractmethod
    def draw(self, frames: list[Any], names: list[str]) -> Pictures: ...

    @abstractmethod
    def replay_document(self, frames: list[Any], names: list[str]) -> dict[str, Any] | None:
        """In Kaggle's layout, or None if the frames are not a whole game."""

    @abstractmethod
    def read_replay(self, path: Path) -> Demonstrations:
        """A bad file is a ValueError that names it."""
