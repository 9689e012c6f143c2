"""Starting a run in a folder, or resuming the one that is there."""

import os
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from ..agents.factory import AgentFactory, new_net
from ..agents.net import NetAgent
from ..config.checks import is_file_name
from ..config.reading import read_config
from ..config.settings import Config, as_json, completed, lacks_game_class
from ..games import make_game
from ..learning.policy_gradient import PolicyGradientLearner
from ..nets import NetSource, weights
from ..playing.conformance import check_net
from . import files
from .run import Run
from .state import TrainingState

ConfigSource = Config | str | os.PathLike[str] | None
_MAY_CHANGE = ("epochs", "eval_every", "eval_games", "save_every")


def open_run(
    folder: Path,
    given: ConfigSource,
    net: NetSource,
    device: torch.device,
    actors: int,
    stack: ExitStack,
) -> TrainingState:
    """The folder stays locked until `stack` closes. A run that cannot start writes nothing."""
    config = _chosen_config(folder, given)
    game = make_game(config.game, config.game_args, config.observers)
    config = _with_full_paths(completed(config, game.defaults))
    if actors > (config.games_per_epoch or 0):
        raise ValueError(f"games_per_epoch must be at least the number of actors, {actors}")
    learner = PolicyGradientLearner(new_net(game, net, config.seed), config, game.scale, device)
    state = TrainingState(folder, config, AgentFactory(game, net, device), learner)

    misfits = None if _has_begun(folder) else _prepare(state)
    stack.enter_context(files.sole_use(folder))
    # Asked again, as another process may have begun a run before we had the lock.
    if misfits is not None and not _has_begun(folder):
        _create(state, misfits)
    else:
        _resume(state)
    return state


def _chosen_config(folder: Path, given: ConfigSource) -> Config:
    stored = Run(folder).config if (folder / files.SETTINGS).exists() else Config()
    if isinstance(given, str | os.PathLike):
        return read_config(given)
    if not isinstance(given, Config | None):
        raise ValueError(f"config must be a Config or a file, not {type(given).__name__}")
    if given is None and lacks_game_class(stored):
        raise ValueError(f"{folder}: its game is {stored.game}, so pass its Config again")
    return given or stored


def _with_full_paths(config: Config) -> Config:
    """So that the run resumes from any working folder."""

    def full(name: Any) -> Any:
        is_file = isinstance(name, str) and is_file_name(name)
        return os.path.abspath(os.path.expanduser(name)) if is_file else name

    changes = {name: full(getattr(config, name)) for name in ("game", "warm_start")}
    for name in "opponents", "eval_opponents":
        changes[name] = [full(opponent) for opponent in getattr(config, name)]
    return config.changed(changes)


def _has_begun(folder: Path) -> bool:
    """A kill can come between the writing of the two files."""
    return (folder / files.SETTINGS).exists() and (folder / files.CHECKPOINT).exists()


def _prepare(state: TrainingState) -> files.Misfits:
    """Checks a new run's inputs and loads its warm start."""
    config, factory, net = state.config, state.factory, state.learner.net
    as_json(config)  # raises if the settings cannot be stored
    files.refuse_to_overwrite(state.folder, config.first_epoch)
    for name in *(config.opponents or ()), *(config.eval_opponents or ()):
        factory.agent(name)
    misfits = {}
    if config.warm_start:
        if misfits := weights.warm_start(net, config.warm_start):
            note = f"warm start from {Path(config.warm_start).name}: {weights.describe(misfits)}"
            warnings.warn(note, stacklevel=4)  # the caller of train
        state.take_checkpoint(config.first_epoch, files.Counts())
    check_net(NetAgent(factory.game, net, factory.device), config.seed)
    return misfits


def _create(state: TrainingState, misfits: files.Misfits) -> None:
    for sources in files.opponent_sources(state.folder, state.config):
        for name, source in sources.items():
            if source != name:
                Path(source).parent.mkdir(exist_ok=True)
                weights.save(weights.read(name), source)
    files.write_settings(state.folder, state.config, misfits)
    state.save(model=False)


def _resume(state: TrainingState) -> None:
    before = Run(state.folder)
    old, new = as_json(before.config), as_json(state.config)
    if changed := [name for name in new if new[name] != old[name] and name not in _MAY_CHANGE]:
        listed = ", ".join(f"{name} is {old[name]!r}, not {new[name]!r}" for name in changed)
        raise ValueError(
            f"{state.folder}: holds a run whose {listed}. To change that, start a run in another "
            "folder with this one's models/latest.pth as its warm start"
        )
    state.resume()
    if old != new:
        files.write_settings(state.folder, state.config, before.warm_start)
