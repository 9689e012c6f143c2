"""Runs a recorded torch graph with NumPy. A submission holds this file as it is.

A program is a list of [result, operation, arguments, keywords], in which {"name": n} stands for
an earlier result. Each operation takes the arguments of torch's (ATen) operator of that name.
"""

import math
from typing import Any

import numpy as np


def conv2d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = (1, 1),
    padding: Any = (0, 0),
    dilation: Any = (1, 1),
    groups: int = 1,
) -> Any:
    span = (np.array(weight.shape[2:]) - 1) * dilation + 1
    if isinstance(padding, str):
        edges = [((n - 1) // 2, n // 2) if padding == "same" else (0, 0) for n in span]
    else:
        edges = [(padding[0],) * 2, (padding[-1],) * 2]
    # With the channels last, a window's rows are whole runs of memory, and quick to copy.
    (top, bottom), (left, right) = edges
    count, channels, rows, columns = x.shape
    padded = np.zeros((count, top + rows + bottom, left + columns + right, channels), x.dtype)
    padded[:, top : top + rows, left : left + columns] = x.transpose(0, 2, 3, 1)
    windows = np.lib.stride_tricks.sliding_window_view(padded, tuple(span), (1, 2))
    windows = windows[:, :: stride[0], :: stride[-1], :, :: dilation[0], :: dilation[-1]]
    inputs, kernels = np.split(windows, groups, 3), np.split(weight, groups)
    parts = [np.tensordot(inputs[k], kernels[k], ((4, 5, 3), (2, 3, 1))) for k in range(groups)]
    y = np.concatenate(parts, 3) if groups > 1 else parts[0]
    return (y if bias is None else y + bias).transpose(0, 3, 1, 2)


def conv1d(x: Any, weight: Any, bias: Any = None, *options: Any) -> Any:
    """As a picture of one row."""
    one_row: Any = [
        option if isinstance(option, str | int) else [across, *option]
        for option, across in zip(options, (1, 0, 1, None), strict=False)
    ]
    return conv2d(x[:, :, None], weight[:, :, None], bias, *one_row)[:, :, 0]


def windows_of(x: Any, size: Any, stride: Any, padding: Any, dilation: Any, ceil: bool) -> Any:
    """[batch, channel, row, column, down, right], with NaN beyond the edges."""
    stride, edges, spans = stride or size, [(0, 0), (0, 0)], []
    for axis in -2, -1:
        step, side, gap, width = (one[axis % len(one)] for one in (stride, padding, dilation, size))
        spans.append((width - 1) * gap + 1)
        extra = ceil * ((spans[-1] - x.shape[axis] - 2 * side) % step)
        edges.append((side, side + extra * (side + extra < spans[-1])))
    padded = np.pad(x, edges, constant_values=np.nan)
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans, (2, 3))
    return windows[:, :, :: stride[0], :: stride[-1], :: dilation[0], :: dilation[-1]]


def max_pool2d(
    x: Any, size: Any, stride: Any = (), padding: Any = (0,), gaps: Any = (1,), ceil: bool = False
) -> Any:
    return np.nanmax(windows_of(x, size, stride, padding, gaps, ceil), (4, 5))


def avg_pool2d(
    x: Any, size: Any, stride: Any = (), padding: Any = (0,), ceil: bool = False, zeros: bool = True
) -> Any:
    if zeros:  # the padding counts
        x, padding = pad(x, [padding[-1]] * 2 + [padding[0]] * 2), (0,)
    return np.nanmean(windows_of(x, size, stride, padding, (1,), ceil), (4, 5))


def adaptive(function: Any, x: Any, sizes: Any) -> Any:
    for axis, size in (2, sizes[0]), (3, sizes[-1]):
        length = x.shape[axis]
        ends = [(k * length // size, -(-(k + 1) * length // size)) for k in range(size)]
        x = np.stack([function(part(x, axis, *both), axis) for both in ends], axis)
    return x


def squeeze(x: Any, axis: Any = None) -> Any:
    return x.squeeze(axis) if axis is None or x.shape[axis] == 1 else x


def elu(x: Any, alpha: float = 1) -> Any:
    return np.where(x > 0, x, alpha * np.expm1(np.minimum(x, 0)))


def split(x: Any, size: int, axis: int = 0) -> Any:
    return np.split(x, range(size, x.shape[axis], size), axis)


def group_norm(
    x: Any, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *rest: Any
) -> Any:
    grouped = x.reshape(len(x), groups, -1)
    y = layer_norm(grouped, grouped.shape[2:], eps=eps).reshape(x.shape)
    return np.moveaxis(normalised(np.moveaxis(y, 1, -1), 0, 1, 0, weight, bias), -1, 1)


def normalised(x: Any, mean: Any, variance: Any, eps: float, weight: Any, bias: Any) -> Any:
    y = (x - mean) / (variance + eps) ** 0.5
    return y * (1 if weight is None else weight) + (0 if bias is None else bias)


def batch_norm(x: Any, weight: Any, bias: Any, mean: Any, variance: Any, *rest: Any) -> Any:
    y = normalised(np.moveaxis(x, 1, -1), mean, variance, rest[2], weight, bias)
    return np.moveaxis(y, -1, 1)


def layer_norm(
    x: Any, shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, *rest: Any
) -> Any:
    axes = tuple(range(-len(shape), 0))
    return normalised(x, x.mean(axes, keepdims=True), x.var(axes, keepdims=True), eps, weight, bias)


def pad(x: Any, sizes: Any, mode: str = "constant", value: Any = None) -> Any:
    edges = [(0, 0)] * (x.ndim - len(sizes) // 2) + np.reshape(sizes, (-1, 2))[::-1].tolist()
    if mode == "constant":
        return np.pad(x, edges, constant_values=value or 0)
    modes: Any = {"circular": "wrap", "replicate": "edge", "reflect": "reflect"}
    return np.pad(x, edges, modes[mode])


def flatten(x: Any, first: int = 0, last: int = -1) -> Any:
    return x.reshape((*x.shape[:first], -1, *x.shape[last % x.ndim + 1 :]))


def unflatten(x: Any, axis: int, sizes: Any) -> Any:
    return x.reshape((*x.shape[:axis], *sizes, *x.shape[axis % x.ndim + 1 :]))


def part(x: Any, axis: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    return x[(slice(None),) * (axis % x.ndim) + (slice(start, end, step),)]


def reduction(function: Any) -> Any:
    return lambda x, axes=None, keep=False: function(x, axes and tuple(axes), keepdims=keep)


def sigmoid(x: Any) -> Any:
    return (np.tanh(x / 2) + 1) / 2


def softmax(x: Any, axis: int) -> Any:
    odds = np.exp(x - x.max(axis, keepdims=True))
    return odds / odds.sum(axis, keepdims=True)


def gelu(x: Any, approximate: str = "none") -> Any:
    if approximate == "tanh":
        return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2
    return x * (1 + np.vectorize(math.erf, otypes=[x.dtype])(x / math.sqrt(2))) / 2


OPERATIONS: dict[str, Any] = {
    "linear": lambda x, weight, bias=None: x @ weight.T + (0 if bias is None else bias),
    "matmul": np.matmul,
    "conv2d": conv2d,
    "batch_norm": batch_norm,
    "layer_norm": layer_norm,
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x, slope=0.01: np.where(x > 0, x, x * slope),
    "elu": elu,
    "silu": lambda x: x * sigmoid(x),
    "gelu": gelu,
    "tanh": np.tanh,
    "sigmoid": sigmoid,
    "softmax": softmax,
    "log_softmax": lambda x, axis: np.log(softmax(x, axis) + 1e-38),
    "add": lambda a, b, alpha=1: a + alpha * b,
    "sub": lambda a, b, alpha=1: a - alpha * b,
    "rsub": lambda a, b, alpha=1: b - alpha * a,
    "mul": lambda a, b: a * b,
    "div": lambda a, b: a / b,
    "neg": np.negative,
    "pow": lambda a, b: a**b,
    **{name: getattr(np, name) for name in ("abs", "cos", "exp", "log", "sin", "sqrt")},
    "sum": reduction(np.sum),
    "mean": reduction(np.mean),
    "amax": reduction(np.max),
    "view": np.reshape,
    "reshape": np.reshape,
    "flatten": flatten,
    "unflatten": unflatten,
    "permute": np.transpose,
    "transpose": np.swapaxes,
    "unsqueeze": np.expand_dims,
    "squeeze": squeeze,
    "slice": part,
    "select": lambda x, axis, index: x.take(index, axis),
    "index_select": lambda x, axis, index: x.take(index, axis),
    "cat": lambda parts, axis=0: np.concatenate(parts, axis),
    "stack": lambda parts, axis=0: np.stack(parts, axis),
    "pad": pad,
    "sym_size": lambda x, axis: x.shape[axis],
    "floordiv": lambda a, b: a // b,
    "getitem": lambda parts, index: parts[index],
    "chunk": lambda x, count, axis=0: split(x, -(-x.shape[axis] // count), axis),
    "split": split,
    "split_with_sizes": lambda x, sizes, axis=0: np.split(x, np.cumsum(sizes)[:-1], axis),
    "conv1d": conv1d,
    "group_norm": group_norm,
    "max_pool2d": max_pool2d,
    "avg_pool2d": avg_pool2d,
    "adaptive_avg_pool2d": lambda x, sizes: adaptive(np.mean, x, sizes),
    "adaptive_max_pool2d": lambda x, sizes: [adaptive(np.max, x, sizes)],
    "selu": lambda x: 1.0507009873554805 * elu(x, 1.6732632423543772),
    "hardsigmoid": lambda x: (x + 3).clip(0, 6) / 6,
    "to": lambda x: x.astype(np.float32),
    "hardtanh": lambda x, low=-1, high=1: x.clip(low, high),
    "clamp": lambda x, low=None, high=None: x.clip(low, high),
    "relu6": lambda x: x.clip(0, 6),
    "hardswish": lambda x: x * (x + 3).clip(0, 6) / 6,
    "softplus": lambda x, beta=1, threshold=20: np.logaddexp(x * beta, 0) / beta,
    "mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "prelu": lambda x, slopes: np.where(x > 0, x, x * slopes.reshape(-1, *[1] * (x.ndim - 2))),
    "feature_dropout": lambda x, *_: x,
    **dict.fromkeys(["alias", "clone", "contiguous", "detach", "dropout"], lambda x, *_, **__: x),
}


def run_program(program: Any, arrays: Any, x: Any) -> Any:
    """The last result."""
    known = dict(arrays, input=x)

    def value(argument: Any) -> Any:
        if isinstance(argument, list):
            return [value(item) for item in argument]
        return known[argument["name"]] if isinstance(argument, dict) else argument

    for result, operation, arguments, keywords in program:
        known[result] = x = OPERATIONS[operation](*value(arguments), **keywords)
    return x
