"""The textbook's design: the host draws the mask, and the device keeps it for backward."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import Device, KernelDevice
from ..compute.device import DeviceArray
from .launch import KERNELS, group_size, groups_for
from .layer import Dropout
from .masks import Mask, scale_for
from .operands import Array, Operands
from .reference import PIECE, kept_pieces

_SOURCE = KERNELS / "stored_mask.cl"


class StoredMaskDropout(Dropout):
    """A `Dropout` that draws its mask on the host, uploads it and keeps it for `backward`.

    This is the textbook's design. It is slower, and is here to be learned from and measured
    against. It needs OpenCL or CUDA.

    Parameters
    ----------
    p : float, default 0.5
        The chance of dropping a value, from 0 to 1.
    seed : int, optional
        From 0 to ``2**64 - 1``. By default a fresh one is drawn, and another in each worker
        process that gets a copy of the layer.
    device : str or Device, default "auto"
        Where NumPy arrays are worked on: ``"auto"``, ``"cuda"``, ``"opencl"`` or a
        card such as ``"cuda:1"``. Device arrays stay where they are.
    stream : int, default 0
        The layer's number, below 65,536. Layers that share a seed need different ones.
    rank : int, optional
        The process's number, below 65,536, which gives the processes of a job different masks. By
        default it is asked of ``torch.distributed``, MPI or the launcher at each call.
    generator : {"philox", "pcg64"}, default "philox"
        ``"philox"`` gives the same bits as `Dropout`. ``"pcg64"``, NumPy's own generator, gives
        other masks and is quicker on the host, which makes it the fair one to time.

    Examples
    --------
    >>> import numpy as np
    >>> from research_lib import dropout
    >>> layer = dropout.StoredMaskDropout(0.5, seed=0, rank=0)
    >>> layer(np.ones(4, np.float32)).tolist()
    [2.0, 0.0, 2.0, 2.0]
    """

    def __init__(
        self,
        p: float = 0.5,
        seed: int | None = None,
        device: str | Device = "auto",
        *,
        stream: int = 0,
        rank: int | None = None,
        generator: str = "philox",
    ) -> None:
        super().__init__(p, seed, device, stream=stream, rank=rank)
        if generator not in ("philox", "pcg64"):
            raise ValueError(f'generator must be "philox" or "pcg64", not {generator!r}')
        self.generator = generator
        self._stored: _StoredMask | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_stored": None}  # a copy draws it again if it needs it

    def _apply(self, operands: Operands, mask: Mask | None) -> Array:
        device = operands.device
        if device is None:
            raise ValueError("StoredMaskDropout needs OpenCL or CUDA; on NumPy, use Dropout")
        work = partial(_copy, device) if mask is None else partial(self._multiply, device, mask)
        return operands.run(work)

    def _multiply(self, device: KernelDevice, mask: Mask, out: DeviceArray, x: DeviceArray) -> None:
        if self._stored is None or self._stored.made_for != (device, x.size, x.dtype):
            self._stored = _StoredMask(device, x.size, x.dtype)
        self._stored.fill(mask, self.generator)
        size = group_size(device)
        kernel = device.build(_SOURCE, size, BYTES=x.dtype.itemsize).kernel("mask_mult")
        kernel(groups_for(x.size, 4 * size), x, self._stored.on_device, out, np.int64(x.size))


class _StoredMask:
    """A buffer on the host and one on the device, both used again at each step."""

    def __init__(self, device: KernelDevice, size: int, dtype: np.dtype[Any]) -> None:
        self.made_for = (device, size, dtype)
        self.on_device = device.empty(size, dtype)
        self._on_host = np.empty(size, dtype)
        self._held: tuple[Mask, str] | None = None

    def fill(self, mask: Mask, generator: str) -> None:
        """Draws and uploads the mask, unless the device holds it already."""
        if self._held != (mask, generator):
            self._held = None  # in case of Ctrl-C
            _draw_factors(mask, generator, self._on_host)
            self.made_for[0].write(self._on_host, self.on_device)
            self._held = (mask, generator)


def _draw_factors(mask: Mask, generator: str, out: NDArray[Any]) -> None:
    """Fills a flat array with 0 and 1 / (1 - p)."""
    scale = out.dtype.type(scale_for(mask.p))
    if generator == "philox":
        for piece, kept in kept_pieces(mask, out.size):
            np.multiply(kept, scale, out=out[piece])
        return
    bits = np.random.PCG64([mask.step, mask.stream, mask.seed])
    threshold = round(mask.p * 2**32)
    for start in range(0, out.size, PIECE):
        factors = out[start : start + PIECE]
        numbers = bits.random_raw(-(-factors.size // 2)).view(np.uint32)[: factors.size]
        np.multiply(numbers >= threshold, scale, out=factors)


def _copy(device: KernelDevice, out: DeviceArray, x: DeviceArray) -> None:
    size = group_size(device)
    kernel = device.build(_SOURCE, size, BYTES=x.dtype.itemsize).kernel("linear")
    # Of the two zeros, only the negative one leaves every number as it was: -0.0 + 0.0 is 0.0.
    a, b = x.dtype.type(1), x.dtype.type(-0.0)
    kernel(groups_for(x.size, size), x, out, np.int64(x.size), a, b)
