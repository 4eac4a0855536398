"""A sum of four squared exponentials, each half as long as the one before and weaker by a `decay`.

The kernels take the exponents of the longest, which are minus half the squared distances.
"""

from __future__ import annotations

import numpy as np

from otttn.kernels.compilation import inlined, kernel


@inlined
def _quadrupled(excess: float) -> float:
    """From exp(x) - 1 to exp(4 x) - 1. In that form no digit is lost, and no slow subnormal number arises."""
    excess = excess * excess + 2.0 * excess
    return excess * excess + 2.0 * excess


@inlined
def _exponentials(exponent: float, decay: float) -> tuple[float, float, float, float]:
    """By sums and products alone, which the compiler turns into vector instructions."""
    x = (exponent if exponent > -40.0 else -40.0) * (1 / 64)
    series = 1 / 120 + x * (1 / 720 + x * (1 / 5040 + x * (1 / 40320)))
    first = _quadrupled(_quadrupled(_quadrupled(x + x * x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * series))))))
    second = _quadrupled(first)
    third = _quadrupled(second)
    return first + 1.0, decay * (second + 1.0), decay**2 * (third + 1.0), decay**3 * (_quadrupled(third) + 1.0)


@kernel
def add_radial(total: np.ndarray, exponents: np.ndarray, decay: float, left: np.ndarray, right: np.ndarray) -> None:
    """Adds the sums, each times the amplitudes of its row and its column."""
    for row in range(len(left)):
        sums, own, amplitude = total[row], exponents[row], left[row]
        for column in range(len(right)):
            a, b, c, d = _exponentials(own[column], decay)
            sums[column] += amplitude * right[column] * (a + b + c + d)


@kernel
def weigh_radial(weights: np.ndarray, exponents: np.ndarray, decay: float, amplitudes: np.ndarray) -> np.ndarray:
    """Weighted totals down each column, of the sums and of their slopes in the log of the decay.

    A row also counts for its amplitude. The exponents are overwritten by the weighted slopes in them.
    """
    totals = np.zeros((2, len(amplitudes)))
    values, by_decay = totals[0], totals[1]
    for row in range(len(amplitudes)):
        given, own, amplitude = weights[row], exponents[row], amplitudes[row]
        for column in range(len(amplitudes)):
            a, b, c, d = _exponentials(own[column], decay)
            weight = amplitude * given[column]
            values[column] += weight * (a + b + c + d)
            by_decay[column] += weight * (b + 2.0 * c + 3.0 * d)
            own[column] = weight * (a + 4.0 * b + 16.0 * c + 64.0 * d)
    return totals
