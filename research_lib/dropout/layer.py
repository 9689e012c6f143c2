"""A layer that counts steps, so that every call has a new mask and backward has the right one."""

import os
import secrets
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from ..compute import Device
from .functions import drop
from .masks import Mask, probability, whole_number
from .operands import Array, Operands
from .ranks import LAYER_BITS, is_loader_worker, is_worker_of, stream_of

_VERSION = 1
_STATE = ("p", "seed", "stream", "step", "training")


class _Pass(NamedTuple):
    """What backward must know of the forward pass. At inference there is no mask."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    mask: Mask | None


class _Origin(NamedTuple):
    """Where a layer got its seed."""

    process: int
    is_drawn: bool


class Dropout:
    """Drops values with probability p while training, and passes them on after `eval()`.

    `seed=None` draws a fresh seed, and another in each worker process that gets a copy of the
    layer. Layers that share a seed need different numbers as `stream`.
    `rank` keeps the processes of a job apart; by default it is the one that their launcher gave.
    """

    _origin = _Origin(-1, is_drawn=False)  # for pickles that hold none

    def __init__(
        self,
        p: float = 0.5,
        seed: int | None = None,
        device: str | Device = "auto",
        *,
        stream: int = 0,
        rank: int | None = None,
    ) -> None:
        self.p = probability(p)
        self.seed = secrets.randbits(64) if seed is None else whole_number("seed", seed, 64)
        self.stream = whole_number("stream", stream, LAYER_BITS)
        self.rank = None if rank is None else whole_number("rank", rank, 32 - LAYER_BITS)
        self.device = device.name if isinstance(device, Device) else device  # a name pickles
        self.step = 0
        self.training = True
        self._last: _Pass | None = None
        self._origin = _Origin(os.getpid(), is_drawn=seed is None)

    @property
    def seed(self) -> int:
        return vars(self)["seed"]

    @seed.setter
    def seed(self, seed: int) -> None:
        vars(self).update(seed=seed, _origin=_Origin(os.getpid(), is_drawn=False))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A layer that is loaded, and not sent to a worker, goes on with its masks."""
        vars(self).update(state)
        if not (is_loader_worker() or is_worker_of(self._origin.process)):
            self._origin = self._origin._replace(process=os.getpid())

    def __repr__(self) -> str:
        state = ", ".join(f"{name}={getattr(self, name)}" for name in _STATE)
        return f"<{type(self).__name__} {state}>"

    def train(self, mode: bool = True) -> Self:
        self.training = bool(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def forward(self, x: Array, out: Array | None = None) -> Array:
        operands = Operands(self.device, out, x=x)
        mask = None
        if self.training:
            if self._origin.process != os.getpid():
                self._enter_process()
            stream = stream_of(whole_number("stream", self.stream, LAYER_BITS), self.rank)
            mask = Mask.checked(self.p, self.seed, self.step, stream, 0)
        y = self._apply(operands, mask)
        self._last = _Pass(operands.first.shape, operands.first.dtype, mask)
        self.step += self.training
        return y

    def _enter_process(self) -> None:
        """Each worker starts from the same copy of the layer, and so do the next epoch's."""
        is_drawn = self._origin.is_drawn
        if is_drawn:
            self.seed = secrets.randbits(64)
        elif is_loader_worker():
            warnings.warn(
                "this layer's seed was given or loaded, so DataLoader workers will repeat its "
                "masks: use seed=None, or set layer.seed = torch.initial_seed() in worker_init_fn",
                stacklevel=4,
            )
        self._origin = _Origin(os.getpid(), is_drawn)

    def __call__(self, x: Array, out: Array | None = None) -> Array:
        return self.forward(x, out)

    def backward(self, dy: Array, out: Array | None = None) -> Array:
        """Return the gradient of the latest forward pass's input, in the mode of that pass."""
        if self._last is None:
            raise ValueError("backward was called before forward, so there is no mask to apply")
        operands = Operands(self.device, out, dy=dy)
        shape, dtype, mask = self._last
        if (operands.first.shape, operands.first.dtype) != (shape, dtype):
            raise ValueError(
                f"dy is {operands.first.dtype} of shape {operands.first.shape}, "
                f"but the latest forward pass had {dtype} of shape {shape}"
            )
        return self._apply(operands, mask)

    def _apply(self, operands: Operands, mask: Mask | None) -> Array:
        if mask is None and operands.out is None:
            return operands.first
        return drop(operands, mask or Mask(0.0, 0, 0, 0))

    def state_dict(self) -> dict[str, Any]:
        """All that decides later masks, as plain values that JSON can hold.

        The rank is left out, so that every process can restore one checkpoint and still differ.
        """
        state = _checked({name: getattr(self, name) for name in _STATE})
        return {"version": _VERSION, **state}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if not isinstance(state, Mapping):
            raise ValueError(f"state must be what state_dict returned, not {type(state).__name__}")
        if missing := [name for name in ("version", *_STATE) if name not in state]:
            raise ValueError(f"this is not a dropout layer's state: it lacks {', '.join(missing)}")
        if state["version"] != _VERSION:
            raise ValueError(
                f"the state has version {state['version']!r}, but this release reads {_VERSION}"
            )
        vars(self).update(_checked(state), _last=None)
        self._origin = _Origin(os.getpid(), is_drawn=False)


def _checked(state: Mapping[str, Any]) -> dict[str, Any]:
    if state["training"] not in (True, False):
        raise ValueError(f"training must be True or False, not {state['training']!r}")
    return {
        "p": probability(state["p"]),
        "seed": whole_number("seed", state["seed"], 64),
        "stream": whole_number("stream", state["stream"], LAYER_BITS),
        "step": whole_number("step", state["step"], 32),
        "training": bool(state["training"]),
    }
