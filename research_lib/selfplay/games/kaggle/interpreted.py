"""Any of Kaggle's games whose action is one choice, played by Kaggle's own interpreter."""

import bisect
import copy
import io
from collections.abc import Mapping
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from types import FunctionType
from typing import Any, NoReturn

import numpy as np

from ...._support.extras import need
from ...common import Array, seeded
from ...config import checks
from ...config.environments import changed_configuration
from ...config.tuning import CONTEST_ENTROPY, SLOW_GAME_BATCH
from ..base import Boards, games_in_an_epoch
from . import features
from .agents import as_script
from .base import FORFEIT, KaggleGame, Submission

_MOST_ACTIONS = 4096


def interpreter() -> Any:
    """The module kaggle_environments, which reports every game of its own that cannot load."""
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        return need("kaggle_environments", "kaggle")


class InterpretedGame(KaggleGame):
    """Outcomes rank the seats by their last rewards. A move that Kaggle rejects ranks last.

    `args` is the configuration, and may hold the number of `seats`.
    """

    hides_information = True  # as the interpreter's state may
    observation_shape = (features.SIZE,)

    def __init__(self, given: Any, args: Mapping[str, Any]) -> None:
        settings = {key: value for key, value in args.items() if key != "seats"}
        first = self._first(given, settings) if isinstance(given, str) else given
        self.kaggle_name, self.name = first.name, f"kaggle:{first.name}"
        self.title, specification = (
            first.specification.get("title") or first.name,
            first.specification,
        )
        checks.refuse_unknown(settings, specification.configuration, f"setting of {self.name}:")
        self.configuration = dict(first.configuration)
        self.overage = specification.observation.remainingOverageTime.default
        self.seats = args.get("seats", min(specification.agents, key=lambda count: abs(count - 2)))
        if self.seats not in specification.agents:
            raise ValueError(f"{self.name} takes {specification.agents} seats, not {self.seats!r}")
        parts = "specification", "interpreter", "renderer", "html_renderer"
        self._parts = {part: getattr(first, part) for part in parts}
        self._settings, self._environments = changed_configuration(first), list[Any]()
        with seeded(0):
            self.answers = self._find_answers(specification.action)
        self.actions, self.default_answer = len(self.answers), specification.action.get("default")
        self.scripts = {
            name: as_script(self, name, partial(_with_own_globals, agent))
            for name, agent in first.agents.items()
        }
        self.defaults = {"games_per_epoch": games_in_an_epoch(first.configuration.episodeSteps)}
        self.defaults["batch_size"] = SLOW_GAME_BATCH
        if self.seats > 1:
            self.defaults |= {"preset": "league", "entropy": CONTEST_ENTROPY}

    def _first(self, name: str, settings: Mapping[str, Any]) -> Any:
        kaggle = interpreter()
        if name.startswith("open_spiel_"):
            raise ValueError(f"kaggle:{name} is played in text: give openspiel:{name[11:]}")
        try:
            return kaggle.make(name, dict(settings))
        except kaggle.errors.InvalidArgument as error:
            note = " (a game is also unknown while a library of its own is missing)"
            checks.refuse_unknown([name], kaggle.environments, "Kaggle game", note)
            raise ValueError(f"kaggle:{name}: {str(error).splitlines()[0]}") from error

    def create(self) -> Any:
        """A new environment of Kaggle's, with this game's configuration."""
        parts = self._parts | {"specification": copy.deepcopy(self._parts["specification"])}
        return interpreter().make(parts, dict(self._settings))

    def _find_answers(self, action: Mapping[str, Any]) -> list[Any]:
        if "enum" in action:
            return list(action["enum"])
        if (kind := action.get("type")) != "integer":
            kind = "continuous" if kind == "number" else f"of the type {kind}"
            raise ValueError(f"{self.name}'s actions are {kind}: only one choice a move can train")
        environment, low = self.create(), action.get("minimum", 0)

        def is_rejected(answer: int) -> bool:
            environment.reset(self.seats)
            return any(seat.status == "INVALID" for seat in environment.step([answer] * self.seats))

        # The configuration often narrows what the specification allows.
        answers = range(low, min(action.get("maximum", np.inf), low + _MOST_ACTIONS) + 1)
        count = bisect.bisect_left(answers, True, key=is_rejected)
        if not 0 < count <= _MOST_ACTIONS:
            raise ValueError(f"{self.name} must have 1 to {_MOST_ACTIONS} actions, from {low} on")
        return list(answers[:count])

    def start(self, followed: Array, random: np.random.Generator) -> "_Episodes":
        """Resets the environments of earlier boards, as they are slow to create."""
        while len(self._environments) < len(followed):
            with seeded(0):  # or a resumed run would use up random numbers of a later epoch
                self._environments.append(self.create())
        return _Episodes(self._environments[: len(followed)], self)

    def observe(self, boards: "_Episodes", slots: Array) -> tuple[Array, Array]:
        seen = [features.vector_of(boards.shown(slot)) for slot in slots.tolist()]
        return np.array(seen), np.ones((len(slots), len(self.answers)), bool)

    def kaggle_observation(self, boards: "_Episodes", slot: int) -> dict[str, Any]:
        return copy.deepcopy(boards.shown(slot))

    def move_of(self, answer: Any) -> int:
        if not isinstance(answer, int | float | str) or answer not in self.answers:
            raise ValueError(f"is not one of the game's {len(self.answers)} actions")
        return self.answers.index(answer)

    def submission(self) -> Submission:
        agent = f"agent = features.make_agent(player.by_policy, {self.answers!r})"
        return Submission([features], agent, simulations=0)


def _with_own_globals(agent: Any) -> Any:
    """Kaggle's own bots remember a game in globals, and here many games go on at once."""
    if not isinstance(agent, FunctionType):
        return copy.deepcopy(agent)
    names = {
        name: copy.copy(value) if type(value) in (dict, list, set) else value
        for name, value in agent.__globals__.items()
    }
    return FunctionType(agent.__code__, names, None, agent.__defaults__, agent.__closure__)


class _Episodes(Boards):
    def __init__(self, environments: list[Any], game: InterpretedGame) -> None:
        self._environments, self._answers = environments, game.answers
        self.acting = np.array([self._active(one.reset(game.seats)) for one in environments])

    def _active(self, state: list[Any]) -> list[bool]:
        return [seat.status == "ACTIVE" for seat in state]

    def shown(self, slot: int) -> dict[str, Any]:
        """Only the first seat holds what is shared, and no seat sees what is hidden."""
        game, seat = divmod(slot, self.acting.shape[1])
        environment = self._environments[game]
        seen = dict(environment.state[seat].observation)
        for key, about in environment.specification.observation.items():
            if about.get("hidden"):
                seen.pop(key, None)
            elif about.get("shared"):
                seen[key] = environment.state[0].observation[key]
        return seen

    def step(self, moves: Array) -> None:
        for game in np.flatnonzero(self.acting.any(axis=1)).tolist():
            answers = [
                None if not acts else RuntimeError() if move == FORFEIT else self._answers[move]
                for move, acts in zip(moves[game], self.acting[game], strict=True)
            ]
            self.acting[game] = self._active(self._environments[game].step(answers))

    def outcomes(self) -> Array:
        rewards = np.array([[seat.reward for seat in e.state] for e in self._environments], float)
        if rewards.shape[1] == 1:
            return np.nan_to_num(rewards / (1 + abs(rewards)), nan=-1)
        rewards = np.nan_to_num(rewards, nan=-1e300)
        return np.sign(rewards[:, :, None] - rewards[:, None]).sum(axis=2) / (rewards.shape[1] - 1)

    def frame(self, game: int) -> str:
        return str(self._environments[game].render(mode="ansi") or "")

    def copy(self, random: np.random.Generator) -> NoReturn:
        raise TypeError("Kaggle's interpreters draw from global generators, and keep secrets")
