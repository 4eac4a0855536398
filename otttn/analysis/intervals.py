"""How far the model's shares of variance can be from the metamodel's, from draws of the metamodel's error."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from otttn.analysis.moments import conditional_expectation
from otttn.analysis.sobol import VarianceShares
from otttn.network.function import TensorFunction

_SLICED_POINTS = 12_000
_FEWEST_SLICES = 64


def _own_parts(error: Callable[[np.ndarray], np.ndarray], a: np.ndarray, b: np.ndarray, index: int) -> np.ndarray:
    """Each draw's variance from one input alone, and from it in all, by pick and freeze."""
    swapped_a, swapped_b = a.copy(), b.copy()
    swapped_a[:, index], swapped_b[:, index] = b[:, index], a[:, index]
    here, moved_here, there, moved_there = np.split(error(np.vstack([a, swapped_a, b, swapped_b])), 4)
    changes = here - moved_here, moved_there - there
    total = np.mean(changes[0] ** 2 + changes[1] ** 2, axis=0) / 4
    return np.array([np.maximum(np.mean(changes[0] * changes[1], axis=0) / 2, 0), total])


def share_shifts(
    function: TensorFunction,
    shares: VarianceShares,
    error: Callable[[np.ndarray], np.ndarray],
    variance: float,
    points: np.ndarray,
    resolved: Sequence[int],
) -> np.ndarray:
    """What each draw of the error adds to each first-order and total index, as a (2, inputs, draws) array.

    With the model as f + e, a share of the variance is (|Pf|^2 + 2 <Pf, e> + |Pe|^2) / |f + e|^2. Pf is exact,
    and the rest is averaged over `points` of the law. The error has that `variance` under the law, tails
    included. An input that is not `resolved` may hold all of it.
    """
    dimension, values, errors = points.shape[1], function(points)[:, 0], error(points)
    # The points miss the rare large errors that the variance counts.
    scale = np.sqrt(variance / (np.mean(errors**2) + 1e-300))
    mean, errors = values.mean(), scale * (errors - errors.mean(axis=0))
    signal, spread = values.var(), errors.var(axis=0)
    along = 2 * (values - mean) @ errors / len(points)
    known = np.array([shares.first_order, shares.total_order])[..., None]
    gains = known * along + spread
    a, b = np.split(points[: 2 * np.clip(_SLICED_POINTS // (4 * len(resolved)), _FEWEST_SLICES, len(points) // 2)], 2)
    for index in resolved:
        others = shares.others([index])
        alone = conditional_expectation(function, [index])(points[:, [index]])[:, 0]
        without = conditional_expectation(function, others)(points[:, others])[:, 0] if others else mean
        parts = np.array([alone - mean, values - without])
        gains[:, index] = 2 * parts @ errors / len(points) + scale**2 * _own_parts(error, a, b, index)
    gains[:, : dimension * (dimension == 1)] = along + spread
    return np.clip((known * signal + gains) / (signal + along + spread + 1e-300), 0, 1) - known
