"""Products of tables that share their rows."""

import numpy as np


def row_kronecker(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Each row is the Kronecker product of a's and b's. Further axes, such as lanes, are carried along."""
    return (a[:, :, None] * b[:, None]).reshape(len(a), -1, *a.shape[2:])
