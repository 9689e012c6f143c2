"""OpenSpiel's games."""

import copy
import difflib
import importlib
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from torch import nn

from ..._support.extras import need
from ..common import Array
from ..config.tuning import CONTEST_ENTROPY
from ..nets import net_for
from .base import Boards, Game, games_in_an_epoch


def _load(name: str, args: Mapping[str, Any]) -> Any:
    spiel, short_name = need("pyspiel", "games"), name.partition("(")[0]
    if short_name.startswith("python_"):
        importlib.import_module("open_spiel.python.games")
    if short_name not in spiel.registered_names():
        close = difflib.get_close_matches(short_name.lower(), spiel.registered_names(), n=1)
        hint = f": did you mean {close[0]!r}?" if close else ""
        raise ValueError(f"OpenSpiel has no game {short_name!r}{hint}")
    try:
        parameters = spiel.game_parameters_from_string(name) | dict(args)
        return spiel.load_game(parameters.pop("name"), parameters)
    except (spiel.SpielError, TypeError) as error:
        raise ValueError(f"OpenSpiel cannot load {name}: {error}") from error


class OpenSpielGame(Game):
    """A net sees a player's information state, or else its observation, and then its seat.

    Outcomes are the returns, divided by the largest possible.
    """

    def __init__(self, name: str, args: Mapping[str, Any]) -> None:
        self.name, self.rules = f"openspiel:{name}", _load(name, args)
        rules, kind = self.rules, self.rules.get_type()
        if kind.dynamics.name == "MEAN_FIELD":
            raise ValueError(f"{self.name} is a mean-field game, which cannot be trained")
        self.hides_information = kind.information.name == "IMPERFECT_INFORMATION"
        self.has_chance = kind.chance_mode.name != "DETERMINISTIC"
        self.remembers = kind.provides_information_state_tensor and (
            self.hides_information or not kind.provides_observation_tensor
        )
        if not (self.remembers or kind.provides_observation_tensor):
            raise ValueError(f"{self.name} gives no tensor for a net to see")
        self.seats, self.actions = rules.num_players(), rules.num_distinct_actions()
        tensor = "information_state_tensor" if self.remembers else "observation_tensor"
        self._tensor, shape = tensor, getattr(rules, f"{tensor}_shape")()
        if len(shape) != 3:
            shape = [int(np.prod(shape))]
        self._shape = shape
        self._planes_last = len(shape) == 3 and shape[0] == shape[1] != shape[2]
        first, *rest = np.roll(shape, self._planes_last).tolist()
        self.observation_shape = (first + self.seats, *rest)
        largest = max(abs(rules.min_utility()), abs(rules.max_utility()))
        self.largest = largest if 0 < largest < np.inf else 1.0
        self.defaults: dict[str, Any] = {
            "games_per_epoch": games_in_an_epoch(self._typical_length())
        }
        if self.seats > 1 and kind.utility.name in ("ZERO_SUM", "CONSTANT_SUM"):
            self.defaults["entropy"] = CONTEST_ENTROPY
            if self.hides_information or kind.dynamics.name == "SIMULTANEOUS":
                self.defaults["preset"] = "league"

    def _typical_length(self) -> float:
        random = np.random.default_rng(0)
        boards, moves = self.start(np.ones((4, self.seats), bool), random), 0
        while len(slots := np.flatnonzero(boards.acting)) and moves < 4096:
            chosen = np.zeros(boards.acting.shape, int)
            chosen.put(slots, [random.choice(s.legal_actions(p)) for s, p in boards.seated(slots)])
            boards.step(chosen)
            moves += len(slots)
        return moves / 4

    def start(self, followed: Array, random: np.random.Generator) -> "_States":
        return _States([self.rules.new_initial_state() for _ in followed], self, random)

    def observe(self, boards: "_States", slots: Array) -> tuple[Array, Array]:
        return self.view(boards.seated(slots))

    def view(self, seated: Sequence[tuple[Any, int]]) -> tuple[Array, Array]:
        """The observations and legal actions of these pairs of a state and a player."""
        assert self.observation_shape is not None
        assert self.actions is not None
        tensors = np.array([getattr(s, self._tensor)(p) for s, p in seated], np.float32)
        tensors = tensors.reshape(len(seated), *self._shape)
        seen = np.zeros((len(seated), *self.observation_shape), np.float32)
        seen[:, : -self.seats] = np.moveaxis(tensors, 3, 1) if self._planes_last else tensors
        rows = np.arange(len(seated))
        seen[rows, [player - self.seats for _, player in seated]] = 1
        choices = [state.legal_actions(player) for state, player in seated]
        legal = np.zeros((len(seated), self.actions), bool)
        legal[rows.repeat(list(map(len, choices))), [a for some in choices for a in some]] = True
        return seen, legal

    def net(self) -> nn.Module:
        assert self.observation_shape is not None
        assert self.actions is not None
        return net_for(self.observation_shape, self.actions)


class _States(Boards):
    def __init__(self, states: list[Any], game: OpenSpielGame, random: np.random.Generator) -> None:
        self.states, self._largest, self._random = states, game.largest, random
        self.acting = np.zeros((len(states), game.seats), bool)
        self._outcomes = np.zeros(self.acting.shape)
        self._settle(list(range(len(states))))

    def seated(self, slots: Array) -> list[tuple[Any, int]]:
        games, seats = np.divmod(slots, self.acting.shape[1])
        return list(zip([self.states[k] for k in games.tolist()], seats.tolist(), strict=True))

    def _settle(self, games: list[int]) -> None:
        """Plays chance's moves, and then finds who is to move."""
        self.acting[games] = False
        for game in games:
            state = self.states[game]
            while state.is_chance_node():
                left = self._random.random()
                for action, chance in state.chance_outcomes():  # noqa: B007
                    if (left := left - chance) < 0:
                        break
                state.apply_action(action)
            if (player := state.current_player()) >= 0:
                self.acting[game, player] = True
            elif state.is_terminal():
                self._outcomes[game] = state.returns()
            else:
                seats = range(self.acting.shape[1])
                self.acting[game] = [bool(state.legal_actions(seat)) for seat in seats]

    def step(self, moves: Array) -> None:
        games = np.flatnonzero(self.acting.any(axis=1)).tolist()
        for game, own in zip(games, np.where(self.acting, moves, -1)[games].tolist(), strict=True):
            if (state := self.states[game]).is_simultaneous_node():
                state.apply_actions(own)
            else:
                state.apply_action(max(own))
        self._settle(games)

    def outcomes(self) -> Array:
        return self._outcomes / self._largest

    def frame(self, game: int) -> str:
        return str(self.states[game])

    def copy(self, random: np.random.Generator) -> Self:
        return self.select(np.arange(len(self.states)), random)

    def select(self, games: Array, random: np.random.Generator) -> Self:
        chosen = copy.copy(self)
        chosen.states, chosen.acting = [self.states[k].clone() for k in games], self.acting[games]
        vars(chosen).update(_outcomes=self._outcomes[games], _random=random)
        return chosen
