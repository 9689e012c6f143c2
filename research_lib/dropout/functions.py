"""Dropout as pure functions: the same arguments give the same bits, on every device."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import Device
from . import launch, reference
from .masks import Mask, probability, unsigned
from .operands import Array, Operands, run_on_device

_PIECE_BYTES = 2**30  # of a host array at a time, which may be more than the device can hold


def forward(
    x: Array,
    p: float,
    seed: int = 0,
    step: int = 0,
    device: str | Device = "auto",
    *,
    stream: int = 0,
    offset: int = 0,
    out: Array | None = None,
    tuned: bool = True,
) -> Array:
    """Set each value to 0 with probability `p`, and multiply the others by ``1 / (1 - p)``.

    The mask depends only on `seed`, `step`, `stream` and each value's index in C order. So the
    same arguments give the same bits, on every device.

    Parameters
    ----------
    x : array
        A NumPy, pyopencl or CuPy array of float32 or float64, in any layout.
    p : float
        The chance of dropping a value, from 0 to 1.
    seed : int, default 0
        Chooses the mask, with `step` and `stream`. From 0 to ``2**64 - 1``.
    step : int, default 0
        Give each call a new one. From 0 to ``2**32 - 1``.
    device : str or Device, default "auto"
        Where NumPy arrays are worked on: ``"auto"``, ``"cuda"``, ``"opencl"``, ``"numpy"`` or a
        card such as ``"cuda:1"``. Device arrays stay where they are.
    stream : int, default 0
        Give each layer and each process its own. From 0 to ``2**32 - 1``.
    offset : int, default 0
        The index of the first value, below ``2**63``. With it, the shards of an array get the
        mask of the whole.
    out : array, optional
        For the result: of the kind, shape and type of `x`. ``out=x`` works in place.
    tuned : bool, default True
        False runs the plainest kernel, which gives the same bits more slowly.

    Returns
    -------
    array
        `out`, or a new array like `x`. A dropped value is 0 even if it was NaN.

    See Also
    --------
    backward : The gradient.
    Dropout : A layer that counts the steps for you.
    TorchDropout : For PyTorch's tensors.

    Examples
    --------
    >>> import numpy as np
    >>> from research_lib import dropout
    >>> dropout.forward(np.ones(8, np.float32), 0.5, seed=0, step=0)
    array([2., 0., 2., 2., 2., 2., 2., 2.], dtype=float32)
    """
    return drop(Operands(device, out, x=x), Mask.checked(p, seed, step, stream, offset), tuned)


def backward(
    dy: Array,
    p: float,
    seed: int = 0,
    step: int = 0,
    device: str | Device = "auto",
    *,
    stream: int = 0,
    offset: int = 0,
    out: Array | None = None,
    tuned: bool = True,
) -> Array:
    """Return the gradient of the input of `forward`, given that of its output.

    Pass the `p`, `seed`, `step`, `stream` and `offset` that `forward` had, so that the same mask
    is computed again.

    Parameters
    ----------
    dy : array
        The gradient of the output: a NumPy, pyopencl or CuPy array of float32 or float64.
    p : float
        The chance of dropping a value, from 0 to 1.
    seed : int, default 0
        Chooses the mask, with `step` and `stream`. From 0 to ``2**64 - 1``.
    step : int, default 0
        That of the forward pass. From 0 to ``2**32 - 1``.
    device : str or Device, default "auto"
        Where NumPy arrays are worked on: ``"auto"``, ``"cuda"``, ``"opencl"``, ``"numpy"`` or a
        card such as ``"cuda:1"``. Device arrays stay where they are.
    stream : int, default 0
        That of the forward pass. From 0 to ``2**32 - 1``.
    offset : int, default 0
        The index of the first value, below ``2**63``. With it, the shards of an array get the
        mask of the whole.
    out : array, optional
        For the result: of the kind, shape and type of `dy`. ``out=dy`` works in place.
    tuned : bool, default True
        False runs the plainest kernel, which gives the same bits more slowly.

    Returns
    -------
    array
        `out`, or a new array like `dy`.

    Examples
    --------
    >>> import numpy as np
    >>> from research_lib import dropout
    >>> dropout.forward(np.full(4, 5, np.float32), 0.5, step=0).tolist()
    [10.0, 0.0, 10.0, 10.0]
    >>> dropout.backward(np.ones(4, np.float32), 0.5, step=0).tolist()
    [2.0, 0.0, 2.0, 2.0]
    """
    return drop(Operands(device, out, dy=dy), Mask.checked(p, seed, step, stream, offset), tuned)


def mask(
    shape: int | tuple[int, ...],
    p: float,
    seed: int = 0,
    step: int = 0,
    *,
    stream: int = 0,
    offset: int = 0,
) -> NDArray[np.bool_]:
    """Return the mask that `forward` applies with these arguments.

    Parameters
    ----------
    shape : int or tuple of int
        The shape of the input.
    p : float
        The chance of dropping a value, from 0 to 1.
    seed : int, default 0
        Chooses the mask, with `step` and `stream`. From 0 to ``2**64 - 1``.
    step : int, default 0
        Give each call a new one. From 0 to ``2**32 - 1``.
    stream : int, default 0
        Give each layer and each process its own. From 0 to ``2**32 - 1``.
    offset : int, default 0
        The index of the first value, below ``2**63``. With it, the shards of an array get the
        mask of the whole.

    Returns
    -------
    numpy.ndarray of bool
        True where a value is kept.

    Examples
    --------
    >>> from research_lib import dropout
    >>> dropout.mask((2, 4), 0.7).astype(int).tolist()
    [[1, 0, 1, 1], [0, 1, 1, 0]]
    """
    checked = Mask.checked(p, seed, step, stream, offset)
    lengths = shape if isinstance(shape, tuple | list) else (shape,)
    result = np.empty([unsigned("each length in shape", n, 63) for n in lengths], bool)
    for piece, kept in reference.kept_pieces(checked, result.size):
        result.reshape(-1)[piece] = kept
    return result


def bias_relu_forward(
    x: Array,
    bias: Array,
    p: float,
    seed: int = 0,
    step: int = 0,
    device: str | Device = "auto",
    *,
    stream: int = 0,
    offset: int = 0,
    out: Array | None = None,
) -> Array:
    """Return ``forward(maximum(x + bias, 0), ...)``, in one pass over the memory.

    Parameters
    ----------
    x : array
        A NumPy, pyopencl or CuPy array of float32 or float64, in any layout.
    bias : array
        One value for each place along the last axis of `x`, and of the same kind and type.
    p : float
        The chance of dropping a value, from 0 to 1.
    seed : int, default 0
        Chooses the mask, with `step` and `stream`. From 0 to ``2**64 - 1``.
    step : int, default 0
        Give each call a new one. From 0 to ``2**32 - 1``.
    device : str or Device, default "auto"
        Where NumPy arrays are worked on: ``"auto"``, ``"cuda"``, ``"opencl"``, ``"numpy"`` or a
        card such as ``"cuda:1"``. Device arrays stay where they are.
    stream : int, default 0
        Give each layer and each process its own. From 0 to ``2**32 - 1``.
    offset : int, default 0
        The index of the first value, below ``2**63``. With it, the shards of an array get the
        mask of the whole.
    out : array, optional
        For the result: of the kind, shape and type of `x`. ``out=x`` works in place.

    Returns
    -------
    array
        `out`, or a new array like `x`.

    See Also
    --------
    bias_relu_backward : The gradients.

    Examples
    --------
    >>> import numpy as np
    >>> from research_lib import dropout
    >>> x, bias = np.ones((2, 3), np.float32), np.float32([0, 1, -2])
    >>> dropout.bias_relu_forward(x, bias, 0.5).tolist()
    [[2.0, 0.0, 0.0], [2.0, 4.0, 0.0]]
    """
    operands = Operands(device, out, x=x, bias=bias)
    x, bias = operands.inputs
    if bias.ndim != 1 or bias.shape != x.shape[-1:]:
        raise ValueError(
            f"bias must have one value for each place along the last axis of x, "
            f"but their shapes are {bias.shape} and {x.shape}"
        )
    return drop(operands, Mask.checked(p, seed, step, stream, offset))


def bias_relu_backward(
    dy: Array, y: Array, p: float, device: str | Device = "auto", *, out: Array | None = None
) -> tuple[Array, Array]:
    """Return the gradients of the two inputs of `bias_relu_forward`.

    Parameters
    ----------
    dy : array
        The gradient of the output: a NumPy, pyopencl or CuPy array of float32 or float64.
    y : array
        The output itself. Its zeros show the mask, so no seed is needed.
    p : float
        The chance of dropping a value that the forward pass had.
    device : str or Device, default "auto"
        Where NumPy arrays are worked on: ``"auto"``, ``"cuda"``, ``"opencl"``, ``"numpy"`` or a
        card such as ``"cuda:1"``. Device arrays stay where they are.
    out : array, optional
        For `dx`: of the kind, shape and type of `dy`. ``out=dy`` works in place.

    Returns
    -------
    dx : array
        The gradient of ``x``: `out`, or a new array like `dy`.
    dbias : array
        The gradient of ``bias``: the sum of `dx` over all axes but the last.

    Examples
    --------
    >>> import numpy as np
    >>> from research_lib import dropout
    >>> y = np.float32([[2, 0, 0], [2, 4, 0]])
    >>> dx, dbias = dropout.bias_relu_backward(np.ones_like(y), y, 0.5)
    >>> dx.tolist(), dbias.tolist()
    ([[2.0, 0.0, 0.0], [2.0, 2.0, 0.0]], [4.0, 2.0, 0.0])
    """
    operands = Operands(device, out, dy=dy, y=y)
    dy, y = operands.inputs
    operands.check_shape("y", y)
    if dy.ndim == 0:
        raise ValueError("dy must have at least one axis, along which the bias runs")
    p, chosen = probability(p), operands.device
    gate_and_sum = partial(launch.gate_and_sum, chosen) if chosen else reference.gate_and_sum
    sums: list[Array] = []
    dx = operands.run(lambda *arrays: sums.append(gate_and_sum(p, *arrays)))
    if not dy.size:  # nothing has run
        zeros = np.zeros(dy.shape[-1], dy.dtype)
        return dx, chosen.upload(zeros) if chosen and not operands.on_host else zeros
    return dx, chosen.download(sums[0]) if chosen and operands.on_host else sums[0]


def drop(operands: Operands, mask: Mask, tuned: bool = True) -> Array:
    """Applies the mask to the first input. A second input is a bias, and brings a ReLU with it."""
    device = operands.device
    if device is None:
        return operands.run(partial(reference.drop, mask))
    piece_bytes = min(_PIECE_BYTES, device.max_array_bytes // 4)
    if not operands.on_host or operands.first.nbytes <= piece_bytes or len(operands.inputs) > 1:
        return operands.run(partial(launch.drop, device, tuned, mask))

    def in_pieces(out: NDArray[Any], x: NDArray[Any]) -> None:
        size = 2 ** math.floor(math.log2(piece_bytes)) // x.itemsize
        for start in range(0, x.size, size):
            target = out.reshape(-1)[start : start + size]
            source = target if x is out else x.reshape(-1)[start : start + size]
            work = partial(launch.drop, device, tuned, mask.after(start))
            run_on_device(device, work, target, source)

    return operands.run_where_they_are(in_pieces)
