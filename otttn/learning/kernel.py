"""Gaussian process regression with kernels whose mean is a network, or close to one."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
from scipy.linalg import blas, lapack
from scipy.special import gammaln

from otttn.bases.basis import Basis
from otttn.bases.families import untransformed_coordinate
from otttn.bases.measure import Measure
from otttn.inference.data import Data
from otttn.linear.factorisations import cholesky, invert_lower, solve_factored
from otttn.network.canonical import Canonical

_NUGGET = 1e-13
_TUNING_RUNS = 500

# Given a matrix, the derivatives in the parameters of the sum of its entries times the kernel's.
Pullback = Callable[[np.ndarray], np.ndarray]


class Kernel(ABC):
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

    @abstractmethod
    def expansion(self, parameters: np.ndarray, x: np.ndarray, weights: np.ndarray) -> Canonical:
        """The weighted sum of the kernels centred on x, in the bases."""


def product_kernel(left: Sequence[np.ndarray], right: Sequence[np.ndarray]) -> np.ndarray:
    kernel = left[0] @ right[0].T
    for a, b in zip(left[1:], right[1:]):
        kernel *= a @ b.T
    return kernel


class SpectralKernel(Kernel):
    """Over inputs, the product of 1 + sum s[k] phi_k phi_k', with log s[k] = a_i - b_i (k - 1) - c log k! - e log k."""

    def __init__(self, bases: Sequence[Basis]) -> None:
        self._bases, dimension = bases, len(bases)
        degrees = np.arange(1.0, max(basis.size for basis in bases))
        self._shapes = np.array([np.ones_like(degrees), 1 - degrees, -gammaln(degrees + 1), -np.log(degrees)])
        self.start = np.concatenate([np.full(dimension, -1.0 - np.log(dimension)), np.full(dimension, 1.5), [0.3, 0.3]])
        self.bounds = [(-30, 3)] * dimension + [(-1.5, 14)] * dimension + [(0, 2), (0, 7)]
        self.spreads = np.array([[3.0], [1.5]])

    def features(self, x: np.ndarray) -> list[np.ndarray]:
        return [basis.values(column) for basis, column in zip(self._bases, x.T)]

    def _spectra(self, parameters: np.ndarray) -> list[np.ndarray]:
        logs = parameters[:-2].reshape(2, -1).T @ self._shapes[:2] + parameters[-2:] @ self._shapes[2:]
        spectra = [np.append(1.0, np.exp(row[: basis.size - 1])) for row, basis in zip(logs, self._bases)]
        return [spectrum[: 1 + np.flatnonzero(spectrum > 1e-22)[-1]] / spectrum.sum() for spectrum in spectra]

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
                part += 1e-200
                terms = np.einsum("ik,ik->k", table, np.divide(slope, part, out=part) @ table) - total * spectrum
                row[: len(terms) - 1] = terms[1:]
            by_shape = slopes @ self._shapes.T
            return np.append(by_shape[:, :2].T, by_shape[:, 2:].sum(axis=0))

        return kernel, pullback

    def cross(self, parameters: np.ndarray, x: np.ndarray, probes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        left, right = (self._scaled(parameters, self.features(points)) for points in (x, probes))
        return product_kernel(left, right), np.prod([np.sum(table**2, axis=1) for table in right], axis=0)

    def expansion(self, parameters: np.ndarray, x: np.ndarray, weights: np.ndarray) -> Canonical:
        return Canonical(weights, [table.T for table in self._scaled(parameters, self.features(x), power=1)])


class StationaryKernel(Kernel):
    """Two squared exponentials with the same anisotropy; the weaker, shorter one takes up roughness.

    The parameters are the log inverse squared lengths, the entries of any oblique directions that add
    to the distance, then the second's log weight and log rate.
    """

    def __init__(self, measures: Sequence[Measure], bases: Sequence[Basis] = ()) -> None:
        """Only `expansion` needs the bases."""
        self._bases, self._measures = bases, measures
        self._coordinates = coordinates = list(map(untransformed_coordinate, measures))
        ends = np.array([c(m.quantile(np.array([0.05, 0.95]))) for c, m in zip(coordinates, measures)])
        self._centres, self._widths = ends.mean(axis=1), np.ptp(ends, axis=1) / 3.2
        self._widths[self._widths == 0] = [m.spread for m, width in zip(measures, self._widths) if width == 0]
        self.start = np.append(np.full(len(measures), -1.0 - np.log(len(measures))), [-5.0, 1.5])
        self.bounds = [(-25, 4)] * len(measures) + [(-30, 0), (0.7, 4)]
        self.spreads = np.array([[2.5]])

    def with_directions(self, gradients: np.ndarray, count: int) -> StationaryKernel:
        """Starting from the principal directions of a pilot's gradients. Its mean has no `expansion`."""
        _, values, vt = np.linalg.svd(gradients * [measure.spread for measure in self._measures], full_matrices=False)
        directions = 0.4 * vt[:count].T * (values[:count] / (values[0] + 1e-300)) ** 0.5
        kernel, dimension = copy.copy(self), len(self._measures)
        kernel.start = np.concatenate([self.start[:dimension] - 2, directions.ravel(), self.start[-2:]])
        kernel.bounds = [*self.bounds[:dimension], *[(-8, 8)] * directions.size, *self.bounds[-2:]]
        return kernel

    def _standard(self, index: int, x: np.ndarray) -> np.ndarray:
        return (self._coordinates[index](x) - self._centres[index]) / self._widths[index]

    def features(self, x: np.ndarray) -> list[np.ndarray]:
        return [self._standard(index, column) for index, column in enumerate(x.T)]

    def _parts(self, parameters: np.ndarray, left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, ...]:
        dimension = left.shape[1]
        metric = np.hstack(
            [np.diag(np.exp(parameters[:dimension] / 2)), parameters[dimension:-2].reshape(dimension, -1)]
        )
        logs = -0.5 * scipy.spatial.distance.cdist(left @ metric, right @ metric, "sqeuclidean")
        return (
            np.exp(np.maximum(logs, -60)),
            np.exp(np.maximum(parameters[-2] + np.exp(parameters[-1]) * logs, -60)),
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

    def expansion(self, parameters: np.ndarray, x: np.ndarray, weights: np.ndarray) -> Canonical:
        factors = []
        for index, (basis, measure) in enumerate(zip(self._bases, self._measures)):
            nodes, masses = measure.rule()
            nodes, masses = nodes[masses > 1e-14], masses[masses > 1e-14]
            gaps = self._standard(index, nodes)[:, None] - self._standard(index, x[:, index])
            logs = -np.exp(parameters[index]) / 2 * gaps**2
            bumps = np.exp(np.maximum(np.hstack([logs, np.exp(parameters[-1]) * logs]), -60))
            factors.append((basis.values(nodes).T * masses) @ bumps)
        return Canonical(np.append(weights, np.exp(parameters[-2]) * weights), factors)


def oblique_count(runs: int, dimension: int) -> int:
    """How many directions the runs can tell."""
    return min(dimension - 1, 3, runs // (4 * dimension))


@dataclass(frozen=True, eq=False)
class KernelFit:
    """The posterior mean is `mean` plus the kernels at `x` times `dual`.

    `tuned` counts the parameters that the data had a say in, and `whitening` is the inverse factor of
    the runs' covariance, in units of the `amplitude`.
    """

    kernel: Kernel
    x: np.ndarray
    dual: np.ndarray
    mean: float
    left_out: np.ndarray
    amplitude: float
    whitening: np.ndarray
    tuned: float
    parameters: np.ndarray
    probes: np.ndarray

    @property
    def noise(self) -> float:
        return self.amplitude * float(np.exp(self.parameters[-1]))

    @cached_property
    def variances(self) -> np.ndarray:
        return self.variances_at(self.probes)

    def _parts(self, points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for part in np.array_split(points, 1 + len(points) * len(self.x) // 200_000):
            yield self.kernel.cross(self.parameters[:-1], self.x, part)

    def variances_at(self, points: np.ndarray) -> np.ndarray:
        left = [
            prior - np.sum(blas.dtrmm(1.0, self.whitening, cross, lower=1) ** 2, axis=0)
            for cross, prior in self._parts(points)
        ]
        return self.amplitude * np.maximum(np.concatenate(left), 0)

    def covariance(self, points: np.ndarray) -> np.ndarray:
        explained = self.whitening @ self.kernel.cross(self.parameters[:-1], self.x, points)[0]
        return self.amplitude * (self.kernel.cross(self.parameters[:-1], points, points)[0] - explained.T @ explained)

    def terms(self) -> Canonical:
        return self.kernel.expansion(self.parameters[:-1], self.x, self.dual)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.mean + np.concatenate([self.dual @ cross for cross, _ in self._parts(points)])


def _factor(kernel: np.ndarray, log_nugget: float, weights: np.ndarray) -> np.ndarray:
    noisy = kernel.T.copy("F")
    noisy.ravel("K")[:: len(noisy) + 1] += np.exp(log_nugget) / weights + _NUGGET * kernel.diagonal()
    return cholesky(noisy)


def _tuned(kernel: Kernel, runs: Data, y: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Maximum likelihood, with the amplitude profiled out and the log of the nugget as last parameter."""
    features, count, own = kernel.features(runs.x), len(y), kernel.spreads.size * runs.x.shape[1]

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        gram, pullback = kernel.gram(parameters[:-1], features)
        factor = _factor(gram, parameters[-1], runs.weights)
        dual = solve_factored(factor, y)
        amplitude = y @ dual / count + 1e-300
        value = count / 2 * np.log(amplitude) + np.log(factor.diagonal()).sum()
        slope = blas.dsyr(-1 / amplitude, dual, a=lapack.dpotri(factor, lower=1)[0], lower=1, overwrite_a=1).T
        # Only one triangle is filled, which halves every sum but for the diagonal.
        slope[np.diag_indices(count)] /= 2
        by_nugget = np.exp(parameters[-1]) * np.sum(slope.diagonal() / runs.weights)
        gradient = np.append(pullback(slope), by_nugget)
        rows = parameters[:own].reshape(len(kernel.spreads), -1)
        offsets = (rows - rows.mean(axis=1, keepdims=True)) / kernel.spreads
        pull = 2 * offsets / (1 + offsets**2) / kernel.spreads
        gradient[:own] += (pull - pull.mean(axis=1, keepdims=True)).ravel()
        # The shift makes the stopping test one on absolute changes of the likelihood.
        return 1e4 + (value + np.log1p(offsets**2).sum()) / count**0.5, gradient / count**0.5

    bounds, options = [*kernel.bounds, (-32, 3)], {"maxfun": 70 + 2 * (len(start) - own - 3), "ftol": 3e-7, "maxls": 6}
    return scipy.optimize.minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x


def fit_kernel(kernel: Kernel, runs: Data, probes: np.ndarray, start: np.ndarray | None = None) -> KernelFit:
    """The parameters are tuned on the first few hundred runs; the posterior is given them all."""
    mean = float(runs.mean(runs.y[:, 0]))
    y, first = runs.y[:, 0] - mean, np.arange(min(len(runs), _TUNING_RUNS))
    parameters = _tuned(kernel, runs.rows(first), y[first], np.append(kernel.start, -6) if start is None else start)
    gram = kernel.gram(parameters[:-1], kernel.features(runs.x))[0]
    inverse = invert_lower(_factor(gram, parameters[-1], runs.weights))
    dual = (inverse @ y) @ inverse
    left_out = dual / np.sum(inverse**2, axis=0) * np.sqrt(runs.weights)
    tuned = len(parameters) * len(runs) / len(first)
    return KernelFit(kernel, runs.x, dual, mean, left_out, y @ dual / len(y), inverse, tuned, parameters, probes)
