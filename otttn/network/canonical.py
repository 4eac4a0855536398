"""Sums of products of one-input functions, such as kernel expansions and sparse polynomials, as networks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from otttn.linear.factorisations import svd
from otttn.linear.truncation import rank_within
from otttn.network.constraints import check_core_size
from otttn.network.pairing import paired_tree
from otttn.network.tensor import Tensor
from otttn.network.tree import Tree

_PAIRING_POINTS = 14


@dataclass(frozen=True, eq=False)
class Canonical:
    """The sum over terms t of weights[t] times the product over inputs of the functions factors[i][:, t].

    Methods take `probes`: each basis at the same random points, one row per point.
    """

    weights: np.ndarray
    factors: Sequence[np.ndarray]

    def _tables(self, probes: Sequence[np.ndarray], rows: slice) -> list[np.ndarray]:
        return [probe[rows, : len(factor)] @ factor for probe, factor in zip(probes, self.factors)]

    def products(self, probes: Sequence[np.ndarray]) -> np.ndarray:
        """One column per term, without its weight."""
        return reduce(np.multiply, (probe[:, : len(factor)] @ factor for probe, factor in zip(probes, self.factors)))

    def values(self, probes: Sequence[np.ndarray]) -> np.ndarray:
        return self.products(probes) @ self.weights

    def tree(self, probes: Sequence[np.ndarray], level: float) -> Tree:
        rows = self._tables(probes, slice(_PAIRING_POINTS))
        columns = [np.where(table == 0, 1e-30, table) for table in self._tables(probes, slice(-_PAIRING_POINTS, None))]
        whole = reduce(np.multiply, columns) * self.weights

        def slices(subset: tuple[int, ...]) -> np.ndarray:
            outside = reduce(np.divide, [columns[i] for i in subset], whole)
            return reduce(np.multiply, [rows[i] for i in subset]) @ outside.T

        return paired_tree(len(self.factors), slices, level)

    def tensor(self, tree: Tree, probes: Sequence[np.ndarray], error: float, most: int) -> Tensor:
        """Project exactly on principal subspaces that are estimated at the probes, dropping `error` per node."""
        columns = min(len(probes[0]), 3 * min(most, len(self.weights)) + 30)
        up = self._tables(probes, slice(columns))
        for edges in tree.children:
            up.append(reduce(np.multiply, [up[edge] for edge in edges]))
        outside = {len(up) - 1: self.weights[None]}
        for node in reversed(range(len(tree))):
            for edge in tree.children[node]:
                others = [up[other] for other in tree.children[node] if other != edge]
                outside[edge] = reduce(np.multiply, others, outside[tree.dimension + node])
        terms, cores = list(self.factors), []
        for node, edges in enumerate(tree.children):
            shape = [len(terms[edge]) for edge in edges]
            check_core_size([*shape, 20])
            joint = reduce(lambda a, b: (a[:, None] * b).reshape(-1, b.shape[1]), [terms[edge] for edge in edges])
            core = joint @ outside[tree.dimension + node].T
            if node < tree.root:
                u, values, _ = svd(core / np.sqrt(core.shape[1]))
                core = u[:, : min(rank_within(values, error), most)]
                terms.append(core.T @ joint)
            cores.append(core.reshape(*shape, -1))
        return Tensor(tree, cores)
