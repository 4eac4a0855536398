"""Choosing, among candidate points, those on which a space of functions is well determined."""

import numpy as np
from scipy.linalg import blas, lapack
from scipy.special import ndtri

from otttn.linear.factorisations import svd
from otttn.linear.precision import FAINT, TINY

_DRAWS = 8
_SHUFFLES = 8


def decorrelated(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each column shuffled so that its normal scores are nearly orthogonal to the others' (Iman and Conover)."""
    count = len(points)
    scores, ranks = ndtri((np.arange(count) + 0.5) / count), rng.random(points.shape).argsort(axis=0)
    for _ in range(_SHUFFLES if count > points.shape[1] + 1 else 0):
        u, _, vt = svd(scores[ranks])
        # Rounding must not decide between entries that a symmetry makes equal.
        ranks = (u @ vt + FAINT * rng.random(points.shape)).argsort(axis=0).argsort(axis=0)
    return np.take_along_axis(np.sort(points, axis=0), ranks, axis=0)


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


def most_informative(
    covariance: np.ndarray,
    noise: float,
    probabilities: np.ndarray,
    count: int,
    given: int = 0,
    appeal: np.ndarray | float = 1.0,
) -> np.ndarray:
    """Greedily, the points whose observation most lowers the variance integrated over them all.

    The first few are `given`: observed already, and not returned. Each point's gain counts times its `appeal`.
    """
    # Far less noise than uncertainty would only let rounding errors grow, and changes no choice.
    noise = max(noise, FAINT * float(np.median(covariance.diagonal())), TINY)
    covariance = np.array(covariance, order="F")
    chosen: list[int] = []
    for place in range(min(given + count, len(covariance))):
        variances = np.maximum(covariance.diagonal(), 0) + noise
        if place >= given:
            gains = appeal * np.einsum("i,ij,ij->j", probabilities, covariance, covariance) / variances
            gains[chosen] = -np.inf
        chosen.append(place if place < given else int(np.argmax(gains)))
        shared = covariance[:, chosen[-1]].copy()
        covariance = blas.dger(-1 / variances[chosen[-1]], shared, shared, a=covariance, overwrite_a=1)
    return np.array(chosen[given:], dtype=int)
