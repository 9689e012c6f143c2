"""Background work yields the GPU to foreground work, with no daemon.

A trainer passes a `Gate` between batches. An engine takes a `hold` or a `Lease`, which begins once
the trainer has stopped. `status` lists both. See docs/pause.md.
"""

from .gate import Gate
from .holds import HoldTimeoutError, Lease, hold
from .jobs import Job, status
from .pytorch import torch_callbacks

__all__ = ["Gate", "HoldTimeoutError", "Job", "Lease", "hold", "status", "torch_callbacks"]
