"""A flat format that a C++ peer reads with memcpy.

Scalars are raw and little-endian, without padding. A vector is a 64-bit count, then its elements.
"""

from numbers import Number
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

_COUNT = np.dtype("<u8")


class FlatWriter:
    """Builds a message that a C++ program can read with ``memcpy``. ``bytes(writer)`` gives it.

    Values are raw and little-endian, with no padding between them. The message holds no types, so
    the reader must know them. Floats may be rounded; any other change raises ValueError.

    See Also
    --------
    FlatReader : Reads it back.

    Examples
    --------
    >>> from research_lib import transfer
    >>> writer = transfer.FlatWriter().scalar(7, "int16").vector([1, 2], "uint8")
    >>> bytes(writer).hex(" ")
    '07 00 02 00 00 00 00 00 00 00 01 02'
    """

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def scalar(self, value: Any, dtype: DTypeLike) -> Self:
        """Appends one value, and returns the writer.

        Parameters
        ----------
        value : number or tuple
            A tuple is for a struct.
        dtype : numpy dtype or str
            A number type, such as ``"int32"``, or a structured dtype for a C struct.
        """
        self._pieces.append(_convert(value, dtype, ndim=0).tobytes())
        return self

    def vector(self, values: ArrayLike | bytes, dtype: DTypeLike) -> Self:
        """Appends a 64-bit count and then the values, and returns the writer.

        Parameters
        ----------
        values : array_like or bytes
            In one dimension.
        dtype : numpy dtype or str
            A number type, such as ``"int32"``, or a structured dtype for a C struct.
        """
        if isinstance(values, bytes):
            values = np.frombuffer(values, np.uint8)
        array = _convert(values, dtype, ndim=1)
        self._pieces += [len(array).to_bytes(_COUNT.itemsize, "little"), array.tobytes()]
        return self

    def __bytes__(self) -> bytes:
        return b"".join(self._pieces)


class FlatReader:
    """Reads what a `FlatWriter` or a C++ program wrote, in the order in which it was written.

    A read past the end raises ValueError, and consumes nothing.

    Parameters
    ----------
    data : bytes or another contiguous buffer
        The message. It is not copied.

    Examples
    --------
    >>> from research_lib import transfer
    >>> data = bytes(transfer.FlatWriter().scalar(7, "int32").vector([0.5, 2], "float64"))
    >>> reader = transfer.FlatReader(data)
    >>> reader.scalar("int32"), reader.vector("float64")
    (7, array([0.5, 2. ]))
    >>> reader.finish()
    """

    def __init__(self, data: Any) -> None:
        try:
            self._data = np.frombuffer(data, np.uint8)
        except (TypeError, ValueError, BufferError) as error:
            raise ValueError(f"data must be bytes or a contiguous buffer: {error}") from error
        self._at = 0

    @property
    def remaining(self) -> int:
        """The number of bytes not read yet."""
        return len(self._data) - self._at

    def scalar(self, dtype: DTypeLike) -> Any:
        """Reads one value, as a Python number, or as a tuple for a struct.

        Parameters
        ----------
        dtype : numpy dtype or str
            A number type, such as ``"int32"``, or a structured dtype for a C struct.
        """
        return self._take(self._at, 1, _wire(dtype))[0].item()

    def vector(self, dtype: DTypeLike) -> NDArray[Any]:
        """Reads a count and that many values, as an array that is a view of the data.

        Parameters
        ----------
        dtype : numpy dtype or str
            A number type, such as ``"int32"``, or a structured dtype for a C struct.
        """
        wire = _wire(dtype)
        count = int(self._view(self._at, 1, _COUNT)[0])
        return self._take(self._at + _COUNT.itemsize, count, wire)

    def finish(self) -> None:
        """Raises ValueError if bytes are left, as the two sides then disagree about the fields."""
        if self.remaining:
            raise ValueError(f"{self.remaining:,} bytes are left unread at offset {self._at:,}")

    def _take(self, start: int, count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        values = self._view(start, count, dtype)
        self._at = start + values.nbytes
        return values

    def _view(self, start: int, count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        nbytes, left = count * dtype.itemsize, len(self._data) - start
        if nbytes > left:
            raise ValueError(
                f"{count:,} × {dtype} at offset {start:,} needs {nbytes:,} bytes, "
                f"but {left:,} are left"
            )
        return self._data[start : start + nbytes].view(dtype)


def _wire(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        wire = np.dtype(dtype).newbyteorder("<")
    except TypeError as error:
        raise ValueError(f"{dtype!r} is not a dtype") from error
    if dtype is None or wire.hasobject or not (wire.kind in "biufc" or wire.names):
        raise ValueError(f"dtype must be a number type or a struct of them, not {dtype!r}")
    return wire


def _convert(values: Any, dtype: DTypeLike, ndim: int) -> NDArray[Any]:
    wire = _wire(dtype)
    try:
        with np.errstate(over="raise", invalid="raise"):
            array = _cast(values, wire)
    except (TypeError, ValueError, ArithmeticError) as error:
        raise ValueError(f"the values do not fit {wire}: {error}") from error
    if array.ndim != ndim:
        raise ValueError(f"a {('scalar', 'vector')[ndim]} cannot have the shape {array.shape}")
    return array


def _cast(values: Any, wire: np.dtype[Any]) -> NDArray[Any]:
    """Floats may round. Nothing may wrap around, overflow or lose its fraction."""
    if wire.names:
        if not (isinstance(values, np.ndarray | np.void) and values.dtype.names):
            values = np.array(values, [(name, object, wire[name].shape) for name in wire.names])
        struct = np.zeros(values.shape, wire)  # so that the padding is zero
        for name, given_name in zip(wire.names, values.dtype.names, strict=True):
            if (field := values[given_name]).size:
                plain = field.tolist() if field.dtype == object else field
                struct[name] = _cast(plain, wire[name].base)
        return struct
    given = np.asarray(values)
    if given.dtype.kind not in "biufc" and not all(isinstance(x, Number) for x in given.flat):
        raise ValueError("they are not numbers")
    if given.dtype.kind == "c" and wire.kind != "c":
        raise ValueError("they are complex")
    array = np.array(values, wire)
    if wire.kind in "biu" and not np.array_equal(array, given):
        raise ValueError("some would change")
    return array
