"""Orthonormal functions of a standard normal score, whose products can be integrated in closed form."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri, roots_hermitenorm, roots_sh_legendre

from otttn.bases.basis import Basis
from otttn.bases.coordinate import IDENTITY
from otttn.bases.normalising import log_normal_density
from otttn.bases.piece import Piece
from otttn.bases.roots import rising_roots

WIDEST_SCORE = 12.0
_GRID = np.concatenate([[-WIDEST_SCORE, -9, -7], np.linspace(-5.5, 5.5, 45), [7, 9, WIDEST_SCORE]])


@cache
def _basis(in_levels: bool, size: int) -> Basis:
    k = np.arange(1.0, size)
    if in_levels:
        a = np.sqrt(4 * k**2 - 1) / k
        return Basis(
            (Piece(IDENTITY, np.column_stack([2 * a, -a, a * (k - 1) / np.sqrt(np.abs(4 * (k - 1) ** 2 - 1))])),)
        )
    return Basis((Piece(IDENTITY, np.column_stack([k**-0.5, 0 * k, np.sqrt((k - 1) / k)])),))


@dataclass(frozen=True)
class ScoreBasis:
    """Hermite polynomials of the score, or Legendre polynomials of its probability level."""

    in_levels: bool
    size: int

    def values(self, scores: np.ndarray) -> np.ndarray:
        return _basis(self.in_levels, self.size).values(ndtr(scores) if self.in_levels else scores)

    def rule(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Scores and weights that integrate degrees under twice the count exactly."""
        nodes, weights = (roots_sh_legendre if self.in_levels else roots_hermitenorm)(count)
        return ndtri(nodes) if self.in_levels else nodes, weights / weights.sum()

    def _doubled(self, scores: np.ndarray) -> np.ndarray:
        """Functions that span the products of these. In Hermite polynomials of the score itself, those would cancel."""
        return ScoreBasis(self.in_levels, 2 * self.size - 1).values(scores if self.in_levels else 2**0.5 * scores)

    def _integrals(self, scores: np.ndarray) -> np.ndarray:
        """Of the doubled functions, up to each score."""
        if self.in_levels:
            k = np.arange(1, 2 * self.size - 1)
            plain = ScoreBasis(True, 2 * self.size).values(scores) / np.sqrt(2 * np.arange(2 * self.size) + 1)
            return np.column_stack([ndtr(scores), (plain[:, 2:] - plain[:, :-2]) / (2 * np.sqrt(2 * k + 1))])
        densities = self._doubled(scores)[:, :-1] * np.exp(log_normal_density(scores))[:, None]
        return np.column_stack([ndtr(scores), densities]) @ _integration(2 * self.size - 1)

    def partial_grams(self, scores: np.ndarray) -> np.ndarray:
        """The integral of each product of two functions, up to each score."""
        return (self._integrals(scores) @ _products(self).T).reshape(-1, self.size, self.size)

    def quantiles(self, forms: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """For each matrix M, of the law whose density is in proportion to b'Mb times the normal one."""
        series = forms.reshape(len(forms), -1) @ _products(self)
        series = np.broadcast_to(series / (series @ self._integrals(_GRID[-1:] ** 2).T), (len(levels), series.shape[1]))
        # The upper half is solved as the lower half of the mirrored law, which keeps the digits of its tail.
        sides = np.where(levels > 0.5, -1.0, 1.0)
        series, levels = series * sides[:, None] ** (np.arange(series.shape[1]) % 2), np.minimum(levels, 1 - levels)
        table, rows = series @ self._integrals(_GRID).T, np.arange(len(levels))
        cells = np.clip(np.sum(table < levels[:, None], axis=1), 1, len(_GRID) - 1)
        under, over, low, high = table[rows, cells - 1], table[rows, cells], _GRID[cells - 1], _GRID[cells]

        def excess(active: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            slopes = np.einsum("ik,ik->i", series[active], self._doubled(scores)) * np.exp(log_normal_density(scores))
            return np.einsum("ik,ik->i", series[active], self._integrals(scores)) - levels[active], slopes

        start = low + (high - low) * np.clip((levels - under) / np.maximum(over - under, 1e-300), 0, 1)
        return sides * rising_roots(excess, low, high, start)


@cache
def _integration(size: int) -> np.ndarray:
    """From the normal law's level and the doubled Hermite functions times its density, to their integrals."""
    matrix = np.eye(size) * np.append(1, -np.sqrt(2 / np.arange(1, size)))
    for k in range(2, size):
        matrix[:, k] += np.sqrt((k - 1) / k) * matrix[:, k - 2]
    return matrix


@cache
def _products(basis: ScoreBasis) -> np.ndarray:
    """One row per pair of functions, with their product's coefficients."""
    scores, weights = basis.rule(2 * basis.size)
    scores = scores if basis.in_levels else scores / 2**0.5
    values = basis.values(scores)
    table = np.einsum("n,na,nb,nc->abc", weights, values, values, basis._doubled(scores), optimize=True)
    a, b, c = np.indices(table.shape)
    return np.where((abs(a - b) * basis.in_levels <= c) & (c <= a + b) & ((a + b + c) % 2 == 0), table, 0.0).reshape(
        basis.size**2, -1
    )
