"""Levenberg-Marquardt for a network, alternating with updates of its prior and of the noise."""

from dataclasses import dataclass

import numpy as np

from otttn.inference import tuning
from otttn.inference.data import Data
from otttn.inference.graded_prior import GradedPrior
from otttn.inference.observations import NetworkModel
from otttn.linear.precision import FAINT, ROUNDING, TINY
from otttn.linear.ridge import Ridge


@dataclass(frozen=True, eq=False)
class Solution:
    """Coefficients with their linearised posterior. `variances` and `doubts` are for the `live` ones.

    `left_out` is for each run's value, and `spare` is one minus each reading's leverage.
    """

    coefficients: np.ndarray
    noise: float
    live: np.ndarray
    variances: np.ndarray
    freedom: float
    residuals: np.ndarray
    left_out: np.ndarray
    spare: np.ndarray
    ridge: Ridge
    doubts: np.ndarray
    work: float

    @property
    def standard(self) -> np.ndarray:
        """The live coefficients, in deviations of their priors."""
        return self.coefficients[self.live] / np.sqrt(self.variances)

    def tangent(self, model: NetworkModel) -> np.ndarray:
        """The Jacobian at the model's points, scaled so that prior and noise are standard."""
        return model.jacobian(self.coefficients, self.live) * np.sqrt(self.variances / self.noise)[:, None]

    def prediction_variances(self, model: NetworkModel) -> np.ndarray:
        tangent, doubted = self.tangent(model), np.flatnonzero(self.doubts)
        unseen = (self.doubts / self.variances)[doubted] @ self.ridge.responses(doubted, tangent) ** 2
        return self.noise * (self.ridge.prediction_variances(tangent) + unseen)


class _Descent:
    def __init__(self, model: NetworkModel, prior: GradedPrior, data: Data, start: np.ndarray, noise: float) -> None:
        self.model, self.prior, self.coefficients = model, prior, start.copy()
        self.readings, self.targets = data.readings, data.readings.targets * data.reading_roots
        self.floor = (tuning.NEGLIGIBLE * ROUNDING) ** 2 * max(float(np.mean(self.targets**2)), 1.0) + data.floor**2
        self.noise, self.damping, self.work = max(noise, self.floor), 0.0, 0.0
        squares = model.jacobian(start, np.ones(len(start), dtype=bool))
        resolution = self.noise / (np.sum(np.square(squares, out=squares), axis=1) + TINY)
        self.variances = prior.first_variances(start, resolution)
        self.freedoms, self.spreads, self.plausible = np.zeros_like([start, start, start])
        self._set_live(start**2 > resolution)

    def _set_live(self, significant: np.ndarray) -> None:
        self.significant, self.live = significant, self.prior.live(significant)
        self.coefficients[~self.live & ~self.prior.frozen] = 0.0
        self.residuals = self.targets - self.model.values(self.coefficients)

    def iterate(self) -> None:
        live, deviation, count = self.live, np.sqrt(self.noise), len(self.targets)
        jacobian = self.model.jacobian(self.coefficients, live) / deviation
        self.work += jacobian.size * min(jacobian.shape)
        strengths = np.einsum("ij,ij->i", jacobian, jacobian) + TINY
        variances = np.maximum(self.variances[live], FAINT / np.maximum(strengths, 1))
        roots = np.sqrt(variances)
        ridge = Ridge(jacobian * roots[:, None])
        step = roots * ridge.step(self.residuals / deviation, self.coefficients[live] / roots)
        left = ridge.coefficient_variances()
        means, spreads = (self.coefficients[live] + step) / (1 - left), variances * left / (1 - left)
        self._descend(jacobian, strengths, variances, ridge)
        wanted, freedoms = self.prior.shrinkage(live, variances, means, spreads)
        change = np.clip((wanted / variances) ** tuning.RELAXATION, tuning.MINOR / tuning.FASTEST_FALL, 1 / FAINT)
        # Coefficients that can stand in for one another each look useless; this keeps them from all going at once.
        self.variances[live] = np.maximum(variances * change, tuning.MINOR * self.coefficients[live] ** 2)
        self.freedoms[~live] = 0.0
        self.freedoms[live], self.spreads[live], self.plausible[live] = freedoms, spreads, means**2 + spreads
        freedom = max(np.sum(1 - left), np.sum(1 - left + freedoms - wanted / (wanted + spreads)))
        spare = max(count - freedom, (count - np.sum(1 - left)) / 2, 0.5)
        self.noise = max(self.residuals @ self.residuals / spare, self.noise / tuning.FASTEST_FALL, self.floor)
        significant = np.zeros(len(live), dtype=bool)
        significant[live] = (wanted > tuning.MINOR * spreads) | (left < 0.5)
        self._set_live(significant)

    def _descend(self, jacobian: np.ndarray, strengths: np.ndarray, variances: np.ndarray, undamped: Ridge) -> None:
        """One damped step, bent back onto the model's manifold by further solves."""
        live, deviation, here = self.live, np.sqrt(self.noise), self.coefficients[self.live]
        objective = self.residuals @ self.residuals / self.noise + np.sum(here**2 / variances)
        metric = np.sqrt(strengths * len(self.targets))
        for _ in range(2 * tuning.TRIES):
            roots = (1 / variances + self.damping * metric) ** -0.5
            ridge = Ridge(jacobian * roots[:, None]) if self.damping else undamped
            step = roots * ridge.step(self.residuals / deviation, here / variances * roots)
            expected = self.residuals - deviation * (step @ jacobian)
            best = None
            for _ in range(tuning.TRIES):
                trial = self.coefficients.copy()
                trial[live] += step
                residuals = self.targets - self.model.values(trial)
                value = residuals @ residuals / self.noise + np.sum(trial[live] ** 2 / variances)
                if value < objective:
                    objective, best = value, (trial, residuals)
                excess = (residuals - expected) / deviation
                if not tuning.NEGLIGIBLE**2 * len(excess) < excess @ excess < TINY**-0.5:
                    break
                step = step + roots * ridge.step(excess)
            if best is not None:
                self.coefficients, self.residuals = best
                self.damping = self.damping / tuning.DAMPING_FACTOR * (self.damping >= tuning.FIRST_DAMPING)
                return
            if np.sum((expected - self.residuals) ** 2) < tuning.NEGLIGIBLE * self.noise:
                return
            self.damping = max(self.damping * tuning.DAMPING_FACTOR, tuning.FIRST_DAMPING)

    def _doubts(self) -> np.ndarray:
        """How large, squared, the first omitted degrees could be unseen: outside the sample they would show."""
        doubts = np.zeros(len(self.live))
        for last, following in self.prior.frontier(self.significant, self.live):
            square = self.coefficients[last] ** 2
            doubts[following] = np.minimum(self.plausible[following], tuning.MINOR**2 * square)
            # A series that is still going where its basis ends is as uncertain as its last term.
            if not len(following) and self.live[last] and square < FAINT:
                doubts[last] = square
        return doubts

    def solution(self) -> Solution:
        """Leverages count the freedom spent on choosing which coefficients to keep, as well as on fitting them."""
        jacobian = self.model.jacobian(self.coefficients, self.live)
        following = np.minimum(self.freedoms, 1 - tuning.NEGLIGIBLE / 2)
        variances = np.maximum(self.variances, self.spreads * following / (1 - following))[self.live] + TINY
        deviation, roots = np.sqrt(self.noise), np.sqrt(variances)
        ridge = Ridge(jacobian * (roots / deviation)[:, None])
        freedoms = ridge.sample_freedoms()
        # Leave-one-out holds at the optimum, so what one more step would remove is not magnified.
        pending = (ridge.step(self.residuals / deviation, self.coefficients[self.live] / roots) * roots) @ jacobian
        left_out = self.readings.left_out(
            self.residuals - pending, np.maximum(freedoms, tuning.FINEST), ridge.sample_block
        )[0]
        return Solution(
            self.coefficients,
            self.noise,
            self.live,
            variances,
            float(np.sum(1 - freedoms)),
            self.residuals,
            left_out + pending[self.readings.values],
            freedoms,
            ridge,
            self._doubts()[self.live],
            self.work,
        )


def solved(model: NetworkModel, prior: GradedPrior, data: Data, start: np.ndarray, noise: float) -> Solution:
    """Iterate until the noise level settles, or falls only slowly after as much work as a whole search may take.

    `noise` is a first guess of its variance, better too high than too low.
    """
    with np.errstate(over="ignore", invalid="ignore", under="ignore"):
        state = _Descent(model, prior, data, start, noise)
        earlier = last = freedom = np.inf
        for step in range(tuning.STEPS):
            state.iterate()
            steady = tuning.PROGRESS**0.5 * earlier < state.noise < last / tuning.PROGRESS
            is_settled = steady and tuning.TIE * state.freedoms.sum() > freedom
            is_dear = state.work > tuning.MOST_WORK and state.noise > tuning.PROGRESS**2 * last
            if step > tuning.TRIES and (is_settled or is_dear):
                break
            earlier, last, freedom = last, state.noise, state.freedoms.sum()
        return state.solution()
