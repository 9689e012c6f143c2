import pytest

from research_lib._support import memory


@pytest.mark.parametrize(("resource", "used"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_a_ulimit_gives_a_refusal_before_memory_is_taken(run_python, resource, used):
    run_python(f"""
        import resource, numpy, psutil, pytest
        from research_lib import anneal
        limit = psutil.Process().memory_info().{used} + 2**28
        resource.setrlimit(resource.{resource}, (limit, limit))
        with pytest.raises(ValueError, match="need 763 MiB of memory, and 2.. MiB is available"):
            anneal.qubo(numpy.broadcast_to(1.0, (10_000, 10_000)))
    """)


def test_the_tightest_limit_of_a_container_counts(tmp_path, monkeypatch):
    (tmp_path / "own").write_text("0::/jobs/seven\n")
    for group, limit in ("jobs", 5000), ("jobs/seven", "max"):
        (tmp_path / group).mkdir()
        (tmp_path / group / "memory.max").write_text(f"{limit}\n")
        (tmp_path / group / "memory.stat").write_text("anon 1000\nfile 3000\nshmem 200\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_CGROUP", tmp_path / "own")
    assert memory.available_memory() == 3800
