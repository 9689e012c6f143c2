"""What importing and installing the package gives."""

import graphlib
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parent.parent


def test_importing_loads_no_back_end(run_python):
    topics = "anneal, cli, compute, dropout, lab, pause, plots, selfplay, shogi, transfer"
    code = f"import sys; from research_lib import {topics}; print(*sys.modules)"
    loaded = set(run_python(code).stdout.split())
    assert "research_lib.anneal" in loaded
    assert not loaded & {"pyopencl", "cupy", "mpi4py", "torch", "matplotlib", "dimod", "networkx"}
    assert not loaded & {"numba", "cshogi", "ipyparallel"}


def test_no_module_imports_itself_by_way_of_others(need_module):
    """import-linter compares siblings, so it misses a cycle through a package's __init__."""
    graph = need_module("grimp").build_graph("research_lib", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert "research_lib.pause.gate" in graphlib.TopologicalSorter(imports).static_order()


def test_a_missing_extra_is_named(run_python):
    code = """
        from research_lib import anneal, plots
        figures = lambda: plots.axes("x", "y"), lambda: plots.utilisation(0)
        for use in lambda: anneal.Sampler, *figures:
            try:
                use()
            except ImportError as error:
                print(error)
    """
    out = run_python(code, hidden=["dimod", "matplotlib"]).stdout
    assert ".[dimod]" in out
    assert out.count(".[plots]") == 2


def test_the_wheel_holds_the_kernels_and_solves_on_its_own(opencl, run_python, wheel):
    held = {path.relative_to(wheel) for path in wheel.glob("research_lib/**/*.*")}
    files = [path.relative_to(ROOT) for path in ROOT.glob("research_lib/**/*.*")]
    wanted = {path for path in files if not {"tests", "__pycache__"} & {*path.parts}}
    assert [path for path in wanted if path.suffix == ".cl"]
    assert wanted < held
    assert not [path for path in held if "tests" in path.parts]
    assert [path.name for path in wheel.iterdir() if not path.suffix] == ["research_lib"]
    code = f"""
        sys.path.insert(0, {str(wheel)!r})
        from research_lib import anneal
        assert anneal.__file__.startswith(sys.path[0])
        print(anneal.solve(anneal.qubo([[1, -3], [0, 1]]), sweeps=20, device="opencl").value)
    """
    assert run_python(code).stdout == "-1.0\n"


@pytest.mark.parametrize(
    ("system", "machine", "left_out"),
    [
        ("linux", "x86_64", ""),
        ("linux", "aarch64", "pocl"),
        ("win32", "AMD64", "pocl mpich"),
        ("darwin", "arm64", "pocl cupy nvidia"),
        ("darwin", "x86_64", "pocl cupy nvidia torch"),
    ],
)
def test_extras_leave_out_what_has_no_wheel(system, machine, left_out):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    wanted = [
        Requirement(line) for extra in project["optional-dependencies"].values() for line in extra
    ]
    platform = {"sys_platform": system, "platform_machine": machine, "python_version": "3.13"}
    kept = [each for each in wanted if not each.marker or each.marker.evaluate(platform)]
    missing = {each.name for each in wanted} - {each.name for each in kept}
    assert {name.partition("-")[0] for name in missing} == set(left_out.split())
    assert not [each for each in kept if each.name == "pyopencl" and each.extras]
