"""Ways to search, a file or a folder each. search/ has their protocols."""

from pathlib import Path

KERNELS = Path(__file__).parents[1] / "kernels"
