import pytest

from research_lib import anneal


@pytest.fixture
def read(tmp_path):
    """Reads a problem from a file of this name and content."""

    def read(name, data, **options):
        path = tmp_path / name
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return anneal.read(path, **options)

    return read
