"""Active learning on a graph."""

from collections.abc import Callable
from dataclasses import KW_ONLY
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra, reverse_cuthill_mckee
from scipy.sparse.linalg import splu
from sklearn import config_context, get_config

from skactive._checks import check_count, check_memory, check_number, check_option
from skactive._numerics.greedy import Objective
from skactive._numerics.matrices import drop_empty_columns, stack
from skactive._query import Context, GreedyStrategy, Model, row_limit
from skactive._query.preselection import check_exact
from skactive._typing import BoolArray, FloatArray, IntArray, Matrix
from skactive._utils import with_parameters

_EXACT_NODES = 2_000
_DISTANCES_MIB = 16  # held at once for sparse rows, where scikit-learn's default is 1,024

_AGGREGATES = 500
_PROBES = 32
_TOLERANCE = 1e-6
_PICKS_PER_FACTORIZATION = 32

#: The edges, the candidates' nodes, and the labelled and pending nodes.
_Graph = tuple[Matrix, IntArray, IntArray]


@with_parameters
class Graph(GreedyStrategy):
    """Pick the nodes whose labels would most lower the variance of a smooth field on a graph.

    It needs no labels and no model, and it suits label propagation. A component with no label
    has a huge variance, so the first picks reach each one. See :ref:`graphs`.

    Parameters
    ----------
    adjacency : sparse or dense matrix of shape (len(pool), len(pool)), optional
        Your own edge weights, which must not be negative. An edge counts in both directions, and
        `query` then needs `labeled`. By default, rows are joined to their nearest neighbours in
        the model's features.
    criterion : {"sigma", "variance"}, default="sigma"
        Lower the variance of the field's sum, which favours the middle of large clusters; or the
        sum of its variances (V-optimality), which also attends to outlying nodes.
    n_neighbors : int, default=10
        For the default graph.
    ridge : float, default=1e-6
        The precision that each node has on its own, in units of the mean edge weight.
    exact : "auto" or bool, default="auto"
        True inverts the Laplacian. False estimates the gains from 32 random probes, with sparse
        solves. `"auto"` is exact up to 2,000 nodes.
    max_rows : int or None, default=10000
        The default graph is built on a uniform sample of this many rows, since finding neighbours
        takes quadratic time. Your own graph is used whole.

    References
    ----------
    Ji and Han, "A variance minimization criterion to active learning on graphs", 2012. Ma,
    Garnett and Schneider, "Sigma-optimality for active learning on Gaussian random fields", 2013.

    Examples
    --------
    The middle of a chain of five, and one node of a separate pair:

    >>> import numpy as np
    >>> from sklearn.dummy import DummyClassifier
    >>> from skactive import ActiveLearner
    >>> from skactive.strategies import Graph
    >>> adjacency = np.diag([1, 1, 1, 1, 0, 1], k=1)
    >>> first, second = ActiveLearner(DummyClassifier(), Graph(adjacency)).query(range(7), n=2)
    >>> int(first), bool(second > 4)
    (2, True)
    """

    needs_model = False
    optimizer = "plain"

    adjacency: Any = None
    _: KW_ONLY
    criterion: str = "sigma"
    n_neighbors: int = 10
    ridge: float = 1e-6
    exact: bool | str = "auto"
    max_rows: int | None = 10_000

    def check(self, model: Model) -> None:
        super().check(model)
        check_option(self.criterion, "criterion", ("sigma", "variance"))
        check_count(self.n_neighbors, "n_neighbors")
        check_number(self.ridge, "ridge")
        check_exact(self.exact)

    def choose_candidates(self, context: Context, n: int) -> IntArray:
        return context.candidates(row_limit(self._rows_scored_at_once(), n))

    def _rows_scored_at_once(self) -> int | None:
        return self.max_rows if self.adjacency is None else None

    def make_objective(self, context: Context, candidates: IntArray) -> Objective:
        build = self._neighbor_graph if self.adjacency is None else self._own_graph
        edges, nodes, chosen = build(context, candidates)
        edges = edges.maximum(edges.T)
        edges = sparse.csr_array(edges - sparse.diags_array(edges.diagonal()))
        edges.eliminate_zeros()
        ridge = self.ridge * (edges.data.mean() if edges.nnz else 1)
        Q = sparse.csr_array(sparse.diags_array(edges.sum(axis=1) + ridge) - edges)  # the precision
        size = Q.shape[0]
        is_free = np.ones(size, dtype=bool)
        is_free[chosen] = False
        sigma = self.criterion == "sigma"
        if not (size <= _EXACT_NODES if self.exact == "auto" else self.exact):
            return SketchedField(Q, is_free, nodes, sigma=sigma, seed=context.seed)
        check_memory(
            4 * size**2, job=f"An exact field on {size:,} nodes", remedy="Use exact='auto'."
        )
        return DenseField(Q, is_free, nodes, sigma=sigma)

    def _own_graph(self, context: Context, candidates: IntArray) -> _Graph:
        edges, size = sparse.csr_array(self.adjacency, dtype=float), len(context.pool)
        if edges.shape != (size, size):
            raise ValueError(
                f"adjacency has shape {edges.shape}, but the pool has {size} rows. It needs a row "
                "and a column for each, so query the whole pool and use `exclude`."
            )
        if not (np.isfinite(edges.data).all() and (edges.data >= 0).all()):
            raise ValueError("adjacency must hold finite similarities that are not negative.")
        if len(context.y_labeled) and not len(context.labeled):
            raise ValueError(
                "With your own adjacency, Graph must know which nodes are labelled. Pass their "
                "positions: query(X, labeled=...)."
            )
        return edges, candidates, np.union1d(context.labeled, context.pending)

    def _neighbor_graph(self, context: Context, candidates: IntArray) -> _Graph:
        """The graph of a sample of the pool, to which the labelled and pending rows are added."""
        from sklearn.neighbors import kneighbors_graph

        ineligible = np.union1d(context.labeled, context.pending)
        rows = np.union1d(np.setdiff1d(context.sample(self.max_rows), ineligible), candidates)
        Z = stack(drop_empty_columns(context.features(rows), context.chosen_features()))
        size = Z.shape[0]
        with config_context(working_memory=min(_DISTANCES_MIB, get_config()["working_memory"])):
            edges = kneighbors_graph(Z, min(self.n_neighbors, size - 1)) if size > 1 else (1, 1)
        nodes, chosen = np.searchsorted(rows, candidates), np.arange(len(rows), size)
        return sparse.csr_array(edges), nodes, chosen


class DenseField:
    """The exact gains, from the whole covariance. `nodes` says which the candidates are."""

    def __init__(self, Q: Matrix, is_free: BoolArray, nodes: IntArray, *, sigma: bool) -> None:
        self.nodes, self.sigma = nodes, sigma
        self.C = np.zeros(Q.shape)
        self.C[np.ix_(is_free, is_free)] = np.linalg.inv(Q[is_free][:, is_free].toarray())

    def gains(self, candidates: IntArray) -> FloatArray:
        C = self.C
        lowered = C.sum(axis=1) ** 2 if self.sigma else np.einsum("ij,ij->i", C, C)
        return _safe_divide(lowered, np.diagonal(C))[self.nodes[candidates]]

    def add(self, candidate: int) -> None:
        column = self.C[self.nodes[candidate]].copy()
        self.C -= np.outer(column, column / column[self.nodes[candidate]])


class SketchedField:
    """Gains estimated from random probes, with sparse solves. Memory follows the edges.

    It keeps `C b` for a few vectors b. Some have covariance Q, which makes `C b` a sample of the
    field and gives `C_ii`. The others are 1, for `(C 1)_i` exactly, or white, for `(C^2)_ii`.
    """

    def __init__(
        self, Q: Matrix, is_free: BoolArray, nodes: IntArray, *, sigma: bool, seed: int
    ) -> None:
        self.Q, self.is_free, self.nodes = Q, is_free.copy(), nodes
        rng, n = np.random.default_rng(seed), len(is_free)
        self._is_banded = _is_banded(Q)
        self._factorize()
        forces = _with_covariance(Q, rng)
        self._own_share = forces / Q.diagonal()[:, None]
        probes = np.ones((n, 1)) if sigma else rng.choice([-1.0, 1.0], (n, _PROBES))
        self.responses = self._solve(np.hstack([forces, probes]))

    def gains(self, candidates: IntArray) -> FloatArray:
        samples, probed = np.split(self.responses, [_PROBES], axis=1)
        # A node's variance given its neighbours is known. Only the rest is left to sampling.
        from_neighbours = samples - self._own_share
        variances = 1 / self.Q.diagonal() + _mean_square(from_neighbours)
        return _safe_divide(_mean_square(probed), variances)[self.nodes[candidates]]

    def add(self, candidate: int) -> None:
        node = self.nodes[candidate]
        unit = np.zeros((len(self.is_free), 1))
        unit[node] = 1
        column = self._solve(unit)[:, 0]
        for earlier in self._since_factorized:
            column -= earlier * earlier[node]
        self.responses -= np.outer(column, self.responses[node] / column[node])
        self.is_free[node] = False
        self._since_factorized.append(column / np.sqrt(column[node]))
        if not self._is_banded or len(self._since_factorized) == _PICKS_PER_FACTORIZATION:
            self._factorize()

    @cached_property
    def _aggregates(self) -> Matrix:
        return _aggregates(self.Q)

    def _factorize(self) -> None:
        self._free = np.flatnonzero(self.is_free)
        self._since_factorized: list[FloatArray] = []
        Q = self.Q[self._free][:, self._free]
        if self._is_banded:
            self._solver = _lu_solver(Q)
        else:
            self._solver = _cg_solver(Q, self._aggregates[self._free])

    def _solve(self, right: FloatArray) -> FloatArray:
        solution = np.zeros_like(right)
        solution[self._free] = self._solver(right[self._free])
        return solution


def _safe_divide(values: FloatArray, divisors: FloatArray) -> FloatArray:
    return np.divide(values, divisors, out=np.zeros_like(values), where=divisors > 0)


def _mean_square(values: FloatArray) -> FloatArray:
    return np.einsum("ij,ij->i", values, values) / values.shape[1]


def _with_covariance(Q: Matrix, rng: np.random.Generator) -> FloatArray:
    """Random vectors of covariance Q: a push along each edge, and one on each node's ridge."""
    edges, n = sparse.triu(-Q, k=1, format="coo"), Q.shape[0]
    forces = np.sqrt(np.maximum(Q.sum(axis=1), 0)) * rng.choice([-1.0, 1.0], (_PROBES, n))
    for force in forces:
        pushes = np.sqrt(edges.data) * rng.choice([-1.0, 1.0], edges.nnz)
        force += np.bincount(edges.row, pushes, n) - np.bincount(edges.col, pushes, n)
    return forces.T


def _is_banded(Q: Matrix) -> bool:
    """Whether the graph is like a chain or a sheet, where LU is quick and iteration is slow."""
    rank = np.argsort(reverse_cuthill_mckee(sparse.csr_matrix(Q), symmetric_mode=True))
    edges = Q.tocoo()
    return bool(np.abs(rank[edges.row] - rank[edges.col]).max() <= 6 * np.sqrt(len(rank)))


def _lu_solver(Q: Matrix) -> Callable[[FloatArray], FloatArray]:
    options = {"SymmetricMode": True}
    return splu(Q.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).solve


def _aggregates(Q: Matrix) -> Matrix:
    """An indicator, (nodes, aggregates), of the nearest of some evenly numbered nodes."""
    n = Q.shape[0]
    seeds = np.unique(np.linspace(0, n - 1, min(_AGGREGATES, n // 10 + 1)).astype(int))
    graph = sparse.csr_matrix(abs(Q))
    graph.indices, graph.indptr = graph.indices.astype(np.int32), graph.indptr.astype(np.int32)
    nearest = dijkstra(
        graph, indices=seeds, unweighted=True, min_only=True, return_predecessors=True
    )[2]
    reached = np.flatnonzero(nearest >= 0)
    cells = reached, np.searchsorted(seeds, nearest[reached])
    return sparse.csr_array((np.ones(len(reached)), cells), shape=(n, len(seeds)))


def _cg_solver(Q: Matrix, aggregates: Matrix) -> Callable[[FloatArray], FloatArray]:
    """Conjugate gradients with a two-level preconditioner: Jacobi plus a coarse correction."""
    diagonal, restriction = Q.diagonal()[:, None], sparse.csr_array(aggregates.T)
    coarse = (restriction @ Q @ aggregates).toarray()
    coarse[np.diag_indices_from(coarse)] += coarse.diagonal() == 0  # aggregates with no free node
    inverse = np.linalg.inv(coarse)

    def precondition(residual: FloatArray) -> FloatArray:
        return residual / diagonal + aggregates @ (inverse @ (restriction @ residual))

    return partial(_conjugate_gradients, Q, precondition)


def _conjugate_gradients(
    Q: Matrix, precondition: Callable[[FloatArray], FloatArray], right: FloatArray
) -> FloatArray:
    """Solve for all columns at once, which scipy's `cg` cannot."""
    solution, residual, direction = np.zeros_like(right), right.copy(), precondition(right)
    size = np.einsum("ij,ij->j", residual, direction)
    # Not a share of `size`, which a component with no label would swamp.
    goal = _TOLERANCE**2 * np.einsum("ij,ij,i->j", right, right, 1 / Q.diagonal())
    for _ in range(10 * len(right)):
        if (size <= goal).all():
            return solution
        image = Q @ direction
        step = _safe_divide(size, np.einsum("ij,ij->j", direction, image))
        solution += step * direction
        residual -= step * image
        descent = precondition(residual)
        previous, size = size, np.einsum("ij,ij->j", residual, descent)
        direction *= _safe_divide(size, previous)
        direction += descent
    raise np.linalg.LinAlgError("The graph's Laplacian is too ill-conditioned. Raise `ridge`.")
