"""Where to cut a list of singular values."""

import math

import numpy as np


def rank_within(values: np.ndarray, error: float) -> int:
    """The fewest leading values, at least one, that leave out no more than `error` in 2-norm."""
    tail, rank = 0.0, len(values)
    for value in values[:0:-1].tolist():
        if (tail := math.hypot(tail, value)) > error:
            break
        rank -= 1
    return max(rank, 1)


def rank_above_noise(values: np.ndarray, noise: float, shape: tuple[int, ...]) -> int:
    """The fewest that leave out no more than would lie past them in a matrix of pure noise with that norm."""
    ranks = np.arange(1, len(values) + 1)
    tails = np.append(np.cumsum(values[:0:-1] ** 2)[::-1], 0.0)
    return int(ranks[np.argmax(tails <= noise**2 * (1 - ranks / shape[0]) * (1 - ranks / shape[1]))])
