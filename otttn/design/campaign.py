"""The runs made so far on a model, and what can be done with them: a joint fit, a pass of HOPCA, a check."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from otttn.analysis.moments import standard_deviation
from otttn.bases.law import InputLaw
from otttn.design.acquisition import design_weights, next_points
from otttn.design.oracle import BudgetError, Oracle, keys_of
from otttn.hopca.algorithm import Hopca
from otttn.inference.data import Data
from otttn.learning.alternating.algorithm import LearningOptions
from otttn.learning.automatic import Learner
from otttn.learning.fitting import Units, in_user_units, is_searchable, learned
from otttn.learning.judging import tail_heavy_points
from otttn.learning.selection import Outcome, Record, Report, ignore, rms
from otttn.linear.factorisations import one_blas_thread
from otttn.network.constraints import Constraints
from otttn.network.function import TensorFunction


def check_size(runs: int) -> int:
    return int(np.clip(0.07 * runs, 6, 100))


class Campaign:
    """Errors are over each function's own deviation, since chosen runs do not show the model's."""

    def __init__(
        self, oracle: Oracle, law: InputLaw, constraints: Constraints, rng: np.random.Generator, report: Report
    ) -> None:
        self.oracle, self.law, self.constraints, self.rng, self._report = oracle, law, constraints, rng, report
        self.history: list[Record] = []
        self._sample = law.draw(4000)
        self._learner: Learner | None = None
        self._units: Units | None = None
        self._fresh_at = 0

    def runs(self) -> tuple[np.ndarray, np.ndarray]:
        return self.oracle.runs(self.law.dimension)

    def weights(self, x: np.ndarray) -> np.ndarray:
        return design_weights(x, self._sample)

    def add(self, points: np.ndarray) -> bool:
        """Run the model where the budget allows, and tell whether any point was new."""
        points = self.oracle.affordable(points)
        before = self.oracle.count
        self.oracle(points)
        return self.oracle.count > before

    def _deviations(self, function: TensorFunction) -> np.ndarray:
        sampled = (
            replace(function, offset=0 * function.offset, scale=function.scale**0)(self._sample).std(axis=0)
            * function.scale
        )
        return np.minimum(standard_deviation(function), 1.5 * sampled)

    def _squared_errors(self, function: TensorFunction, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Where the function is constant, 1 for every run that it misses."""
        deviations, residuals = self._deviations(function), y - function(x)
        missed = np.abs(residuals) > 1e-13 * np.abs(y)
        return np.where(deviations > 0, residuals / np.where(deviations > 0, deviations, function.scale), missed) ** 2

    def _recorded(self, origin: str, function: TensorFunction, errors: np.ndarray) -> Outcome:
        training = rms(np.sqrt(self._squared_errors(function, *self.runs())))
        self.history.append(Record(origin, function.tensor.storage, training, float(errors.max()), self.oracle.count))
        self._report(self.history[-1])
        return Outcome(function, errors, self.history)

    def one_pass(self, algorithm: Hopca, expected: float | None = None) -> Outcome | None:
        """HOPCA alone, or None if the budget ends first. The runs that its root does not reproduce tell its error.

        On digits they crowd at singularities and tell nothing, so the `expected` error stands until it is checked.
        """
        try:
            function = algorithm.run()
        except BudgetError:
            return None
        if expected is not None:
            return self._recorded("hopca", function, np.full(function.tensor.outputs, expected))
        x, y = self.runs()
        fitted = set(keys_of(algorithm.fitted_points))
        unseen = np.array([key not in fitted for key in keys_of(x)])
        if not unseen.any():
            return self._recorded("hopca", function, algorithm.last_terms(function))
        squares = self._squared_errors(function, x[unseen], y[unseen])
        weights = self.weights(x[unseen]) ** 2
        return self._recorded("hopca", function, np.sqrt(np.average(squares, 0, weights)))

    def checked(self, outcome: Outcome, size: int = 0) -> Outcome:
        """With an estimate that takes fresh random runs into account, if the budget leaves any."""
        x, weights = tail_heavy_points(self.law, max(size, check_size(self.oracle.count)), self.rng)
        x = self.oracle.affordable(x)
        if not len(x):
            return outcome
        squares = self._squared_errors(outcome.function, x, self.oracle(x))
        # The model's deviation is at least what the function fails to explain.
        seen = np.sqrt(np.minimum(np.average(squares, 0, weights[: len(x)]), 1))
        # A few runs can prove an estimate too low, but they rarely meet the worst errors, so hardly too high.
        errors = np.maximum(seen, np.sqrt(0.25 * seen**2 + 0.75 * outcome.errors**2))
        return self._recorded("check", outcome.function, errors)

    def fitted(self, goal: float, effort: float, fresh: bool = False) -> Outcome:
        """On all the runs, going on from the last fit; the starts are tried again whenever the runs have doubled."""
        x, y = self.runs()
        raw = Data(x, y, self.weights(x))
        units = Units.of(y, raw.weights)
        if self._learner is None or self._units is None or not units.is_like(self._units):
            constraints = replace(self.constraints, tolerance=0.3 * goal)
            self._learner = Learner(self.law, constraints, self.rng, ignore, designed=True)
            self._units, self._fresh_at = units, 0
        if fresh := fresh or len(x) >= 2 * self._fresh_at or not self._learner.is_led_by_heads:
            self._fresh_at = len(x)
        runs = self._units.reduced(raw)
        with one_blas_thread():
            if is_searchable(self.constraints) and not any(self.constraints.digits):
                outcome = self._learner.fit(runs, None, effort, fresh)
            else:
                outcome = learned(runs, self.law, self.constraints, LearningOptions(), self.rng, ignore)
        outcome = in_user_units(outcome, self._units, runs)
        errors = outcome.errors * self._units.scale
        deviations = np.hypot(self._deviations(outcome.function), errors)
        return self._recorded("fit", outcome.function, errors / np.where(deviations > 0, deviations, 1.0))

    def best_points(self, count: int) -> np.ndarray:
        heads = [own[0] for own in self._learner.heads.values() if own] if self._learner else []
        errors = np.array([head.candidate.error for head in heads]) + 1e-300
        # The poorer a fit, the less its idea of where to look is worth.
        shares = 0.8 * errors / errors.sum() * np.clip(1.2 - 2 * errors, 0, 1)
        with one_blas_thread():
            return next_points([head.fit for head in heads], shares, self.law, count, self.rng)
