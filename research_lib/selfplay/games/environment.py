"""Any class with HandyRL's Environment interface, as a Game."""

import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from torch import nn

from ..common import Array, nested, seeded
from . import old_handyrl
from .base import Boards, Game, Script

_NEEDED = ("reset", "terminal", "outcome", "legal_actions", "observation")
_TERMINAL_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class EnvironmentGame(Game):
    def __init__(
        self,
        kind: type,
        name: str,
        args: Mapping[str, Any],
        observers: bool,
        make: Callable[[dict[str, Any]], Any] | None = None,
    ) -> None:
        """`make` gives an environment of that kind from its arguments. By default `kind` does."""
        lacking = [method for method in _NEEDED if not hasattr(kind, method)]
        if not any(hasattr(kind, method) for method in ("step", "plays", "play")):
            lacking.append("step or play")
        if lacking:
            raise ValueError(f"{name} is not a HandyRL Environment: it lacks {', '.join(lacking)}")
        self.name, self.observers = name, observers
        self._kind, self._make, self._args = kind, make or kind, {"env": name, **args}
        first = self._create(0)
        self._environments = [first]  # kept between epochs: some are slow to create
        self.players = list(_call(first, "players", [0]))
        self.seats = len(self.players)
        self.scripts = {"random": _random_moves}
        self.way_to_play = old_handyrl.way_to_play(first)
        self._legal_takes_player = old_handyrl.takes(first.legal_actions, 1)
        # These two apply only to old games: in a later one, `chance` may mean anything.
        has_chance = hasattr(kind, "chance") and not hasattr(kind, "step")
        self.has_chance = has_chance and old_handyrl.is_old(first)
        lacks_observers = observers and not hasattr(kind, "observers")
        self.everyone_observes = lacks_observers and old_handyrl.is_old(first)

    def legal(self, environment: Any, player: Any) -> list[int]:
        arguments = [player] if self._legal_takes_player else []
        actions = [int(action) for action in environment.legal_actions(*arguments)]
        if not actions or min(actions) < 0:
            raise ValueError(f"legal_actions({player!r}) must give numbers from 0, not {actions}")
        return actions

    def _create(self, number: int) -> Any:
        takes_args = inspect.signature(self._make).parameters
        # With a seed of its own, or a resumed run would use up random numbers of a later epoch.
        with seeded(number):
            return self._make({**self._args, "id": number}) if takes_args else self._kind()

    def start(self, followed: Array, random: np.random.Generator) -> Boards:
        """Resets the environments of earlier boards, so copy those if they are still needed."""
        while len(self._environments) < len(followed):
            self._environments.append(self._create(len(self._environments)))
        return _EnvironmentBoards(self._environments[: len(followed)], self)

    def observe(self, boards: "_EnvironmentBoards", slots: Array) -> tuple[Any, Array]:
        seen, choices = [], []
        for slot, (environment, player) in zip(slots, boards.seated(slots), strict=True):
            seen.append(nested.apply(_as_array, environment.observation(player)))
            choices.append(self.legal(environment, player) if boards.acting.flat[slot] else [0])
        legal = np.zeros((len(slots), max(map(max, choices)) + 1), bool)
        for row, actions in zip(legal, choices, strict=True):
            row[actions] = True
        return nested.join(np.stack, seen), legal

    def net(self) -> nn.Module:
        made = _call(self._environments[0], "net", None)
        if made is None and (made := old_handyrl.default_net(self._environments[0])) is None:
            return super().net()
        if isinstance(made, nn.Module) or not callable(made):
            return made
        return old_handyrl.make_net(made, self.name, self._arguments_of_a_net)

    def _arguments_of_a_net(self) -> list[Any]:
        fresh = self._create(0)  # the net may ask it for an observation
        fresh.reset()
        return [fresh, {"env": self._args}]

    def rule_based(self, name: str) -> Script:
        """The bot that is named "rulebase" or "rulebase-KEY"."""
        if not hasattr(self._kind, "rule_based_action"):
            raise ValueError(f"the opponent {name!r} needs a method rule_based_action")
        takes_key = len(inspect.signature(self._environments[0].rule_based_action).parameters) > 1
        options = {"key": name.partition("-")[2] or None} if takes_key else {}
        return lambda boards, slots, random: np.array(
            [env.rule_based_action(player, **options) for env, player in boards.seated(slots)]
        )


class _EnvironmentBoards(Boards):
    def __init__(self, environments: list[Any], rules: EnvironmentGame) -> None:
        self._environments, self._players, self.rules = environments, rules.players, rules
        shape = len(environments), rules.seats
        self.acting = np.zeros(shape, bool)
        self.watching = np.zeros(shape, bool) if rules.observers else None
        self._outcomes = np.full(shape, np.nan)
        for game, environment in enumerate(environments):
            self._find_turns(game, failed=environment.reset())

    def seated(self, slots: Array) -> list[tuple[Any, Any]]:
        places = (divmod(slot, len(self._players)) for slot in slots.tolist())
        return [(self._environments[game], self._players[seat]) for game, seat in places]

    def _find_turns(self, game: int, failed: Any) -> None:
        """As in HandyRL, a true result of reset() or step() discards the game."""
        environment, turns, observers = self._environments[game], list[Any](), list[Any]()
        if self.rules.has_chance and not failed and not environment.terminal():
            failed = environment.chance()
        if not failed and environment.terminal():
            outcome = environment.outcome()
            self._outcomes[game] = [outcome[player] for player in self._players]
            if not np.isfinite(self._outcomes[game]).all():
                raise ValueError(f"outcome() must give finite numbers, not {outcome}")
        elif not failed:
            has_turns = hasattr(environment, "turns")
            turns = list(environment.turns()) if has_turns else [_call(environment, "turn", 0)]
            if not turns or any(player not in self._players for player in turns):
                raise ValueError(f"the players to move, {turns}, must be among {self._players}")
            if self.rules.everyone_observes:
                observers = self._players
            elif self.watching is not None:
                observers = _call(environment, "observers", [])
        self.acting[game] = [player in turns for player in self._players]
        if self.watching is not None:
            self.watching[game] = [p in observers and p not in turns for p in self._players]

    def step(self, moves: Array) -> Array:
        rewards = np.zeros(self.acting.shape)
        for game in np.flatnonzero(self.acting.any(axis=1)).tolist():
            environment = self._environments[game]
            seats = zip(self._players, moves[game].tolist(), self.acting[game], strict=True)
            actions = {player: move if acts else None for player, move, acts in seats}
            failed = old_handyrl.play(environment, self.rules.way_to_play, actions)
            if not failed and (reward := _call(environment, "reward", {})):
                rewards[game] = [reward.get(player) or 0 for player in self._players]
            self._find_turns(game, failed)
        return rewards

    def outcomes(self) -> Array:
        return self._outcomes

    def frame(self, game: int) -> str:
        environment = self._environments[game]
        if inspect.getattr_static(environment, "__str__") is object.__str__:
            return ""
        return _TERMINAL_COLOUR.sub("", str(environment))


def _call(environment: Any, method: str, default: Any) -> Any:
    """For the methods that HandyRL's base class makes optional."""
    return getattr(environment, method)() if hasattr(environment, method) else default


def _as_array(leaf: Any) -> Array:
    array = np.array(leaf)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def _random_moves(boards: _EnvironmentBoards, slots: Array, random: np.random.Generator) -> Array:
    choices = [boards.rules.legal(*seated) for seated in boards.seated(slots)]
    draws = random.integers([len(actions) for actions in choices])
    return np.array([actions[draw] for actions, draw in zip(choices, draws, strict=True)])
