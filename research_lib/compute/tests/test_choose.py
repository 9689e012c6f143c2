"""Which device is chosen, and which are left alone, with several GPUs or after a fork."""

from textwrap import dedent

import pytest

START = """
import os, traceback, warnings
import numpy as np, pytest
from research_lib import compute
from research_lib.compute.choose import device_for_rank, first_with_room
from research_lib.compute.tests.fakes import *

def in_a_fork(work):
    if os.fork() == 0:
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.wait()[1] == 0

def refused(use):
    with pytest.raises(compute.DeviceUnavailableError, match="spawn"):
        use()
"""


@pytest.fixture
def run(run_python):
    return lambda code, hidden=("cupy",): run_python(START + dedent(code), hidden)


def test_working_on_one_card_opens_no_other(run):
    run("""
        from concurrent.futures import ThreadPoolExecutor
        opened = install_cupy(80, 80, 80)
        assert len(compute.list_devices("cuda")) == 3
        device, values = compute.get_device("cuda:1"), np.arange(5)
        assert not opened

        def work():
            compute.check_device(device)
            first, second, out = device.upload(values), device.empty(5, int), np.zeros(5, int)
            device.write(2 * values, first)
            device.copy(first, second)
            device.read(second, out)
            device.synchronize()
            assert out.tolist() == device.download(second).tolist() == [0, 2, 4, 6, 8]

        work()
        ThreadPoolExecutor().submit(work).result()
        assert opened == {1}
    """)


def test_a_thread_goes_back_to_a_card_that_is_in_use(run):
    run("""
        from concurrent.futures import ThreadPoolExecutor
        install_cupy(80, 80, 80)
        import cupy

        def card_after_work():
            compute.check_device(compute.get_device("cuda:1"))
            return cupy.cuda.runtime.getDevice()

        for card in 2, 0:
            cupy.cuda.runtime.setDevice(card)
            assert card_after_work() == card
        assert ThreadPoolExecutor().submit(card_after_work).result() == 0
    """)


def test_ranks_take_equally_good_cards_in_turn(run):
    run("""
        opened = install_cupy(80, 76, 8, 80)
        assert device_for_rank("auto", 2).name == "cuda:3"
        assert opened == {3}
        for name in "auto", "CUDA":
            assert [device_for_rank(name, k).name[-1] for k in range(5)] == list("01301")
        for fixed in "cuda:2", "numpy", compute.get_device("cuda"):
            assert device_for_rank(fixed, 1) is compute.get_device(fixed)
    """)


def test_auto_gives_no_rank_a_broken_card(run):
    run("""
        install_cupy(80, 80, 80, broken=[1])
        assert [device_for_rank("auto", k).name[-1] for k in range(3)] == list("022")
    """)


@pytest.mark.parametrize("unified", [True, None])
def test_cards_come_before_built_in_gpus_and_units_are_weighed_by_vendor(run, unified):
    run(f"""
        opened = install_pyopencl(
            [Handle("CPU", INTEL, 256, True, is_gpu=False), Handle("Iris", INTEL, 96, {unified})],
            [],
            [Handle("Arc", INTEL, 128), Handle("APU", AMD, 20, True), Handle("Radeon", AMD, 8)],
            [Handle("GeForce", NVIDIA, 28)],
        )
        order = [device.model for device in compute.list_devices("opencl")]
        assert order == ["GeForce", "Arc", "Radeon", "APU", "Iris", "CPU"]
        assert compute.get_device().model == "GeForce"
        assert opened == ["GeForce"]
    """)


def test_ranks_avoid_built_in_gpus_and_a_second_driver_for_the_same_card(run):
    run("""
        opened = install_pyopencl(
            [Handle("first", AMD, 30), Handle("APU", AMD, 20, True), Handle("second", AMD, 30)],
            [Handle("first, through Mesa", AMD, 30)],
        )
        assert device_for_rank("auto", 1).model == "second"
        assert opened == ["second"]
        assert [device_for_rank("opencl", k).model for k in range(4)] == ["first", "second"] * 2
    """)


def test_only_auto_moves_on_from_a_device_with_no_room(run, opencl):
    run("""
        install_cupy(80)
        def load(device, too_small=("cuda",)):
            if device.name.startswith(too_small):
                raise MemoryError("full")
            return device.name
        with pytest.warns(UserWarning, match="Using opencl:0.*cuda:0.*full"):
            assert first_with_room("auto", load) == (compute.get_device("opencl"), "opencl:0")
        with pytest.warns(UserWarning, match="no room"):
            assert first_with_room("auto", lambda d: load(d, ("cuda", "opencl")))[1] == "numpy"
        for device, too_small in ("cuda", "cuda"), (compute.get_device(), "cuda"), ("auto", ""):
            with pytest.raises(MemoryError), warnings.catch_warnings(action="ignore"):
                first_with_room(device, lambda d: load(d, too_small))
    """)


def test_a_fork_after_opencl_gets_errors_or_numpy_and_does_not_hang(run, opencl):
    run("""
        device = compute.get_device()
        array = device.upload(np.arange(4))

        def child():
            for wanted in "opencl", "opencl:0", "cuda", device:
                refused(lambda: compute.get_device(wanted))
                refused(lambda: device_for_rank(wanted, 1))
            refused(lambda: compute.philox([[0, 0, 0, 0]], 0, device))
            refused(lambda: device.download(array))
            with pytest.warns(UserWarning, match="spawn"):
                assert compute.get_device().name == device_for_rank("auto", 1).name == "numpy"

        in_a_fork(child)
        in_a_fork(lambda: in_a_fork(child))
        compute.check_device(compute.get_device("opencl"))
    """)


def test_a_fork_after_cuda_is_refused_it(run):
    run("""
        install_cupy(80)
        device = compute.get_device()

        def child():
            refused(lambda: compute.get_device("cuda"))
            refused(lambda: device.empty(1, int))
            assert compute.get_device().name == "numpy"

        in_a_fork(child)
    """)


def test_a_fork_before_any_driver_has_started_may_use_one(run, opencl):
    run("""
        with pytest.raises(compute.DeviceUnavailableError, match="CuPy"):
            compute.get_device("cuda")

        def child():
            assert compute.get_device().name == "opencl:0"

        in_a_fork(child)
    """)
