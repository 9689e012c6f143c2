"""The Learner protocol. Learners change a net's weights, and play no games and write no files."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import torch
from torch import nn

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


def restore_optimiser(optimiser: torch.optim.Optimizer, state: dict[str, Any]) -> None:
    """The state may come from a device with other kernels, so it must not choose them here."""
    groups = [group | {"fused": optimiser.defaults["fused"]} for group in state["param_groups"]]
    optimiser.load_state_dict(state | {"param_groups": groups})
