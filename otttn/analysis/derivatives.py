"""Derivative-based measures of sensitivity."""

from collections.abc import Sequence

import numpy as np

from otttn.network.function import TensorFunction
from otttn.network.gauge import input_spectra


def mean_square_slopes(function: TensorFunction, rules: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The mean square of each partial derivative of one output, given a quadrature rule per independent input."""
    spectra = input_spectra(function.tensor)
    squares = [
        weights @ np.sum((basis.derivatives(x)[0] @ factor * function.scale) ** 2, axis=1)
        for basis, factor, (x, weights) in zip(function.bases, spectra, rules)
    ]
    return np.array(squares)
