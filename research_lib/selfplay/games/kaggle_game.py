"""What a game adds to be drawn, imitated and exported as one of Kaggle's."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ..common import Array
from .base import Game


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
    title: str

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
    def submission(self) -> tuple[Sequence[ModuleType], str]:
        """The modules that a submission holds, and an expression that makes its agent.

        The expression may use their names, and `policy`, which turns observations into logits.
        """
