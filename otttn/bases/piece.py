"""Polynomials in one coordinate on one interval, given by their three-term recurrence."""

from dataclasses import dataclass, replace

import numpy as np

from otttn.bases.coordinate import Coordinate
from otttn.bases.measure import Measure
from otttn.kernels.machine import AFFINE
from otttn.kernels.program import ONES, Assembler, Rows

_ORTHONORMALITY = 1e-10


@dataclass(frozen=True, eq=False)
class Piece:
    """p[0] = height on [low, high) and 0 elsewhere; p[k+1] = (a t + b) p[k] - c p[k-1] with (a, b, c) = steps[k]."""

    coordinate: Coordinate
    steps: np.ndarray
    low: float = -np.inf
    high: float = np.inf
    height: float = 1.0

    @property
    def size(self) -> int:
        return len(self.steps) + 1

    @property
    def is_plain(self) -> bool:
        return (self.low, self.high, self.height) == (-np.inf, np.inf, 1)

    @property
    def cuts(self) -> list[float]:
        """Where the functions are not smooth."""
        return [end for end in (self.low, self.high, *self.coordinate.kinks) if np.isfinite(end)]

    def truncated(self, size: int) -> Piece:
        return replace(self, steps=self.steps[: size - 1])

    def whole(self) -> Piece:
        """The same polynomials, continued outside the interval."""
        return replace(self, low=-np.inf, high=np.inf)

    def emit(self, assembler: Assembler, x: Rows, out: Rows) -> Rows:
        start = ONES if self.is_plain else assembler.window(x, self.low, self.high, self.height)
        return assembler.recurrence(out, self.coordinate.emit(assembler, x), start, self.steps)

    def values(self, x: np.ndarray) -> np.ndarray:
        assembler = Assembler(1)
        return assembler.finish([self.emit(assembler, assembler.column(0), assembler.reserve(self.size))])(x[:, None])

    def differentiation(self) -> np.ndarray:
        """The matrix D such that the derivatives in the coordinate are values @ D."""
        times_t, derivative = np.zeros((self.size, self.size)), np.zeros((self.size, self.size))
        for k, (a, b, c) in enumerate(self.steps):
            times_t[k - 1, k] = c / a
            times_t[k : k + 2, k] = -b / a, 1 / a
            derivative[:, k + 1] = a * (times_t @ derivative[:, k]) + b * derivative[:, k] - c * derivative[:, k - 1]
            derivative[k, k + 1] += a
        return derivative


def orthonormal_piece(
    measure: Measure, coordinate: Coordinate, degree: int, low: float = -np.inf, high: float = np.inf
) -> Piece:
    """Polynomials orthonormal under the measure, by the Lanczos process on its quadrature rule.

    The degree comes out lower than asked where the law has too few moments or too few levels.
    """
    x, weights = measure.rule([low, high, *coordinate.kinks])
    inside = (low <= x) & (x < high)
    x, weights = x[inside], weights[inside]
    mass, t = weights.sum(), coordinate(x)
    quartiles = t[np.searchsorted(np.cumsum(weights), mass * np.array([0.1, 0.5, 0.9]))]
    width = abs(quartiles[2] - quartiles[0]) or np.ptp(t) or 1.0
    coordinate = coordinate.then(AFFINE, quartiles[1], 2 / width)
    t = (t - quartiles[1]) * (2 / width)
    # Where the rule follows a tail until nothing is left, a polynomial that lives at its end has no finite norm.
    outermost = np.zeros(len(x), dtype=bool)
    outermost[:2] = np.isinf(measure.lower) and weights[0] < 1e-40
    outermost[-2:] |= np.isinf(measure.upper) and weights[-1] < 1e-40
    vectors = np.zeros((min(degree, len(x) - 1) + 1, len(x)))
    vectors[0] = np.sqrt(weights / mass)
    steps: list[tuple[float, float, float]] = []
    previous_norm = 0.0
    for k in range(len(vectors) - 1):
        following = t * vectors[k]
        centre = following @ vectors[k]
        for _ in range(2):
            following -= (vectors[: k + 1] @ following) @ vectors[: k + 1]
        norm = float(np.linalg.norm(following))
        if norm < 1e-9 or np.sum((following[outermost] / norm) ** 2) > _ORTHONORMALITY:
            break
        vectors[k + 1] = following / norm
        steps.append((1 / norm, -centre / norm, previous_norm / norm))
        previous_norm = norm
    piece = Piece(coordinate, np.reshape(steps, (-1, 3)), low, high, float(mass**-0.5) if len(x) < len(inside) else 1.0)
    # Running the recurrence forwards is unstable near the last degree of a discrete law.
    drift = np.abs(piece.values(x).T * np.sqrt(weights) - vectors[: piece.size]).max(axis=1)
    return piece.truncated(int(np.sum(np.maximum.accumulate(drift) < _ORTHONORMALITY)))
