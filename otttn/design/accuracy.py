"""Learning from a model that can be run: batches of points until a tolerance or a budget is met."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from otttn.design.acquisition import spread_points
from otttn.design.campaign import Campaign, check_size
from otttn.hopca.algorithm import DEFAULT_TOLERANCE, Hopca, HopcaOptions
from otttn.learning.alternating.sweeps import LARGEST_SOLVE
from otttn.learning.records import Outcome, Record
from otttn.network.constraints import Constraints

EXACT = 1e-9
_GROWTH = 0.5
_RUNS_TO_CALL_IT_CONSTANT = 300
# From here on a pass of HOPCA, whose cost is linear in the runs, is worth trying.
_RUNS_BEFORE_A_PASS = 700


def default_budget(dimension: int, ambitious: bool) -> int:
    """For a user who set none: small with no settings at all, and a safety net behind a tolerance."""
    return max(3000, 300 * dimension) if ambitious else max(300, 40 * dimension)


def goal_of(constraints: Constraints, limited: bool) -> float:
    """Without a tolerance, a budget of the user's own is meant to be used."""
    return constraints.tolerance or (EXACT if limited else DEFAULT_TOLERANCE)


class ActiveLearner:
    """`limited` tells whether the oracle's budget is the user's own, which is then meant to be used."""

    def __init__(self, campaign: Campaign, options: HopcaOptions, limited: bool) -> None:
        self._campaign, self._options, self._limited = campaign, options, limited
        self._goal = goal_of(campaign.constraints, limited)

    def run(self, refine: bool) -> Outcome:
        """Joint fits need fewer runs, so a pass of HOPCA comes first only if it or one of its settings is asked for."""
        campaign, constraints = self._campaign, self._campaign.constraints
        if refine and constraints.ranks is None and self._options == HopcaOptions():
            return self._sequential(may_pass=constraints.tolerance is not None and campaign.law.independent)
        outcome = self._pass(constraints)
        if outcome is None:
            return self._sequential(may_pass=False)
        if refine and self._meets(outcome):
            outcome = campaign.checked(outcome)
        too_large = constraints.ranks and max(core.size for core in outcome.function.tensor.cores) > LARGEST_SOLVE
        if not refine or self._meets(outcome) or too_large:
            return outcome
        if not self._limited:
            more = default_budget(campaign.law.dimension, constraints.tolerance is not None)
            campaign.oracle.budget = min(campaign.oracle.budget, campaign.oracle.count + more)
        return min(self._sequential(may_pass=False), outcome, key=lambda each: each.errors.max())

    def _pass(self, constraints: Constraints) -> Outcome | None:
        campaign = self._campaign
        return campaign.one_pass(Hopca(campaign.oracle, campaign.law, constraints, self._options, campaign.rng))

    def _meets(self, outcome: Outcome) -> bool:
        return bool(outcome.errors.max() <= self._goal)

    def _fits(self) -> list[Record]:
        return [record for record in self._campaign.history if record.origin == "fit"]

    def _has_stalled(self) -> bool:
        """Three times the runs have brought next to nothing, as when only noise is left."""
        fits = self._fits()
        earlier = [record.error for record in fits if 3 * record.runs <= fits[-1].runs]
        if self._limited or not earlier or fits[-1].runs < 150 + 15 * self._campaign.law.dimension:
            return False
        return min(record.error for record in fits[-2:]) > 0.85 * earlier[-1]

    def _batch_size(self, error: float) -> int:
        """Enough to reach the goal if the error goes on falling as it has, within limits."""
        count, earlier, growth = self._campaign.oracle.count, self._fits()[-3:][0], _GROWTH
        if earlier.runs < count and 0 < error < earlier.error:
            rate = math.log(earlier.error / error) / math.log(count / earlier.runs)
            growth = math.expm1(min(math.log(error / (0.7 * self._goal)) / rate, 1))
        return max(math.ceil(np.clip(growth, 0.15, _GROWTH) * count), 5)

    def _open(self, usable: int) -> None:
        """The first batch, and more for as long as every run gives the same value: the model may vary in one corner."""
        campaign, oracle = self._campaign, self._campaign.oracle
        size = max(2 * campaign.law.dimension + 8, min(usable // 5, 200) if self._goal == EXACT else 0)
        size = usable if 1.3 * size > usable else size
        while True:
            wanted = size - oracle.count
            grew = wanted > 0 and campaign.add(spread_points(campaign.law, wanted, campaign.rng))
            y = campaign.runs()[1]
            if not grew or np.any(y != y[0]):
                return
            size = min(2 * size, _RUNS_TO_CALL_IT_CONSTANT)

    def _sequential(self, may_pass: bool) -> Outcome:
        campaign, oracle = self._campaign, self._campaign.oracle
        reserve = min(check_size(oracle.budget), oracle.budget // 12)
        self._open(oracle.budget - reserve)
        while True:
            last = oracle.remaining <= reserve
            outcome = campaign.fitted(self._goal, 0.5 if last else 0.3)
            if last or self._meets(outcome) or self._has_stalled():
                checked = campaign.checked(outcome, oracle.remaining if last else 0)
                if last or oracle.remaining == 0 or self._meets(checked) or self._has_stalled():
                    return self._final(outcome, checked)
                outcome = checked
            if may_pass and _RUNS_BEFORE_A_PASS <= oracle.count <= oracle.remaining and outcome.errors.max() < 0.03:
                may_pass = False
                if passed := self._finishing_pass(outcome):
                    return passed
                continue
            room, size = oracle.remaining - reserve, self._batch_size(outcome.errors.max())
            if room > 0 and not campaign.add(campaign.best_points(room if 1.4 * size > room else size)):
                # The law has no more points to give, or runs of an earlier attempt have filled the budget.
                outcome = campaign.fitted(self._goal, 1.0, fresh=True)
                return self._final(outcome, campaign.checked(outcome))

    def _finishing_pass(self, outcome: Outcome) -> Outcome | None:
        """HOPCA on the tree that the fits have found, if that meets the goal."""
        tree, campaign = outcome.function.tensor.tree, self._campaign
        constraints = replace(campaign.constraints, tree=tree, adapt_tree=False, tolerance=0.3 * self._goal)
        passed = self._pass(constraints)
        if passed is not None and self._meets(passed):
            passed = campaign.checked(passed)
        return passed if passed is not None and self._meets(passed) else None

    def _final(self, before: Outcome, checked: Outcome) -> Outcome:
        """Refit with the checking runs too. What they showed of the earlier estimate carries over to the new one."""
        if checked is before or checked.errors.max() <= EXACT:
            return checked
        refit = self._campaign.fitted(self._goal, 0.3 if self._meets(checked) else 0.8, fresh=not self._meets(checked))
        surprise = np.clip(checked.errors / np.maximum(before.errors, 1e-300), 1, 10)
        errors = np.maximum(refit.errors, np.minimum(refit.errors * np.sqrt(surprise), checked.errors))
        acceptable = self._goal if self._meets(checked) else 1.5 * checked.errors.max()
        return replace(refit, errors=errors) if errors.max() <= acceptable else checked
