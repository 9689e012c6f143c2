"""Fixtures for every test. In CI a missing back end fails; elsewhere its tests skip."""

import importlib
import os
import shutil
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from research_lib import compute

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")
os.environ["MPLBACKEND"] = "agg"

ROOT = Path(__file__).parent
KERNEL_DEVICES = ["opencl", pytest.param("cuda", marks=pytest.mark.gpu)]


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def open_device(name):
    try:
        return compute.get_device(name)
    except compute.DeviceUnavailableError as error:
        (pytest.skip if name == "cuda" else missing)(str(error))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """One line in the summary for all the tests that lack a GPU, so that other skips stand out."""
    report = yield
    if report.skipped and item.get_closest_marker("gpu"):
        report.longrepr = __file__, 1, report.longrepr[2]
    return report


@pytest.fixture(autouse=True, scope="session")
def own_locks(tmp_path_factory):
    """A test run must not pause the user's real jobs, nor be paused by them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RESEARCH_LIB_PAUSE_DIR", str(tmp_path_factory.mktemp("locks")))
        yield


@pytest.fixture(autouse=True, scope="session")
def ctrl_c_arrives():
    """A shell's background job ignores Ctrl-C, and so would every process that a test starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=KERNEL_DEVICES)
def kernel_device(request):
    return open_device(request.param)


@pytest.fixture(params=["numpy", *KERNEL_DEVICES])
def device(request):
    return open_device(request.param)


@pytest.fixture
def opencl():
    return open_device("opencl")


@pytest.fixture
def need_module():
    def need(name):
        try:
            return importlib.import_module(name)
        except ImportError:
            missing(f"{name} is not installed")

    return need


@pytest.fixture
def need_program():
    def need(name):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        return shutil.which(name, path=path) or missing(f"{name} is not installed")

    return need


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """A folder in which the package's wheel is unpacked."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "build", "--no-isolation", "--wheel", "--outdir", folder, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    shutil.unpack_archive(next(folder.glob("*.whl")), folder / "site", "zip")
    return folder / "site"


@pytest.fixture
def public_data():
    folder = os.environ.get("RESEARCH_LIB_DATA")
    return Path(folder) if folder else missing("RESEARCH_LIB_DATA names no folder of public data")


@pytest.fixture
def run_python():
    """Runs code in a fresh interpreter, to which the `hidden` modules look not installed."""

    def run(code, hidden=(), launcher=(), **environment):
        hide = f"import sys; sys.modules.update(dict.fromkeys({list(hidden)}))\n"
        done = subprocess.run(
            [*launcher, sys.executable, "-c", hide + textwrap.dedent(code)],
            capture_output=True,
            text=True,
            cwd=ROOT,
            env=os.environ | {name: str(value) for name, value in environment.items()},
        )
        assert done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture
def run_ranks(need_program, tmp_path):
    """Runs code on real MPI ranks, with `comm` defined. An error on one rank ends them all."""
    launcher = need_program("mpiexec")

    def run(code, ranks=2, timeout=120, check=True, **environment):
        script = tmp_path / "ranks.py"
        start = f"from mpi4py import MPI\ncomm = MPI.COMM_WORLD\nassert comm.size == {ranks}\n"
        script.write_text(start + textwrap.dedent(code), encoding="utf-8")
        environment = {"MPIEXEC_TIMEOUT": timeout, "PYTHONPATH": ROOT} | environment
        done = subprocess.run(
            [launcher, "-n", str(ranks), sys.executable, "-m", "mpi4py", script],
            capture_output=True,
            text=True,
            cwd=tmp_path,
            env=os.environ | {name: str(value) for name, value in environment.items()},
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    return run


@pytest.fixture
def under_oclgrind(run_python, need_program):
    """Runs code on Oclgrind's simulated device. Returns its complaints, as it exits 0 anyway."""
    options = ["--data-races", "--uniform-writes"]
    launcher = [need_program("oclgrind"), *options]
    check = (
        "from research_lib import compute\nassert 'Oclgrind' in str(compute.get_device('opencl'))\n"
    )
    return lambda code: (
        run_python(check + textwrap.dedent(code), launcher=launcher, PYOPENCL_NO_CACHE=1).stderr
    )


@pytest.fixture
def compile_for_cuda(need_module):
    """Compiles to machine code with NVRTC, which needs no GPU."""
    need_module("cupy")
    nvrtc = need_module("cupy_backends.cuda.libs.nvrtc")

    def compile_source(source, report=False):
        """With `report`, it returns what the assembler says of registers instead."""
        program = nvrtc.createProgram(source, "kernel.cu", [], [])
        try:
            nvrtc.compileProgram(program, ["--gpu-architecture=sm_75", "--ptxas-options=-v"])
            return nvrtc.getProgramLog(program) if report else nvrtc.getCUBIN(program)
        except nvrtc.NVRTCError:
            raise AssertionError(nvrtc.getProgramLog(program)) from None
        finally:
            nvrtc.destroyProgram(program)

    return compile_source
