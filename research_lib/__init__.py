"""Tools for game-AI and optimisation research on one workstation."""

__version__ = "0.1.0"
