"""Background work yields to foreground work, with no daemon. See docs/pause.md."""

from .gate import Gate
from .holds import HoldTimeoutError, Lease, hold
from .jobs import Job, status
from .pytorch import torch_callbacks

__all__ = ["Gate", "HoldTimeoutError", "Job", "Lease", "hold", "status", "torch_callbacks"]
