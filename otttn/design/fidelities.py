"""Learning a dear model with the help of cheaper ones: each run goes to the model where it gains most for its cost."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from otttn.design.accuracy import Accuracy
from otttn.design.approximation import Fitting, Wishes, check_size
from otttn.design.runs import CHECK, keys_of
from otttn.design.strategy import Plan, Setting, TooFewRuns
from otttn.inference import tuning
from otttn.inference.posterior import Posterior
from otttn.inference.preparation import Prepared
from otttn.learning.guiding import guide_from
from otttn.learning.records import Outcome, Report, ignore

# A batch adds this share to the cost so far, and ends early where it has tripled a model's runs.
_GROWTH = 0.5
_FEWEST = 6
_RUNS_PER_INPUT = 10
# Past this, fitting a cheap model takes longer than running it.
_MOST_CHEAP = tuning.LARGEST_MATRIX


class _Level(Accuracy):
    """One model's runs, fitted with the fits to `cheaper` ones as guides."""

    cheaper: Sequence[tuple[Posterior, Prepared]] = ()

    def _prepared(self) -> Prepared:
        self.prepared = runs = super()._prepared()
        return replace(runs, data=replace(runs.data, guides=[guide_from(*each, runs.data.x) for each in self.cheaper]))


class Fidelities(Fitting):
    """Level 0 is the dear model, and the budget counts its runs."""

    def __init__(self, setting: Setting, wishes: Wishes, report: Report) -> None:
        super().__init__(setting)
        self._wishes, self._costs = wishes, np.array(setting.runs.costs)
        self._levels = [_Level(setting, wishes, ignore if level else report) for level in range(len(self._costs))]
        self.failures = self._levels[0].failures
        self._squares = np.ones(len(self._costs))

    def _level(self, level: int) -> _Level:
        """With its runs as they now stand."""
        self._levels[level].runs = self.runs.of_level(level)
        return self._levels[level]

    def weights(self, x: np.ndarray) -> np.ndarray:
        return self._levels[0].weights(x)

    def _fitted(self, effort: float, fresh: bool = False) -> Outcome:
        """From the cheapest model up. Each is left with its part of the dear one's squared error."""
        fits: dict[int, tuple[Posterior, Prepared]] = {}
        for level in [*sorted(range(1, len(self._costs)), key=self._costs.__getitem__), 0]:
            own = self._level(level)
            own.cheaper = list(fits.values())
            try:
                outcome = own._fitted(effort, fresh)
            except TooFewRuns:
                if level:
                    continue
                raise
            assert outcome.posterior
            fits[level] = outcome.posterior, own.prepared
        *cheap, _ = fits
        # A fit without evidence does not tell how it relies on a guide.
        reliances = [each.reliances for each in outcome.evidence] or [np.ones(len(cheap))]
        self._squares[:] = 0.0
        for output, row in enumerate(reliances):
            for level, reliance in zip(cheap, row):
                self._squares[level] += reliance * fits[level][0].spreads[output] / len(reliances)
        whole = fits[0][0].spreads.mean() + fits[0][0].noise.mean()
        self._squares[0] = max(whole - self._squares.sum(), tuning.MINOR * whole)
        return outcome

    def _counts(self) -> np.ndarray:
        return np.array([len(self.runs.of_level(level)) for level in range(len(self._costs))])

    def _shared_out(self, cost: float, most: float = np.inf) -> np.ndarray:
        """Runs for each model, one at a time by gain per cost. An error is taken to fall as one over the runs."""
        counts, added = np.maximum(self._counts(), 1), np.zeros(len(self._costs), dtype=int)
        while added.sum() < most:
            is_open = (added @ self._costs + self._costs <= cost + tuning.FINEST) & (self._squares > 0)
            is_open[1:] &= (counts + added < _MOST_CHEAP)[1:]
            best = np.argmax(is_open * self._squares * counts**2.0 / (counts + added) ** 3.0 / self._costs)
            if not is_open[best] or added[best] >= max(2 * counts[best], _FEWEST):
                break
            added[best] += 1
        return added

    def _chosen(self, counts: np.ndarray) -> list[bytes]:
        """A cheap run beside each dear one shows their difference without the cheap fit's error."""
        dear = self._level(0).more(counts[0]) if counts[0] else np.empty((0, self.law.dimension))
        keys = keys_of(dear)
        for level, count in enumerate(counts[1:], 1):
            paired = self._level(level).failures.viable(dear[:count])
            keys += keys_of(paired, level)
            keys += keys_of(self._level(level).more(count - len(paired)), level) if count > len(paired) else []
        return keys

    def more(self, count: int) -> np.ndarray:
        return self._level(0).more(count)

    def wanted(self, count: int) -> list[bytes]:
        return self._chosen(self._shared_out(self.budget - self.runs.spent, count))

    def _opening(self) -> list[bytes]:
        """A few dear runs show how the models are related. The cheap ones get up to a third of the budget."""
        dimension, has = self.law.dimension, self._counts()
        counts = np.minimum(_RUNS_PER_INPUT * dimension, self.budget / 3 / self._costs / (len(self._costs) - 1))
        counts[0] = min(_FEWEST + dimension // 2, self.budget // 2 + 1)
        return self._chosen(np.maximum(counts.astype(int) - has, 0))

    def _checked(self, outcome: Outcome) -> Plan[Outcome]:
        dear = self._level(0)
        probes = dear._disputed(check_size(len(dear.runs)))
        yield from self._asked(keys_of(dear.failures.viable(probes.x)), CHECK)
        yield from self._awaited()
        return self._level(0)._judged(outcome, dict(zip(keys_of(probes.x), probes.weights)))

    def plan(self) -> Plan[None]:
        yield from self._asked(self._opening())
        while len(self._level(0).runs.values) < 2 and (yield from self._asked(keys_of(self.more(_FEWEST)))):
            pass
        while (left := self.budget - self.runs.spent) >= self._costs.min():
            outcome = self._fitted(0.3)
            if outcome.errors.max() <= self._wishes.goal:
                outcome = yield from self._checked(outcome)
                if outcome.errors.max() <= self._wishes.goal:
                    self._final = self.runs.knowledge, outcome
                    return
                continue
            if self._levels[0]._has_stalled():
                break
            cost = max(self.batch_size or _GROWTH * self.runs.spent, 2)
            if not (yield from self._asked(self._chosen(self._shared_out(left if left < 1.4 * cost else cost)))):
                break
        yield from self._awaited()
