"""A gate's callbacks for PyTorch."""

from collections.abc import Callable
from functools import partial
from typing import Any


def torch_callbacks(*offload: Any) -> dict[str, Callable[[], None]]:
    """Makes the callbacks of a `Gate` for a PyTorch job.

    At a pause they wait for the GPU's queue and hand back PyTorch's cached memory. On a CPU they
    do nothing.

    Parameters
    ----------
    *offload : torch.nn.Module, torch.optim.Optimizer or torch.Tensor
        These move to main memory for a pause, with their gradients, buffers and state, and remain
        the same objects. List nothing if the engine fits on the card beside them, or if you use
        CUDA graphs or ``DistributedDataParallel``, which remember addresses.

    Returns
    -------
    dict
        The keywords ``drain``, ``on_pause`` and ``on_resume`` of `Gate`.

    Examples
    --------
    >>> import torch
    >>> from research_lib import pause
    >>> model = torch.nn.Linear(8, 1)
    >>> gate = pause.Gate("example", **pause.torch_callbacks(model))
    >>> for batch in gate.wrap([torch.ones(4, 8)]):
    ...     model(batch).shape
    torch.Size([4, 1])
    """
    from .._support.extras import need  # here, so that a gate alone loads little

    torch = need("torch", extra="torch")
    from .offload import callbacks

    for thing in offload:
        if not isinstance(thing, torch.nn.Module | torch.optim.Optimizer | torch.Tensor):
            raise ValueError(
                f"expected a module, an optimizer or a tensor, not {type(thing).__name__}"
            )
    return callbacks(partial(list, offload), is_checked=False)
