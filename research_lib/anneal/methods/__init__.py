"""Ways to search, a file or a folder each. search/method.py and search/race.py have their protocols."""

from pathlib import Path

KERNELS = Path(__file__).parents[1] / "kernels"
