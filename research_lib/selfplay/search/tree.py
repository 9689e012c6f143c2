"""Tree search of many positions at once, whose leaves the net judges in batches.

Below the root it is AlphaZero's, and it proves wins and losses where it can. A root that explores
follows Gumbel AlphaZero (Danihelka et al., 2022), whose result improves on the net's policy even
after a few simulations. Nodes hold no positions: each simulation replays its moves on a copy.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

WIDTH = 64  # the most moves of a position that are searched, the likeliest first
DEPTH = 64
AT_ONCE = 32  # the most simulations of one root that are worth having under way together
CANDIDATES = 16  # the moves with which an exploring root starts its halving
CURIOSITY = 1.5  # the weight of the prior against the mean value
UNTRIED = 0.1  # an untried move is taken to be this much worse than its position
SHARPNESS = 0.1  # how far values move the logits of the improved policy
WAITING, OPEN, PROVEN = 0, 1, 2


class Nodes(NamedTuple):
    """The roots come first. The first three are [node, move], and the last two [node, seat]."""

    actions: Any
    priors: Any  # -1 for an illegal move
    children: Any  # 0 for none
    states: Any
    movers: Any
    whole: Any  # whether every legal move is among `actions`
    visits: Any
    totals: Any
    values: Any  # the net's, or the proven result


def descend(nodes: Nodes, paths: Any, moves: Any, depths: Any, first: Any, fresh: int) -> None:
    """Each row goes from the root in paths[row, 0] to a leaf, which is new if it is fresh + row.

    Each visit counts as a loss until `back_up`, so that the rows of one root spread out.
    """
    actions, priors, children, states, movers, _, visits, totals, values = nodes
    for row in range(len(depths)):
        node, depth = paths[row, 0], 0
        while depth < DEPTH and (depth == 0 or states[node] == OPEN):
            seat, pick, top = movers[node], first[row] if depth == 0 else -1, -math.inf
            if pick < 0:
                pull = CURIOSITY * math.sqrt(visits[node])
                untried = totals[node, seat] / visits[node] - UNTRIED
                for move in range(priors.shape[1]):
                    prior, child = priors[node, move], children[node, move]
                    if prior < 0:
                        continue
                    if child == 0:
                        score = untried + pull * prior
                    elif states[child] == PROVEN:
                        score = values[child, seat] - (values[child, seat] <= -1)
                    else:
                        count = visits[child]
                        score = totals[child, seat] / count + pull * prior / (count + 1)
                    if score > top:
                        pick, top = move, score
            if children[node, pick] == 0:
                children[node, pick] = fresh + row
            moves[row, depth] = actions[node, pick]
            node, depth = children[node, pick], depth + 1
            paths[row, depth] = node
            visits[node] += 1
            totals[node, seat] -= 1
        depths[row] = depth


def back_up(nodes: Nodes, paths: Any, depths: Any) -> None:
    """Adds each leaf's values to the nodes above it, and proves those that it can."""
    _, priors, children, states, movers, whole, visits, totals, values = nodes
    for row in range(len(depths)):
        leaf = paths[row, depths[row]]
        visits[paths[row, 0]] += 1
        for depth in range(depths[row], -1, -1):
            node = paths[row, depth]
            if depth:
                totals[node, movers[paths[row, depth - 1]]] += 1
            if states[node] == OPEN and node != leaf and states[paths[row, depth + 1]] == PROVEN:
                seat, best, all_proven = movers[node], paths[row, depth + 1], whole[node]
                for move in range(priors.shape[1]):
                    child = children[node, move]
                    if child == 0 or states[child] != PROVEN:
                        all_proven = all_proven and priors[node, move] < 0
                    elif values[child, seat] > values[best, seat]:
                        best = child
                if all_proven or values[best, seat] >= 1:
                    states[node], leaf = PROVEN, node
                    for seat in range(values.shape[1]):
                        values[node, seat] = values[best, seat]
            for seat in range(values.shape[1]):
                totals[node, seat] += values[leaf, seat]


def halving_visits(candidates: int, simulations: int) -> list[int]:
    """For each simulation, how many visits the root's move that gets it has had before."""
    rounds, visits, level = max(1, math.ceil(math.log2(candidates))), list[int](), 0
    while len(visits) < simulations:
        for _ in range(max(1, simulations // (rounds * candidates))):
            visits += [level] * candidates
            level += 1
        candidates = max(min(2, candidates), candidates // 2)
    return visits[:simulations]


def chances_of(logits: Any) -> Any:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


class Trees:
    """A tree for each of `count` roots. `run` searches them."""

    # Numba's versions take their place in training.
    descend, back_up = staticmethod(descend), staticmethod(back_up)

    def __init__(self, fork: Any, evaluate: Any, count: int, simulations: int) -> None:
        self.fork, self.evaluate, self.simulations = fork, evaluate, simulations
        self.roots = np.arange(count)
        positions = fork(self.roots)
        seen, legal = positions.observe(np.flatnonzero(positions.acting))
        logits, values = evaluate([seen])
        self.logits = np.where(legal, logits, -np.inf)
        size, seats = count * (simulations + 1), positions.acting.shape[1]
        by_move = size, min(WIDTH, logits.shape[1])
        self.nodes = Nodes(
            *(np.zeros(by_move, kind) for kind in (np.int32, np.float32, np.int32)),
            *(np.zeros(size, kind) for kind in (np.int8, np.int32, bool, np.int32)),
            *np.zeros((2, size, seats)),
        )
        self._open(self.roots, positions.acting.argmax(axis=1), self.logits, values)
        self.nodes.visits[:count], self.nodes.totals[:count] = 1, self.nodes.values[:count]

    def run(
        self, noise: Any = None, at_once: int = 1, go_on: Callable[[], bool] = lambda: True
    ) -> tuple[Any, Any, Any]:
        """For each root: the action to play, the improved policy and the mover's value.

        Roots explore if they are given Gumbel noise, as [root, action]. Otherwise each may have
        several simulations under way `at_once`, for larger batches.
        """
        nodes, count = self.nodes, len(self.roots)
        actions, legal = nodes.actions[:count], nodes.priors[:count] >= 0
        if noise is not None:
            drawn = np.take_along_axis(self.logits + noise, actions, 1)
            sizes, which = np.unique(legal.sum(axis=1).clip(max=CANDIDATES), return_inverse=True)
            due = np.array([halving_visits(int(size), self.simulations) for size in sizes])[which]
        done = 0
        while done < self.simulations and go_on():
            rows = self.roots.repeat(min(at_once, 1 + done // 4, self.simulations - done))
            first = np.full(len(rows), -1)
            if noise is not None:
                visits, gains, _ = self._root_statistics()
                first = np.where(visits == due[:, [done]], drawn + gains, -np.inf).argmax(axis=1)
            elif (nodes.states[:count] == PROVEN).all():
                break
            self._simulate(rows, first, count * (done + 1))
            done += len(rows) // count
        visits, gains, value = self._root_statistics()
        merit = visits + nodes.priors[:count]
        if noise is not None:
            merit = np.where(visits == visits.max(axis=1, keepdims=True), drawn + gains, -1e6)
        children, movers = nodes.children[:count], nodes.movers[:count, None]
        proven = (children > 0) & (nodes.states[children] == PROVEN)
        result = nodes.values[children, movers]
        merit = merit + 1e9 * proven * np.where(abs(result) >= 1, result, 0)
        is_settled = nodes.states[:count, None] == PROVEN
        merit = np.where(is_settled & ~(proven & (result >= value[:, None])), -1e10, merit)
        improved = self.logits.copy()
        improved[self.roots[:, None], actions] += gains
        chosen = np.where(legal, merit, -np.inf).argmax(axis=1)
        return actions[self.roots, chosen], chances_of(improved), value

    def _root_statistics(self) -> tuple[Any, Any, Any]:
        """Each move's visits, what its value adds to its logit, and the root's value."""
        nodes, count = self.nodes, len(self.roots)
        children, movers = nodes.children[:count], nodes.movers[:count, None]
        everyone = np.column_stack([self.roots, children])
        visits = nodes.visits[everyone]
        means = nodes.totals[everyone, movers] / visits
        means = np.where(nodes.states[everyone] == PROVEN, nodes.values[everyone, movers], means)
        visits, value = visits[:, 1:] * (children > 0), means[:, 0]
        sharpness = SHARPNESS * (50 + visits.max(axis=1, keepdims=True))
        return visits, sharpness * (means[:, 1:] - value[:, None]) * (children > 0), value

    def _simulate(self, roots: Any, first: Any, fresh: int) -> None:
        nodes, count = self.nodes, len(roots)
        paths, moves = np.zeros((2, count, DEPTH + 1), np.int32)
        paths[:, 0], depths = roots, np.zeros(count, np.int32)
        self.descend(nodes, paths, moves, depths, first, fresh)
        leaves = paths[np.arange(count), depths]
        if len(new := np.flatnonzero(leaves == fresh + np.arange(count))):
            self._expand(self.fork(roots[new]), leaves[new], moves[new], depths[new])
        self.back_up(nodes, paths, depths)

    def _expand(self, positions: Any, leaves: Any, moves: Any, depths: Any) -> None:
        seats, parts, ended = positions.acting.shape[1], [], np.zeros(len(leaves), bool)
        for depth in range(1, depths.max() + 1):
            positions.step(moves[:, [depth - 1] * seats])
            there = depths == depth
            slots = np.flatnonzero(positions.acting & there[:, None])
            ended[there] = True
            if len(slots):
                ended[slots // seats] = False
                parts.append((slots, *positions.observe(slots)))
                positions.acting[there] = False
        if ended.any():
            self.nodes.states[leaves[ended]] = PROVEN
            self.nodes.values[leaves[ended]] = np.nan_to_num(positions.outcomes()[ended])
        if parts:
            every_slot, seen, legal = zip(*parts, strict=True)
            rows, movers = np.divmod(np.concatenate(every_slot), seats)
            logits, values = self.evaluate(list(seen))
            logits = np.where(np.concatenate(legal), logits, -np.inf)
            self._open(leaves[rows], movers, logits, values)

    def _open(self, leaves: Any, movers: Any, logits: Any, values: Any) -> None:
        nodes = self.nodes
        priors = np.where(np.isfinite(logits), chances_of(logits), -1)
        likeliest = np.argsort(-priors, axis=1)[:, :WIDTH]
        nodes.actions[leaves] = likeliest
        nodes.priors[leaves] = np.take_along_axis(priors, likeliest, 1)
        nodes.whole[leaves] = (priors >= 0).sum(axis=1) <= WIDTH
        nodes.states[leaves], nodes.movers[leaves] = OPEN, movers
        # The net speaks only for the mover. The others are taken to share the opposite.
        nodes.values[leaves] = -values[:, None] / max(nodes.values.shape[1] - 1, 1)
        nodes.values[leaves, movers] = values
