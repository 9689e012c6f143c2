"""One game, to watch in a notebook. It is an animated SVG, so it needs no script to play."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from html import escape
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from .._support.files import atomic_write
from .._support.text import printable
from .config import checked, real
from .evaluation import Player, gather
from .games.geese import episodes, view
from .interrupts import interruptible
from .play import play
from .run import Run
from .seeds import seeded

_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7")
_CELL, _LINE = 36, 20


@dataclass(frozen=True)
class Replay:
    """Shows as an animation. A slice is a shorter one, and `replay[k]` is a still."""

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

    def save(self, path: str | os.PathLike[str]) -> None:
        """As .svg, or a whole game of Hungry Geese as .json in Kaggle's layout."""
        suffix, first, last = Path(path).suffix.lower(), self.frames[0], self.frames[-1]
        is_geese = isinstance(first, dict)
        if suffix == ".svg":
            text = self._repr_svg_()
        elif (
            suffix == ".json"
            and is_geese
            and last["step"] == len(self) - 1
            and not any(last["acting"])
        ):
            text = json.dumps(episodes.document(self.frames, self.names))
        else:
            raise ValueError(f"{path}: give .svg, or .json for a whole game of Hungry Geese")
        with atomic_write(path) as file:
            file.write(text.encode())

    def _repr_svg_(self) -> str:
        if isinstance(self.frames[0], dict):
            width, height = (
                view.COLUMNS * _CELL + 110 + 9 * max(map(len, self.names)),
                view.ROWS * _CELL,
            )
            backdrop, pictures = _pond(self.names), [_geese(frame) for frame in self.frames]
        else:
            texts = [frame.splitlines() for frame in self.frames]
            width = 20 + 10 * max((len(line) for lines in texts for line in lines), default=0)
            height = _LINE * (1 + max(map(len, texts)))
            backdrop, pictures = "", [_text(lines) for lines in texts]
        if len(pictures) > 1:
            pictures = [self._in_turn(k, picture) for k, picture in enumerate(pictures)]
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            'font-family="monospace" font-size="15" stroke-linecap="round" stroke-width="22">'
            f'<rect width="100%" height="100%" fill="white"/>{backdrop}{"".join(pictures)}</svg>'
        )

    def _in_turn(self, number: int, picture: str) -> str:
        """The last position stays a while, and is what a viewer shows that cannot animate."""
        beats, is_last = len(self) + 6, number == len(self) - 1
        times = f"0;{number / beats:.5f};{1 if is_last else (number + 1) / beats:.5f}"
        return (
            f'<g display="{"inline" if is_last else "none"}"><animate attributeName="display" '
            f'calcMode="discrete" values="none;inline;none" keyTimes="{times}" '
            f'dur="{beats * self.seconds_per_step:g}s" repeatCount="indefinite"/>{picture}</g>'
        )


@interruptible()
def watch(
    run: Run | str | type,
    players: Sequence[Player] = ("latest",),
    *,
    best: bool = True,
    seed: int = 0,
    seconds_per_step: float = 0.25,
) -> Replay:
    """Plays one game, with a player for each seat. The last one fills the seats that are left."""
    pace = real("seconds_per_step", seconds_per_step, 0.001, 60)
    game, names, agents = gather(run, players)
    if not 1 <= len(agents) <= game.seats:
        raise ValueError(f"{game.name} takes 1 to {game.seats} players, not {len(agents)}")
    seating, frames = np.arange(game.seats).clip(max=len(agents) - 1)[None], []
    with seeded(checked("seed", seed)) as random:
        played = play(
            *(game, agents, seating, np.full(seating.shape, best), random),
            tick=lambda boards: frames.append(boards.frame(0)),
        )
    return Replay([names[k] for k in seating[0]], played.outcomes[0].tolist(), frames, pace)


def _centre(cell: int) -> tuple[int, int]:
    row, column = divmod(cell, view.COLUMNS)
    return column * _CELL + _CELL // 2, row * _CELL + _CELL // 2


def _pond(names: list[str]) -> str:
    width, height = view.COLUMNS * _CELL, view.ROWS * _CELL
    grid = [f"M{x} 0V{height}" for x in range(0, width + 1, _CELL)]
    grid += [f"M0 {y}H{width}" for y in range(0, height + 1, _CELL)]
    labels = (
        f'<circle cx="{width + 22}" cy="{55 + 28 * seat}" r="8" fill="{_COLOURS[seat]}"/>'
        f'<text x="{width + 70}" y="{60 + 28 * seat}">{escape(printable(name))}</text>'
        for seat, name in enumerate(names)
    )
    return f'<path d="{"".join(grid)}" stroke="#DDD" stroke-width="1"/>{"".join(labels)}'


def _geese(frame: dict[str, Any]) -> str:
    width, height = view.COLUMNS * _CELL, view.ROWS * _CELL
    shapes, labels = [], [f'<text x="{width + 14}" y="24">step {frame["step"]}</text>']
    for x, y in map(_centre, frame["food"]):
        shapes.append(f'<path d="M{x} {y - 9}l9 9l-9 9l-9-9z" fill="#D55E00"/>')
    for seat, goose in enumerate(frame["geese"]):
        labels.append(f'<text x="{width + 38}" y="{60 + 28 * seat}">{len(goose) or "×"}</text>')
        if not goose:
            continue
        x, y = _centre(goose[0])
        path = f"M{x} {y}h0"
        for cell, after in pairwise(goose):
            down, right = view.STEPS[np.argmax(view.NEXT[cell] == after)] * _CELL
            path += f"l{right} {down}"
            to_x, to_y = _centre(after)
            if (to_x - right, to_y - down) != _centre(cell):  # it comes in at the other edge
                path += f"M{to_x - right} {to_y - down}l{right} {down}"
        shapes.append(f'<path d="{path}" fill="none" stroke="{_COLOURS[seat]}"/>')
        shapes.append(f'<circle cx="{x}" cy="{y}" r="5" fill="white"/>')
    clipped = (
        f'<svg width="{width}" height="{height}" stroke-linejoin="round">{"".join(shapes)}</svg>'
    )
    return clipped + "".join(labels)


def _text(lines: list[str]) -> str:
    return "".join(
        f'<text x="10" y="{_LINE * number}" xml:space="preserve">{escape(printable(line))}</text>'
        for number, line in enumerate(lines, 1)
    )
