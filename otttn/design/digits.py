"""Learning on digits from a model that can be run: passes of HOPCA, each finer and reusing the runs of the last."""

from dataclasses import replace

import numpy as np
import scipy

from otttn.design.approximation import EXACT, Approximation, Wishes, check_size
from otttn.design.strategy import Plan, Setting
from otttn.hopca.on_digits import DigitHopca
from otttn.learning.alternating.digits import Layouts, weighed, with_step
from otttn.learning.records import Outcome, Report

_SEQUENCE = 1024
_FIRST_TOLERANCE = 0.03
_POOR = 0.1
_TIGHTENING = 10.0
_MOST_FITTED = 2000


class Digits(Approximation):
    def __init__(self, setting: Setting, wishes: Wishes, report: Report) -> None:
        super().__init__(setting, wishes, report)
        law, self._layouts = self.law, Layouts(self.law, self._constraints)
        self._sequence = law.draw(_SEQUENCE)
        if law.independent:
            # Slices must differ at every scale, which a scrambled net's digits do better than random ones.
            levels = scipy.stats.qmc.Sobol(law.dimension, bits=52, seed=self.rng).random(_SEQUENCE)
            self._sequence = np.column_stack([m.quantile(column) for m, column in zip(law.marginals, levels.T)])
        self._visited: set[tuple[tuple[int, ...], bytes]] = set()
        # A jump misplaced by a cell costs the root of its width, hence the resolution.
        self._encoding = self._layouts.encoding(self._goal**2 / 4)

    def _pass(self, tolerance: float, more_slices: int = 0, reserve: int = 0) -> Plan[Outcome | None]:
        constraints = self._layouts.on_modes(self._encoding, 1, self._layouts.orderings[0], coarse_first=True)
        constraints = replace(constraints, tolerance=tolerance, adapt_tree=False)
        options = replace(self._wishes.options, fewest_slices=(2 if self.law.dimension == 1 else 6) + more_slices)
        rng, known = np.random.default_rng(self.seed), (self._sequence, self._visited)
        return self._one_pass(DigitHopca(self.law, self._encoding, *known, constraints, options, rng), reserve)

    def _finished(self, outcome: Outcome) -> Outcome:
        function = self._layouts.finished(*weighed(outcome.function, 0.3 * outcome.errors), self.rng)
        return with_step(replace(outcome, function=function))

    def _fitted_with(self, count: int) -> Plan[Outcome]:
        """After so many more runs, spread over the law."""
        self.failures.learn(self.runs)
        yield from self._added(self._spread(min(count, _MOST_FITTED)))
        yield from self._awaited()
        return self._fitted(1.0)

    def _passes(self) -> Plan[Outcome | None]:
        """With a budget to use, from a loose tolerance down. A pass that fails its check is redone with more care."""
        best, failures, reserve = None, 0, min(check_size(self.budget), self.budget // 20)
        tolerance = max(_FIRST_TOLERANCE, self._goal) if self._wishes.limited else self._goal
        while failures < 5:
            outcome = yield from self._pass(tolerance / 2**failures, 2**failures - 1, reserve)
            if outcome is None:
                break
            best = outcome
            if tolerance == self._goal:
                best, failures = (yield from self._checked(best)), failures + 1
                if self._meets(best):
                    return best
            tolerance = max(tolerance / _TIGHTENING, self._goal)
        # What an unfinished pass ran crowds at singularities, and must not judge the one before it.
        self._used = set(self.runs.values)
        return best and (yield from self._checked(best, min(self.remaining, 3 * reserve)))

    def _learned(self) -> Plan[Outcome]:
        self._visited.clear()
        if not self._wishes.refine or self._constraints.ranks is not None:
            outcome = yield from self._pass(self._goal)
            if outcome is None:
                return (yield from self._fitted_with(self.remaining))
            return self._finished((yield from self._checked(outcome)) if self._wishes.refine else outcome)
        fit = None
        if self._layouts.allows_pilot:
            # A few runs settle a model that the default learner finds exactly.
            fit = yield from self._fitted_with(min(20 + 30 * self.law.dimension, max(self.budget // 6, 2)))
            if fit.errors.max() <= max(1e-4 * self._goal, EXACT) and self._meets(
                fit := (yield from self._checked(fit))
            ):
                return fit
        passed = yield from self._passes()
        if passed is None or passed.errors.max() > _POOR:
            fit = yield from self._fitted_with(self.remaining)
        if passed is None or (
            fit is not None and min(100 * fit.errors.max(), fit.errors.max() ** 0.5) < passed.errors.max()
        ):
            assert fit is not None
            return fit
        return self._finished(passed)
