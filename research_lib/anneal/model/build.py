"""Makes problems from arrays, sparse matrices, dicts, networkx graphs and dimod models."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from ..._support.memory import check_memory
from .constrained import constrain
from .constraints import from_scipy
from .cqm import from_cqm, is_cqm
from .limits import MAX_COUPLINGS, check_variables
from .numbers import ALLOWED, as_real, check_offset, check_sense, first_bad
from .problem import Kind, Matrix, Problem
from .tables import in_order, is_pandas, labels_of, square_table

NOT_SYMMETRIC = (
    "upper=True needs a symmetric or upper-triangular matrix: this one's lower triangle holds "
    "other values, which would be lost"
)


def qubo(
    Q: Any, *, sense: str = "min", offset: float = 0.0, upper: bool = False, constraints: Any = None
) -> Problem:
    """Make the problem: minimise ``s @ Q @ s + offset``, over s of zeros and ones.

    Parameters
    ----------
    Q : matrix, dict, graph or dimod model
        A square array, a pandas table, a SciPy sparse matrix, a dict ``{(u, v): bias}`` with any
        labels, a dimod model, or a networkx graph whose edges and nodes carry a "weight". Both
        triangles count, and the diagonal holds the linear terms. It is copied.
    sense : {"min", "max"}
        Whether a lower or a higher value is better.
    offset : float, default 0
        Added to every value.
    upper : bool, default False
        If True, Q is symmetric and each pair counts once: the sum is over i <= j.
    constraints : scipy.optimize.LinearConstraint or a list of them, optional
        Each asks for ``lb <= A @ s <= ub``. A may be sparse, and its columns follow the problem's
        ``labels``. Rows are named by their number from 0, which runs on through a list.

    Returns
    -------
    Problem
        For `solve`.

    Examples
    --------
    >>> from research_lib import anneal
    >>> problem = anneal.qubo([[1, -3], [0, 1]])
    >>> problem.value([1, 1])
    -1.0

    The most valuable items that weigh at most 8 together:

    >>> import numpy as np
    >>> from scipy.optimize import LinearConstraint
    >>> fits = LinearConstraint([5, 4, 4], ub=8)
    >>> knapsack = anneal.qubo(np.diag([10, 7, 6]), sense="max", constraints=fits)
    >>> anneal.solve(knapsack, sweeps=100).state
    array([0, 1, 1])
    """
    if upper and (_is_dimod(Q) or _is_graph(Q) or _is_dict(Q)):
        raise ValueError("upper=True is for a matrix: dicts, graphs and models have no triangles")
    if _is_dimod(Q):
        problem = _restate(from_dimod(Q.change_vartype("BINARY", inplace=False)), sense, offset)
    else:
        problem = _assemble("qubo", *_as_matrix(Q, "Q"), sense, offset)
    problem = upper_triangle(problem) if upper else problem
    if constraints is None:
        return problem
    return constrain(problem, from_scipy(constraints, problem.n))


def upper_triangle(problem: Problem) -> Problem:
    """Count each pair of a symmetric matrix once. It changes a dense matrix in place."""
    couplings = problem.couplings
    if problem.is_sparse:
        lower, couplings = sparse.tril(couplings).tocsr(), sparse.triu(couplings).tocsr()
        is_mirrored = lower.nnz == 0 or _are_alike(couplings, lower.T)
    else:
        is_mirrored, is_empty = True, True
        for i, row in enumerate(couplings):
            is_empty = is_empty and not row[:i].any()
            is_mirrored = is_mirrored and np.allclose(row[:i], couplings[:i, i], 1e-6, 0)
            row[:i] = 0
        is_mirrored = is_mirrored or is_empty
    if not is_mirrored:
        raise ValueError(NOT_SYMMETRIC)
    return replace(problem, couplings=couplings)


def ising(h: Any, J: Any = None, *, sense: str = "min", offset: float = 0.0) -> Problem:
    """Make the problem: minimise ``h @ s + s @ J @ s + offset``, over s of -1 and 1.

    Parameters
    ----------
    h : array, dict, pandas series or None
        The fields, by place or by label. A dimod model or a networkx graph may stand here alone.
    J : matrix, dict or graph
        The couplings, in any form that `qubo` takes. Both triangles count.
    sense, offset
        As for `qubo`.

    Returns
    -------
    Problem
        For `solve`.

    Examples
    --------
    >>> from research_lib import anneal
    >>> problem = anneal.ising({"a": 1}, {("a", "b"): 2})
    >>> problem.value({"a": -1, "b": 1})
    -3.0
    """
    if J is None and _is_dimod(h):
        return _restate(from_dimod(h.change_vartype("SPIN", inplace=False)), sense, offset)
    if J is None:
        if not _is_graph(h):
            raise ValueError("J is missing: call ising(h, J), with None for h if there is no field")
        h, J = None, h
    if isinstance(h, list | tuple) and not h:  # as dimod's users write it
        h = None
    series = h if is_pandas(h, 1) else None
    if series is not None:
        h = series.to_numpy()
        if (own := labels_of(series.index, "h")) and not _is_numbered_apart(J, own):
            h = dict(zip(own, h, strict=True))
    if _is_graph(J):
        if h is None:
            h = dict(J.nodes(data="weight", default=0.0))
        elif not isinstance(h, Mapping) and set(J.nodes) == set(range(np.size(h))):
            h = dict(enumerate(h))  # h[i] is node i's, whatever the order of the nodes
        matrix, labels = _from_terms(J.edges(data="weight", default=1.0), J.nodes, "J")
    elif _is_dict(J):
        named = h if isinstance(h, Mapping) else range(0 if h is None else np.size(h))
        matrix, labels = _from_terms(_dict_terms(J, "J"), named, "J", sort=True)
        if h is not None and not isinstance(h, Mapping) and len(labels) > len(named):
            extra = next(label for label in labels if label not in named)
            raise ValueError(f"J has variable {extra!r}, and h has no such place: pass h as a dict")
    else:
        matrix, labels = _as_matrix(J, "J")
        if series is not None and (ordered := in_order(series, labels, "h")) is not None:
            h = ordered
            if own and isinstance(labels, range) and set(own) != set(labels):
                labels = own  # the matrix has none of its own
    problem = _assemble("ising", matrix, labels, sense, offset)
    return problem if h is None else replace(problem, linear=_fields(h, labels))


def _is_numbered_apart(J: Any, labels: Sequence[Hashable]) -> bool:
    """Whether a graph or a dict gives variables by their positions in `labels`, not by them."""
    if not _is_graph(J) and not _is_dict(J):
        return False
    used = set(J.nodes) if _is_graph(J) else {v for t in _dict_terms(J, "J") for v in t[:2]}
    return bool(used) and used.isdisjoint(labels) and used <= set(range(len(labels)))


def maxcut(graph: Any, *, sense: str = "max") -> Problem:
    """Make the problem: split the nodes into sides 0 and 1, so that the edges between weigh most.

    Parameters
    ----------
    graph : networkx graph, dict or matrix
        An edge with no "weight" weighs 1. A dict is ``{(u, v): weight}``, with any labels. An
        adjacency matrix is symmetric, or has each edge in one place only.
    sense : {"max", "min"}
        Whether a heavier or a lighter cut is better.

    Returns
    -------
    Problem
        For `solve`. A state's value is the weight of its cut.

    Examples
    --------
    >>> from research_lib import anneal
    >>> triangle = anneal.maxcut({("a", "b"): 1, ("b", "c"): 2, ("a", "c"): 4})
    >>> triangle.value({"a": 0, "b": 0, "c": 1})
    6.0
    """
    if _is_graph(graph):
        matrix, labels = _from_terms(graph.edges(data="weight", default=1.0), graph.nodes, "graph")
        return _assemble("maxcut", matrix, labels, sense, 0.0)
    if isinstance(graph, list | tuple) and graph and isinstance(graph[0], tuple):
        raise ValueError("graph looks like a list of edges: pass a networkx graph or a dict")
    problem = _assemble("maxcut", *_as_matrix(graph, "graph"), sense, 0.0)
    edges = problem.couplings if _is_dict(graph) else _each_edge_once(problem.couplings)
    return replace(problem, couplings=edges)


def from_dimod(model: Any) -> Problem:
    """Make a problem with the energies, labels and constraints of a dimod model.

    Parameters
    ----------
    model : dimod.BinaryQuadraticModel or dimod.ConstrainedQuadraticModel
        It is copied. A constrained model may have binary, spin, discrete and bounded integer
        variables, and linear, quadratic and soft constraints. As in dimod, the penalties of broken
        soft constraints are part of the value.

    Returns
    -------
    Problem
        For `solve`.

    Raises
    ------
    ValueError
        If a variable is continuous, or an integer that neither bounds nor constraints limit.

    Examples
    --------
    >>> import dimod
    >>> from research_lib import anneal
    >>> x, y = dimod.Binaries("xy")
    >>> anneal.from_dimod(x - 3 * x * y + 5).value({"x": 1, "y": 1})
    3.0
    >>> model = dimod.ConstrainedQuadraticModel()
    >>> model.set_objective(-x - y)
    >>> _ = model.add_constraint(x + y <= 1, label="not both")
    >>> anneal.from_dimod(model).violations({"x": 1, "y": 1})
    {'not both': 1.0}
    """
    if is_cqm(model):
        return from_cqm(model)
    if not _is_dimod(model):
        raise ValueError(
            "model must be a dimod BinaryQuadraticModel or ConstrainedQuadraticModel, "
            f"not {type(model).__name__}"
        )
    labels = list(model.variables)
    linear, (rows, columns, biases), offset = model.to_numpy_vectors(labels)
    kind: Kind = "ising" if model.vartype.name == "SPIN" else "qubo"
    biases = as_real(biases, "model")
    problem = from_entries(kind, len(labels), rows, columns, biases, "min", offset)
    return replace(problem, linear=_fields(linear, labels), labels=labels)


def from_entries(
    kind: Kind,
    n: int,
    rows: ArrayLike,
    columns: ArrayLike,
    values: ArrayLike,
    sense: str,
    offset: float = 0.0,
) -> Problem:
    """A problem from (i, j, value) entries, which add up. Entries with i == j are linear terms."""
    check_variables(n)
    matrix = sparse.coo_array((values, (rows, columns)), shape=(n, n), dtype=np.float64)
    problem = _assemble("qubo" if kind == "ising" else kind, matrix, range(n), sense, offset)
    return replace(problem, kind=kind)


def _restate(problem: Problem, sense: str, offset: float) -> Problem:
    return replace(problem, sense=check_sense(sense), offset=problem.offset + check_offset(offset))


def _is_dimod(model: object) -> bool:
    return hasattr(model, "to_numpy_vectors") and hasattr(model, "change_vartype")


def _is_dict(terms: object) -> bool:
    return isinstance(terms, Mapping) and not sparse.issparse(terms)  # SciPy's DOK is a dict too


def _is_graph(graph: object) -> bool:
    return hasattr(graph, "is_multigraph")


def _as_matrix(source: Any, name: str) -> tuple[Matrix, Sequence[Hashable]]:
    if _is_graph(source):
        nodes = [(u, u, weight) for u, weight in source.nodes(data="weight", default=0.0)]
        return _from_terms([*nodes, *source.edges(data="weight", default=1.0)], source.nodes, name)
    if is_cqm(source):
        raise ValueError(f"{name} is a ConstrainedQuadraticModel: pass it to from_dimod")
    if _is_dict(source):
        return _from_terms(_dict_terms(source, name), (), name, sort=True)
    labels = None
    if is_pandas(source, 2):
        source, labels = square_table(source, name)
    matrix = source if sparse.issparse(source) else as_real(source, name)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"{name} must be a square matrix, not of shape {matrix.shape}")
    check_variables(matrix.shape[0])
    if sparse.issparse(matrix):
        matrix = sparse.coo_array(matrix)
        values = as_real(matrix.data, name).astype(np.float64, copy=False)
        matrix = sparse.coo_array((values, matrix.coords), shape=matrix.shape)
    return matrix, labels or range(matrix.shape[0])


def _dict_terms(terms: Mapping[Any, Any], name: str) -> Iterable[tuple[Hashable, Hashable, Any]]:
    for key, value in terms.items():
        if not isinstance(key, tuple) or len(key) != 2:
            raise ValueError(f"each key of {name} must be a pair of labels, not {key!r}")
        yield key[0], key[1], value


def _from_terms(
    terms: Iterable[tuple[Hashable, Hashable, Any]],
    labels: Iterable[Hashable],
    name: str,
    sort: bool = False,
) -> tuple[Matrix, Sequence[Hashable]]:
    listed = list(terms)
    order = list(dict.fromkeys([*labels, *(label for term in listed for label in term[:2])]))
    if sort and all(isinstance(label, int | np.integer) for label in order):
        order = sorted(cast(list[int], order))  # type: ignore[assignment]
    position = {label: i for i, label in enumerate(order)}
    rows, columns = (np.array([position[term[k]] for term in listed], np.int32) for k in (0, 1))
    values = as_real([term[2] for term in listed], name).astype(np.float64)
    if values.ndim != 1:
        raise ValueError(f"each value of {name} must be one number")
    return sparse.coo_array((values, (rows, columns)), shape=(len(order),) * 2), order


def _fields(h: Any, labels: Sequence[Hashable]) -> NDArray[np.float64]:
    if isinstance(h, Mapping):
        if unknown := h.keys() - set(labels):
            raise ValueError(f"h names variable {unknown.pop()!r}, which J does not have")
        h = [h.get(label, 0.0) for label in labels]
    fields = as_real(h, "h").astype(np.float64)
    if fields.shape != (len(labels),):
        raise ValueError(f"h needs {len(labels)} values, not an array of shape {fields.shape}")
    if (bad := first_bad(fields)) is not None:
        raise ValueError(f"the linear term of {labels[bad]!r} is {fields[bad]}: {ALLOWED}")
    return fields


def _assemble(
    kind: Kind, matrix: Matrix, labels: Sequence[Hashable], sense: str, offset: float
) -> Problem:
    """Check and copy a dense or COO matrix, and take its diagonal out."""
    n, is_sparse = len(labels), sparse.issparse(matrix)
    size = 32 * (n + matrix.nnz) if is_sparse else n * n * _float_type(matrix).itemsize
    check_memory(size, f"a copy of this {n:,} by {n:,} matrix")
    if (bad := first_bad(matrix.data if is_sparse else matrix)) is not None:
        i, j = (matrix.row[bad], matrix.col[bad]) if is_sparse else divmod(bad, n)
        value = matrix.data[bad] if is_sparse else matrix[i, j]
        raise ValueError(f"the entry ({labels[i]!r}, {labels[j]!r}) is {value}: {ALLOWED}")
    diagonal = matrix.diagonal().astype(np.float64)
    if is_sparse:
        if matrix.nnz > MAX_COUPLINGS:
            raise ValueError(f"{matrix.nnz:,} couplings is past the size limit, {MAX_COUPLINGS:,}")
        keep = matrix.row != matrix.col
        rows, columns = (index[keep].astype(np.int32, copy=False) for index in matrix.coords)
        couplings = sparse.csr_array((matrix.data[keep], (rows, columns)), shape=(n, n))
        couplings.eliminate_zeros()
    else:
        couplings = matrix.astype(_float_type(matrix), order="C")
        np.fill_diagonal(couplings, 0)
    # A spin times itself is 1, and an edge from a node to itself is never cut.
    constant = check_offset(offset) + (float(diagonal.sum()) if kind == "ising" else 0.0)
    linear = diagonal if kind == "qubo" else np.zeros(n)
    return Problem(kind, check_sense(sense), linear, couplings, constant, labels)


def _float_type(matrix: NDArray[Any]) -> np.dtype[Any]:
    """The narrowest float that holds every value, so that float32 input stays half the size."""
    return np.promote_types(matrix.dtype, np.float32)


def _each_edge_once(adjacency: Matrix) -> Matrix:
    is_sparse = sparse.issparse(adjacency)
    if is_sparse:
        upper = adjacency.indices > adjacency.tocoo(copy=False).row
        if upper.all() or not upper.any():  # far quicker than the transposing below
            return adjacency
    if not ((adjacency != 0) * (adjacency.T != 0)).sum():
        return adjacency
    if not _are_alike(adjacency, adjacency.T):
        raise ValueError(
            "the adjacency matrix gives some edges in both triangles but is not symmetric: "
            "pass A + A.T to add the two directions, or only its upper triangle"
        )
    return sparse.triu(adjacency, format="csr") if is_sparse else np.triu(adjacency)


def _are_alike(matrix: Matrix, other: Matrix) -> bool:
    return bool((abs(matrix - other) - 1e-6 * abs(matrix)).max() <= 0)
