"""Tells torch.compile how to treat dropout, whose source it cannot read.

Importing this loads the compiler, which takes seconds, so only code being compiled does it.
"""

import torch
from torch._functorch import config  # noqa: PLC2701 (the budget has no public name)

from . import torch_function

_in_the_graph = torch.compiler.allow_in_graph(torch_function.drop)  # type: ignore[no-untyped-call]


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _outside_the_graph(*arguments: object) -> torch.Tensor:
    return _in_the_graph(*arguments)


def drop(x: torch.Tensor, p: float, inplace: bool, rank: int | None, device: str) -> torch.Tensor:
    # To meet a memory budget, PyTorch may draw a seed again for backward: a wrong gradient.
    run = _outside_the_graph if config.activation_memory_budget < 1 else _in_the_graph
    return run(x, p, inplace, rank, device)
