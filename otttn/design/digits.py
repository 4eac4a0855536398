"""Learning on digits from a model that can be run: passes of HOPCA, each finer and reusing the runs of the last."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import scipy

from otttn.design.accuracy import EXACT, goal_of
from otttn.design.acquisition import spread_points
from otttn.design.campaign import Campaign, check_size
from otttn.hopca.algorithm import HopcaOptions
from otttn.hopca.on_digits import DigitHopca
from otttn.learning.alternating.digits import Layouts, weighed, with_step
from otttn.learning.records import Outcome

_SEQUENCE = 1024
_FIRST_TOLERANCE = 0.03
_POOR = 0.1
_TIGHTENING = 10.0
_MOST_FITTED = 2000


class DigitLearner:
    """`limited` tells whether the oracle's budget is the user's own, which is then meant to be used."""

    def __init__(self, campaign: Campaign, options: HopcaOptions, limited: bool) -> None:
        self._campaign, self._options, self._limited = campaign, options, limited
        self._layouts = Layouts(campaign.law, campaign.constraints)
        self._goal = goal_of(campaign.constraints, limited)
        law = campaign.law
        self._sequence = law.draw(_SEQUENCE)
        if law.independent:
            # Slices must differ at every scale, which a scrambled net's digits do better than random ones.
            levels = scipy.stats.qmc.Sobol(law.dimension, bits=52, seed=campaign.rng).random(_SEQUENCE)
            self._sequence = np.column_stack([m.quantile(column) for m, column in zip(law.marginals, levels.T)])
        self._seed = campaign.rng.integers(2**31)
        self._visited: set[tuple[tuple[int, ...], bytes]] = set()
        # A jump misplaced by a cell costs the root of its width, hence the resolution.
        self._encoding = self._layouts.encoding(self._goal**2 / 4)

    def _pass(self, tolerance: float, more_slices: int = 0) -> Outcome | None:
        campaign, law = self._campaign, self._campaign.law
        constraints = self._layouts.on_modes(self._encoding, 1, self._layouts.orderings[0], coarse_first=True)
        constraints = replace(constraints, tolerance=tolerance, adapt_tree=False)
        options = replace(self._options, fewest_slices=(2 if law.dimension == 1 else 6) + more_slices)
        rng, known = np.random.default_rng(self._seed), (self._sequence, self._visited)
        return campaign.one_pass(DigitHopca(campaign.oracle, law, self._encoding, *known, constraints, options, rng))

    def _finished(self, outcome: Outcome) -> Outcome:
        function = self._layouts.finished(*weighed(outcome.function, 0.3 * outcome.errors), self._campaign.rng)
        return with_step(replace(outcome, function=function))

    def _fitted(self, count: int) -> Outcome:
        campaign = self._campaign
        campaign.add(spread_points(campaign.law, max(min(count, _MOST_FITTED), 1), campaign.rng))
        return campaign.fitted(self._goal, 1.0)

    def _passes(self) -> Outcome | None:
        """With a budget to use, from a loose tolerance down. A pass that fails its check is redone with more care."""
        oracle, best, failures = self._campaign.oracle, None, 0
        reserve = min(check_size(oracle.budget), oracle.budget // 20)
        tolerance = max(_FIRST_TOLERANCE, self._goal) if self._limited else self._goal
        while failures < 5:
            oracle.budget -= reserve
            outcome = self._pass(tolerance / 2**failures, 2**failures - 1)
            oracle.budget += reserve
            if outcome is None:
                break
            best = outcome
            if tolerance == self._goal:
                best, failures = self._campaign.checked(best), failures + 1
                if best.errors.max() <= self._goal:
                    return best
            tolerance = max(tolerance / _TIGHTENING, self._goal)
        return best and self._campaign.checked(best, min(oracle.remaining, 3 * reserve))

    def run(self, refine: bool) -> Outcome:
        campaign, oracle = self._campaign, self._campaign.oracle
        if not refine or campaign.constraints.ranks is not None:
            outcome = self._pass(self._goal)
            if outcome is None:
                return self._fitted(oracle.remaining)
            return self._finished(campaign.checked(outcome) if refine else outcome)
        fit = None
        if self._layouts.allows_pilot:
            # A few runs settle a model that the default learner finds exactly.
            fit = self._fitted(min(20 + 30 * campaign.law.dimension, max(oracle.budget // 6, 2)))
            if (
                fit.errors.max() <= max(1e-4 * self._goal, EXACT)
                and (fit := campaign.checked(fit)).errors.max() <= self._goal
            ):
                return fit
        passed = self._passes()
        if passed is None or passed.errors.max() > _POOR:
            fit = self._fitted(oracle.remaining)
        if passed is None or (
            fit is not None and min(100 * fit.errors.max(), fit.errors.max() ** 0.5) < passed.errors.max()
        ):
            assert fit is not None
            return fit
        return self._finished(passed)
