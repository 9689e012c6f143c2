"""Dropout on NumPy, OpenCL and CUDA, with the same mask on each. See docs/dropout.md."""

from typing import TYPE_CHECKING, Any

from .functions import backward, bias_relu_backward, bias_relu_forward, forward, mask
from .layer import Dropout
from .stored_mask import StoredMaskDropout

if TYPE_CHECKING:
    from .pytorch import TorchDropout as TorchDropout

# TorchDropout is public too. It is left out so that `import *` works without PyTorch.
__all__ = [
    "Dropout",
    "StoredMaskDropout",
    "backward",
    "bias_relu_backward",
    "bias_relu_forward",
    "forward",
    "mask",
]


def __getattr__(name: str) -> Any:
    if name == "TorchDropout":
        from .pytorch import TorchDropout

        return TorchDropout
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
