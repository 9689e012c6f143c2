"""Reading settings from YAML: our own layout, or HandyRL's config.yaml."""

import os
import warnings
from glob import glob
from pathlib import Path
from typing import Any

from .checks import PathLike, naming, real, refuse_unknown, whole
from .settings import SETTINGS, Config, checked, preset_settings, with_full_paths
from .yaml_file import read_yaml

_RENAMED = {
    "observation": "observers",
    "entropy_regularization": "entropy",
    "entropy_regularization_decay": "entropy_decay",
    "update_episodes": "games_per_epoch",
    "lambda": "td_lambda",
}
_NO_BUFFER = "each epoch trains on its own games, with no replay buffer"
_USE_MPI = "games are batched in one process; use mpiexec for more"
_NO_EFFECT = {
    "turn_based_training": "every seat of the learner is trained, whoever moves",
    "burn_in_steps": "recurrent nets start from the state that they had in play",
    **dict.fromkeys(["compress_steps", "minimum_episodes", "maximum_episodes"], _NO_BUFFER),
    **dict.fromkeys(["num_batchers", "use_batcher_process"], "the learner cuts its own batches"),
    "remote": _USE_MPI,
}
_CONVERTED = ("eval_rate", "eval", "worker", "restart_epoch", "algorithm", "preset")
_SECTIONS = ("env_args", "train_args", "worker_args", "entry_args")
_WORKER_COUNTS = ("num_parallel", "num_process", "num_workers", "num_gather", "num_gathers")


def read_config(path: PathLike) -> Config:
    """Read settings from a YAML file, and warn of each key that has no effect.

    Parameters
    ----------
    path : str or path
        A file whose keys are those of `Config` and ``preset``, or HandyRL's ``config.yaml``.
        Paths in it count from its folder.

    Returns
    -------
    Config

    Raises
    ------
    ValueError
        If the file cannot be read, or has an unknown key, a repeated key or a bad value.

    Examples
    --------
    >>> from pathlib import Path
    >>> from research_lib import selfplay
    >>> _ = Path("config.yaml").write_text("{game: tictactoe, preset: plain, learning_rate: 3e-4}")
    >>> config = selfplay.read_config("config.yaml")
    >>> config.learner_share, config.learning_rate
    (1.0, 0.0003)
    """
    source = Path(path).expanduser()
    notes: list[str] = []
    with naming(path):
        settings = _section(read_yaml(source), "the file")
        if not settings:
            raise ValueError("holds no settings")
        if settings.keys() & set(_SECTIONS):
            settings = _from_handyrl(settings, notes)
        if "preset" in settings:
            settings = preset_settings(settings.pop("preset")) | settings
        config = _relative_to(Config().changed(settings), source.resolve().parent)
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return config


def _section(content: Any, name: str) -> dict[str, Any]:
    if not isinstance(content, dict | None):
        raise ValueError(f"{name} must hold lines of the form `key: value`")
    return dict(content or {})


def _from_handyrl(document: dict[str, Any], notes: list[str]) -> dict[str, Any]:
    refuse_unknown(document, _SECTIONS, "section")
    game_args = _section(document.get("env_args"), "env_args")
    if "env" not in game_args:
        raise ValueError("env_args needs `env`, the name of the game")
    given = _section(document.get("train_args"), "train_args")
    refuse_unknown(given, [*_RENAMED, *_NO_EFFECT, *_CONVERTED, *SETTINGS], "key in train_args:")
    notes += [f"{key} has no effect: {why}" for key, why in _NO_EFFECT.items() if key in given]
    for name, content, keys in (
        ("worker", given.get("worker"), _WORKER_COUNTS),
        ("worker_args", document.get("worker_args"), ("server_address", *_WORKER_COUNTS)),
        ("entry_args", document.get("entry_args"), ("remote_host", *_WORKER_COUNTS)),
    ):
        refuse_unknown(_section(content, name), keys, f"key in {name}:")
        notes += [f"{name}.{key} has no effect: {_USE_MPI}" for key in _section(content, name)]

    # HandyRL plays only against itself, and saves and evaluates every epoch.
    pooled = given.keys() & {"preset", "opponents", "learner_share", "pool_size", "choice"}
    pooled |= given.keys() & {"snapshot_every", "snapshot_share", "opponents_per_epoch"}
    settings = {} if pooled else preset_settings("plain")
    settings |= {"game": game_args.pop("env"), "game_args": game_args}
    settings |= {"save_every": 1, "eval_every": 1}
    settings |= {key: value for key, value in given.items() if key in (*SETTINGS, "preset")}

    def put(theirs: str, ours: str, value: Any) -> None:
        if ours in given:
            raise ValueError(f"{theirs} and {ours} set the same thing: keep one")
        with naming(theirs):
            settings[ours] = checked(ours, value)

    for theirs, ours in _RENAMED.items():
        if theirs in given:
            put(theirs, ours, given[theirs])
    if "algorithm" in given:
        target = "TD" if given["algorithm"] == "TDLAMBDA" else given["algorithm"]
        put("algorithm", "policy_target", target)
        put("algorithm", "value_target", target)
    if isinstance(given.get("epochs"), int) and given["epochs"] < 0:
        del settings["epochs"]
    if "batch_size" in given:  # theirs counts stretches of forward_steps moves
        stretch = checked("forward_steps", given.get("forward_steps", Config.forward_steps))
        settings["batch_size"] = checked("batch_size", given["batch_size"]) * stretch
    if epoch := whole("restart_epoch", given.get("restart_epoch", 0)):
        put("restart_epoch", "warm_start", f"models/{epoch}.pth")
        put("restart_epoch", "first_epoch", epoch)
    evaluation = _section(given.get("eval"), "eval")
    refuse_unknown(evaluation, ["opponent"], "key in eval:")
    if evaluation.get("opponent"):
        put("eval.opponent", "eval_opponents", evaluation["opponent"])
    if "eval_rate" in given:
        games = real("eval_rate", given["eval_rate"], 0, 1) * settings.get("games_per_epoch", 256)
        games *= checked("eval_every", settings["eval_every"])
        opponents = checked("eval_opponents", settings.get("eval_opponents") or "random")
        put("eval_rate", "eval_games", -(-round(games, 6) // len(opponents)))
    return settings


def _relative_to(config: Config, folder: Path) -> Config:
    """With each path counted from the folder."""
    config = with_full_paths(config, folder.joinpath)
    if config.warm_start:  # a file, whatever its suffix
        config = config.changed({"warm_start": folder / os.path.expanduser(config.warm_start)})
    # A module that lies beside the file is named "folder::module", so that make_game looks there.
    game = str(config.game)
    module = "handyrl" if game[0].isupper() and not (folder / f"{game}.py").exists() else game
    for name in module, str(config.game_args.get("source", module)):
        top = name.partition(".")[0]
        is_beside = os.path.isfile(folder / f"{top}.py") or glob("*.py", root_dir=folder / top)
        if top and is_beside and not game.endswith(".py"):
            return config.changed({"game": f"{folder}::{game}"})
    return config
