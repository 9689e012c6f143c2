"""The advice on what to install, for machines other than this one."""

import platform
import sys
from types import SimpleNamespace

import pytest

from research_lib import compute
from research_lib._support import extras
from research_lib.cli import doctor, main


def write_nvidia_smi(folder, header, capabilities="8.6"):
    path = folder / "nvidia-smi"
    path.write_text(f'#!/bin/sh\n[ $# = 0 ] && echo "{header}" || printf "%s\\n" {capabilities}\n')
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("header", "capabilities", "expected"),
    [
        ("| NVIDIA-SMI 550.54  Driver Version: 550.54  CUDA Version: 12.4 |", "8.6", 12),
        ("| NVIDIA-SMI 580.65  Driver Version: 580.65  CUDA Version: 13.0 |", "7.5 12.0", 13),
        ("| NVIDIA-SMI 580.65  Driver Version: 580.65  CUDA Version: 13.0 |", "8.6 6.1", 12),
        ("| NVIDIA-SMI 610.43  KMD Version: 610.43  CUDA UMD Version: 13.3 |", "N/A", 13),
        ("| NVIDIA-SMI 550.54  Driver Version: 550.54  CUDA Version: N/A |", "8.6", 0),
        (None, None, 0),
    ],
)
def test_the_drivers_cuda(tmp_path, monkeypatch, header, capabilities, expected):
    if header:
        write_nvidia_smi(tmp_path, header, capabilities)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert extras.cuda_of_driver() == expected


@pytest.fixture
def report(tmp_path, monkeypatch, capsys):
    """Runs `doctor` with these versions of CUDA and packages of CuPy. Returns its lines by name."""

    def run(torch, driver, *cupys):
        if driver:
            write_nvidia_smi(tmp_path, f"CUDA Version: {driver}")
        monkeypatch.setenv("PATH", str(tmp_path))
        fake_torch = SimpleNamespace(version=SimpleNamespace(cuda=torch))
        monkeypatch.setitem(sys.modules, "torch", fake_torch)
        monkeypatch.setattr(doctor, "_mpi", list)
        monkeypatch.setattr(doctor, "_packages", list)
        metadata = SimpleNamespace(distributions=lambda name: [name in cupys], version=lambda _: 14)
        monkeypatch.setattr(doctor, "metadata", metadata)

        def no_library(back_end):
            raise compute.DeviceUnavailableError(back_end) from ImportError()

        monkeypatch.setattr(compute, "list_devices", no_library)
        assert main(["doctor"]) == 0
        return dict(line.split(None, 1) for line in capsys.readouterr().out.splitlines() if line)

    return run


@pytest.mark.parametrize(
    ("torch", "driver", "extra"),
    [
        ("13.0", "13.1", "cuda13"),
        ("13.0", None, "cuda13"),
        ("12.8", "13.1", "cuda"),
        (None, "13.1", "cuda13"),
        (None, "12.4", "cuda"),
        (None, None, "cuda"),
    ],
)
def test_the_extra_that_fits(report, torch, driver, extra):
    lines = report(torch, driver)
    assert f'".[{extra}]"' in lines["cuda"]
    assert not lines.keys() & {"cupy", "driver"}


@pytest.mark.parametrize(
    ("torch", "driver", "cupys", "extra"),
    [
        ("13.0", "13.0", "cupy-cuda12x cupy-cuda13x", "cuda13"),
        (None, None, "cupy cupy-cuda12x", "cuda"),
        ("13.0", "13.0", "cupy-cuda12x", "cuda13"),
        ("12.8", "13.0", "cupy-cuda13x", "cuda"),
        (None, "12.4", "cupy-cuda13x", "cuda"),
    ],
)
def test_a_cupy_that_does_not_fit_is_a_fault(report, torch, driver, cupys, extra):
    line = report(torch, driver, *cupys.split())["cupy"]
    assert line.startswith("fault")
    assert f'`pip uninstall {cupys}`, then run `pip install ".[{extra}]"`' in line


@pytest.mark.parametrize(("torch", "cupy"), [(None, "cupy-cuda12x"), ("13.0", "cupy")])
def test_an_older_cuda_or_a_build_from_source_is_no_fault(report, torch, cupy):
    assert report(torch, "13.0", cupy)["cupy"].startswith("ok")


def test_a_driver_too_old_for_pytorch_is_named(report):
    assert "update the driver" in report("13.0", "12.4", "cupy-cuda13x")["driver"]


@pytest.mark.parametrize(
    ("system", "machine", "extra", "ending"),
    [
        ("linux", "x86_64", "pocl", "checkout"),
        ("linux", "aarch64", "pocl", "pocl-opencl-icd`)"),
        ("darwin", "arm64", "pocl", "pyopencl pocl`"),
        ("win32", "AMD64", "pocl", "intel-opencl-rt`"),
        ("win32", "AMD64", "mpich", "impi-rt` if this machine has no MPI"),
        ("darwin", "x86_64", "selfplay", "pytorch`"),
        ("darwin", "arm64", "selfplay", "checkout"),
    ],
)
def test_advice_names_what_an_extra_cannot_bring(monkeypatch, system, machine, extra, ending):
    monkeypatch.setattr(extras, "sys", SimpleNamespace(platform=system))
    monkeypatch.setattr(platform, "machine", lambda: machine)
    assert extras.how_to_install(extra).endswith(ending)
