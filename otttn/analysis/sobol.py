"""Shares of the variance of one output, exact from the cores."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property

import numpy as np

from otttn.analysis.moments import split_mean
from otttn.network.algebra import inner
from otttn.network.tensor import Tensor, unfold


class VarianceShares:
    """The squared coefficients of the centred tensor, summed by which inputs they vary with."""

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
