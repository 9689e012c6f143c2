"""The settings of a run."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

from . import checks
from .checks import real, whole, word
from .environments import by_name
from .tuning import GAME_DEFAULTS

PRESETS: dict[str, dict[str, Any]] = {
    "article": {
        "learner_share": 0.5,
        "snapshot_every": 300,
        "pool_size": 100,
        "snapshot_share": 0.5,
        "choice": "uniform",
        "deterministic": 0.05,
        "exploiters": 0,
    },
    "plain": {
        "learner_share": 1.0,
        "pool_size": 0,
        "opponents": (),
        "deterministic": 0.0,
        "exploiters": 0,
    },
    "league": {
        "learner_share": 0.25,
        "snapshot_every": 40,
        "pool_size": 24,
        "choice": "nash",
        "deterministic": 0.0,
        "exploiters": 1,
    },
}
_ABOUT_OPPONENTS = (
    *("learner_share", "opponents", "snapshot_every", "pool_size", "snapshot_share", "choice"),
    *("deterministic", "exploiters"),
)
_MOST_IN_A_TABLE = 200
MAX_SIMULATIONS = 100_000
_TARGETS = ("MC", "TD", "VTRACE", "UPGO")


def _setting(default: Any, check: Callable[..., Any], *allowed: Any) -> Any:
    """A field whose values must pass `check(name, value, *allowed)`."""
    return field(default=default, metadata={"check": check, "allowed": allowed})


@dataclass(frozen=True)
class Config:
    """The settings of a run, for `train`.

    An *epoch* plays `games_per_epoch` games side by side, and then learns from the learner's
    moves in them. A *sample* is one such move.

    Parameters
    ----------
    game : str, type or environment, default "hungry_geese"
        A built-in game's name, one of OpenSpiel's, PettingZoo's or Kaggle's, or your own: see
        `make_game`.
    game_args : dict, default {}
        The game's arguments. JSON must be able to store them.
    seed : int, default 0
        With the epoch, it fixes every random number of the run.
    epochs : int, optional
        Stop when the run has reached this epoch. By default there is no limit.
    learner_share : float, default 0.5
        The chance that a seat is the learner's. At least one seat always is. 1 is plain self-play.
    opponents : list of str, optional
        The fixed pool: names of the game's scripts, ``.pth`` files and, for a Kaggle game, the
        ``.py`` files of agents, which are run. By default the game's, or else none.
    snapshot_every : int, default 20
        Epochs between the copies of the learner that join the pool of snapshots.
    pool_size : int, default 100
        The most snapshots. The oldest leaves first, and 0 takes none.
    snapshot_share : float, default 0.5
        The share of opponents that are snapshots, once both pools have members.
    choice : {"uniform", "hard", "even", "nash"}, default "uniform"
        An opponent's weight within its pool, from the learner's recent win rate x against it:
        1, (1−x)² or x(1−x). ``"nash"`` plays the snapshots against each other, and weights them by
        the equilibrium of that table. That mixture is then also the run's agent.
    opponents_per_epoch : int, default 4
        How many opponents are drawn for an epoch. Few models mean large batches.
    deterministic : float, default 0.05
        The chance that a seat plays its net's best move throughout a game, and does not sample.
    eval_opponents : list of str, optional
        As `opponents`, but only for evaluation. By default the game's, or else ``"random"``.
    eval_every : int, default 20
        Epochs between evaluations.
    eval_games : int, default 100
        Games against each of `eval_opponents` in an evaluation. 0 turns it off.
    warm_start : str or path, optional
        A file of weights to start from. What does not fit the net is warned of and left out.
    first_epoch : int, default 0
        The epoch that the starting weights count as.
    save_every : int, default 100
        Epochs between files in ``models/``, besides the snapshots and the last epoch.
    games_per_epoch : int, optional
        How many games an epoch plays, at most 100,000. By default the game's, or else 256.
    batch_size : int, optional
        Samples in one update of the weights. By default the game's, or else 512.
    passes : int, default 1
        How often an epoch goes through its samples.
    learning_rate : float, default 0.001
        The step size of the Adam optimiser, at the start of the run.
    halve_rate_after : float, default 1e7
        The learning rate is divided by 1 + samples so far / this. 0 keeps it constant.
    policy_target : {"PPO", "MC", "TD", "VTRACE", "UPGO"}, default "PPO"
        How moves are judged: by PPO's clipped objective on TD(λ) advantages, or by the plain
        policy gradient on one of the targets of `value_target`, as in HandyRL.
    value_target : {"MC", "TD", "VTRACE", "UPGO"}, default "TD"
        What the net's value is trained towards: the game's result (MC), a blend of it and later
        values (TD), that blend corrected for older weights' play (VTRACE), or one that follows
        the game only while it goes better than expected (UPGO).
    td_lambda : float, default 0.8
        From 0, where a target trusts the next value, to 1, where it waits for the outcome.
    gamma : float, default 0.99
        The discount of a game's rewards, per step. The outcome is never discounted.
    entropy : float, optional
        The weight of the bonus for varied play. By default the game's, or else 0.05.
    entropy_decay : float, default 1.0
        The share of that bonus that is left at a game's last move.
    forward_steps : int, default 16
        How many moves back a recurrent net's gradient reaches.
    observers : bool, default False
        Whether an Environment's ``observers()`` see the position when it is not their turn.
    exploiters : int, optional
        Further nets that train only to beat the learner, which in turn learns from those games.
        By default none, or those of the game's preset.
    simulations : int, optional
        Of the search before each move in training. The net then learns the search's policy, and
        the settings of the policy gradient have no effect. By default the game's, or else 0.

    Raises
    ------
    ValueError
        If a setting is of the wrong kind or out of range.

    See Also
    --------
    read_config : The same settings from a YAML file.

    Notes
    -----
    If no setting from `learner_share` to `deterministic` is changed, and `exploiters` is not given,
    a game may choose its own `preset`: one that hides information gets the league.

    Examples
    --------
    >>> from research_lib import selfplay
    >>> config = selfplay.Config(game="tictactoe", choice="hard")
    >>> config.changed({"pool_size": 10}).pool_size
    10
    >>> selfplay.Config.preset("article").snapshot_every
    300
    """

    game: Any = field(default="hungry_geese", metadata={"check": checks.game})
    game_args: Mapping[str, Any] = field(default_factory=dict, metadata={"check": checks.mapping})
    seed: int = _setting(0, whole, 0, 2**63 - 1)
    epochs: int | None = _setting(None, whole)

    learner_share: float = _setting(0.5, real, 0, 1)
    opponents: Sequence[str] | None = _setting(None, checks.opponent_names)
    snapshot_every: int = _setting(20, whole, 1)
    pool_size: int = _setting(100, whole, 0, 100_000)
    snapshot_share: float = _setting(0.5, real, 0, 1)
    choice: str = _setting("uniform", word, "uniform", "hard", "even", "nash")
    opponents_per_epoch: int = _setting(4, whole, 1, 1_000)
    deterministic: float = _setting(0.05, real, 0, 1)

    eval_opponents: Sequence[str] | None = _setting(None, checks.opponent_names)
    eval_every: int = _setting(20, whole, 1)
    eval_games: int = _setting(100, whole, 0, 100_000)

    warm_start: str | None = _setting(None, checks.text)
    first_epoch: int = _setting(0, whole)
    save_every: int = _setting(100, whole, 1)

    games_per_epoch: int | None = _setting(None, whole, 1, 100_000)
    batch_size: int | None = _setting(None, whole, 1, 2**24)
    passes: int = _setting(1, whole, 1, 1_000)
    learning_rate: float = _setting(1e-3, real, 0, 10)
    halve_rate_after: float = _setting(1e7, real)
    policy_target: str = _setting("PPO", word, "PPO", *_TARGETS)
    value_target: str = _setting("TD", word, *_TARGETS)
    td_lambda: float = _setting(0.8, real, 0, 1)
    gamma: float = _setting(0.99, real, 0, 1)
    entropy: float | None = _setting(None, real, 0, 100)
    entropy_decay: float = _setting(1.0, real, 0, 1)
    forward_steps: int = _setting(16, whole, 1, 10_000)
    observers: bool = _setting(False, checks.flag)

    exploiters: int | None = _setting(None, whole, 0, 16)
    simulations: int | None = _setting(None, whole, 0, MAX_SIMULATIONS)

    def __post_init__(self) -> None:
        for name, setting in SETTINGS.items():
            value = getattr(self, name)
            if value is not None or setting.default is not None:
                object.__setattr__(self, name, checked(name, value))
        if named := by_name(self.game):
            object.__setattr__(self, "game", named[0])
            object.__setattr__(self, "game_args", named[1] | dict(self.game_args))
        if self.choice == "nash" and not 2 <= self.pool_size <= _MOST_IN_A_TABLE:
            raise ValueError(f"choice 'nash' needs a pool_size from 2 to {_MOST_IN_A_TABLE}")

    @classmethod
    def preset(cls, name: str, **changes: Any) -> "Config":
        """A ready-made Config.

        Parameters
        ----------
        name : {"article", "plain", "league"}
            The pool of the article that notebook 03 follows, self-play with no pool, or the Nash
            mixture with an exploiter.
        **changes
            Settings that are to differ from it.
        """
        return cls().changed(preset_settings(name) | changes)

    def changed(self, settings: Mapping[str, Any]) -> "Config":
        """A copy with other values.

        Parameters
        ----------
        settings : dict
            The new values by name. An unknown name is a ValueError.
        """
        checks.refuse_unknown(settings, SETTINGS, "setting")
        return replace(self, **settings)


SETTINGS = {setting.name: setting for setting in fields(Config)}


def checked(name: str, value: Any) -> Any:
    """A setting's value in its usual form."""
    rule = SETTINGS[name].metadata
    return rule["check"](name, value, *rule.get("allowed", ()))


def preset_settings(name: str) -> dict[str, Any]:
    return dict(PRESETS[word("preset", name, *PRESETS)])


def completed(config: Config, game_defaults: Mapping[str, Any]) -> Config:
    """With a value for each setting that was left to the game."""
    checks.refuse_unknown(game_defaults, [*SETTINGS, "preset"], "setting in the game's defaults:")
    defaults = GAME_DEFAULTS | dict(game_defaults)
    preset = defaults.pop("preset", None)
    if preset and all(getattr(config, k) == SETTINGS[k].default for k in _ABOUT_OPPONENTS):
        config = config.changed(preset_settings(preset))
    return config.changed({k: v for k, v in defaults.items() if getattr(config, k) is None})


def as_json(config: Config) -> dict[str, Any]:
    """As a run's folder stores it. Of a game's class or object, only the name is kept."""
    settings = {name: getattr(config, name) for name in SETTINGS}
    if not isinstance(game := config.game, str):
        settings["game"] = f"<class {(game if isinstance(game, type) else type(game)).__name__}>"
    try:
        return json.loads(json.dumps(settings))
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"game_args must hold only what JSON can store: {error}") from error


def with_full_paths(config: Config, full: Callable[[str], object]) -> Config:
    """Applies `full` to each name of a file in the settings."""

    def changed(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(changed, value))
        if not (isinstance(value, str) and checks.is_file_name(value)):
            return value
        library = "pettingzoo:" if value.startswith("pettingzoo:") else ""
        return f"{library}{full(os.path.expanduser(value.removeprefix(library)))}"

    names = "game", "warm_start", "opponents", "eval_opponents"
    return config.changed({name: changed(getattr(config, name)) for name in names})
