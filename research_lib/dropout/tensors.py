"""Runs the kernels in the memory of PyTorch's tensors. Autograd is left to torch_function.py."""

import os
from functools import cache

import numpy as np
import torch

from .. import compute
from ..compute import cuda
from .functions import forward
from .masks import Mask

DTYPES = {torch.float32: np.float32, torch.float64: np.float64}


def apply_mask(x: torch.Tensor, mask: Mask, device: str, inplace: bool) -> torch.Tensor:
    """`device` says where a CPU tensor is worked on. The result has the layout of `x`."""
    return _on_cuda(x, mask, inplace) if x.is_cuda else _on_cpu(x, mask, device, inplace)


@cache
def _name_of_cpu_device(process: int) -> str:
    """An OpenCL CPU works in a tensor's own memory, which beats a trip to any GPU.

    The answer is kept for each process, as a forked one cannot use its parent's device.
    """
    try:
        for device in compute.list_devices("opencl"):
            if not device.is_gpu:
                compute.check_device(device)
                return device.name
    except compute.DeviceUnavailableError:
        pass
    return "auto"


def _on_cpu(x: torch.Tensor, mask: Mask, device: str, inplace: bool) -> torch.Tensor:
    device = _name_of_cpu_device(os.getpid()) if device == "auto" else device
    values = x.numpy(force=True)
    y = x if inplace else None if x.is_contiguous() else torch.empty_like(x)  # keeps channels-last
    out = None if y is None else y.detach().numpy()
    result = forward(values, mask.p, mask.seed, device=device, stream=mask.stream, out=out)
    return torch.from_numpy(result) if y is None else y


def _on_cuda(x: torch.Tensor, mask: Mask, inplace: bool) -> torch.Tensor:
    """PyTorch owns all the memory, and the kernel joins PyTorch's current stream."""
    if torch.cuda.is_current_stream_capturing():
        raise ValueError("a CUDA graph would replay one mask for ever: use nn.Dropout inside it")
    device = compute.get_device(f"cuda:{x.device.index}")
    assert isinstance(device, cuda.CudaDevice)
    source = x.resolve_neg().contiguous()
    target = source if inplace or source is not x else torch.empty_like(source)
    if x.numel():
        with device.on_stream(torch.cuda.current_stream(x.device).cuda_stream):
            values, out = (
                device.view(tensor.data_ptr(), x.numel(), DTYPES[x.dtype], owner=tensor)
                for tensor in (source, target)
            )
            forward(values, mask.p, mask.seed, stream=mask.stream, out=out)
    if source is x:
        return target
    return (x if inplace else torch.empty_like(x)).copy_(target)
