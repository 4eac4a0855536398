"""Covariances of Gaussian processes whose mean is a network, or close to one."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import scipy
from scipy.special import gammaln, logsumexp

from otttn.bases.basis import Basis
from otttn.bases.coordinate import Coordinate
from otttn.bases.families import standardised, untransformed_coordinate
from otttn.bases.measure import Measure
from otttn.inference import tuning
from otttn.linear.precision import EPSILON, ROUNDING, TINY
from otttn.network.canonical import Canonical

# Smaller exponents would only bring slow subnormal numbers.
_LOWEST_EXPONENT = 2 * np.log(EPSILON)

# Given a matrix, the derivatives in the parameters of the sum of its entries times the kernel's.
Pullback = Callable[[np.ndarray], np.ndarray]


class Covariance(ABC):
    """Its parameters start with rows of one number per input, each row drawn towards its mean within `spreads`.

    That steadies small samples in many dimensions.
    """

    start: np.ndarray
    bounds: Sequence[tuple[float, float]]
    spreads: np.ndarray

    @abstractmethod
    def features(self, x: np.ndarray) -> Sequence[np.ndarray]: ...

    @abstractmethod
    def gram(self, parameters: np.ndarray, features: Sequence[np.ndarray]) -> tuple[np.ndarray, Pullback]: ...

    @abstractmethod
    def cross(self, parameters: np.ndarray, x: np.ndarray, probes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernel between the runs and the probes, and of each probe with itself."""


def product_kernel(left: Sequence[np.ndarray], right: Sequence[np.ndarray]) -> np.ndarray:
    kernel = left[0] @ right[0].T
    for a, b in zip(left[1:], right[1:]):
        kernel *= a @ b.T
    return kernel


class SpectralCovariance(Covariance):
    """Over inputs, the product of 1 + sum s[k] phi_k phi_k', with log s[k] = a_i - b_i (k - 1) - c log k! - e log k."""

    def __init__(self, bases: Sequence[Basis]) -> None:
        self._bases, dimension = bases, len(bases)
        degrees = np.arange(1.0, max(basis.size for basis in bases))
        self._shapes = np.array([np.ones_like(degrees), 1 - degrees, -gammaln(degrees + 1), -np.log(degrees)])
        decay, (lowest, highest) = tuning.FIRST_LOG_DECAY, tuning.LOG_RANGE
        self.start = np.repeat([-1 - np.log(dimension), decay, tuning.MINOR], [dimension, dimension, 2])
        self.bounds = [tuning.LOG_RANGE] * dimension + [(-decay, -lowest / 2)] * dimension + [(0, 2), (0, 2 * highest)]
        self.spreads = np.array([[tuning.LOG_SPREAD], [decay]])

    def features(self, x: np.ndarray) -> list[np.ndarray]:
        return [basis.values(column) for basis, column in zip(self._bases, x.T)]

    def _spectra(self, parameters: np.ndarray) -> list[np.ndarray]:
        logs = parameters[:-2].reshape(2, -1).T @ self._shapes[:2] + parameters[-2:] @ self._shapes[2:]
        spectra = [np.append(1.0, np.exp(row[: basis.size - 1])) for row, basis in zip(logs, self._bases)]
        return [
            spectrum[: 1 + np.flatnonzero(spectrum > ROUNDING * tuning.FINEST)[-1]] / spectrum.sum()
            for spectrum in spectra
        ]

    def _scaled(self, parameters: np.ndarray, features: Sequence[np.ndarray], power: float = 0.5) -> list[np.ndarray]:
        return [table[:, : len(s)] * s**power for table, s in zip(features, self._spectra(parameters))]

    def gram(self, parameters: np.ndarray, features: Sequence[np.ndarray]) -> tuple[np.ndarray, Pullback]:
        tables = self._scaled(parameters, features)
        kernel = product_kernel(tables, [table.copy() for table in tables])

        def pullback(slope: np.ndarray) -> np.ndarray:
            slope *= kernel
            total, slopes = slope.sum(), np.zeros((len(tables), self._shapes.shape[1]))
            for row, table, spectrum in zip(slopes, tables, self._spectra(parameters)):
                part = table @ table.T.copy()
                part += TINY**2
                terms = np.einsum("ik,ik->k", table, np.divide(slope, part, out=part) @ table) - total * spectrum
                row[: len(terms) - 1] = terms[1:]
            by_shape = slopes @ self._shapes.T
            return np.append(by_shape[:, :2].T, by_shape[:, 2:].sum(axis=0))

        return kernel, pullback

    def cross(self, parameters: np.ndarray, x: np.ndarray, probes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        left, right = (self._scaled(parameters, self.features(points)) for points in (x, probes))
        return product_kernel(left, right), np.prod([np.sum(table**2, axis=1) for table in right], axis=0)

    def expansion(self, parameters: np.ndarray, x: np.ndarray, weights: np.ndarray) -> Canonical:
        """The weighted sum of the covariances with the points x, in the bases."""
        return Canonical(weights, [table.T for table in self._scaled(parameters, self.features(x), power=1)])


class StationaryCovariance(Covariance):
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
        self.spreads = np.array([[tuning.LOG_SPREAD]])

    @staticmethod
    def of(measures: Sequence[Measure]) -> StationaryCovariance:
        return StationaryCovariance([standardised(measure, untransformed_coordinate(measure)) for measure in measures])

    def with_directions(self, gradients: np.ndarray) -> StationaryCovariance | None:
        """With as many principal directions of a pilot's scaled gradients as the runs can tell, if any.

        Its mean has no `expansion`.
        """
        runs, dimension = gradients.shape
        count = min(dimension - 1, tuning.MOST_DIRECTIONS, runs // (dimension * tuning.FEW // 2))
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
            return np.cos(z @ frequencies + phases) * np.sqrt(2 * weights)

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
        long, short, _ = self._parts(parameters, *(np.column_stack(self.features(points)) for points in (x, probes)))
        return long + short, np.full(len(probes), 1 + np.exp(parameters[-2]))

    def expansion(
        self,
        parameters: np.ndarray,
        x: np.ndarray,
        weights: np.ndarray,
        bases: Sequence[Basis],
        laws: Sequence[Measure],
    ) -> Canonical:
        """The weighted sum of the covariances with the points x, projected on the bases."""
        factors = []
        for index, (basis, measure, coordinate) in enumerate(zip(bases, laws, self.coordinates)):
            nodes, masses = measure.rule()
            nodes, masses = nodes[masses > ROUNDING], masses[masses > ROUNDING]
            gaps = coordinate(nodes)[:, None] - coordinate(x[:, index])
            logs = -np.exp(parameters[index]) / 2 * gaps**2
            bumps = np.exp(np.maximum(np.hstack([logs, np.exp(parameters[-1]) * logs]), _LOWEST_EXPONENT))
            factors.append((basis.values(nodes).T * masses) @ bumps)
        return Canonical(np.append(weights, np.exp(parameters[-2]) * weights), factors)
