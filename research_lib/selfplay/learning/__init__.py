"""The Learner protocol. Learners change a net's weights, and play no games and write no files."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from torch import nn

from ..._support.interrupts import HeldInterrupt
from ..config import Config, tuning

LOSSES = ("policy_loss", "value_loss", "entropy")
Data = TypeVar("Data", contravariant=True)


class Progress(NamedTuple):
    updates: int
    metrics: dict[str, float]
    """Such as mean losses, for the run's metrics."""


class Learner(Protocol[Data]):
    """Its whole state is in its net and its optimiser, so that a checkpoint can hold it."""

    net: nn.Module
    optimiser: torch.optim.Optimizer

    def learn(self, data: Data, random: np.random.Generator, go_on: Callable[[], bool]) -> Progress:
        """Calls `go_on` between updates, which may pause, and stops early if that is false."""


def new_optimiser(net: nn.Module, rate: float, device: torch.device) -> torch.optim.Optimizer:
    parameters = [p for p in net.parameters() if p.requires_grad]
    if not parameters:
        raise ValueError("the net has no parameters to train")
    # On other devices torch chooses, as its version decides which have fused kernels.
    is_real = not any(p.is_complex() for p in parameters)
    fused = True if is_real and device.type in ("cpu", "cuda") else None
    with HeldInterrupt():  # the first one imports libraries, which half imported stay broken
        return torch.optim.Adam(parameters, rate, fused=fused)


def set_rate(optimiser: torch.optim.Optimizer, config: Config, samples_before: int) -> float:
    rate = config.learning_rate
    if config.halve_rate_after:
        rate /= 1 + samples_before / config.halve_rate_after
    optimiser.param_groups[0]["lr"] = rate
    return rate


def descend(optimiser: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    """One update."""
    optimiser.zero_grad()
    loss.backward()  # type: ignore[no-untyped-call]
    length = nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], tuning.MAX_GRADIENT)
    if not length.isfinite():
        raise ValueError("the gradient is NaN or infinite: try a lower learning_rate")
    optimiser.step()


def restore_optimiser(optimiser: torch.optim.Optimizer, state: dict[str, Any]) -> None:
    """The state may come from a device with other kernels, so it must not choose them here."""
    groups = [group | {"fused": optimiser.defaults["fused"]} for group in state["param_groups"]]
    optimiser.load_state_dict(state | {"param_groups": groups})
