"""What chosen runs count for under the law."""

import numpy as np


def design_weights(x: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Chosen points crowd the edges of the law, which the sample stands for; these weights take most of that back."""
    excess = np.zeros(len(x))
    for column, values in zip(np.sort(sample, axis=0).T, x.T):
        levels = (np.searchsorted(column, values) + np.searchsorted(column, values, "right")) / (2 * len(column))
        depths = -np.log(np.maximum(2 * np.minimum(levels, 1 - levels), 1e-4))
        excess += np.maximum(depths - 2, 0) ** 2 / 2
    return 1 / (1 + excess) / np.mean(1 / (1 + excess))
