"""Run a PyTorch script as it is, and pause it between optimiser steps while anyone holds."""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

from ..pause import child, unmodified
from ..pause.flag_table import FlagTable, start_thread
from ..pause.gates import Gates
from . import _pause
from ._errors import complain

_SECONDS_BEFORE_WARNING = 60
_WHAT_CAN_PAUSE = (
    "only the steps of a torch.optim optimiser can pause, in Python 3.11+ without -I or -E"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--offload",
        action="store_true",
        help="move models and optimisers to main memory for a pause",
    )
    _pause.add_name_and_command(parser, "COMMAND")


def run(arguments: argparse.Namespace) -> int:
    names = _pause.names(arguments)
    return _pause.run_command(arguments, lambda command: _run(command, names, arguments.offload))


def _run(command: list[str], names: list[str], offload: bool) -> int:
    for name in names:
        FlagTable.of(name).check()
    # The script loads its model before its first step, and so before it can pause.
    with Gates(names, on_pause=lambda: complain("waiting for a hold to end before starting")):
        pass
    with tempfile.TemporaryDirectory() as folder:
        reached = Path(folder, "reached")
        path = [str(Path(unmodified.__file__).with_name("startup")), os.environ.get("PYTHONPATH")]
        variables = {
            unmodified.SETTINGS: json.dumps(
                {"names": names, "offload": offload, "reached": str(reached)}
            ),
            "PYTHONPATH": os.pathsep.join(filter(None, path)),
        }
        start_thread(lambda: _warn_if_slow(reached))
        status = child.run(command, variables=variables)
        if not reached.exists():
            complain(f"warning: the command never reached an optimiser step: {_WHAT_CAN_PAUSE}")
    return status


def _warn_if_slow(reached: Path) -> None:
    time.sleep(_SECONDS_BEFORE_WARNING)
    if reached.parent.exists() and not reached.exists():
        late = f"no optimiser step after {_SECONDS_BEFORE_WARNING} s, so it runs through holds"
        complain(f"warning: {late}: {_WHAT_CAN_PAUSE}")
