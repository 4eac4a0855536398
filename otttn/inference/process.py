"""Gaussian process regression."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
from scipy.linalg import blas

from otttn.inference import tuning
from otttn.inference.covariances import StationaryCovariance
from otttn.inference.data import Data
from otttn.inference.readings import Readings
from otttn.linear.factorisations import cholesky, invert_lower, lower_square, solve_factored
from otttn.linear.precision import FAINT, ROUNDING, TINY


class Conditioned:
    """Targets under a Gaussian law whose covariance is known but for its `amplitude`.

    `cost` is minus the log likelihood at the best amplitude. Only the matrix's lower triangle is read.
    Targets may have several columns, each with its own amplitude. The cost is then their mean.
    """

    def __init__(self, matrix: np.ndarray, targets: np.ndarray) -> None:
        self.factor, self.targets = cholesky(matrix), targets
        self.dual = solve_factored(self.factor, targets)
        self.amplitude = np.sum(targets * self.dual, axis=0) / len(targets) + TINY
        self.cost = len(targets) / 2 * np.log(self.amplitude).mean() + np.log(self.factor.diagonal()).sum()

    @cached_property
    def whitening(self) -> np.ndarray:
        return invert_lower(self.factor)

    @cached_property
    def left_out_variances(self) -> np.ndarray:
        """Of each target given the others, its noise included."""
        return 1 / np.sum(self.whitening**2, axis=0)

    @property
    def left_out(self) -> np.ndarray:
        return (self.dual.T * self.left_out_variances).T

    def left_out_by_run(self, readings: Readings) -> tuple[np.ndarray, np.ndarray]:
        """The values' residuals and variances."""
        root = self.whitening
        return readings.left_out(self.dual, 1 / self.left_out_variances, lambda rows: root[:, rows].T @ root[:, rows])

    def half_slope(self) -> np.ndarray:
        """Of the cost, in the matrix: one triangle, which gives the same sums against a symmetric change."""
        inverse = lower_square(self.whitening)
        pulls = (self.dual / np.sqrt(self.amplitude)).reshape(len(inverse), -1)
        half = blas.dsyrk(-1 / pulls.shape[1], pulls, 1.0, inverse, lower=1, overwrite_c=1)
        half[np.diag_indices(len(half))] /= 2
        return half

    def random_slope(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Two tables of a few rows, whose product is on average twice the slope of the cost in the matrix.

        Each target falls with a random sign into one of `count` probes. That spares the inverse, and the noise in
        a gradient has 1 / count of the variance that a posterior gives it anyway.
        """
        size, pulls = len(self.dual), self.dual.T / np.sqrt(self.amplitude * self.dual.shape[1])[:, None]
        rows, probes = np.arange(size), np.zeros((count, size))
        probes[rows % count, rows] = np.sign(rng.random(size) - 0.5)
        probes = blas.dtrsm(1.0, self.factor, probes.T, lower=1, trans_a=1, overwrite_b=1).T
        return np.concatenate([probes, pulls]), np.concatenate([probes, -pulls])


def _conditioned(gram: np.ndarray, log_nugget: float, data: Data) -> Conditioned:
    noisy = gram.T.copy("F")
    noisy.ravel("K")[:: len(noisy) + 1] += np.exp(log_nugget) / data.roots**2 + ROUNDING * gram.diagonal()
    return Conditioned(noisy, data.y[:, 0] - data.mean(data.y[:, 0]))


@dataclass(frozen=True, eq=False)
class Process:
    """A process given the runs of one output. Variances are in units of its amplitude.

    The last of the `parameters` is the log of the nugget, and the others are the covariance's.
    """

    covariance: StationaryCovariance
    parameters: np.ndarray
    data: Data

    @cached_property
    def given(self) -> Conditioned:
        gram = self.covariance.gram(self.parameters[:-1], self.covariance.features(self.data.x))[0]
        return _conditioned(gram, self.parameters[-1], self.data)

    @property
    def mean(self) -> float:
        return float(self.data.mean(self.data.y[:, 0]))

    @property
    def nugget(self) -> float:
        return float(np.exp(self.parameters[-1]))

    @property
    def tuned(self) -> float:
        """The parameters that the runs had a say in, each counted for the share of them that it was tuned on."""
        return len(self.parameters) * len(self.data) / len(tuning_part(self.data))

    @property
    def left_out(self) -> np.ndarray:
        return self.given.left_out

    def crosses(self, points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For a part of the points at a time: their covariances with the runs, and their prior variances."""
        for part in np.array_split(points, 1 + len(points) * len(self.data) // tuning.SMALL_MATRIX**2):
            yield self.covariance.cross(self.parameters[:-1], self.data.x, part)

    def whitened(self, cross: np.ndarray) -> np.ndarray:
        return blas.dtrmm(1.0, self.given.whitening, cross, lower=1)

    def moments(self, points: np.ndarray) -> np.ndarray:
        """The means and the variances, as two rows."""
        parts = [
            [self.mean + self.given.dual @ cross, np.maximum(prior - np.sum(self.whitened(cross) ** 2, axis=0), 0)]
            for cross, prior in self.crosses(points)
        ]
        return np.hstack(parts)

    def variances(self, points: np.ndarray) -> np.ndarray:
        return self.moments(points)[1]

    def covariances(self, points: np.ndarray) -> np.ndarray:
        explained = np.hstack([self.whitened(cross) for cross, _ in self.crosses(points)])
        return self.covariance.cross(self.parameters[:-1], points, points)[0] - explained.T @ explained

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.mean + np.concatenate([self.given.dual @ cross for cross, _ in self.crosses(points)])


def tuning_part(data: Data) -> Data:
    return data.rows(slice(2 * tuning.SMALL_MATRIX))


def pooling_cost(parameters: np.ndarray, dimension: int) -> tuple[float, np.ndarray]:
    """What it costs the inputs' lengths to stray from their mean, which steadies small samples; and its gradient."""
    offsets, gradient = (parameters[:dimension] - parameters[:dimension].mean()) / tuning.LOG_SPREAD, 0 * parameters
    pull = 2 * offsets / (1 + offsets**2) / tuning.LOG_SPREAD
    gradient[:dimension] = pull - pull.mean()
    return float(np.log1p(offsets**2).sum()), gradient


def fit_process(covariance: StationaryCovariance, data: Data) -> Process:
    """By maximum likelihood on the first few hundred runs; the process is then given them all."""
    first = tuning_part(data)
    features, count, dimension = covariance.features(first.x), len(first), data.x.shape[1]

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        gram, pullback = covariance.gram(parameters[:-1], features)
        given = _conditioned(gram, parameters[-1], first)
        slope = given.half_slope().T
        by_nugget = np.exp(parameters[-1]) * np.sum(slope.diagonal() / first.roots**2)
        penalty, pull = pooling_cost(parameters, dimension)
        gradient = np.append(pullback(slope), by_nugget) + pull
        # The shift makes the stopping test one on absolute changes of the likelihood.
        return tuning.STALL / FAINT + (given.cost + penalty) / count**0.5, gradient / count**0.5

    start = np.append(covariance.start, tuning.FIRST_LOG_NUGGET)
    most = tuning.EVALUATIONS + 2 * (len(covariance.start) - dimension - 2)
    options = {"maxfun": most, "ftol": FAINT, "maxls": 2 * tuning.TRIES}
    bounds = [*covariance.bounds, tuning.LOG_RANGE]
    found = scipy.optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return Process(covariance, found.x, data)
