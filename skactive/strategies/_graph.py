"""Active learning on a graph."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context, get_config

from skactive._checks import check_count, check_number, check_option
from skactive._linalg.field import DenseField, SketchedField, precision
from skactive._linalg.greedy import Objective
from skactive._linalg.matrices import blocks, drop_empty_columns, stack
from skactive._memory import check_memory
from skactive._models import Model
from skactive._typing import FloatArray, IntArray, Matrix
from skactive.strategies._base import Picks
from skactive.strategies._context import Context
from skactive.strategies._maximize import maximize
from skactive.strategies._stages import check_exact
from skactive.strategies._submodular import GreedyBatch

_EXACT_NODES = 2_000
_DISTANCES_MIB = 16  # held at once for sparse rows, where scikit-learn's default is 1,024


class Graph(GreedyBatch):
    """Pick the nodes whose labels would most lower the variance of a smooth field on a graph.

    It needs no labels and no model, and it suits label propagation. A component with no label
    has a huge variance, so the first picks reach each one. See :doc:`/guide/graphs`.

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

    optimizer = "plain"

    def __init__(
        self,
        adjacency: Any = None,
        *,
        criterion: str = "sigma",
        n_neighbors: int = 10,
        ridge: float = 1e-6,
        exact: bool | str = "auto",
        max_rows: int | None = 10_000,
    ) -> None:
        self.adjacency = adjacency
        self.criterion = criterion
        self.n_neighbors = n_neighbors
        self.ridge = ridge
        self.exact = exact
        self.max_rows = max_rows

    def check(self, model: Model) -> None:
        super().check(model)
        check_option(self.criterion, "criterion", ("sigma", "variance"))
        check_count(self.n_neighbors, "n_neighbors")
        check_number(self.ridge, "ridge")
        check_exact(self.exact)

    def needs_fit(self, model: Model) -> bool:
        return False

    def select(self, context: Context, n: int) -> Picks:
        if self.adjacency is None:
            return super().select(context, n)
        nodes = context.candidates()
        return maximize(
            lambda: self._objective(context, nodes), nodes, context, n, optimizer="plain"
        )

    def score_rows(self, context: Context, positions: IntArray) -> FloatArray:
        score = super().score_rows
        if self.adjacency is not None or self.max_rows is None:
            return score(context, positions)
        spans = blocks(len(positions), 1, cells=self.max_rows)
        return np.concatenate([score(context, positions[span]) for span in spans])

    def _objective(self, context: Context, candidates: IntArray) -> Objective:
        build = self._neighbor_graph if self.adjacency is None else self._own_graph
        edges, nodes, chosen = build(context, candidates)
        edges = edges.maximum(edges.T)
        edges = sparse.csr_array(edges - sparse.diags_array(edges.diagonal()))
        edges.eliminate_zeros()
        Q, size = (
            precision(edges, self.ridge * (edges.data.mean() if edges.nnz else 1)),
            edges.shape[0],
        )
        is_free = np.ones(size, dtype=bool)
        is_free[chosen] = False
        sigma = self.criterion == "sigma"
        if not (size <= _EXACT_NODES if self.exact == "auto" else self.exact):
            return SketchedField(Q, is_free, nodes, sigma=sigma, seed=context.seed)
        check_memory(
            4 * size**2, job=f"An exact field on {size:,} nodes", remedy="Use exact='auto'."
        )
        return DenseField(Q, is_free, nodes, sigma=sigma)

    def _own_graph(
        self, context: Context, candidates: IntArray
    ) -> tuple[Matrix, IntArray, IntArray]:
        """The edges, the candidates' nodes, and the labelled and pending nodes."""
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

    def _neighbor_graph(
        self, context: Context, candidates: IntArray
    ) -> tuple[Matrix, IntArray, IntArray]:
        """The same for a sample of the pool, to which the labelled and pending rows are added."""
        from sklearn.neighbors import kneighbors_graph

        barred = np.union1d(context.labeled, context.pending)
        rows = np.union1d(np.setdiff1d(context.sample(self.max_rows), barred), candidates)
        Z = stack(drop_empty_columns(context.features(rows), context.chosen_features()))
        size = Z.shape[0]
        with config_context(working_memory=min(_DISTANCES_MIB, get_config()["working_memory"])):
            edges = kneighbors_graph(Z, min(self.n_neighbors, size - 1)) if size > 1 else (1, 1)
        return (
            sparse.csr_array(edges),
            np.searchsorted(rows, candidates),
            np.arange(len(rows), size),
        )
