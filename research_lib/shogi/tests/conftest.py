import importlib.util

import numpy as np
import pytest

from research_lib import shogi

from .samples import OWN_GAMES


@pytest.fixture(autouse=True)
def back_ends(need_module):
    need_module("cshogi")
    need_module("numba")


@pytest.fixture(scope="package")
def own_games():
    if not importlib.util.find_spec("cshogi"):
        return []  # `back_ends` reports it
    return shogi.read(OWN_GAMES)


@pytest.fixture(scope="package")
def random_tables():
    """Unlike learned ones, these have no symmetry for a wrong index to hide behind."""
    block = np.random.default_rng(0).integers(-60, 61, 1_000_003, dtype=np.int16)
    return shogi.Tables(np.resize(block, (81, 81, 1476)), np.resize(block[::-1], (81, 1_090_026)))


@pytest.fixture
def read(tmp_path):
    def read(content, name="record.txt", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return shogi.read(tmp_path / name, **options)

    return read
