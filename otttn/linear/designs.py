"""Choosing, among candidate points, those on which a space of functions is well determined."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

_DRAWS = 8


def magic_points(values: np.ndarray) -> np.ndarray:
    """One row per column, each where that column's interpolation error by the earlier ones is largest.

    That is Gaussian elimination with row pivoting, so the first k rows suit the first k columns.
    """
    order = np.arange(len(values))
    for row, pivot in enumerate(lapack.dgetrf(values)[1]):
        order[[row, pivot]] = order[[pivot, row]]
    return order[: values.shape[1]]


def least_squares_points(
    values: np.ndarray, probabilities: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` rows and their weights, for orthonormal columns: boosted optimal least squares.

    Rows are drawn from the optimal density, the best of several draws is kept, and the rows whose
    loss least raises the projection's variance are pruned (Haberstich, Nouy and Perrin).
    """
    size = values.shape[1]
    christoffel = np.sum(values**2, axis=1) / size + 1e-300
    density = probabilities * christoffel / (probabilities @ christoffel)
    rows = values / np.sqrt(christoffel)[:, None]
    # The magic points make sure that every draw has full rank.
    sure = magic_points(rows)
    draws = [np.union1d(sure, rng.choice(len(rows), 2 * count + 10, p=density)) for _ in range(_DRAWS)]
    chosen = max(draws, key=lambda draw: np.linalg.eigvalsh(rows[draw].T @ rows[draw] / len(draw))[0])
    inverse = np.linalg.pinv(rows[chosen].T @ rows[chosen], hermitian=True)
    solved = rows[chosen] @ inverse
    while len(chosen) > count:
        slack = np.maximum(1 - np.sum(solved * rows[chosen], axis=1), 1e-12)
        worst = np.argmin(np.sum(solved**2, axis=1) / slack)
        solved += np.outer(solved @ rows[chosen[worst]], solved[worst] / slack[worst])
        chosen, solved = np.delete(chosen, worst), np.delete(solved, worst, axis=0)
    return chosen, 1 / christoffel[chosen]


def most_informative(whitened: np.ndarray, probabilities: np.ndarray, count: int) -> np.ndarray:
    """Greedily, the columns whose observation most lowers the variance integrated over all the columns.

    `whitened` holds each point's features in coordinates where the posterior and the noise are standard.
    """
    # Far more uncertainty than noise would only cancel in the updates, and changes no choice.
    whitened = whitened / max(1.0, float(np.sqrt(np.median(np.sum(whitened**2, axis=0)) / 1e6)))
    weighted = ((whitened * probabilities) @ whitened.T) @ whitened
    chosen: list[int] = []
    for _ in range(min(count, whitened.shape[1])):
        variances = np.einsum("ij,ij->j", whitened, whitened)
        gains = np.einsum("ij,ij->j", whitened, weighted) / (1 + variances)
        gains[chosen] = -np.inf
        chosen.append(int(np.argmax(gains)))
        # Observing the point shrinks its own direction and leaves the others alone.
        variance = variances[chosen[-1]] + 1e-300
        direction, shrink = whitened[:, chosen[-1]] / np.sqrt(variance), 1 - (1 + variance) ** -0.5
        along = direction @ whitened
        pulled = whitened @ (probabilities * along)
        weighted -= shrink * (2 - shrink) * np.outer(pulled, along)
        weighted -= shrink * np.outer(direction, direction @ weighted)
        whitened = whitened - shrink * np.outer(direction, along)
    return np.array(chosen, dtype=int)
