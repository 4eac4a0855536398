"""The one data structure: a tree with a dense core on every node."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from otttn.network.tree import Tree


@dataclass(frozen=True, eq=False)
class Tensor:
    """A core has one axis per child edge, then one to its parent; the root's last axis is the output.

    Cores are shared between tensors and never written to.
    """

    tree: Tree
    cores: Sequence[np.ndarray]

    @staticmethod
    def random(tree: Tree, sizes: Sequence[int], ranks: Sequence[int], rng: np.random.Generator) -> Tensor:
        cores = [rng.standard_normal(shape) for shape in tree.shapes(sizes, ranks)]
        return Tensor(tree, [core / np.sqrt(core[..., 0].size) for core in cores])

    @staticmethod
    def rank_one(tree: Tree, factors: Sequence[np.ndarray], outputs: np.ndarray) -> Tensor:
        """outputs times the product of one function per input, each given by its coefficients."""
        cores = []
        for node, edges in enumerate(tree.children):
            core = outputs if node == tree.root else np.ones(1)
            for edge in reversed(edges):
                core = np.multiply.outer(factors[edge] if edge < tree.dimension else np.ones(1), core)
            cores.append(core)
        return Tensor(tree, cores)

    @staticmethod
    def constant(tree: Tree, sizes: Sequence[int], outputs: np.ndarray) -> Tensor:
        return Tensor.rank_one(tree, [np.eye(1, size)[0] for size in sizes], outputs)

    @property
    def ranks(self) -> list[int]:
        """One per node; the root's is the number of outputs."""
        return [core.shape[-1] for core in self.cores]

    @property
    def sizes(self) -> list[int]:
        """The number of basis functions of each input."""
        return [self.cores[node].shape[axis] for node, axis in map(self.tree.above.__getitem__, self.inputs)]

    @property
    def inputs(self) -> range:
        return range(self.tree.dimension)

    @property
    def outputs(self) -> int:
        return self.cores[-1].shape[-1]

    @property
    def storage(self) -> int:
        return sum(core.size for core in self.cores)

    @property
    def non_zeros(self) -> int:
        return sum(int(np.count_nonzero(core)) for core in self.cores)

    def flat(self) -> np.ndarray:
        return np.concatenate([core.ravel() for core in self.cores])

    def with_flat(self, coefficients: np.ndarray) -> Tensor:
        cores, start = [], 0
        for core in self.cores:
            cores.append(coefficients[start : start + core.size].reshape(core.shape))
            start += core.size
        return Tensor(self.tree, cores)

    def map_outputs(self, matrix: np.ndarray) -> Tensor:
        """The tensor whose outputs are these outputs times the matrix."""
        return self.with_root(self.cores[-1] @ matrix)

    def with_root(self, root: np.ndarray) -> Tensor:
        """A layer is merged into the core below once that takes no more room."""
        if self.has_layer and root.shape[1] <= root.shape[0]:
            return self.below_layer.map_outputs(root)
        return Tensor(self.tree, [*self.cores[:-1], root])

    @property
    def has_layer(self) -> bool:
        """Whether the root is only a matrix from a few functions to many outputs."""
        return len(self.tree) > 1 and self.tree.children[-1] == (self.tree.dimension + len(self.tree) - 2,)

    @property
    def below_layer(self) -> Tensor:
        return Tensor(Tree(self.tree.dimension, self.tree.children[:-1]), self.cores[:-1]) if self.has_layer else self

    def layered(self, matrix: np.ndarray) -> Tensor:
        """As `map_outputs`, with the matrix as a new root if that saves much room."""
        if matrix.shape[1] <= 2 * len(matrix):
            return self.map_outputs(matrix)
        children = (*self.tree.children, (self.tree.dimension + self.tree.root,))
        return Tensor(Tree(self.tree.dimension, children), [*self.cores, matrix])

    def scaled(self, factor: float | np.ndarray) -> Tensor:
        return Tensor(self.tree, [*self.cores[:-1], self.cores[-1] * factor])

    def map_inputs(self, matrices: dict[int, np.ndarray]) -> Tensor:
        """Multiply the coefficients of some inputs by a (new size, old size) matrix each."""
        cores = list(self.cores)
        for index, matrix in matrices.items():
            node, axis = self.tree.above[index]
            cores[node] = along(matrix, cores[node], axis)
        return Tensor(self.tree, cores)

    def resized(self, sizes: Sequence[int]) -> Tensor:
        """Cut each input's coefficients, or pad them with zeros."""
        return self.map_inputs(
            {i: np.eye(new, old) for i, (new, old) in enumerate(zip(sizes, self.sizes)) if new != old}
        )


def along(matrix: np.ndarray, core: np.ndarray, axis: int) -> np.ndarray:
    """Multiply one axis of a core by a (new size, old size) matrix."""
    shape = core.shape
    before, after = shape[:axis], shape[axis + 1 :]
    if not after:
        return core.reshape(-1, shape[-1]).dot(matrix.T).reshape((*before, -1))
    if not before:
        return matrix.dot(core.reshape(shape[0], -1)).reshape((-1, *after))
    return (matrix @ core.reshape(-1, shape[axis], math.prod(after))).reshape((*before, -1, *after))


@cache
def _orders(count: int, axis: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The transposition that puts an axis last, and its inverse."""
    return (*range(axis), *range(axis + 1, count), axis), (*range(axis), count - 1, *range(axis, count - 1))


def unfold(core: np.ndarray, axis: int) -> np.ndarray:
    """The matrix with one column per index of `axis`; the other axes keep their order."""
    return core.transpose(_orders(core.ndim, axis)[0]).reshape(-1, core.shape[axis])


def fold(matrix: np.ndarray, shape: tuple[int, ...], axis: int) -> np.ndarray:
    """The inverse of `unfold`; the matrix may have another number of columns than shape[axis]."""
    return matrix.reshape((*shape[:axis], *shape[axis + 1 :], -1)).transpose(_orders(len(shape), axis)[1])
