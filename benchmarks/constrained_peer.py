"""OR-Tools' CP-SAT, with a model of its own for each family.

It runs in a process of its own, with limits on memory and time.
"""

import multiprocessing
import resource
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from constrained_models import Row, graph
from report import Record, cores
from scipy import sparse

from research_lib import anneal

MOST_BYTES = 4 * 2**30
MOST_BUILD_SECONDS = 120
MOST_LATE_SECONDS = 30  # on a large model it looks at the clock seldom

# Gives a solver's answer as a state of our problem.
ReadState = Callable[[Any], Any]


def solve(row: Row, folder: Path, problem: anneal.Problem, seconds: float, seed: int) -> Record:
    """Its status, its best state or None, and its seconds. Building the model is not timed."""
    spawn = multiprocessing.get_context("spawn")
    answers, sender = spawn.Pipe(duplex=False)
    child = spawn.Process(target=_solve, args=(row, folder, problem, seconds, seed, sender))
    child.start()
    sender.close()
    answer = {"status": "no model: too large to build"}
    with suppress(EOFError):  # it ran out of memory
        for patience in MOST_BUILD_SECONDS, seconds + MOST_LATE_SECONDS:
            if not answers.poll(patience):
                break
            answer = answers.recv()
    child.kill()
    child.join()
    if isinstance(answer, Exception):
        raise answer
    return {"state": None} | answer


def _solve(
    row: Row, folder: Path, problem: anneal.Problem, seconds: float, seed: int, sender: Any
) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    try:
        from ortools.sat.python import cp_model

        model, solver = cp_model.CpModel(), cp_model.CpSolver()
        if row["family"] == "colouring":
            read = _colouring(model, *graph(folder / row["file"]), int(row["best_known"]))
        else:
            read = {"qap": _assignment, "tsp": _tour}.get(problem.kind, _binary)(model, problem)
        sender.send({"status": "no answer: out of memory, or long past its time limit"})
        settings = solver.parameters
        settings.max_time_in_seconds, settings.num_workers = seconds, cores()
        settings.random_seed = seed
        settings.cp_model_presolve = problem.kind != "qap"  # where it would use up all the time
        status = solver.solve(model)
        if status == cp_model.MODEL_INVALID:
            raise ValueError(model.validate())
        state = read(solver) if status in (cp_model.OPTIMAL, cp_model.FEASIBLE) else None
        name = solver.status_name(status).lower()
        sender.send({"status": name, "state": state, "seconds": solver.wall_time})
    except MemoryError:
        pass
    except Exception as error:  # a fault in this script must not count as a win
        sender.send(error)


def _dot(variables: Any, coefficients: Any) -> Any:
    from ortools.sat.python.cp_model import LinearExpr

    if (coefficients % 1 == 0).all():
        coefficients = coefficients.astype(np.int64)
    used = np.flatnonzero(coefficients)
    return LinearExpr.weighted_sum([variables[k] for k in used], coefficients[used].tolist())


def _binary(model: Any, problem: Any) -> ReadState:
    """Each product of two variables is one more Boolean."""
    x, rows = [model.new_bool_var("") for _ in range(problem.n)], problem.constraints

    def product(i: int, j: int) -> Any:
        both = model.new_bool_var("")
        model.add_bool_and(x[i], x[j]).only_enforce_if(both)
        model.add_bool_or(~x[i], ~x[j], both)
        return both

    terms = x + [product(i, j) for i, j in rows.products.tolist()]
    matrix = rows.matrix
    limits = np.clip([np.ceil(rows.low), np.floor(rows.high)], -(2**60), 2**60).astype(np.int64)
    for k, (low, high) in enumerate(limits.T.tolist()):
        span = slice(*matrix.indptr[k : k + 2])
        left = _dot([terms[i] for i in matrix.indices[span]], matrix.data[span])
        model.add_linear_constraint(left, low, high)
    pairs = sparse.triu(problem.couplings + problem.couplings.T, 1)
    objective = _dot(x, problem.linear) + _dot([*map(product, *pairs.coords)], pairs.data)
    (model.minimize if problem.sense == "min" else model.maximize)(objective)
    return lambda solver: [solver.value(variable) for variable in x]


def _assignment(model: Any, problem: Any) -> ReadState:
    """A cost for each pair of facilities. It beat element constraints, and a cost for each one."""
    n, flow, distance = problem.n, problem.flow, problem.distance
    is_at = np.array([[model.new_bool_var("") for _ in range(n)] for _ in range(n)])
    for line in *is_at, *is_at.T:
        model.add_exactly_one(line.tolist())
    costs = [_dot(is_at[i], flow[i, i] * distance.diagonal()) for i in range(n)]
    for i, j in np.argwhere(np.triu(flow + flow.T, 1)).tolist():
        by_places = flow[i, j] * distance + flow[j, i] * distance.T
        costs.append(model.new_int_var(0, int(by_places.max()), ""))
        for place in range(n):
            model.add(costs[-1] == _dot(is_at[j], by_places[place])).only_enforce_if(
                is_at[i, place]
            )
    model.minimize(sum(costs))
    return lambda solver: [[*map(solver.value, row)].index(1) for row in is_at]


def _tour(model: Any, problem: Any) -> ReadState:
    is_arc = ~np.eye(problem.n, dtype=bool)
    arcs = [(i, j, model.new_bool_var("")) for i, j in np.argwhere(is_arc).tolist()]
    model.add_circuit(arcs)
    model.minimize(_dot([is_used for *_, is_used in arcs], problem.distance[is_arc]))

    def read(solver: Any) -> list[int]:
        after, order = {i: j for i, j, is_used in arcs if solver.value(is_used)}, [0]
        while after[order[-1]]:
            order.append(after[order[-1]])
        return order

    return read


def _colouring(model: Any, nodes: int, edges: Any, colours: int) -> ReadState:
    """Colours can be renamed, so those of one clique are fixed."""
    colour = [model.new_int_var(0, colours - 1, "") for _ in range(nodes)]
    is_joined = np.zeros((nodes, nodes), bool)
    for u, v in edges.tolist():
        model.add(colour[u] != colour[v])
        is_joined[u, v] = is_joined[v, u] = True
    clique: list[int] = []
    for node in np.argsort(-is_joined.sum(axis=1)).tolist():
        if is_joined[node, clique].all():
            model.add(colour[node] == len(clique))
            clique.append(node)
    return lambda solver: np.eye(colours, dtype=int)[[*map(solver.value, colour)]].ravel()
