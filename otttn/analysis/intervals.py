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
    points: np.ndarray,
    resolved: Sequence[int],
    rng: np.random.Generator,
) -> np.ndarray:
    """What each draw of the error adds to each first-order and total index, as a (2, inputs, draws) array.

    With the model as f + e, a share of the variance is (|Pf|^2 + 2 <Pf, e> + |Pe|^2) / |f + e|^2. Pf is exact,
    and the rest is averaged over `points` of the law. An input that is not `resolved` may hold all of the error.
    """
    values, errors = function(points)[:, 0], error(points)
    if points.shape[1] == 1:
        return np.zeros((2, 1, errors.shape[1]))
    mean, errors = values.mean(), errors - errors.mean(axis=0)
    signal, spread = values.var(), errors.var(axis=0)
    along = 2 * (values - mean) @ errors / len(points)
    known = np.array([shares.first_order, shares.total_order])[..., None]
    gains = known * along + spread
    a, b = np.split(points[: 2 * np.clip(_SLICED_POINTS // (4 * len(resolved)), _FEWEST_SLICES, len(points) // 2)], 2)
    # Where an error lies was judged from the fit, which is worth the less, the larger that error is.
    is_astray = rng.random(len(spread)) < spread / (signal + spread + 1e-300)
    for index in resolved:
        others = shares.others([index])
        alone = conditional_expectation(function, [index])(points[:, [index]])[:, 0]
        without = conditional_expectation(function, others)(points[:, others])[:, 0]
        parts = np.array([alone - mean, values - without])
        own = np.where(is_astray, rng.random((2, len(spread))) * spread, _own_parts(error, a, b, index))
        gains[:, index] = 2 * parts @ errors / len(points) + own
    return np.clip((known * signal + gains) / (signal + along + spread + 1e-300), 0, 1) - known
