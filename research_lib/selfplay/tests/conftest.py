import importlib.util
import os

import pytest

_LACKING = [
    name for name in ("torch", "numba", "yaml", "choix") if importlib.util.find_spec(name) is None
]
# In CI they are collected anyway, and fail.
collect_ignore_glob = ["test_*.py"] if _LACKING and not os.environ.get("CI") else []


@pytest.fixture(autouse=True)
def one_thread():
    """On a loaded machine, torch's threads spend their time waiting for each other."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def kaggle(need_module):
    return need_module("kaggle_environments")


@pytest.fixture
def interpreter(need_module):
    return need_module("kaggle_environments.envs.hungry_geese.hungry_geese")


@pytest.fixture
def spiel(need_module):
    return need_module("pyspiel")


@pytest.fixture
def exploitability(need_module):
    module = need_module("open_spiel.python.algorithms.exploitability")
    return lambda policy: module.exploitability(policy.game, policy)
