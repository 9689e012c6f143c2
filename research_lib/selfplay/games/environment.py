"""Any class with HandyRL's Environment interface, as a Game.

The interface changed during 2021. docs/selfplay-handyrl.md lists the older forms that are taken.
"""

import importlib
import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from torch import nn

from .. import nested
from ..seeds import seeded
from .base import Array, Boards, Game, Script

_NEEDED = ("reset", "terminal", "outcome", "legal_actions", "observation")
_TERMINAL_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class EnvironmentGame(Game):
    def __init__(self, kind: type, name: str, args: Mapping[str, Any], observers: bool) -> None:
        lacking = [method for method in _NEEDED if not hasattr(kind, method)]
        if not any(hasattr(kind, method) for method in ("step", "plays", "play")):
            lacking.append("step or play")
        if lacking:
            raise ValueError(f"{name} is not a HandyRL Environment: it lacks {', '.join(lacking)}")
        self.name, self.observers = name, observers
        self._kind, self._args = kind, {"env": name, **args}
        self._environments = [self._create(0)]  # kept between epochs: some are slow to create
        self.players = list(_call(self._environments[0], "players", [0]))
        self.seats = len(self.players)
        self.scripts = {"random": _random_moves}
        first = self._environments[0]
        self.play = _way_to_play(first)
        self._legal_takes_player = _takes(first.legal_actions, 1)
        # In a later game, a method named chance is the game's own business.
        self.has_chance = hasattr(kind, "chance") and not hasattr(kind, "step") and self._is_old()
        self.everyone_observes = observers and not hasattr(kind, "observers") and self._is_old()

    def _is_old(self) -> bool:
        """Whether it shows any sign of having been written for the HandyRL of 2021."""
        first = self._environments[0]
        if self._has_handyrls_base() or self.play in (_plays, _play_without_player):
            return True
        with seeded(0):
            return isinstance(_call(first, "net", None), type)

    def _has_handyrls_base(self) -> bool:
        return any(base.__module__ == "handyrl.environment" for base in self._kind.__mro__)

    def legal(self, environment: Any, player: Any) -> list[int]:
        arguments = [player] if self._legal_takes_player else []
        actions = [int(action) for action in environment.legal_actions(*arguments)]
        if not actions or min(actions) < 0:
            raise ValueError(
                f"legal_actions({player!r}) must give numbers from 0 up, not {actions}"
            )
        return actions

    def _create(self, number: int) -> Any:
        takes_args = inspect.signature(self._kind).parameters
        with seeded(number):  # a resumed run creates them in another epoch, whose stream must stay
            return self._kind({**self._args, "id": number}) if takes_args else self._kind()

    def start(self, followed: Array, random: np.random.Generator) -> Boards:
        while len(self._environments) < len(followed):
            self._environments.append(self._create(len(self._environments)))
        return _Environments(self._environments[: len(followed)], self)

    def observe(self, boards: "_Environments", slots: Array) -> tuple[Any, Array]:
        seen, choices = [], []
        for slot, (environment, player) in zip(slots, boards.seated(slots), strict=True):
            seen.append(nested.apply(_as_array, environment.observation(player)))
            choices.append(self.legal(environment, player) if boards.acting.flat[slot] else [0])
        legal = np.zeros((len(slots), max(map(max, choices)) + 1), bool)
        for row, actions in zip(legal, choices, strict=True):
            row[actions] = True
        try:
            return nested.join(np.stack, seen), legal
        except (ValueError, KeyError) as error:
            raise ValueError(f"{self.name}: observations differ in shape: {error}") from error

    def net(self) -> nn.Module:
        made = _call(self._environments[0], "net", None)
        if made is None and self._has_handyrls_base():
            with suppress(ModuleNotFoundError):
                models = vars(importlib.import_module("handyrl.model"))
                made = models.get("SimpleConv2DModel") or models.get("SimpleConv2dModel")
        if made is None:
            raise ValueError(f"{self.name} has no net() method: add one, or pass net=")
        if isinstance(made, nn.Module) or not callable(made):
            return made
        counts = [count for count in range(3) if _takes(made, count)]
        if not counts:
            raise ValueError(f"{self.name}: what net() gives must take nothing, or (env, args)")
        if counts[0] == 0 and len(counts) > 1 and _first_parameter(made) in ("env", "environment"):
            del counts[0]
        return self._make_net(made, counts)

    def _make_net(self, make: Callable[..., nn.Module], counts: list[int]) -> nn.Module:
        """With the fewest of (env, args) that work: defaults and `*args` hide what it needs."""
        count, *more = counts
        arguments = []
        if count:
            fresh = self._create(0)  # the net may ask it for an observation
            fresh.reset()
            arguments = [fresh, {"env": self._args}][:count]
        try:
            return make(*arguments)
        except (TypeError, AttributeError):
            if not more:
                raise
            return self._make_net(make, more)

    def script(self, name: str) -> Script:
        kind, _, key = name.partition("-")
        if kind != "rulebase":
            return super().script(name)
        if not hasattr(self._kind, "rule_based_action"):
            raise ValueError(f"the opponent {name!r} needs a method rule_based_action")
        takes_key = len(inspect.signature(self._environments[0].rule_based_action).parameters) > 1
        options = {"key": key or None} if takes_key else {}
        return lambda boards, slots, random: np.array(
            [env.rule_based_action(player, **options) for env, player in boards.seated(slots)]
        )


class _Environments(Boards):
    def __init__(self, environments: list[Any], rules: EnvironmentGame) -> None:
        self._environments, self._players, self.rules = environments, rules.players, rules
        shape = len(environments), rules.seats
        self.acting = np.zeros(shape, bool)
        self.watching = np.zeros(shape, bool) if rules.observers else None
        self._outcomes = np.full(shape, np.nan)
        for game, environment in enumerate(environments):
            self._look(game, failed=environment.reset())

    def seated(self, slots: Array) -> list[tuple[Any, Any]]:
        places = (divmod(slot, len(self._players)) for slot in slots.tolist())
        return [(self._environments[game], self._players[seat]) for game, seat in places]

    def _look(self, game: int, failed: Any) -> None:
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
            failed = self.rules.play(environment, actions)
            if not failed and (reward := _call(environment, "reward", {})):
                rewards[game] = [reward.get(player) or 0 for player in self._players]
            self._look(game, failed)
        return rewards

    def outcomes(self) -> Array:
        return self._outcomes

    def frame(self, game: int) -> str:
        environment = self._environments[game]
        if inspect.getattr_static(environment, "__str__") is object.__str__:
            return ""
        return _TERMINAL_COLOUR.sub("", str(environment))


def _call(environment: Any, method: str, default: Any) -> Any:
    """A class need not inherit from HandyRL's base, so its defaults are ours too."""
    return getattr(environment, method)() if hasattr(environment, method) else default


def _takes(function: Callable[..., Any], count: int) -> bool:
    """Whether it can be called with so many arguments."""
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # compiled code may have no signature
        pass
    return True


def _first_parameter(function: Callable[..., Any]) -> str:
    with suppress(ValueError):  # compiled code may have no signature
        return next(iter(inspect.signature(function).parameters), "")
    return ""


def _way_to_play(environment: Any) -> Callable[[Any, dict[Any, Any]], Any]:
    if hasattr(environment, "step"):
        return _step
    # A later game may use the name for something else, such as a count.
    if callable(plays := getattr(environment, "plays", None)) and _takes(plays, 1):
        return _plays
    return _play if _takes(environment.play, 2) else _play_without_player


def _step(environment: Any, actions: dict[Any, Any]) -> Any:
    return environment.step(actions)


def _plays(environment: Any, actions: dict[Any, Any]) -> Any:
    return environment.plays(actions)


def _play(environment: Any, actions: dict[Any, Any]) -> None:
    for player, action in actions.items():
        if action is not None:
            environment.play(action, player)


def _play_without_player(environment: Any, actions: dict[Any, Any]) -> Any:
    return any(environment.play(action) for action in actions.values() if action is not None)


def _as_array(leaf: Any) -> Array:
    array = np.array(leaf)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def _random_moves(boards: _Environments, slots: Array, random: np.random.Generator) -> Array:
    choices = [boards.rules.legal(*seated) for seated in boards.seated(slots)]
    draws = random.integers([len(actions) for actions in choices])
    return np.array([actions[draw] for actions, draw in zip(choices, draws, strict=True)])
