"""Positions of Hungry Geese as SVG."""

from html import escape
from itertools import pairwise
from typing import Any

import numpy as np

from ...._support.text import printable
from ..kaggle.base import Pictures
from . import view

_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7")
_CELL = 36
_WIDTH, _HEIGHT = view.COLUMNS * _CELL, view.ROWS * _CELL


def draw(frames: list[dict[str, Any]], names: list[str]) -> Pictures:
    width = _WIDTH + 110 + 9 * max(map(len, names))
    return Pictures(width, _HEIGHT, _grid_and_names(names), list(map(_position, frames)))


def _centre(cell: int) -> tuple[int, int]:
    row, column = divmod(cell, view.COLUMNS)
    return column * _CELL + _CELL // 2, row * _CELL + _CELL // 2


def _grid_and_names(names: list[str]) -> str:
    grid = [f"M{x} 0V{_HEIGHT}" for x in range(0, _WIDTH + 1, _CELL)]
    grid += [f"M0 {y}H{_WIDTH}" for y in range(0, _HEIGHT + 1, _CELL)]
    labels = (
        f'<circle cx="{_WIDTH + 22}" cy="{55 + 28 * seat}" r="8" fill="{_COLOURS[seat]}"/>'
        f'<text x="{_WIDTH + 70}" y="{60 + 28 * seat}">{escape(printable(name))}</text>'
        for seat, name in enumerate(names)
    )
    return f'<path d="{"".join(grid)}" stroke="#DDD" stroke-width="1"/>{"".join(labels)}'


def _position(frame: dict[str, Any]) -> str:
    shapes, labels = [], [f'<text x="{_WIDTH + 14}" y="24">step {frame["step"]}</text>']
    for x, y in map(_centre, frame["food"]):
        shapes.append(f'<path d="M{x} {y - 9}l9 9l-9 9l-9-9z" fill="#D55E00"/>')
    for seat, goose in enumerate(frame["geese"]):
        labels.append(f'<text x="{_WIDTH + 38}" y="{60 + 28 * seat}">{len(goose) or "×"}</text>')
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
    clip = f'<svg width="{_WIDTH}" height="{_HEIGHT}" stroke-linejoin="round">'
    return "".join([clip, *shapes, "</svg>", *labels])
