"""Where to cut a list of singular values."""

from __future__ import annotations

import numpy as np


def rank_within(values: np.ndarray, error: float) -> int:
    """The fewest leading values, at least one, that leave out no more than `error` in 2-norm."""
    tails = np.hypot.accumulate(values[::-1])
    return max(1, int(np.count_nonzero(tails > error)))
