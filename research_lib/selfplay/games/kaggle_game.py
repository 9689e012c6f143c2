"""What a game adds to be drawn, imitated and exported as one of Kaggle's."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, NamedTuple

from ..common import Array
from .base import Game, Script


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


class KaggleGame(Game):
    """Several may share one kind of boards, each with its own observations and actions."""

    title: str

    @abstractmethod
    def moves(self, boards: Any, slots: Array, actions: Array) -> Array:
        """The boards' moves that a net's actions stand for."""

    @abstractmethod
    def agent_in_file(self, path: str) -> Script:
        """Runs the file of a Kaggle agent."""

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

    @abstractmethod
    def submission(self) -> str:
        """Source that needs only NumPy, and whose last line defines Kaggle's agent.

        It may call `policy`, which turns observations into logits.
        """
