"""Train a game's agent by self-play, or resume the run in a folder."""

import argparse
import signal
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from .._support.interrupts import terminate_as_interrupt
from ._errors import complain, warnings_as_notes
from ._ranks import world

if TYPE_CHECKING:
    from ..selfplay import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("config", nargs="?", metavar="CONFIG", help="a YAML file of settings, ours or HandyRL's")
    add("--out", required=True, metavar="DIR", help="the run's folder; a run that is there resumes")
    add(
        "--game",
        help="hungry_geese (default), connectx, openspiel:NAME, pettingzoo:MODULE, kaggle:NAME, "
        "or a module or .py file",
    )
    add("--preset", help="article, plain or league")
    add("--seed", type=int, metavar="N", help="default 0")
    add("--warm-start", metavar="FILE", help="start from these weights")
    add(
        "--imitate",
        nargs="+",
        action="extend",
        metavar="REPLAY",
        help="first learn from Kaggle replays or folders",
    )
    add("--time-limit", type=float, metavar="S", help="seconds for this call, pauses not counted")
    add("--epochs", type=int, metavar="N", help="stop when the run has reached this epoch")
    add("--steps", type=int, metavar="N", help="stop when the run has played this many steps")
    add("--device", default="auto", help="auto (default), cpu, cuda, cuda:1, ...")
    add("--threads", type=int, metavar="N", help="torch's threads (default: all, or 1 under MPI)")
    add("--gate", action="append", metavar="NAME", help="pause while it is held; can be repeated")


def run(arguments: argparse.Namespace) -> int:
    from .. import selfplay
    from .._support.text import printable

    comm = world()
    leads = comm is None or comm.rank == 0
    if not leads:  # an actor that left at Ctrl-C would end the job before the learner has saved
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    with warnings_as_notes(shown=leads):
        names = "time_limit", "epochs", "steps", "device", "threads", "gate"
        options = {name: getattr(arguments, name) for name in names}
        try:
            with terminate_as_interrupt() if leads else nullcontext():
                config = _config(arguments) if leads else None
                result = selfplay.train(config, arguments.out, comm=comm, **options)
        except (Exception, KeyboardInterrupt) as error:
            if comm is None:
                raise
            if isinstance(error, Exception):
                complain(error)
            # The other ranks may never reach their exit.
            comm.Abort(1 if isinstance(error, Exception) else 130)
            return 1
    if result is None:
        return 0
    folder = printable(arguments.out)
    print(f"stopped at epoch {result.epoch} ({result.stop_reason}), saved in {folder}")
    if result.stop_reason == "interrupted":
        return 130
    if games := result.config.eval_games:
        with warnings_as_notes():
            scores = selfplay.evaluate(result, player="mixture", games=games)
        for name, score in scores.items():
            print(f"score against {printable(name)}: {score} in {score.games} games")
    return 0


def _config(arguments: argparse.Namespace) -> "Config":
    from .. import selfplay
    from ..selfplay.config.settings import preset_settings

    folder = Path(arguments.out).expanduser()
    if arguments.config is not None:
        config = selfplay.read_config(arguments.config)
    else:
        config = (
            selfplay.Run(folder).config if (folder / "run.json").exists() else selfplay.Config()
        )
    changes = {} if arguments.preset is None else preset_settings(arguments.preset)
    for name in "game", "seed", "warm_start":
        if getattr(arguments, name) is not None:
            changes[name] = getattr(arguments, name)
    config = config.changed(changes)
    if arguments.imitate:
        start = folder.absolute() / "imitation.pth"
        if config.warm_start not in (None, str(start)):
            raise ValueError("--imitate makes the warm start, so no other can be given")
        if start.exists():
            print(f"note: {start.name} is there already, so the replays are not read")
        elif (folder / "run.json").exists():
            raise ValueError(f"{folder}: holds a run already, and --imitate is for a new one")
        else:
            options = {name: getattr(arguments, name) for name in ("device", "threads", "gate")}
            options |= {"game": str(config.game), "seed": config.seed}
            # Ctrl-C keeps half-trained weights, which the next call must not take for the start.
            unfinished = start.with_name("imitation-unfinished.pth")
            if unfinished.exists():
                unfinished.unlink()
            report = selfplay.imitate(arguments.imitate, unfinished, **options)
            unfinished.rename(start)
            print(f"imitated {report['moves']:,} moves of {report['games']:,} games")
        config = config.changed({"warm_start": start})
    return config
