"""Problem files. docs/anneal.md describes each format."""

from .reader import FORMATS, KINDS, read
from .stored import write

__all__ = ["FORMATS", "KINDS", "read", "write"]
