"""A sum of four squared exponentials, each half as long as the one before and weaker by a `decay`.

Points are the columns of wide rows: their coordinates, in which the longest length is one, then minus half their
squared norm, then their amplitude.
"""

from typing import Any

import numpy as np

from otttn.kernels.compilation import inlined, kernel
from otttn.kernels.elementary import excess_of
from otttn.kernels.lanes import WIDE, add, fill_wide, get, put, wide_rows

# The arithmetic of one sum, in multiply-adds.
OPERATIONS = 30


@inlined
def _fourth_power(value: Any) -> Any:
    """The floor keeps slow subnormal numbers away."""
    square = value * value
    return square * square + 1e-60


@inlined
def _exponentials(exponent: Any) -> tuple[Any, Any, Any, Any]:
    first = excess_of(exponent) + 1.0
    second = _fourth_power(first)
    third = _fourth_power(second)
    return first, second, third, _fourth_power(third)


@inlined
def _sum(terms: tuple[Any, Any, Any, Any], decay: float) -> Any:
    """With a decay that is 4 ** k times larger, it is the derivative of order k in the exponent."""
    return terms[0] + (terms[1] + (terms[2] + terms[3] * decay) * decay) * decay


@inlined
def _by_decay(terms: tuple[Any, Any, Any, Any], decay: float) -> Any:
    """The slope of that sum in the logarithm of the decay."""
    return (terms[1] + (terms[2] + terms[3] * (1.5 * decay)) * (2.0 * decay)) * decay


@inlined
def _products(points: np.ndarray, start: int, centres: np.ndarray, centre: int, rows: int, total: Any) -> Any:
    for row in range(rows):
        total += get(points, row, start) * centres[row, centre]
    return total


@inlined
def _exponents(points: np.ndarray, start: int, centres: np.ndarray, centre: int) -> Any:
    """Minus half the squared distances."""
    size = len(points) - 2
    return _products(points, start, centres, centre, size, get(points, size, start) + centres[size, centre])


@inlined
def _covariances(points: np.ndarray, start: int, centres: np.ndarray, centre: int, decay: float) -> Any:
    radial = _sum(_exponentials(_exponents(points, start, centres, centre)), decay)
    return radial * get(points, len(points) - 1, start) * centres[-1, centre]


@inlined
def _stop(total: np.ndarray, start: int, is_upper: bool) -> int:
    return min(len(total), start + WIDE) if is_upper else len(total)


@kernel
def add_products(total: np.ndarray, points: np.ndarray, centres: np.ndarray, is_upper: bool) -> None:
    """Of plain columns, as `add_radial` adds its sums."""
    for start in range(0, total.shape[1] - WIDE, WIDE):
        for centre in range(_stop(total, start, is_upper)):
            put(total, centre, start, _products(points, start, centres, centre, len(points), get(total, centre, start)))


@kernel
def add_radial(total: np.ndarray, points: np.ndarray, centres: np.ndarray, decay: float, is_upper: bool) -> None:
    """To wide rows, one for each centre: all of them, or at least their upper triangle."""
    for start in range(0, total.shape[1] - WIDE, WIDE):
        for centre in range(_stop(total, start, is_upper)):
            add(total, centre, start, _covariances(points, start, centres, centre, decay))


@kernel
def sum_radial(total: np.ndarray, points: np.ndarray, centres: np.ndarray, decay: float, weights: np.ndarray) -> None:
    """Adds to each wide row the sum over the centres, by one column of the weights."""
    for start in range(0, total.shape[1] - WIDE, WIDE):
        for centre in range(len(weights)):
            covariances = _covariances(points, start, centres, centre, decay)
            for row in range(len(total)):
                add(total, row, start, covariances * weights[centre, row])


@kernel
def radial_slopes(points: np.ndarray, count: int, decay: float, own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Of each point's covariances with all, each times the product of its column of `own` and theirs of `others`.

    The rows are those in its coordinates, in the log of the decay and in the log of its amplitude.
    """
    size = len(points) - 2
    slopes, by_exponents = wide_rows(size + 2, count), wide_rows(count, 1)
    for start in range(0, count, WIDE):
        amplitudes, pull = get(points, size + 1, start), fill_wide(0.0)
        for centre in range(count):
            weight = _products(own, start, others, centre, len(own), fill_wide(0.0)) * points[-1, centre] * amplitudes
            put(by_exponents, centre, 0, weight)
        for centre in range(count):
            terms, weight = _exponentials(_exponents(points, start, points, centre)), get(by_exponents, centre, 0)
            add(slopes, size, start, weight * _by_decay(terms, decay))
            add(slopes, size + 1, start, weight * _sum(terms, decay))
            put(by_exponents, centre, 0, weight * _sum(terms, 4.0 * decay))
        for centre in range(count):
            pull += get(by_exponents, centre, 0)
        for axis in range(size):
            total = pull * get(points, axis, start) * -1.0
            for centre in range(count):
                total += get(by_exponents, centre, 0) * points[axis, centre]
            put(slopes, axis, start, total)
    return slopes


@kernel
def radial_derivatives(exponents: np.ndarray, decay: float) -> np.ndarray:
    """The sums and three derivatives in the exponent; then their slopes in the log of the decay, and two of those."""
    table = np.empty((7, *exponents.shape))
    for row in range(len(exponents)):
        for column in range(exponents.shape[1]):
            terms = _exponentials(exponents[row, column])
            for order in range(4):
                table[order, row, column] = _sum(terms, decay * 4**order)
            for order in range(3):
                table[4 + order, row, column] = _by_decay(terms, decay * 4**order)
    return table
