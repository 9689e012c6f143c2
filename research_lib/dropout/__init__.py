"""Dropout on NumPy, OpenCL and CUDA, with the same mask on each. See docs/dropout.md."""

from typing import TYPE_CHECKING

from .._support.lazy import lazy_names
from .functions import backward, bias_relu_backward, bias_relu_forward, forward, mask
from .layer import Dropout
from .stored_mask import StoredMaskDropout

if TYPE_CHECKING:
    from .pytorch import TorchDropout as TorchDropout
else:
    __getattr__, __dir__ = lazy_names(__name__, {"TorchDropout": ".pytorch"}, "torch", ["torch"])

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
