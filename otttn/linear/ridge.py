"""The Gaussian posterior of a linear model with a standard normal prior and unit noise."""

from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from otttn.linear.factorisations import BLOCK, cholesky, invert_lower, solve_factored

# Past this size of the data's Gram matrix, adding the unit noise to it is lost in rounding.
_LARGEST_DUAL_ENTRY = 1e11
# Under this, the Gram matrix has lost the directions that decide extrapolation, and QR must take over.
_SMALLEST_PIVOT = 1e-11


def _times_lower(lower: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return blas.dtrmm(1.0, lower, matrix, lower=1)


class Ridge:
    """`features` has one row per coefficient and one column per sample; the smaller Gram matrix is factored."""

    def __init__(self, features: np.ndarray, primal: bool = False) -> None:
        self._features = features
        count, samples = features.shape
        self._dual = not primal and count > samples and np.vdot(features, features) < _LARGEST_DUAL_ENTRY * samples
        gram = blas.dsyrk(1.0, features.T, trans=0 if self._dual else 1, lower=1)
        gram.ravel("K")[:: len(gram) + 1] += 1.0
        self._factor, self._reflectors = cholesky(gram), None
        if not self._dual and np.min(self._factor.diagonal() ** 2 / gram.diagonal()) < _SMALLEST_PIVOT:
            triangle, *self._reflectors, _ = lapack.dtpqrt(0, min(count, BLOCK), np.eye(count, order="F"), features.T)
            self._factor = np.asfortranarray(np.triu(triangle).T)

    def step(self, residuals: np.ndarray, pull: np.ndarray | None = None) -> np.ndarray:
        """The z that minimises |features' z - residuals|^2 + |z + pull|^2."""
        features = self._features
        pull = np.zeros(len(features)) if pull is None else pull
        if self._dual:
            return features @ solve_factored(self._factor, residuals + pull @ features) - pull
        if self._reflectors is None:
            return solve_factored(self._factor, features @ residuals - pull)
        rotated = lapack.dtpmqrt(0, *self._reflectors, -pull[:, None], residuals[:, None], trans="T")[0]
        return blas.dtrsv(self._factor, rotated[:, 0], lower=1, trans=1)

    @cached_property
    def _inverse(self) -> np.ndarray:
        return invert_lower(self._factor)

    def _own_diagonal(self) -> np.ndarray:
        return np.einsum("ij,ij->j", self._inverse, self._inverse)

    def _other_diagonal(self) -> np.ndarray:
        whitened = _times_lower(self._inverse, self._features.T if self._dual else self._features)
        return 1 - np.einsum("ij,ij->j", whitened, whitened)

    def coefficient_variances(self) -> np.ndarray:
        """Near 0 for a coefficient that the data determine, and near 1 for one they say nothing of."""
        return np.clip(self._other_diagonal() if self._dual else self._own_diagonal(), 1e-30, 1 - 1e-15)

    def sample_freedoms(self) -> np.ndarray:
        """One minus each sample's leverage: a residual divided by it is that sample's leave-one-out residual."""
        return np.clip(self._own_diagonal() if self._dual else self._other_diagonal(), 1e-13, 1)

    def sample_block(self, rows: slice) -> np.ndarray:
        """A block of the matrix that has those on its diagonal."""
        if self._dual:
            return self._inverse[:, rows].T @ self._inverse[:, rows]
        whitened = _times_lower(self._inverse, self._features[:, rows])
        return np.eye(whitened.shape[1]) * (1 + 1e-13) - whitened.T @ whitened

    def prediction_variances(self, features: np.ndarray) -> np.ndarray:
        if self._dual:
            whitened = _times_lower(self._inverse, self._features.T @ features)
            return np.maximum(np.sum(features**2, axis=0) - np.sum(whitened**2, axis=0), 0)
        return np.sum(self.whitened(features) ** 2, axis=0)

    def whitened(self, features: np.ndarray) -> np.ndarray:
        """Other points' features, in coordinates where the posterior is standard. Needs the primal form."""
        assert not self._dual
        return _times_lower(self._inverse, features)

    def responses(self, chosen: np.ndarray, features: np.ndarray) -> np.ndarray:
        """How predictions move as each chosen coefficient is forced up by one and the others follow."""
        if self._dual:
            whitened = _times_lower(self._inverse, self._features.T)
            columns = np.eye(len(self._features))[:, chosen] - whitened.T @ whitened[:, chosen]
        else:
            columns = self._inverse.T @ self._inverse[:, chosen]
        return (columns / np.maximum(columns[chosen, np.arange(len(chosen))], 1e-30)).T @ features
