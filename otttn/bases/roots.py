"""Inverting many rising functions at once."""

from collections.abc import Callable

import numpy as np

# Given which of the functions are wanted and a point for each: their excess over the target, and their slope.
type Excess = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def rising_roots(excess: Excess, low: np.ndarray, high: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Newton's method, which halves the bracket whenever a step would leave it."""
    roots, active, x = start.copy(), np.arange(len(start)), start
    accuracy = 1e-11 * (high - low) + 4e-16 * np.abs(start)
    for _ in range(60):
        value, slope = excess(active, x)
        low, high = np.where(value < 0, x, low), np.where(value > 0, x, high)
        following = x - value / np.maximum(slope, 1e-300)
        following = np.where((low <= following) & (following <= high), following, (low + high) / 2)
        roots[active] = following
        moving = np.abs(following - x) > accuracy[active]
        if not moving.any():
            break
        active, x, low, high = active[moving], following[moving], low[moving], high[moving]
    return roots


def tabulated_inverse(
    curve: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], x: np.ndarray, y: np.ndarray, targets: np.ndarray
) -> np.ndarray:
    """Where a rising curve through the points (x, y) meets the targets. It returns its values and slopes."""
    cells = np.clip(np.searchsorted(y, targets), 1, len(x) - 1)

    def excess(active: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, slopes = curve(points)
        return values - targets[active], slopes

    return rising_roots(excess, x[cells - 1], x[cells], np.interp(targets, y, x))
