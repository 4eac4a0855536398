"""Regularised least squares for columns that are orthonormal under the inputs' law."""

import numpy as np
import scipy.linalg

from otttn.linear.factorisations import cholesky, invert_lower, solve_factored


def solve_nested(gram: np.ndarray, moments: np.ndarray, squares: float, count: int, step: int) -> np.ndarray:
    """Least squares on the leading columns, a multiple of `step` of them, with the least estimated risk.

    The risk is the noise variance times 1 + trace(inverse Gram), so functions that the sample
    barely sees, such as high degrees in the tails, are charged for. `squares` is the residual sum
    of squares with all columns.
    """
    inverse = invert_lower(cholesky(gram))
    scores = inverse @ moments
    sizes = np.arange(step, len(gram) + 1, step)
    left_out = np.append(np.cumsum(scores[::-1] ** 2)[::-1], 0.0)[sizes]
    traces = np.cumsum(np.sum(inverse**2, axis=1))[sizes - 1]
    risks = (squares + left_out + 1e-30 * (scores @ scores)) * (1 + 2 * traces) / np.maximum(count - sizes, 1e-9)
    size = sizes[np.argmin(risks)]
    return scores[:size] @ inverse[:size]


def solve_ridge(design: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Ridge regression, with the penalty that has the least leave-one-out error."""
    u, values, vt = np.linalg.svd(design, full_matrices=False)
    scores = u.T @ targets
    penalties = (values[0] ** 2 + 1e-300) * np.logspace(-14, 1, 31)
    shrinkage = values[:, None] ** 2 / (values[:, None] ** 2 + penalties)
    residuals = targets[:, None] - u @ (shrinkage * scores[:, None])
    errors = np.sum((residuals / np.maximum(1 - u**2 @ shrinkage, 1e-15)) ** 2, axis=0)
    return (scores * values / (values**2 + penalties[np.argmin(errors)])) @ vt


def solve_on_best_prefix(design: np.ndarray, targets: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Least squares on the first few columns in `order`: as many as have the least corrected leave-one-out error."""
    order = order[: max(len(design) - 1, 1)]
    inverse = invert_lower(cholesky(design[:, order].T @ design[:, order]))
    q = design[:, order] @ inverse.T
    residuals = targets[:, None] - np.cumsum(q * (targets @ q), axis=1)
    errors = np.sum((residuals / np.maximum(1 - np.cumsum(q**2, axis=1), 1e-15)) ** 2, axis=0)
    size = 1 + np.argmin((errors + 1e-29 * (targets @ targets)) * (1 + np.cumsum(np.sum(inverse**2, axis=1))))
    coefficients = np.zeros(design.shape[1])
    coefficients[order[:size]] = scipy.linalg.lstsq(design[:, order[:size]], targets, lapack_driver="gelsy")[0]
    return coefficients


def lasso_order(gram: np.ndarray, moments: np.ndarray, most: int) -> np.ndarray:
    """Columns in the order in which they first enter the LASSO path, followed by least angle regression."""
    coefficients, correlations = np.zeros(len(gram)), moments.copy()
    active = [int(np.argmax(np.abs(moments)))]
    entered = dict.fromkeys(active)
    for _ in range(3 * most):
        level = np.abs(correlations[active]).max()
        if len(entered) >= min(most, len(gram)) or level <= 1e-13 * np.abs(moments).max():
            break
        direction = solve_factored(cholesky(gram[np.ix_(active, active)]), np.sign(correlations[active]))
        rates = gram[:, active] @ direction
        with np.errstate(divide="ignore", invalid="ignore"):
            joins = np.array([(level - correlations) / (1 - rates), (level + correlations) / (1 + rates)])
            drops = -coefficients[active] / direction
        joins[:, active] = np.inf
        joins = np.where(joins > 1e-12 * level, joins, np.inf).min(axis=0)
        drops = np.where(drops > 1e-12 * level, drops, np.inf)
        length = min(joins.min(), drops.min(), level)
        coefficients[active] += length * direction
        correlations -= length * rates
        if length == drops.min() and len(active) > 1:
            coefficients[active.pop(int(np.argmin(drops)))] = 0.0
        elif length == joins.min():
            active.append(int(np.argmin(joins)))
            entered[active[-1]] = None
    return np.array(list(entered))
