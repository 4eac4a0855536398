"""Where a metamodel's error lies. How large it is, the judge has already said."""

from __future__ import annotations

import numpy as np

from otttn.bases.law import InputLaw
from otttn.inference.data import Data
from otttn.learning.fitting import Units
from otttn.learning.judging import tail_heavy_points
from otttn.learning.kernel import StationaryKernel, fit_kernel
from otttn.linear.factorisations import one_blas_thread

_MOST_RUNS = 1500
_PROBES = 4000


class Uncertainty:
    """A Gaussian process's posterior variance on the same runs, scaled to a mean of one under the law.

    Several outputs share one process, fitted to their first principal component.
    """

    def __init__(self, runs: Data, law: InputLaw, rng: np.random.Generator) -> None:
        runs = runs.rows(rng.permutation(len(runs))[:_MOST_RUNS])
        runs = Units.of(runs.y, runs.weights).reduced(runs)
        leading = np.linalg.svd(runs.y - runs.mean(runs.y), full_matrices=False)[0][:, 0] * np.sqrt(len(runs))
        probes, weights = tail_heavy_points(law, _PROBES, rng)
        with one_blas_thread():
            self._fit = fit_kernel(StationaryKernel(law.marginals), runs.with_outputs(leading), probes)
        # Rounding blurs variances under this, which would otherwise come out as zero.
        self._floor = 1e-13 * self._fit.amplitude + 1e-300
        self._mean = float(np.average(self._fit.variances, weights=weights)) + self._floor

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return (self._fit.variances_at(points) + self._floor) / self._mean
