"""What `research-lib run` does inside a script: a wait after each step of a PyTorch optimiser.

Every Python that the command starts loads this at start-up, through startup/sitecustomize.py.
"""

import json
import os
import sys
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from typing import Any

from .gates import Gates

SETTINGS = "RESEARCH_LIB_PAUSE_RUN"  # JSON: the names, whether to offload, and a file to create


def install() -> None:
    if SETTINGS in os.environ:
        sys.meta_path.insert(0, _AfterImportOfTorch())


class _AfterImportOfTorch:
    """Importing PyTorch now would slow every helper process, and come before the script has set
    variables such as CUDA_VISIBLE_DEVICES and OMP_NUM_THREADS."""

    def __init__(self) -> None:
        self._settings, self._is_looking = json.loads(os.environ[SETTINGS]), False

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name != "torch.optim" or self._is_looking:
            return None
        self._is_looking = True
        try:
            spec: Any = find_spec(name)
        finally:
            self._is_looking = False
        if spec:
            execute = spec.loader.exec_module

            def execute_and_hook(module: Any) -> None:
                execute(module)
                optimizers = sys.modules["torch.optim.optimizer"]
                optimizers.register_optimizer_step_post_hook(_Hook(**self._settings).after_step)

            spec.loader.exec_module = execute_and_hook
        return spec


class _Hook:
    def __init__(self, names: list[str], offload: bool, reached: str) -> None:
        self._names, self._offload, self._reached = names, offload, reached
        self._gates: Gates | None = None
        self._outside_graphs: Any = None

    def after_step(self, *_: object) -> None:
        if self._outside_graphs is None:  # a compiled step would trace into the gates
            self._outside_graphs = sys.modules["torch"].compiler.disable(self._wait)
        self._outside_graphs()

    def _wait(self) -> None:
        from . import offload

        if self._gates is None:
            things = offload.everything_in_this_process if self._offload else list
            self._gates = Gates(self._names, **offload.callbacks(things))
            with suppress(OSError), open(self._reached, "w"):  # the command may have ended by now
                pass
        if not offload.is_capturing():
            self._gates.wait()
