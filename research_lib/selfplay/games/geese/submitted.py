"""The agent that Kaggle calls. A submission holds this file as it is, after view.py."""

from typing import Any

import numpy as np

from .view import COLUMNS, DIRECTIONS, ROWS, SEATS, position


def make_agent(policy: Any, view: Any, moves: Any) -> Any:
    last_seen: dict[int, Any] = {}  # by seat, as one copy of the file may play several

    def agent(observation: Any, configuration: Any = None) -> str:
        seat, step, geese, food = (observation[key] for key in ("index", "step", "geese", "food"))
        board = configuration or {"rows": ROWS, "columns": COLUMNS}
        is_usual_board = (board["rows"], board["columns"]) == (ROWS, COLUMNS)
        if len(geese) > SEATS or len(food) > 2 or not is_usual_board:
            raise ValueError("this agent plays up to 4 geese and 2 foods on 7 by 11 cells")
        # Kaggle does not tell an agent its last move, so it is read off the last position.
        last_step, last_geese = last_seen.get(seat, (None, None))
        last_seen[seat] = step, [list(goose) for goose in geese]
        arrays = position(geese, food, step, last_step == step - 1 and last_geese)
        seen, legal = view([seat], *arrays)
        action = np.argmax(np.where(legal[0], policy(seen)[0], -np.inf))
        return DIRECTIONS[moves(arrays[2], seat, action)]

    return agent
