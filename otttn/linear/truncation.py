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
