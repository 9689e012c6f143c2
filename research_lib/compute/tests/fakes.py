"""Stand-ins for CuPy and pyopencl on a host with several GPUs, which record the contexts made.

They replace the real modules, so each is for a fresh interpreter.
"""

import sys
import threading
from types import SimpleNamespace

import numpy as np

from research_lib import compute
from research_lib.compute import choose, cuda

NVIDIA, AMD, INTEL = 0x10DE, 0x1002, 0x8086


def install_cupy(*multiprocessors, broken=()):
    """As in CUDA 12 and 13: each thread starts on card 0, and making a card current opens it.

    Returns the set of open cards. The one kernel that runs is `draw`, but not on `broken` cards.
    """
    opened, thread = set(), threading.local()

    def current():
        return getattr(thread, "card", 0)

    def set_device(card):
        thread.card = card
        opened.add(card)

    def work(*arrays):
        opened.add(current())
        assert all(array.device.id == current() for array in arrays)

    class Device:
        def __init__(self, card):
            self.id = card

        def __enter__(self):
            self.before = current()
            set_device(self.id)

        def __exit__(self, *error):
            set_device(self.before)

    class Array:
        def __init__(self, values):
            self.values, self.device = values, Device(current())
            work(self)

        def get(self, out=None):
            with self.device:
                return self.values.copy() if out is None else np.copyto(out, self.values)

        def set(self, values):
            with self.device:
                self.values[...] = values

    def copyto(target, source):
        work(target, source)
        target.values[...] = source.values

    def draw(grid, block, arguments):
        counters, key, _, out = arguments
        work(counters, out)
        out.values[...] = 0 if current() in broken else compute.philox(counters.values, int(key))

    def properties(card):
        sizes = {"maxThreadsPerBlock": 1024, "totalGlobalMem": 2**33}
        return {"name": b"Card", "multiProcessorCount": multiprocessors[card], **sizes}

    def primary_context_state(card, flags, active):
        active.contents.value = card.value in opened

    runtime = SimpleNamespace(
        getDeviceCount=lambda: len(multiprocessors),
        getDeviceProperties=properties,
        getDevice=current,
        setDevice=set_device,
    )
    stream = SimpleNamespace(synchronize=work)
    sys.modules["cupy"] = SimpleNamespace(
        cuda=SimpleNamespace(runtime=runtime, Device=Device, get_current_stream=lambda: stream),
        RawModule=lambda code: SimpleNamespace(compile=work, get_function=lambda _: work() or draw),
        empty=lambda shape, dtype: Array(np.empty(shape, dtype)),
        asarray=lambda values, blocking: Array(values.copy()),
        copyto=copyto,
    )
    cuda._driver = lambda: SimpleNamespace(
        cuDeviceGet=lambda card, index: setattr(card.contents, "value", index),
        cuDevicePrimaryCtxGetState=primary_context_state,
    )
    return opened


class OpenCLError(Exception):
    pass


class Handle:
    """`unified=None` is a driver that refuses that question, as OpenCL 2.0 lets it."""

    max_work_group_size, max_mem_alloc_size, global_mem_size, extensions = 256, 2**31, 2**33, ""

    def __init__(self, name, vendor_id, units, unified=False, is_gpu=True):
        self.name, self.vendor_id, self.max_compute_units = name, vendor_id, units
        self.type, self._unified = 4 if is_gpu else 2, unified

    @property
    def host_unified_memory(self):
        if self._unified is None:
            raise OpenCLError("clGetDeviceInfo failed: INVALID_VALUE")
        return self._unified


class Platform:
    def __init__(self, handles):
        self.get_devices = lambda: handles
        for handle in handles:
            handle.platform = self


def install_pyopencl(*platforms):
    """Each platform is a list of handles. Returns the names of those that get a context."""
    opened = []
    sys.modules["pyopencl.array"] = SimpleNamespace()
    sys.modules["pyopencl"] = SimpleNamespace(
        Error=OpenCLError,
        device_type=SimpleNamespace(CPU=2, GPU=4),
        get_platforms=lambda: list(map(Platform, platforms)),
        Context=lambda handles: opened.extend(handle.name for handle in handles),
        CommandQueue=lambda context: object(),
    )
    choose.check_device = lambda device: device.queue  # no kernel can run
    return opened
