"""The built-in nets, and calling any net as HandyRL does."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from . import nested
from .config import whole

CPU = torch.device("cpu")


class Perceptron(nn.Module):
    def __init__(self, inputs: int, widths: Sequence[int], actions: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in pairwise([inputs, *widths]))
        self.heads = nn.Linear(widths[-1], actions + 1)
        with torch.no_grad():  # so that play starts out nearly uniform
            self.heads.weight *= 0.1
            self.heads.bias.zero_()

    def forward(self, x: Tensor, hidden: None = None) -> dict[str, Tensor]:
        x = x.flatten(1)
        for layer in self.layers:
            x = layer(x).relu_()
        x = self.heads(x)
        return {"policy": x[:, :-1], "value": x[:, -1:].tanh()}


class _TorusLayer(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, 3)
        self.bn = nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor, wrapped_cells: Tensor) -> Tensor:
        # With the channels last, wrapping the edges is one gather of whole rows.
        count, channels, rows, columns = x.shape
        cells = x.permute(0, 2, 3, 1).reshape(count, -1, channels).index_select(1, wrapped_cells)
        padded = cells.reshape(count, rows + 2, columns + 2, channels).permute(0, 3, 1, 2)
        return self.bn(self.conv(padded))


class TorusNet(nn.Module):
    """The function and the parameter names of HandyRL's GeeseNet, so that each loads the other."""

    wrapped_cells: Tensor

    def __init__(self, blocks: int = 12, width: int = 32) -> None:
        super().__init__()
        self.conv0 = _TorusLayer(17, width)
        self.blocks = nn.ModuleList(_TorusLayer(width, width) for _ in range(blocks))
        self.head_p = nn.Linear(width, 4, bias=False)
        self.head_v = nn.Linear(2 * width, 1, bias=False)
        cells = functional.pad(torch.arange(77).view(1, 7, 11), (1, 1, 1, 1), mode="circular")
        self.register_buffer("wrapped_cells", cells.flatten(), persistent=False)

    def forward(self, x: Tensor, hidden: None = None) -> dict[str, Tensor]:
        features = self.conv0(x, self.wrapped_cells).relu_()
        for block in self.blocks:
            features = (block(features, self.wrapped_cells) + features).relu_()
        at_head = (features * x[:, :1]).sum((2, 3))
        summary = torch.cat([at_head, features.mean((2, 3))], 1)
        return {"policy": self.head_p(at_head), "value": self.head_v(summary).tanh()}


@contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(before if count is None else whole("threads", count, 1, 4096))
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def on_device(name: str) -> Iterator[torch.device]:
    """Also makes a CUDA card the current one, or torch's optimisers would touch the first."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    with ExitStack() as stack:
        try:
            device = torch.device(name)
            if device.type == "cuda":
                stack.enter_context(torch.cuda.device(device))
            torch.zeros(1, device=device).item()
        except (RuntimeError, AssertionError, TypeError, ImportError) as error:
            cause = str(error).splitlines()[0]
            raise ValueError(f"device {name!r} cannot be used: {cause}") from error
        yield device


def as_tensors(arrays: Any, device: torch.device) -> Any:
    return nested.apply(lambda leaf: torch.as_tensor(leaf, device=device), arrays)


def first_hidden(net: nn.Module, count: int, device: torch.device) -> Any:
    """None, unless the net is recurrent."""
    make: Any = getattr(net, "init_hidden", None)
    hidden = as_tensors(make([count]), device) if make else None
    return nested.apply(lambda leaf: leaf.detach().clone(), hidden)


def by_name(outputs: Any) -> Any:
    """Until January 2021, HandyRL's nets returned a tuple."""
    if isinstance(outputs, tuple) and len(outputs) == 4:
        return dict(zip(("policy", "value", "return", "hidden"), outputs, strict=True))
    return outputs


def call(net: nn.Module, observations: Any, hidden: Any, scale: float | None) -> dict[str, Any]:
    """The net's outputs, with `value` and `return` as vectors."""
    outputs = net(observations if scale is None else observations.float().mul_(scale), hidden)
    outputs = by_name(outputs)
    if not isinstance(outputs, dict) or getattr(outputs.get("policy"), "ndim", 0) != 2:
        raise ValueError("a net must return a dict whose 'policy' has the shape [batch, actions]")
    if hidden is not None and outputs.get("hidden") is None:
        raise ValueError("a net with init_hidden must return 'hidden'")
    wanted = {"policy": outputs["policy"], "hidden": outputs.get("hidden")}
    for head in "value", "return":
        if outputs.get(head) is not None:
            if outputs[head].numel() != len(outputs["policy"]):
                shape = list(outputs[head].shape)
                raise ValueError(f"a net's {head!r} must have the shape [batch, 1], not {shape}")
            wanted[head] = outputs[head].reshape(-1)
    return wanted
