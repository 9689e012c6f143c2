"""A replacement for torch.nn.Dropout."""

from typing import Any

import torch
from torch.compiler import is_compiling
from torch.fx import Proxy

from ..compute import Device
from . import torch_small
from .masks import probability
from .ranks import stream_of
from .torch_function import PLAIN_TYPES, drop, drop_in_torchscript

torch.fx.wrap("drop")  # for tracers that look inside every module


class TorchDropout(torch.nn.Dropout):
    """A replacement for ``torch.nn.Dropout`` that runs these kernels, and stores no mask.

    Each call takes its seed from PyTorch's CPU generator, and the module holds no state. So
    ``torch.manual_seed``, activation checkpointing, copied layers and old checkpoints all work as
    they did. The masks are not those of ``nn.Dropout``. It needs the ``torch`` extra.

    Parameters
    ----------
    p : float, default 0.5
        The chance of dropping a value, from 0 to 1.
    inplace : bool, default False
        Whether to overwrite the input.
    device : str or Device, default "auto"
        Where CPU tensors are worked on. ``"auto"`` takes a compiled loop for small ones, and for
        others prefers an OpenCL CPU. Neither copies anything.
        CUDA tensors stay on their card, and need CuPy.
    rank : int, optional
        The process's number, below 65,536, so that ranks that share a seed get different masks. By
        default it is asked of ``torch.distributed``, MPI or the launcher at each call.

    Examples
    --------
    >>> import torch
    >>> from research_lib import dropout
    >>> layer, x = dropout.TorchDropout(0.5), torch.ones(100, requires_grad=True)
    >>> y = layer(x)
    >>> y.sum().backward()
    >>> y.unique().tolist(), torch.equal(x.grad, y)
    ([0.0, 2.0], True)
    """

    def __init__(
        self,
        p: float = 0.5,
        inplace: bool = False,
        *,
        device: str | Device = "auto",
        rank: int | None = None,
    ) -> None:
        super().__init__(probability(p), inplace)
        stream_of(0, rank)  # a bad rank is refused now
        self.compute_device = device.name if isinstance(device, Device) else device
        self.rank = None if rank is None else int(rank)
        self._mark_as_fx_leaf()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._mark_as_fx_leaf()

    def _mark_as_fx_leaf(self) -> None:
        """torch.fx does not trace into modules of torch.nn, so they still obey `train()`."""
        self.__module__ = "torch.nn"

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        """Apply a new mask, while training.

        Parameters
        ----------
        input : torch.Tensor
            A dense CPU or CUDA tensor of float16, bfloat16, float32 or float64.

        Returns
        -------
        torch.Tensor
            Of the same type and layout. After ``eval()`` it is `input` itself.
        """
        if torch.jit.is_scripting():  # type: ignore[attr-defined]
            if not self.training or self.p == 0:
                return input
            return drop_in_torchscript(input, self.p, self.inplace, self.rank, self.compute_device)
        else:  # without this `else`, TorchScript would try to compile the line below
            return self._forward_in_python(input)

    def _forward_in_python(self, x: torch.Tensor) -> torch.Tensor:
        is_ordinary = type(x) in PLAIN_TYPES and not is_compiling()
        if is_ordinary and self.training and self.p and self.compute_device == "auto":
            y = torch_small.drop(x, self.p, self.inplace, self.rank)
            if y is not None:
                return y
        if isinstance(x, Proxy) and x.tracer.root is self:
            return self._trace_as_a_child(x)
        if not self.training or self.p == 0:
            return x
        if is_compiling():
            from . import torch_compile

            return torch_compile.drop(x, self.p, self.inplace, self.rank, self.compute_device)
        return drop(x, self.p, self.inplace, self.rank, self.compute_device)

    def _trace_as_a_child(self, x: Any) -> torch.Tensor:
        """torch.fx always traces into the root module, so a container is made the root."""
        layer = TorchDropout(self.p, self.inplace, device=self.compute_device, rank=self.rank)
        x.tracer.root = torch.nn.ModuleDict({"dropout": layer}).train(self.training)
        return x.tracer.create_proxy("call_module", "dropout", (x,), {})
