"""A layer that counts steps, so that every call has a new mask and backward has the right one."""

import os
import secrets
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from ..compute import Device
from .functions import drop
from .masks import Mask, probability, unsigned
from .operands import Array, Operands
from .ranks import LAYER_BITS, RANK_BITS, is_loader_worker, is_worker_of, stream_of

_VERSION = 1
_STATE = ("p", "seed", "stream", "step", "training")


class _Pass(NamedTuple):
    """What backward must know of the forward pass. At inference there is no mask."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    mask: Mask | None


class _Origin(NamedTuple):
    """The process in which a layer got its seed, and whether that was drawn at random."""

    process: int
    is_drawn: bool


class Dropout:
    """A layer that applies a new mask at each call, and passes values on after `eval`.

    Call it, or `forward`, on a NumPy, pyopencl or CuPy array. `backward` then applies the same
    mask to the gradient. No mask is stored.

    Parameters
    ----------
    p : float, default 0.5
        The chance of dropping a value, from 0 to 1.
    seed : int, optional
        From 0 to ``2**64 - 1``. By default a fresh one is drawn, and another in each worker
        process that gets a copy of the layer.
    device : str or Device, default "auto"
        Where NumPy arrays are worked on: ``"auto"``, ``"cuda"``, ``"opencl"``, ``"numpy"`` or a
        card such as ``"cuda:1"``. Device arrays stay where they are.
    stream : int, default 0
        The layer's number, below 65,536. Layers that share a seed need different ones.
    rank : int, optional
        The process's number, below 65,536, which gives the processes of a job different masks. By
        default it is asked of ``torch.distributed``, MPI or the launcher at each call.

    Attributes
    ----------
    step : int
        The number of forward passes in training so far.
    training : bool
        Whether values are dropped. `train` and `eval` set it.

    See Also
    --------
    TorchDropout : For PyTorch's tensors.

    Examples
    --------
    >>> import numpy as np
    >>> from research_lib import dropout
    >>> layer, x = dropout.Dropout(0.5, seed=0, rank=0), np.full(4, 5, np.float32)
    >>> layer(x).tolist()
    [10.0, 0.0, 10.0, 10.0]
    >>> layer.backward(np.ones_like(x)).tolist()
    [2.0, 0.0, 2.0, 2.0]
    >>> layer.eval()(x) is x
    True
    """

    _origin = _Origin(-1, is_drawn=False)  # for old pickles, which lack it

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
        self.seed = secrets.randbits(64) if seed is None else unsigned("seed", seed, 64)
        self.stream = unsigned("stream", stream, LAYER_BITS)
        self.rank = None if rank is None else unsigned("rank", rank, RANK_BITS)
        self.device = device.name if isinstance(device, Device) else device  # so that it pickles
        self.step = 0
        self.training = True
        self._last: _Pass | None = None
        self._origin = _Origin(os.getpid(), is_drawn=seed is None)

    @property
    def seed(self) -> int:
        """The seed of the masks. One that is assigned is kept in worker processes too."""
        return vars(self)["seed"]

    @seed.setter
    def seed(self, seed: int) -> None:
        vars(self).update(seed=seed, _origin=_Origin(os.getpid(), is_drawn=False))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unless this is a worker, take the seed as this process's own, so that it is kept."""
        vars(self).update(state)
        if not (is_loader_worker() or is_worker_of(self._origin.process)):
            self._origin = self._origin._replace(process=os.getpid())

    def __repr__(self) -> str:
        state = ", ".join(f"{name}={getattr(self, name)}" for name in _STATE)
        return f"<{type(self).__name__} {state}>"

    def train(self, mode: bool = True) -> Self:
        """Switch between training and inference, and return the layer.

        Parameters
        ----------
        mode : bool, default True
            Whether to drop values.
        """
        self.training = bool(mode)
        return self

    def eval(self) -> Self:
        """Stop dropping values, and return the layer."""
        return self.train(False)

    def forward(self, x: Array, out: Array | None = None) -> Array:
        """Apply the next mask. Calling the layer does the same.

        Parameters
        ----------
        x : array
            A NumPy, pyopencl or CuPy array of float32 or float64, in any layout.
        out : array, optional
            For the result: of the kind, shape and type of `x`. ``out=x`` works in place.

        Returns
        -------
        array
            `out`, or an array like `x`. At inference that may be `x` itself.
        """
        operands = Operands(self.device, out, x=x)
        mask = None
        if self.training:
            if self._origin.process != os.getpid():
                self._enter_process()
            stream = stream_of(unsigned("stream", self.stream, LAYER_BITS), self.rank)
            mask = Mask.checked(self.p, self.seed, self.step, stream, 0)
        y = self._apply(operands, mask)
        self._last = _Pass(operands.first.shape, operands.first.dtype, mask)
        self.step += self.training
        return y

    def _enter_process(self) -> None:
        """Workers all start from one copy of the layer, so each needs a seed of its own."""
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
        """Return the gradient of the latest forward pass's input, in the mode of that pass.

        Parameters
        ----------
        dy : array
            The gradient of that pass's output, and of its shape and type.
        out : array, optional
            For the result: of the kind, shape and type of `dy`. ``out=dy`` works in place.

        Returns
        -------
        array
            `out`, or an array like `dy`.
        """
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
        """Return all that decides later masks, as plain values that JSON can hold.

        The rank is left out, so that every process can restore one checkpoint and still differ.

        Returns
        -------
        dict
            ``version``, ``p``, ``seed``, ``stream``, ``step`` and ``training``.
        """
        state = _checked({name: getattr(self, name) for name in _STATE})
        return {"version": _VERSION, **state}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on with the masks of a saved layer. `forward` must then come before `backward`.

        Parameters
        ----------
        state : mapping
            What `state_dict` returned. A bad one raises `ValueError`, and changes nothing.
        """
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
        "seed": unsigned("seed", state["seed"], 64),
        "stream": unsigned("stream", state["stream"], LAYER_BITS),
        "step": unsigned("step", state["step"], 32),
        "training": bool(state["training"]),
    }
