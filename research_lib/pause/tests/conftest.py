import pytest

from .helpers import Puppet


@pytest.fixture(autouse=True)
def lock_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("RESEARCH_LIB_PAUSE_DIR", str(tmp_path / "locks"))
    monkeypatch.delenv("RESEARCH_LIB_PAUSE_PARENTS", raising=False)
    return tmp_path / "locks"


@pytest.fixture
def ended_afterwards():
    started = []
    yield lambda talker: started.append(talker) or talker
    for talker in started:
        talker.kill()


@pytest.fixture
def puppet(ended_afterwards):
    return lambda *python, **options: ended_afterwards(Puppet(*python, **options))
