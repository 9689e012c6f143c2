"""Kaggle's replay files, which it calls episodes."""

import json
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ...._support.files import read_unpacked
from ...common import Array, nested
from ...config import naming
from ..kaggle.base import Demonstrations, KaggleGame
from . import view
from .bots import CONFIGURATION
from .rules import places

MAX_BYTES = 2**26
_STATUSES = ("ACTIVE", "DONE", "INACTIVE", "ERROR", "INVALID", "TIMEOUT")
_RULES = ("rows", "columns", "hunger_rate", "min_food", "episodeSteps")


class Episode(NamedTuple):
    position: tuple[Array, ...]
    """As for a batch of games, with one "game" for each step."""
    moves: Array
    """[step, seat], or -1 for a seat that made none."""
    outcomes: Array


def read(path: Path) -> Episode:
    with naming(path):
        try:
            return _episode(json.loads(read_unpacked(path, MAX_BYTES, memory_per_byte=30)))
        except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
            raise ValueError(f"is not JSON: {error}") from error
        except (LookupError, TypeError, AttributeError, OverflowError) as error:
            raise ValueError(f"is not a Kaggle replay of Hungry Geese ({error!r})") from error


def _episode(document: dict[str, Any]) -> Episode:
    if "replay" in document.get("result", document):  # as Kaggle's episode service wraps it
        document = json.loads(document.get("result", document)["replay"])
    if document.get("name", "hungry_geese") != "hungry_geese":
        raise ValueError(f"is a replay of {document['name']}, not of hungry_geese")
    for rule in _RULES:
        value = document.get("configuration", {}).get(rule, CONFIGURATION[rule])
        if value != CONFIGURATION[rule]:
            raise ValueError(f"was played with {rule} {value!r}, not {CONFIGURATION[rule]}")
    steps = document["steps"]
    if not 2 <= len(steps) <= view.LAST_STEP + 1 or any(len(s) != view.SEATS for s in steps):
        raise ValueError(f"must have {view.SEATS} seats and 2 to {view.LAST_STEP + 1} steps")
    positions, moves, last_geese = [], np.full((len(steps) - 1, view.SEATS), -1), None
    for step, (seats, answers) in enumerate(pairwise(steps)):
        geese, food = (seats[0]["observation"][key] for key in ("geese", "food"))
        cells = [*food, *(cell for goose in geese for cell in goose)]
        on_board = all(type(cell) is int and 0 <= cell < view.CELLS for cell in cells)
        is_standard = len(food) <= 2 and len(geese) == view.SEATS
        if not (on_board and is_standard) or len(set(cells)) < len(cells):
            raise ValueError(f"step {step} is not a position of the game")
        positions.append(view.position(geese, food, step, last_geese))
        for seat, answer in enumerate(answers):
            if answer["status"] not in _STATUSES:
                raise ValueError(f"step {step + 1} has the status {answer['status']!r}")
            # The dead carry a filler move, and so does an agent that failed.
            if geese[seat] and answer["status"] in ("ACTIVE", "DONE"):
                if answer["action"] not in view.DIRECTIONS:
                    raise ValueError(f"step {step + 1} has the move {answer['action']!r}")
                moves[step, seat] = view.DIRECTIONS.index(answer["action"])
        last_geese = geese
    rewards = [-1 if seat["reward"] is None else seat["reward"] for seat in steps[-1]]
    return Episode(nested.join(np.concatenate, positions), moves, places(np.array(rewards, float)))


def demonstrations(game: KaggleGame, path: Path) -> Demonstrations:
    episode = read(path)
    slots = np.flatnonzero(episode.moves >= 0)
    boards = SimpleNamespace(position=episode.position, headings=episode.position[2])
    seen, legal = game.observe(boards, slots)
    meanings = [game.moves(boards, slots, np.full(len(slots), a)) for a in range(legal.shape[1])]
    played = np.column_stack(meanings) == episode.moves.take(slots)[:, None]
    outcomes = episode.outcomes[slots % game.seats]
    imitated = (played & legal).any(axis=1) & (outcomes == episode.outcomes.max())
    return Demonstrations(seen, legal, played.argmax(axis=1), imitated, outcomes.astype(np.float32))


def document(frames: list[dict[str, Any]], names: list[str]) -> dict[str, Any]:
    """One of our games in Kaggle's layout."""
    steps, moved = [], [False] * view.SEATS
    for frame in frames:
        seats = [
            {
                "action": view.DIRECTIONS[frame["headings"][seat] if moved[seat] else 0],
                "reward": frame["rewards"][seat],
                "status": "ACTIVE" if frame["acting"][seat] else "DONE",
                "info": {},
                "observation": {"index": seat, "remainingOverageTime": 60},
            }
            for seat in range(view.SEATS)
        ]
        seats[0]["observation"] |= {key: frame[key] for key in ("geese", "food", "step")}
        steps.append(seats)
        moved = frame["acting"]
    return {
        "name": "hungry_geese",
        "schema_version": 1,
        "configuration": CONFIGURATION,
        "info": {"TeamNames": names},
        "rewards": frames[-1]["rewards"],
        "statuses": ["DONE"] * view.SEATS,
        "steps": steps,
    }
