"""Gaussian process regression with a product kernel that lies in the tensor space, so that its mean is a network."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack
from scipy.optimize import minimize
from scipy.special import gammaln

from otttn.linear.factorisations import cholesky, invert_lower, solve_factored
from otttn.network.canonical import Canonical

_NUGGET = 1e-13


@dataclass(frozen=True, eq=False)
class KernelFit:
    terms: Canonical
    left_out: np.ndarray
    variances: np.ndarray
    noise: float
    evidence: float
    spectra: list[np.ndarray]
    parameters: np.ndarray


def product_kernel(left: Sequence[np.ndarray], right: Sequence[np.ndarray]) -> np.ndarray:
    kernel = left[0] @ right[0].T
    for a, b in zip(left[1:], right[1:]):
        kernel *= a @ b.T
    return kernel


class _Likelihood:
    """Input i's kernel is 1 + sum of s[k] phi_k phi_k', with log s[k] = a_i - b_i (k - 1) - c log k! - e log k.

    The parameters are the a_i, the b_i, then c, e and the log of the nugget; the amplitude is profiled out.
    The a_i and b_i are each drawn towards their mean, which steadies small samples in many dimensions.
    """

    def __init__(self, features: Sequence[np.ndarray], y: np.ndarray, weights: np.ndarray) -> None:
        self.features, self.y, self.weights = features, y, weights
        degrees = np.arange(1.0, max(table.shape[1] for table in features))
        self._shapes = np.array([np.ones_like(degrees), 1 - degrees, -gammaln(degrees + 1), -np.log(degrees)])

    def spectra(self, parameters: np.ndarray) -> list[np.ndarray]:
        own = parameters[:-3].reshape(2, -1).T
        logs = own @ self._shapes[:2] + parameters[-3:-1] @ self._shapes[2:]
        spectra = [np.append(1.0, np.exp(row[: table.shape[1] - 1])) for row, table in zip(logs, self.features)]
        return [spectrum[: max(1, np.count_nonzero(spectrum > 1e-22))] / spectrum.sum() for spectrum in spectra]

    def scaled(self, spectra: Sequence[np.ndarray], features: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [table[:, : len(spectrum)] * np.sqrt(spectrum) for table, spectrum in zip(features, spectra)]

    def factor(self, kernel: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        return cholesky(kernel + np.diag(np.exp(parameters[-1]) / self.weights + _NUGGET * kernel.diagonal()))

    def __call__(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        spectra, count = self.spectra(parameters), len(self.y)
        tables = self.scaled(spectra, self.features)
        parts = [blas.dgemm(1.0, table, table, trans_b=1).T for table in tables]
        kernel = parts[0].copy()
        for part in parts[1:]:
            kernel *= part
        factor = self.factor(kernel, parameters)
        dual = solve_factored(factor, self.y)
        amplitude = self.y @ dual / count + 1e-300
        value = count / 2 * np.log(amplitude) + np.log(factor.diagonal()).sum()
        slope = blas.dsyr(-1 / amplitude, dual, a=lapack.dpotri(factor, lower=1)[0], lower=1, overwrite_a=1).T
        nugget_slope = np.exp(parameters[-1]) * np.sum(slope.diagonal() / self.weights) / 2
        # Only one triangle is filled, which halves every sum but for the diagonal.
        slope[np.diag_indices(count)] /= 2
        slope *= kernel
        total, slopes = slope.sum(), np.zeros((len(tables), self._shapes.shape[1]))
        for row, table, part, spectrum in zip(slopes, tables, parts, spectra):
            part += 1e-200
            terms = np.einsum("ik,ik->k", table, np.divide(slope, part, out=part) @ table) - total * spectrum
            row[: len(terms) - 1] = terms[1:]
        by_shape = slopes @ self._shapes.T
        own = parameters[:-3].reshape(2, -1)
        offsets = (own - own.mean(axis=1, keepdims=True)) / np.array([[3.0], [1.5]])
        pull = 2 * offsets / (1 + offsets**2)
        pull = (pull - pull.mean(axis=1, keepdims=True)) / np.array([[3.0], [1.5]])
        gradient = np.concatenate([(by_shape[:, :2].T + pull).ravel(), by_shape[:, 2:].sum(axis=0), [nugget_slope]])
        return value + np.log1p(offsets**2).sum(), gradient


def fit_kernel(
    features: Sequence[np.ndarray],
    y: np.ndarray,
    weights: np.ndarray,
    probes: Sequence[np.ndarray],
    tuning: int,
    start: np.ndarray | None = None,
) -> KernelFit:
    """Maximum likelihood on the first `tuning` runs, then the posterior given them all. `y` should be centred."""
    dimension = len(features)
    likelihood = _Likelihood([table[:tuning] for table in features], y[:tuning], weights[:tuning])
    if start is None:
        start = np.concatenate([np.full(dimension, -1.0 - np.log(dimension)), np.full(dimension, 1.5), [0.3, 0.3, -6]])
    bounds = [(-30, 3)] * dimension + [(-1.5, 14)] * dimension + [(0, 2), (0, 7), (-32, 3)]
    scale = len(likelihood.y) ** -0.5

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = likelihood(parameters)
        return 1e3 + value * scale, gradient * scale

    best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxfun": 70, "ftol": 5e-6})
    likelihood = _Likelihood(features, y, weights)
    spectra = likelihood.spectra(best.x)
    tables, at_probes = likelihood.scaled(spectra, features), likelihood.scaled(spectra, probes)
    inverse = invert_lower(likelihood.factor(product_kernel(tables, tables), best.x))
    dual = (inverse @ y) @ inverse
    amplitude = y @ dual / len(y)
    explained = np.sum((inverse @ product_kernel(tables, at_probes)) ** 2, axis=0)
    variances = amplitude * (np.prod([np.sum(table**2, axis=1) for table in at_probes], axis=0) - explained)
    return KernelFit(
        Canonical(dual, [(table * np.sqrt(spectrum)).T for table, spectrum in zip(tables, spectra)]),
        dual / np.sum(inverse**2, axis=0),
        np.maximum(variances, 0),
        amplitude * np.exp(best.x[-1]),
        (1e3 - best.fun) / scale,
        spectra,
        best.x,
    )
