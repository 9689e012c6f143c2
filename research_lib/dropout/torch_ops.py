"""The two operators that stand for dropout in PyTorch's graphs. Saved graphs hold their names."""

from typing import Any

import torch

from .masks import Mask
from .ranks import stream_of
from .tensors import apply_mask

SEEDS = 2**63 - 1  # a call's seed is drawn below this

# The seed has an operator, as Inductor would swap torch.randint for its own, and change the masks.
# The arguments are never read. They differ from call to call, so that no compiler merges two calls.
torch.library.define(
    "research_lib::dropout_seed",
    "(Tensor unique, int call) -> Tensor",
    tags=[torch.Tag.nondeterministic_seeded, torch.Tag.pt2_compliant_tag],
)
# The rank is looked up when the graph runs, so that ranks may share a saved graph.
torch.library.define(
    "research_lib::dropout",
    "(Tensor x, Tensor seed, float p, int? rank, str device) -> Tensor",
    tags=[torch.Tag.needs_fixed_stride_order, torch.Tag.pt2_compliant_tag],
)


def _seed(unique: torch.Tensor, call: int) -> torch.Tensor:
    return torch.randint(SEEDS, (), device="cpu")


def _seed_without_values(unique: torch.Tensor, call: int) -> torch.Tensor:
    return torch.empty((), dtype=torch.int64, device="cpu")


def _dropout(
    x: torch.Tensor, seed: torch.Tensor, p: float, rank: int | None, device: str
) -> torch.Tensor:
    return apply_mask(x, Mask(p, int(seed), 0, stream_of(0, rank)), device, inplace=False)


def _dropout_without_values(x: torch.Tensor, *_: Any) -> torch.Tensor:
    return torch.empty_like(x)


def _remember(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    ctx.save_for_backward(inputs[1])
    ctx.settings = inputs[2:]


def _backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
    dx = torch.ops.research_lib.dropout(gradient, *ctx.saved_tensors, *ctx.settings)
    return dx, None, None, None, None


torch.library.impl("research_lib::dropout_seed", "default", _seed)
torch.library.register_fake("research_lib::dropout_seed", _seed_without_values)
torch.library.impl("research_lib::dropout", "default", _dropout)
torch.library.register_fake("research_lib::dropout", _dropout_without_values)
torch.library.register_autograd("research_lib::dropout", _backward, setup_context=_remember)
