"""Tools for game-AI and optimisation research on one workstation."""
