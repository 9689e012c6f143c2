"""Turns an object into arrays that share its memory, cuts those into chunks, and back."""

import math
import pickle
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Layout = tuple[Any, tuple[int, ...], bool]  # dtype, shape, whether in Fortran order

# Below this, copying a buffer into the pickle is cheaper than an MPI message of its own.
_OUT_OF_BAND_BYTES = 2**15
# Many small buffers must not add up to a copy of the message.
_MOST_IN_BAND_BYTES, _ALWAYS_IN_BAND_BYTES = 2**20, 2**9
_ARRAY_TYPES = np.ndarray, np.memmap


@dataclass(slots=True)  # quicker to make than a named tuple
class Packed:
    """A pickle, in pieces, and its buffers. A bare array has a layout in place of a pickle."""

    pieces: list[bytes]
    buffers: list[Array]
    layout: Layout | None
    nbytes: int
    contents: Any = None  # which tensors it holds, if any: see tensor_packing.py


def pack(obj: object) -> Packed:
    if type(obj) in _ARRAY_TYPES and (array := _plain_array(obj)) is not None:
        layout, part = _describe(array)
        return Packed([], [part], layout, part.nbytes)
    output = _Output()
    try:
        # Given a file, pickle hands over large `bytes` as they are, where `dumps` would copy them.
        pickler = _Pickler(output, 5, buffer_callback=output.keep_in_band)
        pickler.output = output
        pickler.dump(obj)
    except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"the message cannot be pickled: {error}") from error
    contents = pickler.tensors and pickler.tensors.contents(obj, output.buffers)
    return Packed(output.pieces, output.buffers, None, output.nbytes, contents)


def unpack(layout: Layout | None, buffers: Sequence[Any]) -> Any:
    """`buffers` is a bare array's bytes, or the whole pickle and then its buffers."""
    if layout is not None:
        return _rebuild(layout, buffers[0])
    return pickle.loads(buffers[0], buffers=buffers[1:])


def raw(part: Array) -> Array:
    """The bytes in C order: a view if they lie that way, or else a copy."""
    return part.ravel().view(np.uint8)


def flatten(packed: Packed) -> list[Any]:
    """What `unpack` takes, in a form that a frame can carry."""
    flat: list[Any] = [b"".join(packed.pieces)] if packed.pieces else []
    for buffer in packed.buffers:
        flat.append(pickle.PickleBuffer(raw(buffer)))
    return flat


class Chunk(NamedTuple):
    part: int
    start: int
    stop: int


def chunks(sizes: Sequence[tuple[int, int]], chunk_bytes: int) -> Iterator[Chunk]:
    """Cuts parts, given as (bytes, bytes in an item), between items. Both ranks run this."""
    for part, (nbytes, itemsize) in enumerate(sizes):
        step = max(chunk_bytes // itemsize, 1) * itemsize
        for start in range(0, nbytes, step):
            yield Chunk(part, start, min(start + step, nbytes))


def gather(part: Array, chunk: Chunk) -> Array:
    """A chunk's bytes. Only a strided array is copied, and only this much of it."""
    if part.flags.c_contiguous:
        return raw(part)[chunk.start : chunk.stop]
    staged = np.empty(chunk.stop - chunk.start, np.uint8)
    for block, flat in _paired_blocks(part, chunk, staged):
        flat[...] = block
    return staged


def scatter(staged: Array, part: Array, chunk: Chunk) -> None:
    for block, flat in _paired_blocks(part, chunk, staged):
        block[...] = flat


def _paired_blocks(part: Array, chunk: Chunk, staged: Array) -> Iterator[tuple[Array, Array]]:
    items, at = staged.view(part.dtype), 0
    for block in _blocks(part, chunk.start // part.itemsize, chunk.stop // part.itemsize):
        yield block, items[at : at + block.size].reshape(block.shape)
        at += block.size


def _blocks(array: Array, start: int, stop: int) -> Iterator[Array]:
    """A few rectangular views that cover `array.flat[start:stop]`, which itself is slow."""
    row = math.prod(array.shape[1:])
    while start < stop:
        index, offset = divmod(start, row)
        if not offset and (rows := (stop - start) // row):
            yield array[index : index + rows]
            start += rows * row
        else:
            count = min(row - offset, stop - start)
            yield from _blocks(array[index], offset, offset + count)
            start += count


def _plain_array(obj: Any) -> Array | None:
    """An array that its bytes describe in full. A memory map travels as its contents."""
    if type(obj) in _ARRAY_TYPES and obj.itemsize and not obj.dtype.hasobject:
        return np.asarray(obj)
    return None


def _describe(array: Array) -> tuple[Layout, Array]:
    dtype = array.dtype.str if array.dtype.isbuiltin == 1 else array.dtype  # text pickles faster
    fortran = bool(array.flags.fnc)
    return (dtype, array.shape, fortran), array.T if fortran else array


def _rebuild(layout: Layout, buffer: Any) -> Array:
    dtype, shape, fortran = layout
    array: Array = np.ndarray(shape, dtype, buffer, order="F" if fortran else "C")
    return array if array.flags.writeable else array.copy("K")


class _Output:
    """Collects a pickle and its large buffers.

    Pickle takes only contiguous buffers, so it gets an empty token for each large array.
    """

    def __init__(self) -> None:
        self.pieces: list[bytes] = []
        self.buffers: list[Array] = []
        self.nbytes = self._in_band = 0
        self._tokens: dict[pickle.PickleBuffer, Array] = {}

    def write(self, piece: bytes) -> None:
        self.pieces.append(piece)
        self.nbytes += len(piece)

    def token_for(self, part: Array) -> pickle.PickleBuffer:
        has_room = self._in_band < _MOST_IN_BAND_BYTES
        if part.nbytes < (_OUT_OF_BAND_BYTES if has_room else _ALWAYS_IN_BAND_BYTES):
            self._in_band += part.nbytes
            return pickle.PickleBuffer(raw(part))
        token = pickle.PickleBuffer(bytearray())
        self._tokens[token] = part
        return token

    def keep_in_band(self, buffer: pickle.PickleBuffer) -> bool:
        if buffer in self._tokens:
            self.buffers.append(self._tokens[buffer])
        elif buffer.raw().nbytes >= _OUT_OF_BAND_BYTES:
            self.buffers.append(np.frombuffer(buffer.raw(), np.uint8))
        else:
            return True
        self.nbytes += self.buffers[-1].nbytes
        return False


class _Pickler(pickle.Pickler):
    """NumPy would copy strided arrays, memory maps and dates into the pickle, and PyTorch all."""

    output: _Output
    tensors: Any = None

    def reducer_override(self, obj: Any) -> Any:
        if (array := _plain_array(obj)) is None:
            is_tensor = isinstance(obj, getattr(sys.modules.get("torch"), "Tensor", ()))
            return self._reduce_tensor(obj) if is_tensor else NotImplemented
        layout, part = _describe(array)
        return _rebuild, (layout, self.output.token_for(part))

    def _reduce_tensor(self, tensor: Any) -> Any:
        if self.tensors is None:
            from .tensor_packing import TensorPacker

            self.tensors = TensorPacker(self.output.token_for)
        return self.tensors.reduce(tensor)
