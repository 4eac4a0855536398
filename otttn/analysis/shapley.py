"""Shapley effects: exact from the cores for independent inputs, and by conditional sampling for dependent ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
from scipy.special import roots_sh_legendre

from otttn.network.tensor import Tensor, unfold

_REPLICATES = 24
_LARGEST_SQUARE = 12
_MOST_ENTRIES = 4_000_000


class ConditionalSampler(Protocol):
    dimension: int

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray: ...

    def redrawn(self, points: np.ndarray, order: np.ndarray, rng: np.random.Generator, /) -> Iterator[np.ndarray]:
        """The points with the last 1, 2, ... inputs of the order drawn afresh, given the others."""


def _weighted(cores: np.ndarray, grams: np.ndarray, axis: int) -> np.ndarray:
    """One axis of a batch of cores, times each one's Gram matrix."""
    moved = np.moveaxis(cores, axis + 1, -1)
    product = moved.reshape(len(moved), -1, moved.shape[-1]) @ grams
    return np.moveaxis(product.reshape(len(grams), *moved.shape[1:]), -1, axis + 1)


def _slopes(tensor: Tensor, levels: np.ndarray) -> np.ndarray:
    """With each input's varying terms weighted by a level, the squared norm's derivative in each input's weight."""
    tree = tensor.tree

    def sent(node: int, axis: int, incoming: list[np.ndarray]) -> np.ndarray:
        batch = tensor.cores[node][None]
        for other, grams in enumerate(incoming):
            batch = batch if other == axis else _weighted(batch, grams, other)
        matrix = unfold(tensor.cores[node], axis)
        return matrix.T @ np.moveaxis(batch, axis + 1, -1).reshape(len(batch), *matrix.shape)

    up = [np.where(np.arange(size) > 0, levels[:, None, None], 1.0) * np.eye(size) for size in tensor.sizes]
    for node, edges in enumerate(tree.children):
        up.append(sent(node, len(edges), [up[edge] for edge in edges]))
    down = {len(up) - 1: np.ones((len(levels), 1, 1))}
    for node in reversed(range(len(tree))):
        incoming = [*(up[edge] for edge in tree.children[node]), down.pop(tree.dimension + node)]
        down.update({edge: sent(node, axis, incoming) for axis, edge in enumerate(tree.children[node])})
    return np.array([np.einsum("tkk->t", down[index][:, 1:, 1:]) for index in tensor.inputs])


def exact_effects(tensor: Tensor) -> np.ndarray:
    """For a centred tensor of norm one. A term in k inputs gives each the integral of t^(k-1), that is 1 / k."""
    levels, weights = roots_sh_legendre((tensor.tree.dimension + 1) // 2)
    largest = max(max(core.size for core in tensor.cores), sum(size**2 for size in tensor.sizes + tensor.ranks))
    parts = np.array_split(levels, min(len(levels), 1 + len(levels) * largest // _MOST_ENTRIES))
    return np.maximum(np.hstack([_slopes(tensor, part) for part in parts]) @ weights, 0)


def _orders(dimension: int, rng: np.random.Generator) -> list[np.ndarray]:
    """A random order and its reverse; in few dimensions, all their rotations too, so each input has every place."""
    order = rng.permutation(dimension)
    rotations = [np.roll(order, shift) for shift in range(dimension if 2 < dimension <= _LARGEST_SQUARE else 1)]
    return [*rotations, *(rotation[::-1] for rotation in rotations)]


def sampled_effects(
    function: Callable[[np.ndarray], np.ndarray],
    sampler: ConditionalSampler,
    evaluations: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """The effects and their standard errors, by the random orders of Song, Nelson and Staum (2016).

    A group's cost is the variance that remains once the other inputs are known. The errors come
    from the scatter of independent replicates.
    """
    dimension = sampler.dimension
    replicates = _REPLICATES * (1 if dimension <= _LARGEST_SQUARE else 8)
    gains = np.zeros((replicates, dimension))
    for row in gains:
        orders = _orders(dimension, rng)
        for order in orders:
            points = sampler.draw(max(evaluations // (replicates * len(orders) * (dimension + 1)), 16), rng)
            values = function(points)
            costs = [np.mean((function(moved) - values) ** 2) for moved in sampler.redrawn(points, order, rng)]
            row[order[::-1]] += np.diff(costs, prepend=0.0)
    effects = gains.sum(axis=0) / gains.sum()
    residuals = (gains - np.outer(gains.sum(axis=1), effects)) / gains.sum(axis=1).mean()
    return effects, residuals.std(axis=0, ddof=1) / np.sqrt(replicates)
