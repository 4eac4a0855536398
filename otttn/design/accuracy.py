"""Learning from a model that can be run: batches of points until a tolerance or a budget is met."""

import math
from dataclasses import replace

import numpy as np

from otttn.design.approximation import EXACT, Approximation, check_size
from otttn.design.runs import CHECK, CHOICE
from otttn.design.strategy import Plan
from otttn.hopca.algorithm import Hopca, HopcaOptions
from otttn.inference import tuning
from otttn.inference.probes import probes_of
from otttn.learning.alternating.sweeps import LARGEST_SOLVE
from otttn.learning.records import Outcome, Record
from otttn.network.constraints import Constraints

_GROWTH = 0.5
_RUNS_PER_INPUT = 5
_RUNS_TO_CALL_IT_CONSTANT = 300
# From here on a pass of HOPCA, whose cost is linear in the runs, is worth trying.
_RUNS_BEFORE_A_PASS = 700


def default_budget(dimension: int, ambitious: bool) -> int:
    """For a user who set none: small with no settings at all, and a safety net behind a tolerance."""
    return max(3000, 300 * dimension) if ambitious else max(300, 40 * dimension)


class Accuracy(Approximation):
    def _learned(self) -> Plan[Outcome]:
        """Joint fits need fewer runs, so a pass of HOPCA comes first only if it or one of its settings is asked for."""
        wishes, constraints = self._wishes, self._constraints
        if wishes.refine and constraints.ranks is None and wishes.options == HopcaOptions():
            return (yield from self._sequential(may_pass=constraints.tolerance is not None and self.law.independent))
        outcome = yield from self._pass(constraints)
        if outcome is not None:
            if wishes.refine and self._meets(outcome):
                outcome = yield from self._checked(outcome)
            too_large = constraints.ranks and max(core.size for core in outcome.function.tensor.cores) > LARGEST_SOLVE
            if not wishes.refine or self._meets(outcome) or too_large:
                return outcome
        if not wishes.limited:
            more = default_budget(self.law.dimension, constraints.tolerance is not None)
            self.budget = min(self.budget, len(self.runs) + more)
        fit = yield from self._sequential(may_pass=False)
        return min(fit, outcome or fit, key=lambda each: each.errors.max())

    def _pass(self, constraints: Constraints) -> Plan[Outcome | None]:
        """Always from the same seed, so that a pass with other settings shares runs with this one."""
        return self._one_pass(Hopca(self.law, constraints, self._wishes.options, np.random.default_rng(self.seed)))

    def _fits(self) -> list[Record]:
        return [record for record in self._history if record.origin == "fit"]

    def _has_stalled(self) -> bool:
        """Three times the runs have brought next to nothing, as when only noise is left."""
        fits = self._fits()
        earlier = [record.error for record in fits if 3 * record.runs <= fits[-1].runs]
        if self._wishes.limited or not earlier or fits[-1].runs < 150 + 15 * self.law.dimension:
            return False
        return min(record.error for record in fits[-2:]) > 0.85 * earlier[-1]

    def _next_size(self, error: float) -> int:
        """Enough to reach the goal if the error goes on falling as it has, within limits."""
        count, earlier, growth = self.runs.settled, self._fits()[-3:][0], _GROWTH
        if earlier.runs < count and 0 < error < earlier.error:
            rate = math.log(earlier.error / error) / math.log(count / earlier.runs)
            growth = math.expm1(min(math.log(error / (0.7 * self._goal)) / rate, 1))
        # Where runs fail, smaller batches learn sooner where not to go.
        return max(math.ceil(np.clip(growth, 0.15, _GROWTH / (1 + bool(self.runs.failed))) * count), 5)

    def _open(self, usable: int) -> Plan[None]:
        """The first batch, and more for as long as every run gives the same value: the model may vary in one corner."""
        runs = self.runs
        # With fewer runs for each input, a fit knows too little to choose better points than a balanced design's.
        # A gradient is worth several runs.
        breadth = -(-self.law.dimension // (_RUNS_PER_INPUT if self._wishes.has_gradients else 1))
        ample = max(min(usable // 5, 200), _RUNS_PER_INPUT * breadth)
        size = max(2 * breadth + 8, ample if self._goal == EXACT else 0)
        size = usable if 1.3 * size > usable else max(size, self.batch_size or 0)
        yield from self._added(self.more(size - len(runs)))
        while True:
            y = runs.sample()[1]
            if len(y) >= max(size / 2, 2) and (np.any(y != y[0]) or len(y) >= _RUNS_TO_CALL_IT_CONSTANT):
                return
            if runs.pending:
                yield from self._awaited(CHOICE)
            elif not (yield from self._added(self.more(min(len(runs), max(_RUNS_TO_CALL_IT_CONSTANT - len(y), 1))))):
                return

    def _sequential(self, may_pass: bool) -> Plan[Outcome]:
        reserve = min(check_size(self.budget), self.budget // 12)
        yield from self._open(self.budget - reserve)
        while True:
            if not self.remaining:
                yield from self._awaited()
                return self._fitted(1.0, fresh=True)
            last = self.remaining <= reserve
            outcome = self._fitted(0.5 if last else 0.3)
            if self.runs.last and self.runs.last.purpose == CHECK and self._meets(outcome) and not self.runs.pending:
                # Another process made that check, and its runs are in this fit.
                return outcome
            if last or self._meets(outcome) or self._has_stalled():
                checked = yield from self._checked(outcome, self.remaining if last else 0)
                if last or not self.remaining or self._meets(checked) or self._has_stalled():
                    yield from self._awaited()
                    return self._refitted(outcome, checked)
                outcome = self._fitted(0.3, fresh=True) if checked.errors.max() > 3 * self._goal else checked
            if may_pass and _RUNS_BEFORE_A_PASS <= len(self.runs) <= self.remaining and outcome.errors.max() < 0.03:
                may_pass = False
                if not self.runs.failed and (passed := (yield from self._finishing_pass(outcome))):
                    return passed
                continue
            room = self.remaining - reserve
            size = self.batch_size or self._next_size(outcome.errors.max())
            size = room if room < size * (1 if self.batch_size else 1.4) else size
            if room > 0 and not (yield from self._added(self.more(size))):
                # The law has no more points to give.
                yield from self._awaited()
                outcome = self._fitted(1.0, fresh=True)
                return self._refitted(outcome, (yield from self._checked(outcome)))

    def _finishing_pass(self, outcome: Outcome) -> Plan[Outcome | None]:
        """HOPCA on the tree that the fits have found, if that meets the goal."""
        tree, used = outcome.function.tensor.below_layer.tree, self._used
        passed = yield from self._pass(
            replace(self._constraints, tree=tree, adapt_tree=False, tolerance=0.3 * self._goal)
        )
        if passed is not None and self._meets(passed):
            passed = yield from self._checked(passed)
        self._used = used
        return passed if passed is not None and self._meets(passed) else None

    def _refitted(self, before: Outcome, checked: Outcome) -> Outcome:
        """With the checking runs too. What they showed of the earlier estimate carries over to the new one."""
        if checked is before or checked.errors.max() <= EXACT:
            return checked
        refit = self._fitted(0.3 if self._meets(checked) else 1.0, fresh=not self._meets(checked))
        surprise = np.clip(checked.errors / np.maximum(before.errors, 1e-300), 1, 10)
        errors = np.maximum(refit.errors, np.minimum(refit.errors * np.sqrt(surprise), checked.errors))
        # Two fits further apart than their errors allow cannot both be right, and share the excess.
        probes = probes_of(self.law, min(tuning.LAST_PROBES, tuning.MOST_VALUES // len(errors) + 1), self.rng)
        distances = probes.mean(self._squared_errors(refit.function, probes.x, checked.function(probes.x)))
        excess = np.maximum(np.minimum(distances, 1) - tuning.MARGIN * (errors**2 + checked.errors**2), 0) / 2
        errors, checked = np.sqrt(errors**2 + excess), replace(checked, errors=np.sqrt(checked.errors**2 + excess))
        acceptable = self._goal if self._meets(checked) else 1.5 * checked.errors.max()
        return replace(refit, errors=errors) if errors.max() <= acceptable else checked
