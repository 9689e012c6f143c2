"""Optional libraries are imported when first used, and a missing one names its extra."""

import importlib
import sys
from types import ModuleType

_ADVICE = {"mpi": ', or `".[mpich]"` if this machine has no MPI'}
if sys.version_info[:2] == (3, 12):
    _ADVICE["shogi"] = ", and then `pip install --no-deps cshogi`"


def how_to_install(extra: str) -> str:
    return f'run `pip install ".[{extra}]"` in the research_lib checkout{_ADVICE.get(extra, "")}'


def need(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except (ImportError, RuntimeError) as error:  # the latter: mpi4py finds no MPI library
        raise ImportError(
            f"{module} cannot be loaded ({error}): {how_to_install(extra)}"
        ) from error
