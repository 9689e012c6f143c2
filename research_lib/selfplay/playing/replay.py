"""One game, to watch in a notebook. It is an animated SVG, so it needs no script to play."""

import json
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any

from ..._support.files import atomic_write
from ..._support.text import printable
from ..config import PathLike
from ..games import REPLAYED, REPLAYED_TITLES, Pictures, ReplayedGame

_LINE = 20


@dataclass(frozen=True)
class Replay:
    """One game, which a notebook shows as an animation. `watch` gives one.

    A slice of it is a shorter animation, and ``replay[k]`` is a still.

    Parameters
    ----------
    names : list of str
        The player in each seat.
    outcomes : list of float
        The result of each seat. Higher is better.
    frames : list
        The position at the start and after each step: text, or a dict for a Kaggle game.
    seconds_per_step : float, default 0.25
        The pace of the animation.

    Examples
    --------
    >>> from research_lib import selfplay
    >>> game = selfplay.watch("tictactoe", ["perfect", "random"])
    >>> print(game.frames[0])
    . . .
    . . .
    . . .
    >>> game[-3:].save("end.svg")
    """

    names: list[str]
    outcomes: list[float]
    frames: list[Any] = field(repr=False)
    seconds_per_step: float = 0.25

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, which: int | slice) -> "Replay":
        frames = self.frames[which] if isinstance(which, slice) else [self.frames[which]]
        if not frames:
            raise ValueError(f"the slice is empty: the replay has {len(self)} positions")
        return Replay(self.names, self.outcomes, frames, self.seconds_per_step)

    def save(self, path: PathLike) -> None:
        """Write it to a file.

        Parameters
        ----------
        path : str or path
            An ``.svg`` file or, for a whole Kaggle game, a ``.json`` replay in Kaggle's layout.
        """
        suffix, game = Path(path).suffix.lower(), self._kaggle_game()
        if suffix == ".svg":
            text = self._repr_svg_()
        elif suffix == ".json" and game and (data := game.replay_document(self.frames, self.names)):
            text = json.dumps(data)
        else:
            raise ValueError(f"{path}: give .svg, or .json for a whole game of {REPLAYED_TITLES}")
        with atomic_write(path) as file:
            file.write(text.encode())

    def _kaggle_game(self) -> ReplayedGame | None:
        return next((game for game in REPLAYED if game.is_frame(self.frames[0])), None)

    def _repr_svg_(self) -> str:
        game = self._kaggle_game()
        drawn = game.draw(self.frames, self.names) if game else _draw_text(self.frames)
        width, height, backdrop, pictures = drawn
        if len(pictures) > 1:
            pictures = [self._animated(k, picture) for k, picture in enumerate(pictures)]
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            'font-family="monospace" font-size="15" stroke-linecap="round" stroke-width="22">'
            f'<rect width="100%" height="100%" fill="white"/>{backdrop}{"".join(pictures)}</svg>'
        )

    def _animated(self, number: int, picture: str) -> str:
        """The last position stays a while, and is what a viewer shows that cannot animate."""
        length, is_last = len(self) + 6, number == len(self) - 1
        times = f"0;{number / length:.5f};{1 if is_last else (number + 1) / length:.5f}"
        return (
            f'<g display="{"inline" if is_last else "none"}"><animate attributeName="display" '
            f'calcMode="discrete" values="none;inline;none" keyTimes="{times}" '
            f'dur="{length * self.seconds_per_step:g}s" repeatCount="indefinite"/>{picture}</g>'
        )


def _draw_text(frames: list[str]) -> Pictures:
    texts = [frame.splitlines() for frame in frames]
    width = 20 + 10 * max((len(line) for lines in texts for line in lines), default=0)
    return Pictures(width, _LINE * (1 + max(map(len, texts))), "", list(map(_text, texts)))


def _text(lines: list[str]) -> str:
    return "".join(
        f'<text x="10" y="{_LINE * number}" xml:space="preserve">{escape(printable(line))}</text>'
        for number, line in enumerate(lines, 1)
    )
