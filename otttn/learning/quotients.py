"""Quotients of two polynomials, which follow a nearby pole far better than one polynomial can."""

from __future__ import annotations

import heapq
from dataclasses import dataclass

import numpy as np

from otttn.linear.ridge import Ridge

_HIGHEST_DEGREE = 4
_MOST_STEPS = 34
_SMALLEST_DIVISOR = 0.01


def _likeliest_monomials(importances: np.ndarray, count: int) -> list[tuple[float, tuple[int, ...]]]:
    """Each with its prior size, the product of its inputs' importances; the constant comes first."""
    found: list[tuple[float, tuple[int, ...]]] = []
    queue: list[tuple[float, tuple[int, ...]]] = [(-1.0, ())]
    while queue and len(found) < count:
        size, inputs = heapq.heappop(queue)
        found.append((-size, inputs))
        for index in range(max(inputs, default=0), len(importances) * (len(inputs) < _HIGHEST_DEGREE)):
            heapq.heappush(queue, (size * importances[index], (*inputs, index)))
    return found


class Quotient:
    """p / (1 + q), on the same monomials. The parameters are p's coefficients, then q's.

    Those in one of the `groups`, a degree of p or of q, share a learned factor on their prior `deviations`.
    """

    def __init__(self, importances: np.ndarray, count: int) -> None:
        sizes, self._monomials = zip(*_likeliest_monomials(importances, count))
        degrees = np.array(list(map(len, self._monomials)))
        self._places = {inputs: place for place, inputs in enumerate(self._monomials)}
        self.deviations = np.append(sizes, 0.3 * np.array(sizes[1:]))
        self.groups = np.append(degrees, degrees.max() + degrees[1:])
        self._last: tuple[np.ndarray | None, np.ndarray] = None, np.empty(0)

    def table(self, z: np.ndarray) -> np.ndarray:
        if z is not self._last[0]:
            table, columns = np.ones((len(self._monomials), len(z))), z.T.copy()
            for row, inputs in zip(table[1:], self._monomials[1:]):
                np.multiply(table[self._places[inputs[:-1]]], columns[inputs[-1]], out=row)
            self._last = z, table
        return self._last[1]

    def divisors(self, parameters: np.ndarray, z: np.ndarray) -> np.ndarray:
        return 1 + parameters[len(self._monomials) :] @ self.table(z)[1:]

    def values(self, parameters: np.ndarray, z: np.ndarray) -> np.ndarray:
        divisors = np.maximum(self.divisors(parameters, z), _SMALLEST_DIVISOR)
        return parameters[: len(self._monomials)] @ self.table(z) / divisors

    def jacobian(self, parameters: np.ndarray, z: np.ndarray) -> np.ndarray:
        table = self.table(z) / np.maximum(self.divisors(parameters, z), _SMALLEST_DIVISOR)
        return np.vstack([table, -self.values(parameters, z) * table[1:]])


@dataclass(frozen=True, eq=False)
class QuotientFit:
    model: Quotient
    parameters: np.ndarray
    deviations: np.ndarray
    noise: float
    left_out: np.ndarray
    freedom: float
    ridge: Ridge

    def __call__(self, z: np.ndarray) -> np.ndarray:
        return np.concatenate(
            [self.model.values(self.parameters, part) for part in np.array_split(z, 1 + len(z) // 500)]
        )

    def variances(self, z: np.ndarray) -> np.ndarray:
        return self.ridge.prediction_variances(self.model.jacobian(self.parameters, z) * self.deviations[:, None])


def _refined(
    model: Quotient, parameters: np.ndarray, z: np.ndarray, y: np.ndarray, roots: np.ndarray, noise: float
) -> QuotientFit:
    """Levenberg-Marquardt, with MacKay's updates of the priors and of the noise, which starts at `noise`."""
    deviations, damping, noises = model.deviations, 0.0, [np.inf] * 4
    residuals = (y - model.values(parameters, z)) * roots

    def objective(parameters: np.ndarray, residuals: np.ndarray) -> float:
        return float(residuals @ residuals / noise + np.sum((parameters / deviations) ** 2))

    while True:
        jacobian = model.jacobian(parameters, z) * (roots / np.sqrt(noise))
        ridge = Ridge(jacobian * deviations[:, None])
        if len(noises) >= _MOST_STEPS or (len(noises) > 8 and noise > 0.85 * noises[-3]):
            break
        strengths, before = np.einsum("ij,ij->i", jacobian, jacobian), objective(parameters, residuals)
        for _ in range(5):
            scales = (deviations**-2 + damping * strengths) ** -0.5
            damped = Ridge(jacobian * scales[:, None]) if damping else ridge
            trial = parameters + scales * damped.step(residuals / np.sqrt(noise), parameters * scales / deviations**2)
            with np.errstate(all="ignore"):
                misfits = (y - model.values(trial, z)) * roots
                better = objective(trial, misfits) < before
            if better:
                parameters, residuals, damping = trial, misfits, damping / 10 if damping > 1e-7 else 0.0
                break
            damping = max(20 * damping, 1e-4)
        determined = 1 - ridge.coefficient_variances()
        factors = (np.bincount(model.groups, (parameters / deviations) ** 2) + 0.02) / (
            np.bincount(model.groups, determined) + 0.02
        )
        deviations = deviations * np.sqrt(np.clip(factors, 0.03, 10))[model.groups]
        noises.append(noise)
        noise = max(residuals @ residuals / max(len(y) - determined.sum(), 1), noise / 100, 1e-26)
    freedoms = ridge.sample_freedoms()
    return QuotientFit(model, parameters, deviations, noise, residuals / freedoms, np.sum(1 - freedoms), ridge)


def fit_quotient(z: np.ndarray, y: np.ndarray, roots: np.ndarray, importances: np.ndarray, level: float) -> QuotientFit:
    """`z` holds standardised inputs, and `level` is a first guess of the error."""
    model = Quotient(0.5 * np.maximum(importances / importances.max(), 0.01), int(np.clip(len(y), 60, 200)))
    table = model.table(z)
    # Multiplied out, the equation is linear.
    linear = np.vstack([table, -y * table[1:]]) * roots * (model.deviations / level)[:, None]
    start = model.deviations * Ridge(linear).step(y * roots / level)
    if model.divisors(start, z).min() < 0.1:
        start = np.zeros(len(start))
    return _refined(model, start, z, y, roots, level**2)
