"""Learning from a model that can be run: batches of points until a tolerance or a budget is met."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from otttn.analysis.moments import standard_deviation
from otttn.bases.law import InputLaw
from otttn.hopca.algorithm import DEFAULT_TOLERANCE, Hopca, HopcaOptions
from otttn.hopca.oracle import BudgetError, Oracle, keys_of
from otttn.learning.acquisition import next_points, spread_points
from otttn.learning.alternating import LearningOptions, learn_by_sweeps
from otttn.learning.automatic import Learner
from otttn.learning.fitting import Units, in_user_units, is_searchable
from otttn.learning.judging import tail_heavy_points
from otttn.learning.observations import Runs
from otttn.learning.selection import Outcome, Record, Report, rms
from otttn.learning.sweeps import LARGEST_SOLVE
from otttn.linear.factorisations import one_blas_thread
from otttn.network.constraints import Constraints
from otttn.network.function import TensorFunction

_EXACT = 1e-9
_GROWTH = 0.5
# From here on a pass of HOPCA, whose cost is linear in the runs, is worth trying.
_RUNS_BEFORE_A_PASS = 700
import os

ALPHA = float(os.environ.get("ALPHA", 0.5))
SHARE = float(os.environ.get("SHARE", 0.8))


def default_budget(dimension: int, tolerance: float | None) -> int:
    """For a user who set none: small with no settings at all, and a safety net behind a tolerance."""
    return max(300, 40 * dimension) if tolerance is None else max(3000, 300 * dimension)


def _relative_errors(function: TensorFunction, x: np.ndarray, y: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    return (y - function(x)) / np.where(deviations > 0, deviations, function.scale)


def _can_be_refined(function: TensorFunction, constraints: Constraints) -> bool:
    return constraints.ranks is None or max(core.size for core in function.tensor.cores) <= LARGEST_SOLVE


class ActiveLearner:
    """`limited` tells whether the oracle's budget is the user's own, which is then meant to be used."""

    def __init__(
        self,
        oracle: Oracle,
        law: InputLaw,
        constraints: Constraints,
        options: HopcaOptions,
        limited: bool,
        rng: np.random.Generator,
        report: Report,
    ) -> None:
        self._oracle, self._law, self._constraints, self._options = oracle, law, constraints, options
        self._limited, self._rng, self._report = limited, rng, report
        self._goal = constraints.tolerance or (_EXACT if limited else DEFAULT_TOLERANCE)
        self._history: list[Record] = []
        self._learner: Learner | None = None
        self._units = Units(np.zeros(oracle.outputs), np.zeros(oracle.outputs))
        self._fresh_at = 0
        self._sample = law.draw(4000)

    def run(self, refine: bool) -> Outcome:
        prescribed = self._constraints.ranks is not None or self._options != HopcaOptions()
        outcome = self._pass(self._constraints) if prescribed or not refine else None
        if outcome is not None and refine and outcome.errors.max() <= self._goal:
            outcome = self._checked(outcome)
        if outcome is None:
            outcome = self._sequential(may_pass=refine and not prescribed)
        elif refine and outcome.errors.max() > self._goal and _can_be_refined(outcome.function, self._constraints):
            outcome = min(self._sequential(may_pass=False), outcome, key=lambda each: each.errors.max())
        return replace(outcome, history=self._history)

    def _recorded(self, origin: str, function: TensorFunction, errors: np.ndarray) -> Outcome:
        x, y = self._oracle.runs(self._law.dimension)
        training = rms(_relative_errors(function, x, y, self._deviations(function)))
        self._history.append(Record(origin, function.tensor.storage, training, float(errors.max()), len(x)))
        self._report(self._history[-1])
        return Outcome(function, errors, ())

    def _deviations(self, function: TensorFunction) -> np.ndarray:
        if self._law.independent:
            return standard_deviation(function)
        return TensorFunction.of(function.tensor, function.bases)(self._sample).std(axis=0) * function.scale

    def _pass(self, constraints: Constraints) -> Outcome | None:
        """HOPCA alone, or None if the budget ends first. The runs that its root does not reproduce tell its error."""
        algorithm = Hopca(self._oracle, self._law, constraints, self._options, self._rng)
        try:
            function = algorithm.run()
        except BudgetError:
            return None
        x, y = self._oracle.runs(self._law.dimension)
        fitted = set(keys_of(algorithm.fitted_points))
        unseen = np.array([key not in fitted for key in keys_of(x)])
        if not unseen.any():
            return self._recorded("hopca", function, algorithm.last_terms(function))
        squares = _relative_errors(function, x[unseen], y[unseen], self._deviations(function)) ** 2
        return self._recorded("hopca", function, np.sqrt(np.average(squares, 0, self._weights(x[unseen]) ** 2)))

    def _weights(self, x: np.ndarray) -> np.ndarray:
        """Chosen points lie further out than random ones, where what the fit leaves out is larger: they count less."""
        scores = [
            np.abs(np.searchsorted(np.sort(c), v) + np.searchsorted(np.sort(c), v, "right") - len(c)) / len(c)
            for c, v in zip(self._sample.T, x.T)
        ]
        depth = -np.log(np.maximum(1 - np.array(scores), 1e-4))
        weights = (1 + np.sum(np.maximum(depth - 2, 0) ** 2, axis=0) / 2) ** -(2 * ALPHA)
        return weights / weights.mean()

    def _check_size(self, count: int) -> int:
        return int(np.clip(0.07 * count, 6, 100))

    def _checked(self, outcome: Outcome) -> Outcome:
        """With an estimate that takes fresh random runs into account."""
        x, weights = tail_heavy_points(self._law, self._check_size(self._oracle.count), self._rng)
        self._oracle.affordable(x)
        count = min(len(x), self._oracle.remaining)
        if count == 0:
            return outcome
        x, weights = x[:count], weights[:count] / weights[:count].mean()
        deviations = self._deviations(outcome.function)
        squares = weights @ _relative_errors(outcome.function, x, self._oracle(x), deviations) ** 2 / count
        # The model's deviation is at least what the function fails to explain.
        seen = np.sqrt(np.where(deviations > 0, squares / np.maximum(1, squares), squares > 0))
        # A few runs can prove an estimate too low, but they rarely meet the worst errors, so hardly too high.
        return self._recorded(
            "check", outcome.function, np.maximum(seen, np.sqrt(0.25 * seen**2 + 0.75 * outcome.errors**2))
        )

    def _fit(self, effort: float) -> Outcome:
        x, y = self._oracle.runs(self._law.dimension)
        raw = Runs(x, y, self._weights(x))
        units = Units.of(y, raw.weights)
        if (
            self._learner is None
            or np.any(np.abs(np.log(units.scale) - np.log(self._units.scale)) > 1)
            or np.any((units.offset == 0) != (self._units.offset == 0))
        ):
            self._units, self._fresh_at = units, 0
            self._learner = Learner(
                self._law, replace(self._constraints, tolerance=0.3 * self._goal), self._rng, _ignore, designed=True
            )
        runs, fresh = (
            self._units.reduced(raw),
            effort >= 1 or len(x) >= 2 * self._fresh_at or not self._learner.is_led_by_heads,
        )
        self._fresh_at = len(x) if fresh else self._fresh_at
        with one_blas_thread():
            if is_searchable(self._constraints):
                outcome = self._learner.fit(runs, None, effort, fresh)
            else:
                outcome = learn_by_sweeps(runs, self._law, self._constraints, LearningOptions(), self._rng, _ignore)
        outcome = in_user_units(outcome, self._units, runs)
        errors = outcome.errors * self._units.scale
        deviations = np.hypot(self._deviations(outcome.function), errors)
        return self._recorded("fit", outcome.function, errors / np.where(deviations > 0, deviations, 1.0))

    def _add(self, points: np.ndarray) -> bool:
        """Whether any of the points was new: a small discrete law runs out of them."""
        new = self._oracle.affordable(points)
        self._oracle(new)
        return len(new) > 0

    def _batch(self, outcome: Outcome, count: int) -> np.ndarray:
        assert self._learner is not None
        heads = [own[0] for own in self._learner.heads.values() if own]
        errors = np.array([head.candidate.error for head in heads]) + 1e-300
        # The poorer a fit, the less its idea of where to look is worth.
        shares = SHARE * errors / errors.sum() * np.clip(1.2 - 2 * errors, 0, 1)
        with one_blas_thread():
            return next_points([head.fit for head in heads], shares, self._law, count, self._rng)

    def _has_stalled(self) -> bool:
        """Three times the runs have brought next to nothing, as when only noise is left."""
        fits = [record for record in self._history if record.origin == "fit"]
        earlier = [record.error for record in fits if 3 * record.runs <= fits[-1].runs]
        if self._limited or not earlier or fits[-1].runs < 150 + 15 * self._law.dimension:
            return False
        return min(record.error for record in fits[-2:]) > 0.85 * earlier[-1]

    def _is_flat(self) -> bool:
        """Runs that all gave the same value prove little: the model may vary on a small region only."""
        y = self._oracle.runs(self._law.dimension)[1]
        return bool(np.all(y == y[0])) and len(y) < 300

    def _next_size(self, error: float) -> int:
        """Enough to reach the goal if the error goes on falling as it has, within limits."""
        count, growth = self._oracle.count, _GROWTH
        fits = [record for record in self._history if record.origin == "fit"][-3:]
        if fits[0].runs < count and 0 < error < fits[0].error:
            rate = math.log(fits[0].error / error) / math.log(count / fits[0].runs)
            growth = float(np.clip(math.expm1(min(math.log(error / (0.7 * self._goal)) / rate, 1)), 0.15, _GROWTH))
        return max(math.ceil(growth * count), 5)

    def _sequential(self, may_pass: bool) -> Outcome:
        oracle, dimension = self._oracle, self._law.dimension
        reserve = min(self._check_size(oracle.budget), oracle.budget // 12)
        first = max(2 * dimension + 8, min(oracle.budget // 5, 200) if self._goal == _EXACT else 0)
        first = oracle.budget - reserve if 1.3 * first > oracle.budget - reserve else first
        if oracle.count < first:
            self._add(spread_points(self._law, first - oracle.count, self._rng))
        while self._is_flat() and oracle.remaining:
            if not self._add(spread_points(self._law, min(oracle.count, oracle.remaining), self._rng)):
                break
        while True:
            last = oracle.remaining <= reserve
            outcome = self._fit(0.6 if last else 0.3)
            if last or outcome.errors.max() <= self._goal or self._has_stalled():
                checked = self._checked(outcome)
                if oracle.remaining == 0 or last or checked.errors.max() <= self._goal or self._has_stalled():
                    return self._final(outcome, checked)
                outcome = checked
            if (
                may_pass
                and self._constraints.tolerance
                and _RUNS_BEFORE_A_PASS <= oracle.count <= oracle.remaining
                and outcome.errors.max() < 0.03
            ):
                may_pass = False
                tree = outcome.function.tensor.tree
                passed = self._pass(replace(self._constraints, tree=tree, adapt_tree=False, tolerance=0.3 * self._goal))
                if passed is not None and passed.errors.max() <= self._goal:
                    passed = self._checked(passed)
                    if passed.errors.max() <= self._goal:
                        return passed
                continue
            room, size = oracle.remaining - reserve, self._next_size(outcome.errors.max())
            if room > 0 and not self._add(self._batch(outcome, room if 1.4 * size > room else size)):
                # The law has no more points to give, or runs of an earlier attempt have filled the budget.
                return self._checked(self._fit(1.0))

    def _final(self, before: Outcome, checked: Outcome) -> Outcome:
        """Refit with the checking runs too. What they showed of the earlier estimate carries over to the new one."""
        if checked is before or checked.errors.max() <= _EXACT:
            return checked
        refit = self._fit(1.0 if checked.errors.max() > self._goal else 0.3)
        surprise = np.clip(checked.errors / np.maximum(before.errors, 1e-300), 0.9, 10)
        errors = np.maximum(refit.errors, np.minimum(refit.errors * np.sqrt(surprise), checked.errors))
        return (
            replace(refit, errors=errors)
            if errors.max() <= 1.5 * checked.errors.max() and not (checked.errors.max() <= self._goal < errors.max())
            else checked
        )


def _ignore(record: Record) -> None:
    pass
