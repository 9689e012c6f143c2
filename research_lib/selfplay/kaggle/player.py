"""How a submission chooses its moves. It holds this file as it is."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ..nets import numpy_net
from ..search import rollouts, tree

TIME_SHARE = 0.5  # of a move's limit, after which the search starts no further batch
FIRST_FUTURES = 6


class Player:
    """One of `members`, each a net's arrays, is drawn when the file is loaded: once for a game."""

    def __init__(self, settings: dict[str, Any], members: list[dict[str, Any]]) -> None:
        self.program, self.scale = settings["program"], settings["scale"]
        self.simulations, self.samples = settings["simulations"], settings["samples"]
        self.takes_batches = settings["takes_batches"]
        self.random = np.random.default_rng(None if self.samples else 0)
        self.arrays = members[self.random.choice(len(members), p=settings["chances"])]
        self.futures_at_once = FIRST_FUTURES

    def evaluate(self, parts: list[Any]) -> tuple[Any, Any]:
        seen = np.concatenate(parts).astype(np.float32) * np.float32(self.scale)
        batches = [seen] if self.takes_batches else seen[:, None]
        outputs = np.concatenate(
            [numpy_net.run_program(self.program, self.arrays, x) for x in batches]
        )
        return (outputs[:, :-1], outputs[:, -1]) if self.simulations else (outputs, None)

    def by_policy(self, seen: Any, legal: Any) -> int:
        logits = np.where(legal, self.evaluate([seen])[0], -np.inf)[0]
        return int(np.argmax(logits + self.samples * self.random.gumbel(size=len(logits))))

    def by_tree(self, fork: Any, seconds: float) -> int:
        in_time, root = timer(seconds), fork(np.zeros(1, int))
        if not self.simulations:
            return self.by_policy(*root.observe(np.flatnonzero(root.acting)))
        trees = tree.Trees(fork, self.evaluate, 1, self.simulations)
        return int(trees.run(None, tree.AT_ONCE, in_time)[0][0])

    def by_rollouts(self, fork: Any, seat: int, seconds: float) -> int:
        seats, in_time, began = np.array([seat]), timer(seconds), time.perf_counter()
        if not (self.simulations and seconds):
            return self.by_policy(*fork(seats).observe(seats))
        # Large batches are far quicker for each future, but one must not outlast the time limit.
        at_once, batches = self.futures_at_once, list[float]()

        def go_on() -> bool:
            batches.append(time.perf_counter())
            return len(batches) == 1 or in_time()

        search = fork, self.evaluate, seats, self.simulations, self.random, at_once, go_on
        action = int(rollouts.look_ahead(*search)[0][0])
        if batches:
            each = (time.perf_counter() - began) / len(batches)
            growth = min(seconds * TIME_SHARE / 2 / each, 4)
            self.futures_at_once = int(np.clip(at_once * growth, 1, self.simulations))
        return action


def timer(seconds: float) -> Callable[[], bool]:
    end = time.perf_counter() + seconds * TIME_SHARE
    return lambda: time.perf_counter() < end
