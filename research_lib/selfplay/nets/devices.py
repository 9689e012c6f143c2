"""Where torch runs, and on how many threads."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from ..config import whole


@contextmanager
def torch_for_training(threads: int | None) -> Iterator[None]:
    """So many threads, and gradients on: Ctrl-C in a no_grad block can leave them off."""
    before = torch.get_num_threads()
    torch.set_num_threads(before if threads is None else whole("threads", threads, 1, 4096))
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def on_device(name: str) -> Iterator[torch.device]:
    """Also makes a CUDA card the current one, or torch's optimisers would touch the first."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    with ExitStack() as stack:
        try:
            device = torch.device(name)
            if device.type == "cuda":
                stack.enter_context(torch.cuda.device(device))
            torch.zeros(1, device=device).item()
        except (RuntimeError, AssertionError, TypeError, ImportError) as error:
            cause = str(error).splitlines()[0]
            raise ValueError(f"device {name!r} cannot be used: {cause}") from error
        yield device
