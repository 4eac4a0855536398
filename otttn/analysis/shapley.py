"""Shapley effects: exact from the cores for independent inputs, and by conditional sampling for dependent ones."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
from scipy.special import roots_sh_legendre

from otttn.network.grams import batch_size, grams_down, grams_up
from otttn.network.tensor import Tensor

_REPLICATES = 24
_LARGEST_SQUARE = 12


class ConditionalSampler(Protocol):
    dimension: int

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray: ...

    def redrawn(self, points: np.ndarray, order: np.ndarray, rng: np.random.Generator, /) -> Iterator[np.ndarray]:
        """The points with the last 1, 2, ... inputs of the order drawn afresh, given the others."""


def _slopes(tensor: Tensor, levels: np.ndarray) -> np.ndarray:
    """With each input's varying terms weighted by a level, the squared norm's derivative in each input's weight."""
    weights = [np.where(np.arange(size) > 0, levels[:, None, None], 1.0) * np.eye(size) for size in tensor.sizes]
    down = grams_down(tensor, grams_up(tensor, weights), tensor.inputs)
    return np.array([np.einsum("tkk->t", grams[:, 1:, 1:]) + 0 * levels for grams in down])


def exact_effects(tensor: Tensor) -> np.ndarray:
    """For a centred tensor of norm one. A term in k inputs gives each the integral of t^(k-1), that is 1 / k."""
    levels, weights = roots_sh_legendre((tensor.tree.dimension + 1) // 2)
    parts = np.array_split(levels, -(-len(levels) // batch_size(tensor)))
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
