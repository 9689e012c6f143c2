"""A replacement for torch.nn.Dropout."""

from typing import Any

from ..compute import Device
from .masks import probability
from .ranks import stream_of
from .tensors import torch
from .torch_function import drop, drop_in_torchscript

torch.fx.wrap("drop")  # for tracers that look inside every module


class TorchDropout(torch.nn.Dropout):
    """`nn.Dropout` through our kernels. `device` says where CPU tensors are worked on.

    Each call takes its seed from PyTorch's CPU generator, and the module holds no state. So
    `torch.manual_seed`, activation checkpointing, copied layers and old checkpoints all work as
    they did. The stream is the process's rank, so ranks that share a seed still differ.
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
        self._become_a_leaf()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._become_a_leaf()

    def _become_a_leaf(self) -> None:
        """torch.fx keeps a module whole, so that it obeys `train()`, by this attribute alone."""
        self.__module__ = "torch.nn"

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if torch.jit.is_scripting():  # type: ignore[attr-defined]
            if not self.training or self.p == 0:
                return input
            return drop_in_torchscript(input, self.p, self.inplace, self.rank, self.compute_device)
        else:  # TorchScript leaves out a branch, but not what follows a return
            return self._forward_in_python(input)

    def _forward_in_python(self, x: torch.Tensor) -> torch.Tensor:
        if isinstance(x, torch.fx.Proxy) and x.tracer.root is self:
            return self._trace_as_a_child(x)
        if not self.training or self.p == 0:
            return x
        if torch.compiler.is_compiling():
            from . import torch_compile

            return torch_compile.drop(x, self.p, self.inplace, self.rank, self.compute_device)
        return drop(x, self.p, self.inplace, self.rank, self.compute_device)

    def _trace_as_a_child(self, x: Any) -> torch.Tensor:
        """The module that torch.fx is given cannot be a leaf, so a container takes its place."""
        layer = TorchDropout(self.p, self.inplace, device=self.compute_device, rank=self.rank)
        x.tracer.root = torch.nn.ModuleDict({"dropout": layer}).train(self.training)
        return x.tracer.create_proxy("call_module", "dropout", (x,), {})
