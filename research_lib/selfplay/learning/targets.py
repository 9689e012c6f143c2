"""What a value should have been, and how much better than expected a move turned out.

Rows run along each seat's own decisions. A seat's last row has the discount 0 and holds all that
the seat is still to get, so a player who is knocked out is judged at the move that did it.
"""

import numpy as np

from ..common import Array, compiled


def targets(
    kind: str, values: Array, rewards: Array, discounts: Array, ratios: Array, td_lambda: float
) -> tuple[Array, Array]:
    """Value targets and advantages. `ratios` are the importance weights, already cut off at 1."""
    if kind != "VTRACE":
        ratios = np.ones_like(values)
    trace = 1.0 if kind == "MC" else td_lambda
    return _backwards((values, rewards, discounts, ratios), trace, kind == "UPGO", kind == "VTRACE")


@compiled
def _backwards(
    columns: tuple[Array, ...], trace: float, upgoing: bool, vtrace: bool
) -> tuple[Array, Array]:
    values, rewards, discounts, ratios = columns
    wanted, advantages = np.empty_like(values), np.empty_like(values)
    next_value = next_gain = 0.0
    for row in range(len(values) - 1, -1, -1):
        td_error = rewards[row] + discounts[row] * next_value - values[row]
        carried = discounts[row] * (max(next_gain, 0.0) if upgoing else next_gain)
        gain = ratios[row] * (td_error + trace * carried)
        wanted[row] = values[row] + gain
        advantages[row] = td_error + carried if vtrace else gain
        next_value, next_gain = values[row], gain
    return wanted, advantages
