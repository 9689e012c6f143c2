"""Background work yields the GPU to foreground work, with no daemon.

A trainer passes a `Gate` between batches. An engine takes a `hold` or a `Lease`, which begins once
the trainer has stopped. `status` lists both. See docs/pause.md.
"""

from typing import TYPE_CHECKING

from .gate import Gate
from .gates import Gates
from .holds import HoldTimeoutError, Lease, hold
from .jobs import Job, status
from .pytorch import torch_callbacks

if TYPE_CHECKING:
    from .hugging_face import HuggingFaceCallback as HuggingFaceCallback
    from .lightning import LightningCallback as LightningCallback
else:

    def _lazy():
        from .._support.lazy import lazy_names  # here, so that a gate alone loads little

        homes = {"HuggingFaceCallback": ".hugging_face", "LightningCallback": ".lightning"}
        return lazy_names(__name__, homes, "trainers", ["lightning", "torch", "transformers"])

    def __getattr__(name):
        return _lazy()[0](name)

    def __dir__():
        return _lazy()[1]()


# The two callbacks are public too. They are left out so that `import *` needs no library.
__all__ = [
    "Gate",
    "Gates",
    "HoldTimeoutError",
    "Job",
    "Lease",
    "hold",
    "status",
    "torch_callbacks",
]
