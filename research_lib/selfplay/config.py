"""The settings of a run."""

import difflib
import json
import math
import numbers
import os
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "article": {
        "learner_share": 0.5,
        "snapshot_every": 300,
        "pool_size": 100,
        "snapshot_share": 0.5,
        "choice": "uniform",
        "deterministic": 0.05,
    },
    "plain": {"learner_share": 1.0, "pool_size": 0, "opponents": (), "deterministic": 0.0},
}

# For the settings that are None until the game is known, where the game has no opinion.
_GENERAL: dict[str, Any] = {
    "opponents": (),
    "eval_opponents": ("random",),
    "games_per_epoch": 256,
    "batch_size": 512,
    "entropy": 0.05,
}

_MANY = 10**15
_WHOLE = {
    "seed": (0, 2**63 - 1),
    "first_epoch": (0, _MANY),
    "epochs": (0, _MANY),
    "games_per_epoch": (1, 100_000),
    "opponents_per_epoch": (1, 1_000),
    "snapshot_every": (1, _MANY),
    "pool_size": (0, 100_000),
    "eval_every": (1, _MANY),
    "eval_games": (0, 100_000),
    "save_every": (1, _MANY),
    "batch_size": (1, 2**24),
    "passes": (1, 1_000),
    "forward_steps": (1, 10_000),
}
_REAL = {
    "learner_share": (0, 1),
    "snapshot_share": (0, 1),
    "deterministic": (0, 1),
    "learning_rate": (0, 10),
    "halve_rate_after": (0, _MANY),
    "td_lambda": (0, 1),
    "gamma": (0, 1),
    "entropy": (0, 100),
    "entropy_decay": (0, 1),
}
_WORDS = {
    "choice": ("uniform", "hard", "even"),
    "policy_target": ("PPO", "MC", "TD", "VTRACE", "UPGO"),
    "value_target": ("MC", "TD", "VTRACE", "UPGO"),
}


@dataclass(frozen=True)
class Config:
    """docs/selfplay.md explains each setting. None takes the game's own default."""

    game: str | type = "hungry_geese"
    game_args: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    epochs: int | None = None

    learner_share: float = 0.5
    opponents: Sequence[str] | None = None
    snapshot_every: int = 20
    pool_size: int = 100
    snapshot_share: float = 0.5
    choice: str = "uniform"
    opponents_per_epoch: int = 4
    deterministic: float = 0.05

    eval_opponents: Sequence[str] | None = None
    eval_every: int = 20
    eval_games: int = 100

    warm_start: str | None = None
    first_epoch: int = 0
    save_every: int = 100

    games_per_epoch: int | None = None
    batch_size: int | None = None
    passes: int = 1
    learning_rate: float = 1e-3
    halve_rate_after: float = 1e7
    policy_target: str = "PPO"
    value_target: str = "TD"
    td_lambda: float = 0.8
    gamma: float = 0.99
    entropy: float | None = None
    entropy_decay: float = 1.0
    forward_steps: int = 16
    observers: bool = False

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if value is not None or setting.default is not None:
                object.__setattr__(self, setting.name, checked(setting.name, value))

    @classmethod
    def preset(cls, name: str, **changes: Any) -> "Config":
        """The settings of "article" or of "plain" self-play, with any `changes`."""
        return cls().changed(preset_settings(name) | changes)

    def changed(self, settings: Mapping[str, Any]) -> "Config":
        refuse_unknown(settings, SETTINGS, "setting")
        return replace(self, **settings)

    def _completed(self, game_defaults: Mapping[str, Any]) -> "Config":
        defaults = _GENERAL | dict(game_defaults)
        return self.changed({k: v for k, v in defaults.items() if getattr(self, k) is None})

    def _stored(self) -> dict[str, Any]:
        """As JSON holds it. Of a class, only its name is kept."""
        settings = {name: getattr(self, name) for name in SETTINGS}
        if isinstance(self.game, type):
            settings["game"] = f"<class {self.game.__name__}>"
        try:
            return json.loads(json.dumps(settings))
        except (TypeError, ValueError, RecursionError) as error:
            raise ValueError(f"game_args must hold only what JSON can store: {error}") from error


SETTINGS = tuple(setting.name for setting in fields(Config))


def preset_settings(name: str) -> dict[str, Any]:
    return dict(PRESETS[_word("preset", name, tuple(PRESETS))])


def is_file_name(opponent: str) -> bool:
    return opponent.lower().endswith((".pth", ".pt", ".py"))


def refuse_unknown(given: Iterable[Any], known: Iterable[str], kind: str) -> None:
    known = list(known)
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(str(name).lower(), known, n=1)
            hint = f": did you mean {close[0]!r}?" if close else ""
            raise ValueError(f"unknown {kind} {name!r}{hint}")


def whole(name: str, value: Any, low: int = 0, high: int = _MANY) -> int:
    if not (_is_number(value) and low <= value <= high and value == int(value)):
        bounds = f"of at least {low}" if high == _MANY else f"from {low} to {high:,}"
        raise ValueError(f"{name} must be a whole number {bounds}, not {reprlib.repr(value):.60}")
    return int(value)


def real(name: str, value: Any, low: float = 0, high: float = _MANY) -> float:
    if not (_is_number(value) and low <= value <= high):
        bounds = f"of at least {low}" if high == _MANY else f"from {low} to {high}"
        raise ValueError(f"{name} must be a number {bounds}, not {reprlib.repr(value):.60}")
    return float(value)


def checked(name: str, value: Any) -> Any:
    """A setting's value in its usual form."""
    if name in _WHOLE:
        return whole(name, value, *_WHOLE[name])
    if name in _REAL:
        return real(name, value, *_REAL[name])
    if name in _WORDS:
        return _word(name, value, _WORDS[name])
    if name in ("opponents", "eval_opponents"):
        listed = value if isinstance(value, list | tuple) else [value]
        names = tuple(_text(name, one) for one in listed)
        if len(set(names)) < len(names):
            raise ValueError(f"{name} names an opponent twice")
        return names
    if name == "game_args":
        if not isinstance(value, Mapping):
            raise ValueError(f"game_args must be a dict, not {type(value).__name__}")
        return dict(value)
    if name == "observers":
        if not isinstance(value, bool):
            raise ValueError(f"observers must be true or false, not {reprlib.repr(value):.60}")
        return value
    return value if name == "game" and isinstance(value, type) else _text(name, value)


def _is_number(value: Any) -> bool:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return False
    return isinstance(value, numbers.Integral) or math.isfinite(value)


def _word(name: str, value: Any, allowed: Sequence[str]) -> str:
    for word in allowed:
        if isinstance(value, str) and value.strip().replace("-", "").lower() == word.lower():
            return word
    raise ValueError(f"{name} must be one of {', '.join(allowed)}, not {reprlib.repr(value):.60}")


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not str(value).strip():
        raise ValueError(f"{name} needs a name or a path, not {reprlib.repr(value):.60}")
    return str(os.fspath(value)).strip()
