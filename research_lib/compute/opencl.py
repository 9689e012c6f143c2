"""OpenCL devices, through pyopencl."""

import math
import mmap
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._support.extras import how_to_install
from . import forks
from .device import DeviceArray, DeviceUnavailableError, Kernel, NoRoomError
from .driver import DriverDevice, Extent
from .source import KERNELS

_REMEDY = (
    f"for CPUs, {how_to_install('pocl')}; "
    'for a GPU, install its OpenCL driver and run `pip install ".[opencl]"`'
)
_NVIDIA, _AMD, _INTEL = 0x10DE, 0x1002, 0x8086  # PCI vendor ids
# A "compute unit" is a whole multiprocessor to NVIDIA, and one vector engine to Intel.
_LANES_PER_UNIT = {_NVIDIA: 128, _AMD: 64, _INTEL: 8}
_TYPE_OF_SIZE = {1: "i8", 2: "i16", 4: "u32", 8: "u64"}
# Threads that start together must get one context, as two cannot share an array.
_FIRST_USE = threading.Lock()


def _discover() -> list["OpenCLDevice"]:
    """List the devices, the best first."""
    try:
        import pyopencl as cl
    except ImportError as error:
        raise DeviceUnavailableError(f"pyopencl cannot be imported ({error}): {_REMEDY}") from error
    try:
        platforms = cl.get_platforms()
    except cl.Error as error:
        raise DeviceUnavailableError(f"no OpenCL driver was found: {_REMEDY}") from error
    handles = [handle for platform in platforms for handle in platform.get_devices()]
    if not handles:
        raise DeviceUnavailableError(f"the OpenCL drivers offer no device: {_REMEDY}")
    handles.sort(key=lambda handle: (_tier(handle), _lanes(handle)), reverse=True)
    return [OpenCLDevice(f"opencl:{k}", handle) for k, handle in enumerate(handles)]


devices = forks.once_per_process("OpenCL", _discover)


def _tier(handle: Any) -> int:
    """2 for a GPU with memory of its own, 1 for a GPU built into the processor, else 0."""
    import pyopencl as cl

    if not handle.type & cl.device_type.GPU:
        return 0
    try:
        return 1 if handle.host_unified_memory else 2
    except cl.Error:  # OpenCL 2.0 deprecates the question
        return 1 if handle.vendor_id == _INTEL else 2


def _lanes(handle: Any) -> int:
    """Roughly how many numbers the device works on at once."""
    return handle.max_compute_units * _LANES_PER_UNIT.get(handle.vendor_id, 32)


def device_for(queue: Any) -> "OpenCLDevice":
    """Return a device that works in this queue, which may be one that the user made."""
    if queue is None:
        raise ValueError("this pyopencl array has no queue: pass array.with_queue(queue)")
    for device in devices():
        if device.uses(queue):
            return device
    return _in_foreign_queue(queue)


@lru_cache(maxsize=32)
def _in_foreign_queue(queue: Any) -> "OpenCLDevice":
    names = {device.handle: device.name for device in devices()}
    return OpenCLDevice(names.get(queue.device, "opencl"), queue.device, queue)


class _Borrowed(NamedTuple):
    """A buffer as a kernel's argument. It is far quicker to make than a pyopencl array."""

    data: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    size: int


class OpenCLDevice(DriverDevice):
    """`handle` is pyopencl's device. Without a `queue`, it makes its own at first use."""

    back_end = "OpenCL"

    def __init__(self, name: str, handle: Any, queue: Any = None) -> None:
        import pyopencl as cl
        import pyopencl.array

        super().__init__(name, handle.name.strip())
        self._cl = cl
        self.handle = handle
        self._launching = threading.Lock()
        self.is_gpu = bool(handle.type & pyopencl.device_type.GPU)
        self.compute_units = handle.max_compute_units
        # Drivers report more than a kernel with many registers can have; 256 is safe on all.
        self.max_group_size = min(handle.max_work_group_size, 256)
        self.max_array_bytes = handle.max_mem_alloc_size
        self.memory_bytes = handle.global_mem_size
        self.has_float64 = "cl_khr_fp64" in handle.extensions.split()
        self.family = handle.platform, _tier(handle)
        self._has_foreign_queue = queue is not None
        self._queue = queue

    def uses(self, queue: Any) -> bool:
        """Unlike a comparison with `self.queue`, this opens no context."""
        return self._queue is not None and self._queue == queue

    @property
    def queue(self) -> Any:
        forks.check(self.back_end)
        if self._queue is None:
            with _FIRST_USE:
                if self._queue is None:
                    self._queue = self._cl.CommandQueue(self._cl.Context([self.handle]))
        return self._queue

    def _compile(self, source: str, group_size: int) -> Callable[[str], Kernel]:
        cl, is_foreign = self._cl, self._has_foreign_queue
        # -w: PoCL warns about the calling convention of wide vectors, which are all inlined.
        # cache_dir: PoCL and NVIDIA keep their own caches. pyopencl's, which it tries for
        # other drivers, fails with a long warning in version 2026.1.
        program = cl.Program(self.queue.context, source).build(
            options=["-w"], devices=[self.handle], cache_dir=False
        )

        def find(name: str) -> Kernel:
            kernel = cl.Kernel(program, name)
            wrapped = (cl.array.Array, _Borrowed)
            types_known = False

            def launch(groups: int, /, *arguments: Any) -> None:
                nonlocal types_known
                queue = self.queue
                raw = [a.data if isinstance(a, wrapped) else a for a in arguments]
                # A user's queue may run out of order, so wait for the events of its arrays.
                arrays = [a for a in arguments if is_foreign and isinstance(a, cl.array.Array)]
                earlier = [event for array in arrays for event in array.events]
                sizes = (groups * group_size,), (group_size,)
                # An OpenCL kernel object stores its arguments, so threads must take turns.
                with self._launching:
                    if not types_known:
                        # Left to guess, pyopencl spends tens of microseconds on every scalar.
                        types = [a.dtype if isinstance(a, np.number) else None for a in arguments]
                        kernel.set_scalar_arg_dtypes(types)
                        types_known = True
                    done = kernel(queue, *sizes, *raw, wait_for=earlier)
                for array in arrays:
                    array.add_event(done)

            return launch

        return find

    def _check_fits(self, size: int) -> None:
        limit = self.max_array_bytes
        if size > limit:
            raise NoRoomError(f"{self} holds arrays of up to {limit:,} bytes, not {size:,}")

    def empty(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
        count = math.prod(shape) if isinstance(shape, tuple) else shape
        self._check_fits(count * np.dtype(dtype).itemsize)
        return self._cl.array.Array(self.queue, shape, dtype)

    def empty_like(self, array: DeviceArray) -> DeviceArray:
        self._check_fits(array.nbytes)
        return self._cl.array.Array(self.queue, array.shape, array.dtype, allocator=array.allocator)

    def upload(self, array: NDArray[Any]) -> DeviceArray:
        return self._wrap(array, self._cl.mem_flags.COPY_HOST_PTR)

    def argument(self, array: NDArray[Any]) -> DeviceArray:
        if self._has_foreign_queue or not array.size:
            return self.upload(array)
        self._check_fits(array.nbytes)
        flags, contiguous = self._cl.mem_flags.COPY_HOST_PTR, np.ascontiguousarray(array)
        data = self._cl.Buffer(self.queue.context, flags, hostbuf=contiguous)
        return _Borrowed(data, array.shape, array.dtype, array.size)

    def download(self, array: DeviceArray) -> NDArray[Any]:
        if not isinstance(array, _Borrowed):
            return super().download(array)
        self._cl.enqueue_copy(self.queue, host := np.empty(array.shape, array.dtype), array.data)
        return host

    def share(self, array: NDArray[Any]) -> DeviceArray:
        aligned = array.ctypes.data % (self.handle.mem_base_addr_align // 8) == 0
        if self.is_gpu or not aligned or not array.flags.c_contiguous:
            return self.upload(array)
        return self._wrap(array, self._cl.mem_flags.USE_HOST_PTR | self._cl.mem_flags.READ_ONLY)

    def _wrap(self, array: NDArray[Any], flags: int) -> DeviceArray:
        if array.size == 0:
            return self.empty(array.shape, array.dtype)
        self._check_fits(array.nbytes)
        data = self._cl.Buffer(self.queue.context, flags, hostbuf=np.ascontiguousarray(array))
        return self._cl.array.Array(self.queue, array.shape, array.dtype, data=data)

    def write(self, source: NDArray[Any], target: DeviceArray) -> None:
        self._cl.enqueue_copy(self.queue, target.data, source, wait_for=target.events)

    def read(self, source: DeviceArray, target: NDArray[Any]) -> None:
        self._cl.enqueue_copy(self.queue, target, source.data, wait_for=source.events)

    @contextmanager
    def borrow(
        self, out: NDArray[Any], inputs: Sequence[NDArray[Any]]
    ) -> Iterator[list[DeviceArray]]:
        """A CPU works in the arrays' own memory, and copies nothing."""
        if self.is_gpu or self._has_foreign_queue:
            with super().borrow(out, inputs) as copies:
                yield copies
            return
        flags = self._cl.mem_flags
        target = self._in_place(out, flags.READ_WRITE)
        sources = [target if a is out else self._in_place(a, flags.READ_ONLY) for a in inputs]
        try:
            yield [target, *sources]
            # A driver that has used the memory itself, as PoCL does, only waits here.
            self._cl.enqueue_copy(self.queue, out, target.data)
        finally:
            self.synchronize()  # even after Ctrl-C, no kernel may outlive the memory

    def in_place(self, array: NDArray[Any]) -> DeviceArray:
        """For a device that `shares_memory`: a kernel argument that is this page-aligned array."""
        return self._in_place(array, self._cl.mem_flags.READ_WRITE)

    @property
    def shares_memory(self) -> bool:
        """Whether kernels work in the host's arrays themselves. OpenCL lets a driver copy them."""
        if self.is_gpu:
            return False
        page = np.frombuffer(mmap.mmap(-1, mmap.PAGESIZE), np.uint8)
        self.download(buffer := self.in_place(page))
        page[0] = 1
        return bool(self.download(buffer)[0])

    def _in_place(self, array: NDArray[Any], access: int) -> _Borrowed:
        self._check_fits(array.nbytes)
        flags = access | self._cl.mem_flags.USE_HOST_PTR
        data = self._cl.Buffer(self.queue.context, flags, hostbuf=array)
        return _Borrowed(data, array.shape, array.dtype, array.size)

    def is_contiguous(self, array: DeviceArray) -> bool:
        return array.flags.c_contiguous and not array.offset

    def extent(self, array: DeviceArray) -> Extent:
        data = array.base_data
        if not isinstance(data, self._cl.MemoryObjectHolder):  # shared virtual memory
            return Extent(0, data.svm_ptr, data.svm_ptr + array.nbytes)
        whole = data.get_info(self._cl.mem_info.ASSOCIATED_MEMOBJECT) or data
        start = data.get_info(self._cl.mem_info.OFFSET)
        return Extent(whole.int_ptr, start, start + array.nbytes)

    def copy(self, source: DeviceArray, target: DeviceArray) -> None:
        item = source.dtype.itemsize
        steps = (source.offset, *source.strides, target.offset, *target.strides)
        if item not in _TYPE_OF_SIZE or any(step % item for step in steps):
            raise ValueError("a view must step in whole items, of 1, 2, 4 or 8 bytes")
        if not source.size:
            return
        size = self.max_group_size
        self.build(KERNELS / "copy.cl", size, ITEM=_TYPE_OF_SIZE[item]).kernel("copy_strided")(
            -(-source.size // size),
            *self._buffer_and_start(source),
            *self._buffer_and_start(target),
            self.upload(_axes_to_copy(source, target)),
            np.int64(source.size),
        )

    def _buffer_and_start(self, view: DeviceArray) -> tuple[DeviceArray, np.int64]:
        """A kernel cannot take a view, so it gets the whole buffer and the view's first index."""
        buffer = self._cl.array.Array(
            self.queue, 1, view.dtype, data=view.base_data, events=view.events
        )
        return buffer, np.int64(view.offset // view.dtype.itemsize)

    def synchronize(self) -> None:
        self.queue.finish()


def _axes_to_copy(source: DeviceArray, target: DeviceArray) -> NDArray[np.int64]:
    """A row for each `Axis` of kernels/copy.cl: its length, and the two strides in items."""
    item, axes = source.dtype.itemsize, [[1, 1, 1]]
    for axis in reversed(range(source.ndim)):
        length, strides = source.shape[axis], [source.strides[axis], target.strides[axis]]
        inner, *inner_strides = axes[-1]
        if strides == [inner * stride * item for stride in inner_strides]:
            axes[-1][0] *= length  # one axis continues the other, which saves a division
        else:
            axes.append([length, *(stride // item for stride in strides)])
    return np.array(axes, np.int64)
