"""Problem files. docs/anneal.md describes each format.

A module of this folder that defines ``FORMAT``, a `file.Format`, adds a format to `read`.
`guess` chooses among the formats that have no header, and `parsing` holds what formats share.
"""

from .reader import read
from .stored import write

__all__ = ["read", "write"]
