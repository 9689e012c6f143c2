"""`train`: checks its arguments, opens the folder, and gives each MPI rank its part."""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch

from .._support.text import printable
from ..trace import now
from . import nets, run
from .actors import Actor, RemoteActors, serve
from .agents import NetSource, Stable
from .clock import Clock, GateSource, opened
from .config import Config, is_file_name, real, whole
from .config_file import read_config
from .games import make_game
from .interrupts import interruptible
from .run import Run
from .scores import Score
from .trainer import OutOfTime, Trainer

_MAY_CHANGE = ("epochs", "eval_every", "eval_games", "save_every")
_REPORT_SECONDS = 10


def train(
    config: Config | str | os.PathLike[str] | None,
    out: str | os.PathLike[str],
    *,
    net: NetSource = None,
    time_limit: float | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    samples: int | None = None,
    device: str = "auto",
    threads: int | None = None,
    comm: Any = None,
    actor_timeout: float = 120,
    gate: GateSource = None,
    on_epoch: Callable[[dict[str, Any]], object] | None = None,
    progress: bool = True,
) -> Run | None:
    """Trains in the folder `out`, or resumes the run that is there. See docs/selfplay.md.

    `epochs`, `steps` and `samples` are totals for the run; `time_limit` is for this call. With a
    `comm`, every rank calls this: rank 0 learns and returns the run, the others play.
    """
    budgets = {"epochs": epochs, "steps": steps, "samples": samples}
    budgets = {name: whole(name, most) for name, most in budgets.items() if most is not None}
    time_limit = None if time_limit is None else real("time_limit", time_limit)
    actor_timeout = real("actor_timeout", actor_timeout, 1)
    folder, remote = Path(out).expanduser().absolute(), None
    with ExitStack() as stack:
        ranks = 1 if comm is None else getattr(comm, "size", 0)
        stack.enter_context(nets.torch_threads(1 if threads is None and ranks > 1 else threads))
        stack.enter_context(torch.enable_grad())  # Ctrl-C in a no_grad can leave gradients off
        gate = stack.enter_context(opened(gate))
        clock = Clock("learner", gate, time_limit)
        if ranks != 1:
            from ..transfer import Channel

            channel = stack.enter_context(Channel(comm))
            if channel.rank:
                make_actor = partial(_actor, config, net, channel.rank, ranks)
                with interruptible():
                    serve(channel, make_actor, Clock(f"actor {channel.rank}", gate))
                return None
            remote = RemoteActors(channel, actor_timeout)

        clock.in_time()  # before anything is put on the device
        with interruptible():
            where = stack.enter_context(nets.on_device(device))
            trainer = _open(folder, config, net, where, clock, ranks - 1, stack)
        if trainer.config.epochs is not None:
            budgets.setdefault("epochs", trainer.config.epochs)
        reporter = _Reporter(trainer.state["counts"], progress, on_epoch)
        with interruptible() as interrupts:
            try:
                with interruptible():
                    if remote:
                        remote.send(trainer.config._stored())
                    reason = trainer.train(remote, partial(_spent, budgets), reporter)
            except OutOfTime:
                reason = "time_limit"
            except KeyboardInterrupt:
                reason = "interrupted"
            finally:
                interrupts.saving = True
                trainer.finish()
            game = trainer.config.game
            result = Run(folder, game=game if isinstance(game, type) else None, net=net)
            result.trace, result.stop_reason = clock.trace, reason
            if reason == "interrupted":
                print(f"interrupted: saved up to epoch {trainer.state['epoch']}", file=sys.stderr)
                interrupts.forget()
        if remote:
            remote.dismiss(clock.in_time)
    return result


def _spent(budgets: dict[str, Any], state: dict[str, Any]) -> str | None:
    used = state["counts"] | {"epochs": state["epoch"]}
    return next((name for name, most in budgets.items() if used[name] >= most), None)


def _actor(own: Any, net: NetSource, rank: int, ranks: int, stored: dict[str, Any]) -> Actor:
    """The learner's settings count. Only a game's class is each rank's own."""
    if isinstance(own, Config) and isinstance(own.game, type):
        stored = stored | {"game": own.game}
    config = Config().changed(stored)
    game = make_game(config.game, config.game_args, config.observers)
    return Actor(config, Stable(game, net, nets.CPU), rank - 1, ranks - 1)


def _open(
    folder: Path,
    given: Config | str | os.PathLike[str] | None,
    net: NetSource,
    device: torch.device,
    clock: Clock,
    actors: int,
    stack: ExitStack,
) -> Trainer:
    stored = Run(folder).config if (folder / run.SETTINGS).exists() else None
    if isinstance(given, str | os.PathLike):
        given = read_config(given)
    if not isinstance(given, Config | None):
        raise ValueError(f"config must be a Config or a file, not {type(given).__name__}")
    config = given or stored or Config()
    if given is None and str(config.game).startswith("<class "):
        raise ValueError(f"{folder}: its game is {config.game}, so pass its Config again")
    game = make_game(config.game, config.game_args, config.observers)
    config = _with_full_paths(config._completed(game.defaults))
    if actors > (config.games_per_epoch or 0):
        raise ValueError(f"games_per_epoch must be at least the number of actors, {actors}")
    trainer = Trainer(folder, config, Stable(game, net, device), net, clock)

    def begun() -> bool:  # a kill can come between the settings and the first checkpoint
        return (folder / run.SETTINGS).exists() and (folder / run.CHECKPOINT).exists()

    found = None
    if not begun():
        config._stored()
        run.refuse_to_overwrite(folder, config.first_epoch)
        found = trainer.prepare()
    stack.enter_context(run.sole_use(folder))
    if found is not None and not begun():
        trainer.create(found)
    else:
        before = Run(folder)
        _refuse_changes(folder, before.config._stored(), config._stored())
        trainer.resume()
        if before.config._stored() != config._stored():
            run.write_settings(folder, config, before.warm_start)
    return trainer


def _with_full_paths(config: Config) -> Config:
    """So that the run resumes from any working folder."""

    def full(name: Any) -> Any:
        is_file = isinstance(name, str) and is_file_name(name)
        return os.path.abspath(os.path.expanduser(name)) if is_file else name

    changes = {name: full(getattr(config, name)) for name in ("game", "warm_start")}
    for name in "opponents", "eval_opponents":
        changes[name] = [full(opponent) for opponent in getattr(config, name)]
    return config.changed(changes)


def _refuse_changes(folder: Path, old: dict[str, Any], new: dict[str, Any]) -> None:
    changed = [name for name in new if new[name] != old[name] and name not in _MAY_CHANGE]
    if changed:
        listed = ", ".join(f"{name} is {old[name]!r}, not {new[name]!r}" for name in changed)
        raise ValueError(
            f"{folder}: holds a run whose {listed}. To change that, start a run in another "
            "folder with this one's models/latest.pth as its warm start"
        )


class _Reporter:
    def __init__(
        self, counts: dict[str, Any], show: bool, then: Callable[[dict[str, Any]], object] | None
    ) -> None:
        self._last, self._show, self._then = counts, show, then
        self._shown_at = -float("inf")
        self._scores = ""

    def __call__(self, row: dict[str, Any], scores: dict[str, Score]) -> None:
        if scores:
            self._scores = "".join(f"  {printable(name)} {one}" for name, one in scores.items())
        if self._show and now() - self._shown_at > _REPORT_SECONDS:
            rate = (row["steps"] - self._last["steps"]) / (row["seconds"] - self._last["seconds"])
            where = f"epoch {row['epoch']:>5}  {row['seconds']:6.0f} s  {rate:8,.0f} steps/s"
            print(where + self._scores, flush=True)
            self._last, self._shown_at, self._scores = row, now(), ""
        if self._then:
            self._then(row)
