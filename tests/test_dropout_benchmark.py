"""The dropout benchmark runs with whatever is installed, and refuses a wrong answer."""

import json

import pytest

RUN = """
    import runpy
    sys.path.insert(0, "benchmarks")
    sys.argv = ["dropout.py", *{arguments!r}, "--powers", "10"]
    {fault}
    try:
        runpy.run_path("benchmarks/dropout.py", run_name="__main__")
    except SystemExit as stop:
        print("exit:", stop.code)
"""


@pytest.mark.slow
def test_it_needs_neither_pytorch_nor_the_other_back_end(kernel_device, run_python, tmp_path):
    out, other = tmp_path / "out.json", "cupy" if "opencl" in kernel_device.name else "pyopencl"
    code = RUN.format(arguments=["--device", kernel_device.name, "--out", str(out)], fault="")
    assert run_python(code, hidden=["torch", other]).stdout.endswith("exit: 0\n")
    report = json.loads(out.read_text())
    assert {"copy", "stored mask", "plain Philox", "tuned"} <= set(report["ladder"][0]["GB/s"])
    assert set(report["host"][0]["GB/s"]) == {"ours", "NumPy"}
    assert "needs PyTorch" in report["module"][0]["not measured"]


def test_a_kernel_that_does_nothing_is_not_timed(opencl, run_python):
    fault = "from research_lib.dropout import launch; launch.drop = lambda *_, **__: None"
    code = RUN.format(arguments=["ladder", "--device", "opencl"], fault=fault)
    assert run_python(code).stdout.endswith("exit: plain Philox gave a wrong answer\n")
