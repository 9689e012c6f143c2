"""Scores a submission in Kaggle's own environment, with its time limits."""

import json
import random
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from research_lib import selfplay
from research_lib.selfplay.games.geese import bots, view


class Careful:
    """The built-in `careful` script, as a Kaggle agent for one seat of one game."""

    def __init__(self, seed: list[int]) -> None:
        self._random, self._last_geese = np.random.default_rng(seed), None

    def __call__(self, observation: Any, configuration: Any) -> str:
        geese, boards = observation["geese"], bots.GeeseBoards(np.ones((1, 4), bool), self._random)
        boards.bodies, boards.lengths, boards.headings, _, boards.food, _ = view.position(
            geese, observation["food"], observation["step"], self._last_geese
        )
        self._last_geese = [list(goose) for goose in geese]
        [move] = bots.careful(boards, np.array([observation["index"]]), self._random)
        return view.DIRECTIONS[move]


def play(submission: Path, opponent: str, number: int) -> dict[str, Any]:
    """Game `number` against three of `opponent`: "greedy", "careful" or an agent's file."""
    from kaggle_environments import make
    from kaggle_environments.envs.hungry_geese import hungry_geese

    random.seed(number)
    hungry_geese.cached_greedy_agents.clear()  # or each remembers its last move of the last game
    seat, env = number % 4, make("hungry_geese")
    agents: list[Any] = [
        Careful([number, k]) if opponent == "careful" else opponent for k in range(4)
    ]
    agents[seat] = str(submission)
    rewards = [state.reward for state in env.run(agents)[-1]]
    if rewards[seat] is None:
        raise RuntimeError(f"the submission failed in game {number}: {env.state[seat].status}")
    others = np.array([reward or 0 for k, reward in enumerate(rewards) if k != seat])
    seconds = [log[seat]["duration"] for log in env.logs if len(log) > seat and log[seat]]
    return {
        "score": float(np.mean(np.sign(rewards[seat] - others) + 1) / 2),
        "failed_opponents": rewards.count(None),
        "seconds_per_move": float(np.median(seconds)),
    }


def score(submission: Path, opponent: str, games: int, first: int = 0) -> dict[str, Any]:
    """Results are kept beside the submission, so a call that was cut short carries on."""
    name = Path(opponent).stem
    log = submission.with_suffix(f".{name}.jsonl")
    results = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
    with log.open("a") as file:
        for number in tqdm(range(len(results), games), name, disable=None, leave=False):
            results.append(play(submission, opponent, first + number))
            print(json.dumps(results[-1]), file=file, flush=True)
    return {
        "opponent": name,
        **selfplay.Score.of([result["score"] for result in results])._asdict(),
        "failed_opponents": sum(result["failed_opponents"] for result in results),
        "ms_per_move": 1000 * float(np.median([result["seconds_per_move"] for result in results])),
    }
