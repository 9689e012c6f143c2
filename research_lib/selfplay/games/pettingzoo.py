"""PettingZoo's environments, turn-based or parallel, by way of HandyRL's interface."""

import copy
import importlib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from torch import nn

from ..._support.extras import need
from ..common import Array, seeded
from ..config.tuning import CONTEST_ENTROPY, SLOW_GAME_BATCH
from ..nets import net_for
from .base import games_in_an_epoch
from .environment import EnvironmentGame
from .importing import import_by_name, import_file

_FAMILIES = ("", "classic.", "butterfly.", "sisl.", "atari.")


def _maker(name: str, args: Mapping[str, Any]) -> Callable[[], Any]:
    need("pettingzoo", "games")
    names = [name, *(f"pettingzoo.{family}{name}" for family in _FAMILIES)]
    found = (import_by_name(one, "") for one in names)
    module = import_file(Path(name)) if name.endswith(".py") else next(filter(None, found), None)
    if module is None:
        raise ValueError(f"there is no module {name!r}: give one like classic.connect_four_v3")
    for function in "parallel_env", "env", "raw_env":
        if make := getattr(module, function, None):
            try:
                make(**args)
            except TypeError as error:
                raise ValueError(f"the game_args do not fit {name}: {error}") from error
            return partial(make, **args)
    raise ValueError(f"{name} has no function env() or parallel_env()")


class _Spaces:
    """Turns each agent's observations into arrays of one shape, and knows its actions."""

    def __init__(self, environment: Any, name: str) -> None:
        self.spaces = spaces = importlib.import_module("gymnasium.spaces")
        self.agents = list(environment.possible_agents)
        self.choices = [environment.action_space(agent) for agent in self.agents]
        for space in self.choices:
            if not isinstance(space, spaces.Discrete):
                kind = "continuous" if isinstance(space, spaces.Box) else type(space).__name__
                raise ValueError(f"{name} has {kind} actions, {space}: only Discrete ones train")
        self.seen = [self._inner(environment.observation_space(agent)) for agent in self.agents]
        shapes = {space.shape if isinstance(space, spaces.Box) else None for space in self.seen}
        self.shape: tuple[int, ...]
        shape: Any = shapes.pop() if len(shapes) == 1 else None
        if shape and len(shape) == 3:
            # Planes come last, unless only the other order would make the board square.
            self._planes_at = 0 if shape[0] != shape[1] == shape[2] else 2
            planes, *board = np.roll(shape, -self._planes_at).tolist()
            self.shape = (planes + len(self.agents), *board)
        elif all(space.is_np_flattenable for space in self.seen):
            self.shape = (max(map(spaces.flatdim, self.seen)) + len(self.agents),)
        else:
            raise ValueError(f"{name} has observations of no fixed size: {self.seen[0]}")

    def _inner(self, given: Any) -> Any:
        """Of a space or an observation, the part that is not the mask."""
        is_pair = isinstance(given, Mapping) and set(given) == {"observation", "action_mask"}
        return given["observation"] if is_pair else given

    def array(self, observation: Any, seat: int) -> Array:
        space, observation = self.seen[seat], self._inner(observation)
        if len(self.shape) == 3:
            own = np.moveaxis(observation, self._planes_at, 0)
        else:
            own = self.spaces.flatten(space, observation)
        out = np.zeros(self.shape, np.float32)
        is_picture = isinstance(space, self.spaces.Box) and space.high.max() == 255
        out[: len(own)], out[seat - len(self.agents)] = own / 255 if is_picture else own, 1
        return out

    def legal(self, observation: Any, info: Mapping[str, Any], seat: int) -> list[int]:
        holder = observation if isinstance(observation, Mapping) else {}
        mask = holder.get("action_mask", info.get("action_mask"))
        if mask is None:
            return list(range(self.choices[seat].n))
        return np.flatnonzero(mask).tolist() or [0]  # an agent that only waits still needs one


class _Environment:
    """A seat's outcome is the sum of its rewards, divided by `unit`."""

    def __init__(self, make: Callable[[], Any], spaces: _Spaces) -> None:
        self._env, self._spaces, self._agents = make(), spaces, spaces.agents
        self._is_parallel = not hasattr(self._env, "agent_iter")
        self.unit, self._seen, self._infos = 1.0, dict[Any, Any](), dict[Any, Any]()

    def players(self) -> list[int]:
        return list(range(len(self._agents)))

    def reset(self) -> None:
        self.totals = np.zeros(len(self._agents))
        first = self._env.reset(seed=int(np.random.randint(2**31)))  # noqa: NPY002
        self._seen, self._infos = first if self._is_parallel else ({}, {})
        self._find_turns()

    def _find_turns(self) -> None:
        env = self._env
        if self._is_parallel:
            self._turns = list(env.agents)
            return
        self._turns = []
        while env.agents and not self._turns:
            agent = env.agent_selection
            self._seen[agent], reward, ended, cut_off, self._infos[agent] = env.last()
            self.totals[self._agents.index(agent)] += reward
            if ended or cut_off:
                env.step(None)
            else:
                self._turns = [agent]

    def turns(self) -> list[int]:
        return [self._agents.index(agent) for agent in self._turns]

    def terminal(self) -> bool:
        return not self._turns

    def step(self, actions: dict[int, int]) -> None:
        choices = self._spaces.choices
        named = {self._agents[k]: actions[k] + int(choices[k].start) for k in self.turns()}
        if self._is_parallel:
            self._seen, rewards, _, _, self._infos = self._env.step(named)
            self.totals += [rewards.get(agent, 0) for agent in self._agents]
        else:
            self._env.step(*named.values())
        self._find_turns()

    def observation(self, player: int) -> Array:
        return self._spaces.array(self._seen[self._agents[player]], player)

    def legal_actions(self, player: int) -> list[int]:
        agent = self._agents[player]
        return self._spaces.legal(self._seen[agent], self._infos.get(agent, {}), player)

    def outcome(self) -> dict[int, float]:
        return dict(enumerate((self.totals / self.unit).tolist()))

    def __deepcopy__(self, memo: object) -> NoReturn:
        raise TypeError("a copy of a PettingZoo environment starts a new game")


class PettingZooGame(EnvironmentGame):
    """A net sees the agent's observation and then its seat."""

    def __init__(self, given: Any, args: Mapping[str, Any]) -> None:
        is_named = isinstance(given, str)
        make = _maker(given, args) if is_named else partial(copy.deepcopy, given)
        name = f"pettingzoo:{given}"
        spaces = _Spaces(make(), name)
        length, totals = _sample_games(_Environment(make, spaces))

        def create(_: object) -> _Environment:
            environment = _Environment(make, spaces)
            environment.unit = max(1.0, float(abs(totals).max()))
            return environment

        super().__init__(_Environment, name, {}, False, create)
        self.actions = max(int(space.n) for space in spaces.choices)
        self.observation_shape = spaces.shape
        self.defaults = {"games_per_epoch": min(games_in_an_epoch(length, 2048), 256)}
        self.defaults["batch_size"] = SLOW_GAME_BATCH
        # Nothing says whether it hides information, so any contest is taken to.
        if self.seats > 1 and np.allclose(totals.sum(axis=1), 0):
            self.defaults |= {"preset": "league", "entropy": CONTEST_ENTROPY}

    def net(self) -> nn.Module:
        assert self.observation_shape is not None
        assert self.actions is not None
        return net_for(self.observation_shape, self.actions, bounded=False)


def _sample_games(environment: _Environment) -> tuple[float, Array]:
    """Of a few random games: the mean number of moves, and the rewards as [game, seat]."""
    moves, totals = 0, list[Array]()
    with seeded(0) as random:
        while len(totals) < 32 and moves < 2048:
            environment.reset()
            while (turns := environment.turns()) and moves < 100_000:
                choices = {seat: environment.legal_actions(seat) for seat in turns}
                environment.step({seat: int(random.choice(own)) for seat, own in choices.items()})
                moves += len(turns)
            totals.append(environment.totals)
    return moves / len(totals), np.array(totals)
