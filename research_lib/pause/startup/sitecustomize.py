"""`research-lib run` puts this folder on PYTHONPATH, so that each Python runs this as it starts.

That Python may belong to another environment. `pause` needs only the standard library, so it is
loaded from beside this file.
"""

import importlib
import importlib.machinery
import importlib.util
import os
import sys


def _hook_optimisers(parent_folder: str) -> None:
    # One copy only: each would keep its own locks, and closing a file drops those of the other.
    spec = importlib.machinery.PathFinder.find_spec("research_lib", [parent_folder])
    if spec and spec.loader and "research_lib" not in sys.modules:
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])
    importlib.import_module("research_lib.pause.unmodified").install()


def _run_the_one_that_this_hides() -> None:
    spec = importlib.machinery.PathFinder.find_spec(__name__)
    if spec and spec.loader:
        sys.modules[__name__] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])


_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _here]
if sys.version_info >= (3, 11):  # noqa: UP036 (the script's Python may be older than ours)
    _hook_optimisers(os.path.normpath(os.path.join(_here, "..", "..", "..")))
_run_the_one_that_this_hides()
