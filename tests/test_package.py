"""What importing and installing the package gives."""

import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_importing_loads_no_back_end(run_python):
    topics = "anneal, cli, compute, dropout, pause, plots, selfplay, shogi, transfer"
    code = f"import sys; from research_lib import {topics}; print(*sys.modules)"
    loaded = set(run_python(code).stdout.split())
    assert "research_lib.anneal" in loaded
    assert not loaded & {"pyopencl", "cupy", "mpi4py", "torch", "matplotlib", "dimod", "networkx"}
    assert not loaded & {"numba", "cshogi", "ipyparallel"}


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


def test_the_wheel_holds_the_kernels_and_solves_on_its_own(opencl, run_python, tmp_path):
    build = [sys.executable, "-m", "build", "--no-isolation", "--wheel", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        kernels = {str(p.relative_to(ROOT)) for p in ROOT.glob("research_lib/*/kernels/*")}
        assert kernels < set(wheel.namelist())
        assert not [name for name in wheel.namelist() if "/tests/" in name]
    code = f"""
        sys.path.insert(0, {str(tmp_path / "site")!r})
        from research_lib import anneal
        assert anneal.__file__.startswith(sys.path[0])
        print(anneal.solve(anneal.qubo([[1, -3], [0, 1]]), sweeps=20, device="opencl").value)
    """
    assert run_python(code).stdout == "-1.0\n"
