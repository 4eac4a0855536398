"""Gauss-Newton on all cores at once, alternating with updates of the priors and the noise."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from otttn.inference.data import Observations
from otttn.inference.priors import Prior
from otttn.linear.ridge import Ridge
from otttn.network.pivoting import pivoted
from otttn.network.tensor import Tensor

_FASTEST_FALL = 100.0


class Model:
    """A network of one structure plus an intercept, on one sample, as a function of the flat coefficients."""

    def __init__(self, data: Observations, tensor: Tensor) -> None:
        self.network, self.count = data.linearisation(tensor), data.count
        self._unit = data.seed.sum(axis=1)

    def values(self, coefficients: np.ndarray) -> np.ndarray:
        return self.network.values(coefficients) + coefficients[-1] * self._unit

    def jacobian(self, coefficients: np.ndarray, live: np.ndarray) -> np.ndarray:
        """One row per live coefficient; the intercept, which comes last, is always live."""
        self.network.move_to(coefficients)
        chosen = np.flatnonzero(live)
        rows = self.network.jacobian(np.append(chosen[:-1], 0), np.ones(len(chosen)))[:, : self.count]
        rows[-1] = self._unit
        return rows


@dataclass(frozen=True, eq=False)
class Fit:
    """A refined network and its linearised posterior. `variances` are the priors of the `live` coefficients."""

    data: Observations
    tensor: Tensor
    intercept: float
    noise: float
    live: np.ndarray
    variances: np.ndarray
    freedom: float
    residuals: np.ndarray
    left_out: np.ndarray
    ridge: Ridge
    doubts: np.ndarray
    work: float

    @property
    def coefficients(self) -> np.ndarray:
        return np.append(self.tensor.flat(), self.intercept)

    def tangent(self, data: Observations) -> np.ndarray:
        """The Jacobian at some points, scaled so that prior and noise are standard."""
        jacobian = Model(data, self.tensor).jacobian(self.coefficients, self.live)
        return jacobian * np.sqrt(self.variances / self.noise)[:, None]

    def prediction_variances(self, data: Observations) -> np.ndarray:
        tangent, doubted = self.tangent(data), np.flatnonzero(self.doubts)
        unseen = (self.doubts / self.variances)[doubted] @ self.ridge.responses(doubted, tangent) ** 2
        return self.noise * (self.ridge.prediction_variances(tangent) + unseen)


class _Refinement:
    def __init__(self, data: Observations, tensor: Tensor, intercept: float, noise: float, echelon: bool) -> None:
        start = pivoted(tensor, echelon)
        self.data, self.shape, self.prior = (
            data,
            start.tensor,
            Prior(start, [index for index, basis in enumerate(data.bases) if not basis.is_graded]),
        )
        self.model = Model(data, start.tensor)
        self.coefficients = np.append(start.tensor.flat(), intercept)
        self.floor = 1e-28 * max(float(np.mean(data.targets**2)), 1.0) + data.runs.floor**2
        self.noise, self.damping, self.work = max(noise, self.floor), 0.0, 0.0
        everything = np.ones(len(self.coefficients), dtype=bool)
        resolution = self.noise / (np.sum(self.model.jacobian(self.coefficients, everything) ** 2, axis=1) + 1e-100)
        self.variances = self.prior.first_variances(self.coefficients, resolution)
        self.freedoms, self.spreads, self.plausible = np.zeros((3, len(resolution)))
        self._set_live(self.coefficients**2 > resolution)

    def _set_live(self, significant: np.ndarray) -> None:
        self.significant, self.live = significant, self.prior.live(significant)
        self.coefficients[~self.live & ~self.prior.frozen] = 0.0
        self.residuals = self.data.targets - self.model.values(self.coefficients)

    def iterate(self) -> None:
        live, deviation = self.live, np.sqrt(self.noise)
        jacobian = self.model.jacobian(self.coefficients, live) / deviation
        self.work += jacobian.size * min(jacobian.shape)
        strengths = np.einsum("ij,ij->i", jacobian, jacobian) + 1e-100
        variances = np.maximum(self.variances[live], np.minimum(1e-6 / strengths, 1e-6))
        roots = np.sqrt(variances)
        ridge = Ridge(jacobian * roots[:, None])
        step = roots * ridge.step(self.residuals / deviation, self.coefficients[live] / roots)
        left = ridge.coefficient_variances()
        means, spreads = (self.coefficients[live] + step) / (1 - left), variances * left / (1 - left)
        self._descend(jacobian, strengths, variances, ridge)
        wanted, freedoms = self.prior.shrinkage(live, means, spreads)
        # Coefficients that can stand in for one another each look useless; this keeps them from all going at once.
        floor = 0.3 * self.coefficients[live] ** 2
        self.variances[live] = np.maximum(variances * np.clip((wanted / variances) ** 0.8, 0.003, 1e8), floor)
        self.freedoms[~live] = 0.0
        self.freedoms[live], self.spreads[live], self.plausible[live] = freedoms, spreads, means**2 + spreads
        freedom = max(np.sum(1 - left), np.sum(1 - left + freedoms - wanted / (wanted + spreads)))
        spare = max(self.data.count - freedom, 0.5 * (self.data.count - np.sum(1 - left)), 0.5)
        self.noise = max(self.residuals @ self.residuals / spare, self.noise / _FASTEST_FALL, self.floor)
        significant = np.zeros(len(live), dtype=bool)
        significant[live] = (wanted > 0.3 * spreads) | (left < 0.5)
        self._set_live(significant)

    def _descend(self, jacobian: np.ndarray, strengths: np.ndarray, variances: np.ndarray, undamped: Ridge) -> None:
        """One Levenberg-Marquardt step, bent back onto the manifold by a second solve."""
        live, deviation, here = self.live, np.sqrt(self.noise), self.coefficients[self.live]
        objective = self.residuals @ self.residuals / self.noise + np.sum(here**2 / variances)
        metric = np.sqrt(strengths * self.data.count)
        for _ in range(6):
            roots = (1 / variances + self.damping * metric) ** -0.5
            ridge = Ridge(jacobian * roots[:, None]) if self.damping else undamped
            step = roots * ridge.step(self.residuals / deviation, here / variances * roots)
            expected = self.residuals - deviation * (step @ jacobian)
            best = None
            for _ in range(3):
                trial = self.coefficients.copy()
                trial[live] += step
                residuals = self.data.targets - self.model.values(trial)
                value = residuals @ residuals / self.noise + np.sum(trial[live] ** 2 / variances)
                if value < objective:
                    objective, best = value, (trial, residuals)
                excess = (residuals - expected) / deviation
                if not 0.01 * len(excess) < excess @ excess < 1e60:
                    break
                step = step + roots * ridge.step(excess)
            if best is not None:
                self.coefficients, self.residuals = best
                self.damping = self.damping / 10 if self.damping > 1e-4 else 0.0
                return
            if np.sum((expected - self.residuals) ** 2) < 0.1 * self.noise:
                return
            self.damping = max(self.damping * 15, 1e-3)

    def _doubts(self) -> np.ndarray:
        """How large, squared, the first omitted degrees could be unseen: outside the sample they would show."""
        doubts = np.zeros(len(self.live))
        for last, following in self.prior.frontier(self.significant, self.live):
            square = self.coefficients[last] ** 2
            doubts[following] = np.minimum(self.plausible[following], 0.1 * square)
            # A series that is still going where its basis ends is as uncertain as its last term.
            if not len(following) and self.live[last] and square < 1e-6:
                doubts[last] = square
        return doubts

    def result(self) -> Fit:
        """Leverages count the freedom spent on choosing which coefficients to keep, as well as on fitting them."""
        jacobian = self.model.jacobian(self.coefficients, self.live)
        following = np.minimum(self.freedoms, 0.95)
        variances = np.maximum(self.variances, self.spreads * following / (1 - following))[self.live] + 1e-100
        deviation = np.sqrt(self.noise)
        ridge = Ridge(jacobian * (np.sqrt(variances) / deviation)[:, None])
        freedoms = ridge.sample_freedoms()
        # Leave-one-out holds at the optimum, so what one more step would remove is not magnified.
        roots = np.sqrt(variances)
        pull = self.coefficients[self.live] / roots
        pending = (ridge.step(self.residuals / deviation, pull) * roots) @ jacobian
        left_out = (self.residuals - pending) / np.maximum(freedoms, 1e-9) + pending
        return Fit(
            self.data,
            self.shape.with_flat(self.coefficients),
            float(self.coefficients[-1]),
            self.noise,
            self.live,
            variances,
            float(np.sum(1 - freedoms)),
            self.residuals,
            left_out,
            ridge,
            self._doubts()[self.live],
            self.work,
        )


def refined(data: Observations, tensor: Tensor, intercept: float, noise: float, echelon: bool, most: int = 25) -> Fit:
    """Iterate until the noise level settles. `noise` is a first guess of its variance, better too high than too low."""
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        state = _Refinement(data, tensor.resized(data.sizes), intercept, noise, echelon)
        noises, freedoms = [np.inf], [np.inf]
        for iteration in range(most):
            state.iterate()
            noises.append(state.noise)
            freedoms.append(state.freedoms.sum())
            if (
                iteration >= 4
                and noises[-1] > 0.9 * noises[-3]
                and noises[-1] < 1.2 * noises[-2]
                and freedoms[-1] > 0.98 * freedoms[-2]
            ):
                break
        return state.result()
