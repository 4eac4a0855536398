"""The runs made so far on a model, and what can be done with them: a joint fit, a pass of HOPCA, a check."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from otttn.analysis.moments import standard_deviation
from otttn.bases.law import InputLaw
from otttn.design.acquisition import design_weights, next_points
from otttn.design.oracle import BudgetError, Oracle, keys_of
from otttn.hopca.algorithm import Hopca
from otttn.inference.continuation import limited
from otttn.inference.data import Data, rms
from otttn.inference.posterior import Posterior
from otttn.inference.preparation import Units, prepared
from otttn.inference.probes import probes_of
from otttn.learning.alternating.algorithm import LearningOptions
from otttn.learning.automatic import Learner
from otttn.learning.fitting import concluded, learned
from otttn.learning.records import Outcome, Record, Report, ignore
from otttn.linear.factorisations import one_blas_thread
from otttn.network.constraints import Constraints
from otttn.network.function import TensorFunction


def check_size(runs: int) -> int:
    return int(np.clip(0.07 * runs, 6, 100))


class Campaign:
    """Errors are over each function's own deviation, since chosen runs do not show the model's."""

    def __init__(
        self,
        oracle: Oracle,
        law: InputLaw,
        constraints: Constraints,
        method: str,
        rng: np.random.Generator,
        report: Report,
    ) -> None:
        self.oracle, self.law, self.constraints, self.rng, self._report = oracle, law, constraints, rng, report
        self._method = method
        self._posterior: Posterior | None = None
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

    def _recorded(self, origin: str, outcome: Outcome) -> Outcome:
        function, error = outcome.function, float(outcome.errors.max())
        training = rms(np.sqrt(self._squared_errors(function, *self.runs())))
        self.history.append(Record(origin, function.tensor.storage, training, error, self.oracle.count))
        self._report(self.history[-1])
        return replace(outcome, history=self.history)

    def one_pass(self, algorithm: Hopca) -> Outcome | None:
        """HOPCA alone, or None if the budget ends first. The runs that its root does not reproduce tell its error.

        On digits they crowd at singularities and tell nothing, so the pass's own account stands until it is checked.
        """
        try:
            function = algorithm.run()
        except BudgetError:
            return None
        (x, y), errors = self.runs(), algorithm.own_errors(function)
        fitted = set(keys_of(algorithm.fitted_points))
        unseen = np.array([key not in fitted for key in keys_of(x)])
        if unseen.any() and function.encoding is None:
            squares = self._squared_errors(function, x[unseen], y[unseen])
            errors = np.sqrt(np.average(squares, 0, self.weights(x[unseen]) ** 2))
        return self._recorded("hopca", Outcome(limited(function, self.law, errors.max()), errors, (), "hopca"))

    def checked(self, outcome: Outcome, size: int = 0) -> Outcome:
        """With an estimate that takes fresh random runs into account, if the budget leaves any."""
        probes = probes_of(self.law, max(size, check_size(self.oracle.count)), self.rng)
        x, weights = self.oracle.affordable(probes.x), probes.weights
        if not len(x):
            return outcome
        squares = self._squared_errors(outcome.function, x, self.oracle(x))
        # The model's deviation is at least what the function fails to explain.
        seen = np.sqrt(np.minimum(np.average(squares, 0, weights[: len(x)]), 1))
        # A few runs can prove an estimate too low, but they rarely meet the worst errors, so hardly too high.
        errors = np.maximum(seen, np.sqrt(0.25 * seen**2 + 0.75 * outcome.errors**2))
        return self._recorded("check", replace(outcome, errors=errors))

    def fitted(self, goal: float, effort: float, fresh: bool = False) -> Outcome:
        """On all the runs, going on from the last fit; the starts are tried again whenever the runs have doubled."""
        x, y = self.runs()
        raw = Data(x, y, self.weights(x))
        units = Units.of(y, raw.weights)
        if self._learner is None or self._units is None or not units.is_like(self._units):
            constraints = replace(self.constraints, tolerance=0.3 * goal)
            self._learner = Learner(self.law, constraints, self.rng, ignore)
            self._units, self._fresh_at = units, 0
        if fresh := fresh or len(x) >= 2 * self._fresh_at or not self._learner.is_led_by_heads:
            self._fresh_at = len(x)
        runs, options = prepared(raw, self.law, self._units), LearningOptions(self._method)
        with one_blas_thread():
            if self._method == "automatic" and not any(self.constraints.digits):
                outcome = self._learner.fit(runs.data, None, effort, fresh)
            else:
                outcome = learned(runs.data, self.law, self.constraints, options, self.rng, ignore)
            outcome = concluded(outcome, runs, self.law, self.rng, are_chosen=True)
        self._posterior = outcome.posterior
        return self._recorded("fit", outcome)

    def best_points(self, count: int) -> np.ndarray:
        """For the last fit."""
        assert self._posterior is not None
        with one_blas_thread():
            return next_points(self._posterior, self.law, count, self.rng)
