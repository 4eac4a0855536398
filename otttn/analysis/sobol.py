"""Shares of the variance, exact from the cores."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from otttn.analysis.moments import split_mean
from otttn.network.algebra import inner
from otttn.network.tensor import Tensor, along, unfold


def _closed(tensor: Tensor, group: Collection[int], is_kept: bool) -> np.ndarray:
    """The covariance of an anchored tensor's outputs, once all but the group is averaged out, or only the group."""
    tree, sizes = tensor.tree, tensor.sizes
    grams = {index: np.diag(np.arange(sizes[index]) < (sizes[index] if is_kept else 1)) * 1.0 for index in group}
    # The other branches are orthonormal with the constant first, so only the paths to the root are walked.
    while (edge := min(grams, key=lambda edge: tree.above.get(edge, (len(tree),)))) in tree.above:
        node = tree.above[edge][0]
        edges = tree.children[node]
        core = weighted = tensor.cores[node][tuple(slice(1 if is_kept and e not in grams else None) for e in edges)]
        for axis in (axis for axis, each in enumerate(edges) if each in grams):
            weighted = along(grams.pop(edges[axis]), weighted, axis)
        grams[tree.dimension + node] = core.reshape(-1, core.shape[-1]).T @ weighted.reshape(-1, core.shape[-1])
    return grams[edge]


def group_shares(tensor: Tensor, mixing: np.ndarray, groups: Sequence[Collection[int]]) -> np.ndarray:
    """For the tensor's outputs times a matrix: the closed and the total shares, as (2, groups, outputs)."""
    centred = split_mean(tensor)[1]
    root = centred.cores[-1].reshape(-1, tensor.outputs)

    def variances(covariance: np.ndarray) -> np.ndarray:
        return np.sum(mixing * (covariance @ mixing), axis=0)

    whole = variances(root.T @ root)
    alone, without = ([variances(_closed(centred, group, is_kept)) for group in groups] for is_kept in (True, False))
    return np.clip([alone, whole - without] / np.where(whole > 0, whole, 1), 0, 1)


class VarianceShares:
    """The squared coefficients of one output's centred tensor, summed by which inputs they vary with."""

    def __init__(self, tensor: Tensor) -> None:
        centred = split_mean(tensor)[1]
        deviation = float(np.linalg.norm(centred.cores[-1]))
        self.is_constant = deviation == 0
        self.tensor = centred.scaled(1 / (deviation or 1.0))

    def share(self, varying: Collection[int] = (), constant: Collection[int] = ()) -> float:
        """The terms that vary with each of the first inputs and with none of the second."""
        sizes = self.tensor.sizes
        weights = {index: 1 - np.eye(1, sizes[index])[0] for index in varying}
        weights.update({index: np.eye(1, sizes[index])[0] for index in constant})
        return float(np.clip(inner(self.tensor, self.tensor, weights)[0, 0], 0, 1))

    def others(self, group: Collection[int]) -> list[int]:
        return [index for index in self.tensor.inputs if index not in group]

    @cached_property
    def _averaged(self) -> dict[int, np.ndarray]:
        """For each edge, the mean of what multiplies its functions: averaging a branch takes its first function."""
        tree, cores = self.tensor.tree, self.tensor.cores
        down = {tree.dimension + tree.root: np.ones(1)}
        for node in reversed(range(len(tree))):
            table = cores[node] @ down[tree.dimension + node]
            for axis, edge in enumerate(tree.children[node]):
                down[edge] = unfold(table, axis)[0]
        return down

    @cached_property
    def first_order(self) -> np.ndarray:
        return np.array([np.sum(self._averaged[index][1:] ** 2) for index in self.tensor.inputs])

    @cached_property
    def total_order(self) -> np.ndarray:
        # Every branch is orthonormal, so only the Gram matrix of what lies above it is needed.
        tree, cores = self.tensor.tree, self.tensor.cores
        grams = {tree.dimension + tree.root: np.ones((1, 1))}
        for node in reversed(range(len(tree))):
            weighted = cores[node] @ grams[tree.dimension + node]
            for axis, edge in enumerate(tree.children[node]):
                grams[edge] = unfold(cores[node], axis).T @ unfold(weighted, axis)
        return np.clip([grams[index].diagonal()[1:].sum() for index in self.tensor.inputs], 0, 1)

    @cached_property
    def second_order(self) -> np.ndarray:
        """The pure interaction of each pair, found at the node where the two inputs' branches meet."""
        tree, cores = self.tensor.tree, self.tensor.cores
        shares = np.zeros((tree.dimension, tree.dimension))
        # For each input below an edge, the Gram matrix of the edge's functions' main effects of that input.
        effects = {i: ([i], np.diag(1 - np.eye(1, size)[0])[None]) for i, size in enumerate(self.tensor.sizes)}
        for node, edges in enumerate(tree.children):
            table = cores[node] @ self._averaged[tree.dimension + node]
            for a, first in enumerate(edges):
                for b, second in enumerate(edges[:a]):
                    pair = table[tuple(slice(None) if axis in (a, b) else 0 for axis in range(len(edges)))]
                    block = np.einsum("iab,jab->ij", pair @ effects[first][1] @ pair.T, effects[second][1])
                    shares[np.ix_(effects[first][0], effects[second][0])] = block
            lines = [unfold(cores[node], axis)[: cores[node].shape[-1]] for axis in range(len(edges))]
            grams = [line @ effects[edge][1] @ line.T for line, edge in zip(lines, edges)]
            effects[tree.dimension + node] = [i for edge in edges for i in effects.pop(edge)[0]], np.vstack(grams)
        return np.maximum(shares + shares.T, 0)
