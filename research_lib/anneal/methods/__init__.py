"""Ways to search, a file or a folder each. search/method.py has their protocol."""

from pathlib import Path

KERNELS = Path(__file__).parents[1] / "kernels"
