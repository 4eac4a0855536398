"""The covariance of the plain Gaussian process, which shapes error bars and finds outliers and failures."""

import copy
from collections.abc import Callable, Sequence

import numpy as np
import scipy
from scipy.special import logsumexp

from otttn.bases.coordinate import Coordinate
from otttn.bases.families import standardised, untransformed_coordinate
from otttn.bases.measure import Measure
from otttn.inference import tuning
from otttn.kernels.elementary import cosines
from otttn.linear.precision import EPSILON, TINY

# Smaller exponents would only bring slow subnormal numbers.
_LOWEST_EXPONENT = 2 * np.log(EPSILON)

# Given a matrix, the derivatives in the parameters of the sum of its entries times the kernel's.
type Pullback = Callable[[np.ndarray], np.ndarray]


class StationaryCovariance:
    """Two squared exponentials with the same anisotropy; the weaker, shorter one takes up roughness.

    The parameters are the log inverse squared lengths, the entries of any oblique directions that add
    to the distance, then the second's log weight and log rate.
    """

    def __init__(self, coordinates: Sequence[Coordinate]) -> None:
        self.coordinates, dimension, (lowest, highest) = coordinates, len(coordinates), tuning.LOG_RANGE
        self.start = np.append(
            np.full(dimension, -1 - np.log(dimension)), [tuning.FIRST_LOG_NUGGET, tuning.FIRST_LOG_DECAY]
        )
        self.bounds = [tuning.LOG_RANGE] * dimension + [(lowest, 0), (np.log(2), highest)]

    @staticmethod
    def of(measures: Sequence[Measure]) -> StationaryCovariance:
        return StationaryCovariance([standardised(measure, untransformed_coordinate(measure)) for measure in measures])

    def with_directions(self, gradients: np.ndarray) -> StationaryCovariance | None:
        """With as many principal directions of a pilot's scaled gradients as the runs can tell, if any."""
        runs, dimension = gradients.shape
        count = min(dimension - 1, tuning.MOST_PLAIN_DIRECTIONS, runs // (dimension * tuning.FEW // 2))
        if count < 1:
            return None
        _, values, vt = np.linalg.svd(gradients, full_matrices=False)
        directions = 0.5 * vt[:count].T * (values[:count] / (values[0] + TINY)) ** 0.5
        oblique, widest = copy.copy(self), 2 * tuning.LOG_RANGE[1]
        oblique.start = np.concatenate([self.start[:dimension] - 2, directions.ravel(), self.start[-2:]])
        oblique.bounds = [*self.bounds[:dimension], *[(-widest, widest)] * directions.size, *self.bounds[-2:]]
        return oblique

    def features(self, x: np.ndarray) -> list[np.ndarray]:
        return [coordinate(column) for coordinate, column in zip(self.coordinates, x.T)]

    def _mapped(self, parameters: np.ndarray, z: np.ndarray) -> np.ndarray:
        """Points in coordinates where the longer part has a length of one."""
        dimension = z.shape[1]
        return np.hstack([z * np.exp(parameters[:dimension] / 2), z @ parameters[dimension:-2].reshape(dimension, -1)])

    def waves(self, parameters: np.ndarray, count: int, rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
        """Random Fourier features, whose products have this covariance as their mean.

        What runs leave of a smooth process lies in its rare high frequencies, so those are drawn too often.
        """
        size = len(self.coordinates) + len(parameters[len(self.coordinates) : -2]) // len(self.coordinates)
        widths = tuning.WIDENING ** np.arange(tuning.TRIES)
        frequencies = rng.standard_normal((size, count)) * np.resize(widths, count)
        ratios = np.outer(np.sum(frequencies**2, axis=0), 1 - widths**-2) / 2 - size * np.log(widths)
        weights, is_short = np.exp(-logsumexp(ratios, axis=1)), np.arange(count) % 2
        weights *= (np.exp([0, parameters[-2]]) / np.bincount(is_short, weights))[is_short]
        frequencies, phases = frequencies * np.exp(is_short * parameters[-1] / 2), rng.uniform(0, 2 * np.pi, count)

        def features(x: np.ndarray) -> np.ndarray:
            z = self._mapped(parameters, np.column_stack(self.features(x)))
            return cosines((z @ frequencies + phases).ravel()).reshape(len(z), -1) * np.sqrt(2 * weights)

        return features

    def _parts(self, parameters: np.ndarray, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, ...]:
        left, right = self._mapped(parameters, left), self._mapped(parameters, right)
        logs = -0.5 * scipy.spatial.distance.cdist(left, right, "sqeuclidean")
        return (
            np.exp(np.maximum(logs, _LOWEST_EXPONENT)),
            np.exp(np.maximum(parameters[-2] + np.exp(parameters[-1]) * logs, _LOWEST_EXPONENT)),
            logs,
        )

    def gram(self, parameters: np.ndarray, features: Sequence[np.ndarray]) -> tuple[np.ndarray, Pullback]:
        z, rate = np.column_stack(features), np.exp(parameters[-1])
        long, short, logs = self._parts(parameters, z, z)

        def pullback(slope: np.ndarray) -> np.ndarray:
            by_short = slope * short
            by_log = slope * long + rate * by_short
            by_log += by_log.T
            by_metric, dimension = z.T @ (by_log @ z - by_log.sum(axis=1)[:, None] * z), z.shape[1]
            by_lengths = np.exp(parameters[:dimension]) * by_metric.diagonal() / 2
            by_directions = by_metric @ parameters[dimension:-2].reshape(dimension, -1)
            return np.concatenate([by_lengths, by_directions.ravel(), [by_short.sum(), rate * np.vdot(by_short, logs)]])

        return long + short, pullback

    def cross(self, parameters: np.ndarray, x: np.ndarray, probes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernel between the runs and the probes, and of each probe with itself."""
        long, short, _ = self._parts(parameters, *(np.column_stack(self.features(points)) for points in (x, probes)))
        return long + short, np.full(len(probes), 1 + np.exp(parameters[-2]))
