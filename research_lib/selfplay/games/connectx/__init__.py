"""ConnectX: Connect Four on a board of any size."""

from typing import Any

import numpy as np
from torch import nn

from ...common import Array
from ...config import whole
from ...nets import BoardNet
from ..base import Boards
from ..kaggle.base import KaggleGame, Submission
from . import bots, rules

_LONGEST_SIDE = 32


class _Grids(rules.Grids, Boards):
    def frame(self, game: int) -> str:
        rows = self.cells[game].reshape(self.layout.rows, -1)
        return "\n".join(" ".join(".XO"[mark] for mark in row) for row in rows)


class ConnectX(KaggleGame):
    name = kaggle_name = "connectx"
    title = "ConnectX"
    default_answer = 0
    seats = 2
    scale = 1.0
    has_chance = False

    def __init__(self, rows: int = 6, columns: int = 7, inarow: int = 4) -> None:
        given = {"rows": rows, "columns": columns, "inarow": inarow}
        sizes = {name: whole(name, size, 1, _LONGEST_SIDE) for name, size in given.items()}
        self.layout = rules.Layout(**sizes)
        self.actions = self.layout.columns
        self.observation_shape = (rules.PLANES, self.layout.rows, self.layout.columns)
        self.configuration = sizes | {"episodeSteps": 1000, "runTimeout": 1200}
        self.configuration |= {"actTimeout": 2, "timeout": 2, "agentTimeout": 60}
        self.symmetries = [(lambda seen: seen[..., ::-1], np.arange(self.actions)[::-1])]
        self.scripts = {"negamax": bots.negamax}
        self.defaults = {"preset": "plain", "eval_opponents": ("negamax",), "simulations": 16}
        self.defaults |= {"games_per_epoch": 256, "batch_size": 128}

    def start(self, followed: Array, random: np.random.Generator) -> Boards:
        return _Grids(self.layout, np.zeros((len(followed), len(self.layout.lines))))

    def observe(self, boards: _Grids, slots: Array) -> tuple[Array, Array]:
        return boards.observe(slots)

    def net(self) -> nn.Module:
        assert self.observation_shape is not None
        return BoardNet(self.observation_shape, self.layout.columns)

    def kaggle_observation(self, boards: _Grids, slot: int) -> dict[str, Any]:
        board = boards.cells[slot // 2].tolist()
        return {"step": len(board) - board.count(0), "board": board, "mark": slot % 2 + 1}

    def move_of(self, answer: Any) -> int:
        is_number = isinstance(answer, int | float) and not isinstance(answer, bool)
        if not is_number or answer not in range(self.layout.columns):
            raise ValueError(f"is not a Python int from 0 to {self.layout.columns - 1}")
        return int(answer)

    def submission(self) -> Submission:
        layout = f"rules.Layout{self.layout.rows, self.layout.columns, self.layout.inarow}"
        return Submission([rules], f"agent = rules.make_agent(player.by_tree, {layout})", 2000)
