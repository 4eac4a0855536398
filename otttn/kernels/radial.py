"""A sum of four squared exponentials, each half as long as the one before and weaker by a `decay`.

The kernels take the exponents of the longest, which are minus half the squared distances.
"""

from typing import Any

import numpy as np

from otttn.kernels.compilation import inlined, kernel
from otttn.kernels.lanes import LANES, ROW, address_of, aligned, fill, load, store

# The arithmetic of one sum, in multiply-adds.
OPERATIONS = 30


@inlined
def _quadrupled(excess: Any) -> Any:
    """From exp(x) - 1 to exp(4 x) - 1. In that form no digit is lost, and no slow subnormal number arises."""
    excess = excess * (excess + 2.0)
    return excess * (excess + 2.0)


@inlined
def _excess(exponent: Any) -> Any:
    """exp(x) - 1, of a number or of a vector of them, by sums and products alone."""
    x = max(exponent, -40.0) * (1 / 64)
    series = x * (x * (x * (1 / 40320) + 1 / 5040) + 1 / 720) + 1 / 120
    return _quadrupled(_quadrupled(_quadrupled(x + x * x * (x * (x * (x * series + 1 / 24) + 1 / 6) + 1 / 2))))


@kernel
def excesses(exponents: np.ndarray, highest: float) -> np.ndarray:
    """Several times as fast as NumPy's, which takes one number at a time without AVX-512."""
    values = np.empty(len(exponents))
    for place in range(len(values)):
        values[place] = _excess(min(exponents[place], highest))
    return values


@kernel
def cosines(angles: np.ndarray) -> np.ndarray:
    """For the same reason: from the sine of half the angle, by its series."""
    values = np.empty(len(angles))
    for place in range(len(values)):
        half, series = (angles[place] - 2 * np.pi * np.rint(angles[place] * (0.5 / np.pi))) / 2, 1.0
        for power in range(20, 0, -2):
            series = 1.0 - series * (half * half * (1 / (power * (power + 1))))
        values[place] = 1.0 - 2.0 * (half * series) ** 2
    return values


@inlined
def _exponentials(exponent: Any, decay: float) -> tuple[Any, Any, Any, Any]:
    first = _excess(exponent)
    second = _quadrupled(first)
    third = _quadrupled(second)
    return first + 1.0, (second + 1.0) * decay, (third + 1.0) * decay**2, (_quadrupled(third) + 1.0) * decay**3


@kernel
def sum_radial(z: np.ndarray, centres: np.ndarray, decay: float, weights: np.ndarray) -> np.ndarray:
    """For each column of weights and each column of z, the total over the centres.

    A centre is a row of its coordinates, then 1, then minus half its squared length.
    """
    (size, count), outputs = z.shape, weights.shape[1]
    totals, memory = np.empty((outputs, count)), aligned((size + outputs) * LANES)
    start, out = address_of(memory), address_of(memory) + size * ROW
    for left in range(0, count, LANES):
        used, square = min(LANES, count - left), fill(0.0)
        memory[:] = 0.0
        for axis in range(size):
            for lane in range(used):
                memory[axis * LANES + lane] = z[axis, left + lane]
            square += load(start + axis * ROW) * load(start + axis * ROW) * -0.5
        # Each sum is a long chain of dependent products, so two go side by side.
        for one in range(0, len(centres), 2):
            other = min(one + 1, len(centres) - 1)
            first, second = square + centres[one, size + 1], square + centres[other, size + 1]
            for axis in range(size):
                coordinates = load(start + axis * ROW)
                first += coordinates * centres[one, axis]
                second += coordinates * centres[other, axis]
            a, b, c, d = _exponentials(first, decay)
            e, f, g, h = _exponentials(second, decay)
            first, second = a + b + c + d, (e + f + g + h) * float(other - one)
            for column in range(outputs):
                place = out + column * ROW
                store(place, load(place) + first * weights[one, column] + second * weights[other, column])
        for column in range(outputs):
            for lane in range(used):
                totals[column, left + lane] = memory[(size + column) * LANES + lane]
    return totals


@kernel
def add_radial(
    total: np.ndarray, exponents: np.ndarray, decay: float, left: np.ndarray, right: np.ndarray, is_upper: bool
) -> None:
    """Adds the sums, each times the amplitudes of its row and its column; to all, or only to the upper triangle."""
    for row in range(len(left)):
        first = row * is_upper
        sums, own, amplitude, others = total[row, first:], exponents[row, first:], left[row], right[first:]
        for column in range(len(others)):
            a, b, c, d = _exponentials(own[column], decay)
            sums[column] += amplitude * others[column] * (a + b + c + d)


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


@kernel
def radial_derivatives(exponents: np.ndarray, decay: float) -> np.ndarray:
    """The sums and three derivatives in the exponent; then their slopes in the log of the decay, and two of those."""
    table = np.empty((7, *exponents.shape))
    for row in range(len(exponents)):
        for column in range(exponents.shape[1]):
            a, b, c, d = _exponentials(exponents[row, column], decay)
            for order in range(4):
                table[order, row, column] = a + b + c + d
                if order < 3:
                    table[4 + order, row, column] = b + 2.0 * c + 3.0 * d
                b, c, d = 4.0 * b, 16.0 * c, 64.0 * d
    return table
