"""`research-lib run`, on scripts that know nothing of this project."""

import os
import signal
import subprocess
import sys
import time

import pytest
from test_pause_commands import CLI, REPORT_SIGNALS

from research_lib import pause
from research_lib.pause.tests.conftest import ended_afterwards, lock_folder
from research_lib.pause.tests.helpers import A_MOMENT, NAME, ROOT, Talker, states, until

__all__ = ["ended_afterwards", "lock_folder"]

RUN = [*CLI, "run", "--name", NAME, "--name", "other"]
# It trains until a file appears. Then it trains again as far, in one go, and compares the weights.
SCRIPT = """
import datetime, multiprocessing, os, pathlib, sys, time
import torch

folder = pathlib.Path(__file__).parent

def train(steps=None):
    torch.manual_seed(0)
    net = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Dropout(), torch.nn.BatchNorm1d(8))
    if ranks := torch.distributed.is_initialized():
        net = torch.nn.parallel.DistributedDataParallel(net)
    optimizer, step = torch.optim.Adam(net.parameters()), 0
    while step != steps:
        net(torch.randn(5, 4)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        step += 1
        if steps is None:
            with open(folder / f"steps{os.environ.get('RANK', 0)}", "a") as file:
                file.write(".")
            stop = torch.tensor(int((folder / "stop").exists()))
            if ranks:
                torch.distributed.all_reduce(stop)
            steps = step if stop else None
    return net.state_dict(), step

def main():
    if "RANK" in os.environ:
        torch.distributed.init_process_group("gloo")
        torch.distributed.barrier()
        short = datetime.timedelta(seconds=2)
        torch.distributed.distributed_c10d._set_pg_timeout(short)
    paused, steps = train()
    torch.testing.assert_close(paused, train(steps)[0], atol=0, rtol=0)
    print("identical", flush=True)

if __name__ == "__main__":
    if sys.argv[1:]:
        child = multiprocessing.get_context(sys.argv[1]).Process(target=main)
        child.start()
        child.join()
    else:
        main()
"""


@pytest.fixture
def script(tmp_path, need_module):
    need_module("torch")
    (tmp_path / "train.py").write_text(SCRIPT)
    return tmp_path / "train.py"


def pause_now_and_then(script, command, ranks, seconds):
    def steps():
        files = [script.with_name(f"steps{rank}") for rank in range(ranks)]
        return [file.stat().st_size if file.exists() else 0 for file in files]

    before = [0]
    for name, length in zip([NAME, "other"] * 5, seconds, strict=False):
        until(lambda: min(steps()) > before[0] + 2)  # noqa: B023
        with pause.hold(name):
            before = steps()
            assert states(name) == ["holding", *["paused"] * ranks]
            time.sleep(length)
            assert steps() == before == before[:1] * ranks
    script.with_name("stop").touch()
    assert "identical" in command.line()
    assert command.process.wait() == 0


@pytest.mark.parametrize("child", [[], ["spawn"]], ids=["itself", "its child"])
def test_a_script_pauses_and_ends_with_the_same_weights(script, ended_afterwards, child):
    command = ended_afterwards(Talker([*RUN, "--offload", "--", sys.executable, script, *child]))
    pause_now_and_then(script, command, 1, [A_MOMENT] * 2)


@pytest.mark.slow
def test_ranks_of_torchrun_pause_at_one_step_for_longer_than_their_timeout(
    script, ended_afterwards
):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    command = ended_afterwards(Talker([*RUN, "--", *torchrun, "--local-addr=127.0.0.1", script]))
    pause_now_and_then(script, command, 2, [3, *[0.02] * 9])


def run_code(code, *python, **variables):
    command = [*RUN, "--", sys.executable, *python, "-c", code]
    environment = os.environ | variables
    return subprocess.run(command, capture_output=True, text=True, cwd=ROOT, env=environment)


def test_offload_finds_a_model_that_no_optimiser_holds(need_module):
    need_module("torch")
    code = """
import threading, torch
from research_lib import pause
from research_lib.pause import offload
offload._is_on_a_gpu = lambda tensor: True
frozen, optimizer = torch.nn.Linear(2, 2), torch.optim.SGD([torch.zeros(1)])
home = frozen.weight.data
optimizer.step()
def engine():
    with pause.hold("test"):
        print(frozen.weight.data_ptr() != home.data_ptr(), torch.equal(frozen.weight, home))
(thread := threading.Thread(target=engine)).start()
while thread.is_alive():
    optimizer.step()
"""
    command = [*RUN, "--offload", "--", sys.executable, "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert (done.stdout, done.stderr) == ("True True\n", "")


def test_a_script_without_a_step_is_told_of_and_keeps_its_status_and_its_own_start_up(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('mine')")
    code = "import sys, sitecustomize as s; print(s.__file__, 'torch' in sys.modules); sys.exit(7)"
    done = run_code(code, PYTHONPATH=str(tmp_path))
    assert done.returncode == 7
    assert done.stdout.splitlines() == ["mine", "mine", f"{tmp_path / 'sitecustomize.py'} False"]
    assert "never reached an optimiser step" in done.stderr


def test_it_starts_after_a_hold_and_passes_signals_on(ended_afterwards):
    with pause.hold("other"):
        command = ended_afterwards(Talker([*RUN, "--", sys.executable, "-c", REPORT_SIGNALS]))
        until(lambda: "paused" in states("other"))
        assert command.is_silent()
    child = int(command.line())
    command.process.send_signal(signal.SIGUSR1)
    assert command.line() == "SIGUSR1"
    os.kill(child, signal.SIGKILL)
    assert command.process.wait() == 128 + signal.SIGKILL
