"""The steps towards a metamodel that is accurate under the law: a joint fit, a pass of HOPCA, a check."""

from abc import abstractmethod
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from otttn.analysis.moments import standard_deviation
from otttn.design.exploration import at_rare_levels, corners
from otttn.design.runs import CHECK, PASS, keys_of
from otttn.design.strategy import Batch, Plan, Setting, Strategy
from otttn.design.weights import design_weights
from otttn.hopca.algorithm import DEFAULT_TOLERANCE, Hopca, HopcaOptions
from otttn.inference.continuation import limited
from otttn.inference.data import Data, rms
from otttn.inference.discord import check_sizes
from otttn.inference.kinship import spaced
from otttn.inference.posterior import Posterior
from otttn.inference.preparation import Prepared, Units, prepared
from otttn.inference.probes import probes_of
from otttn.learning.alternating.algorithm import LearningOptions
from otttn.learning.automatic import Learner
from otttn.learning.fitting import learned, reweighted
from otttn.learning.records import Outcome, Record, Report, ignore
from otttn.linear.designs import decorrelated
from otttn.linear.precision import TINY
from otttn.network.constraints import Constraints, CoreTooLarge
from otttn.network.function import TensorFunction

EXACT = 1e-9
_POOL = 1200
_MOST_CHOSEN = 400
_SAMPLE = 4000
_REMEMBERED = 4
_MOST_COMPARED = 200
# No level this unlikely is run for its own sake.
_RAREST_LEVEL = 1e-6


def check_size(runs: int) -> int:
    return int(np.clip(0.07 * runs, 6, 100))


@dataclass(frozen=True)
class Wishes:
    """`limited` tells whether the budget is the user's own, which is then meant to be used."""

    constraints: Constraints
    method: str
    options: HopcaOptions
    refine: bool
    limited: bool
    has_gradients: bool = False

    @property
    def goal(self) -> float:
        return self.constraints.tolerance or (EXACT if self.limited else DEFAULT_TOLERANCE)


class Fitting(Strategy):
    """A strategy that ends with a metamodel."""

    _final: tuple[tuple[int, ...], Outcome] | None = None

    @abstractmethod
    def _fitted(self, effort: float, fresh: bool = False) -> Outcome: ...

    @abstractmethod
    def weights(self, x: np.ndarray) -> np.ndarray:
        """With which runs at those points stand for the law."""

    def conclusion(self) -> Outcome:
        """What the plan ended with, or else a fit to the runs so far."""
        if self._final is None or self._final[0] != self.runs.knowledge:
            self._final = self.runs.knowledge, self._fitted(1.0, fresh=True)
        return self._final[1]


class Approximation(Fitting):
    """Errors are over each function's own deviation, since chosen runs do not show the model's."""

    def __init__(self, setting: Setting, wishes: Wishes, report: Report) -> None:
        super().__init__(setting)
        self._wishes, self._constraints, self._goal, self._report = wishes, wishes.constraints, wishes.goal, report
        self._history: list[Record] = []
        self._draws = self.law.draw(_SAMPLE)
        self._corners = corners(self.law)
        self._learner: Learner
        self._units: Units | None = None
        self._fresh_at = 0
        self._posterior: Posterior | None = None
        self._used: set[bytes] = set()
        self._functions: deque[TensorFunction] = deque(maxlen=_REMEMBERED)

    @abstractmethod
    def _learned(self) -> Plan[Outcome]: ...

    def plan(self) -> Plan[None]:
        outcome = yield from self._learned()
        self._final = self.runs.knowledge, outcome

    def weights(self, x: np.ndarray) -> np.ndarray:
        return design_weights(x, self._draws)

    def _meets(self, outcome: Outcome) -> bool:
        return bool(outcome.errors.max() <= self._goal)

    def _spread(self, count: int) -> np.ndarray:
        def drawn(count: int) -> np.ndarray:
            if not self.law.independent:
                return self.law.draw(count)
            return decorrelated(self.law.stratified(count, self.rng), self.rng)

        points = drawn(max(count, 1))[: max(count, 0)]
        return self.failures.avoided(points, drawn(4 * count)) if self.runs.failed and count > 0 else points

    def _at_rare_levels(self, places: np.ndarray, *planned: np.ndarray) -> np.ndarray:
        visited = np.vstack([self.runs.points(self.runs.table), *planned])
        return at_rare_levels(self.law, visited, max(self._goal**2, _RAREST_LEVEL), places)

    def _with_rare_levels(self, points: np.ndarray) -> np.ndarray:
        """The last of the points are moved to the levels that neither they nor the runs visit."""
        kept = points[: len(points) // 2]
        moved = self._at_rare_levels(points[::-1], kept)
        moved = moved[: len(points) - len(kept)]
        return np.vstack([moved, points[: len(points) - len(moved)]])

    def _disputed(self, count: int) -> Data:
        """Points of the law, half of them where the last fit departs from those before it, and their weights.

        That is where it has learned from few runs, and may only have been lucky.
        """
        probes, shares = probes_of(self.law, max(_SAMPLE, 4 * count), self.rng), []
        values = []
        if self._units:
            some = spaced(len(self._units.scale), _MOST_COMPARED).tolist()
            values = [function.marginal(some)(probes.x) / self._units.scale[some] for function in self._functions]
        for earlier in values[:-1]:
            squares = np.sum((values[-1] - earlier) ** 2, axis=1) * probes.weights + TINY
            shares.append(squares / squares.mean())
        density = 1 + (np.mean(shares, axis=0) if shares else np.zeros(len(probes)))
        # Evenly along the ranking by density, so that even a few points have both halves.
        order = np.argsort(density)
        places = np.searchsorted(
            np.cumsum(density[order]) / density.sum(), (np.arange(count) + self.rng.random()) / count
        )
        rows = self.rng.permutation(np.unique(order[places.clip(max=len(order) - 1)]))
        return Data.at(probes.x[rows], (probes.weights / density)[rows])

    def more(self, count: int) -> np.ndarray:
        """The posterior may miss something, so the poorer the fit, the more points are drawn where fits disagree."""
        chosen: np.ndarray = np.empty((0, self.law.dimension))
        if self._posterior is not None:
            share = 0.8 * np.clip(1.2 - 2 * rms(self._posterior.errors), 0, 1)
            size, pool = min(int(share * count + self.rng.random()), _MOST_CHOSEN), probes_of(self.law, _POOL, self.rng)
            awaited = self.runs.points(key for key in self.runs.table if key not in self._used)
            chosen = self._informative(self._posterior, pool.x, pool.weights, size, awaited)
            if len(self._functions) > 1 and count > size:
                disputed = self._disputed(count - size).x
                chosen = np.vstack([chosen, self.failures.avoided(disputed, disputed[:0])])
        return self._with_rare_levels(np.vstack([chosen, self._spread(count - len(chosen))]))

    def _deviations(self, function: TensorFunction) -> np.ndarray:
        values = replace(function, offset=0 * function.offset, scale=function.scale**0)(self._draws)
        sampled = Units.of(values, self.failures.success(self._draws)).scale * (np.ptp(values, axis=0) > 0)
        return np.minimum(standard_deviation(function), 1.5 * sampled * function.scale)

    def _squared_errors(self, function: TensorFunction, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Where the function is constant, 1 for every run that it misses."""
        deviations, residuals = self._deviations(function), y - function(x)
        missed = np.abs(residuals) > 1e-13 * np.abs(y)
        return np.where(deviations > 0, residuals / np.where(deviations > 0, deviations, function.scale), missed) ** 2

    def _recorded(self, origin: str, outcome: Outcome) -> Outcome:
        function, error = outcome.function, float(outcome.errors.max())
        training = rms(np.sqrt(self._squared_errors(function, *self.runs.sample())))
        self._history.append(Record(origin, function.tensor.storage, training, error, self.runs.settled))
        self._report(self._history[-1])
        return replace(outcome, history=self._history)

    def _one_pass(self, algorithm: Hopca, reserve: int = 0) -> Plan[Outcome | None]:
        """HOPCA alone, or None if a run fails or it outgrows a limit. The runs it does not reproduce tell its error.

        On digits they crowd at singularities and tell nothing, so the pass's own account stands until it is checked.
        """
        steps = algorithm.steps()
        points = next(steps)
        try:
            while True:
                if len(self.runs.unknown(points)) > max(self.remaining - reserve, 0):
                    return None
                yield Batch(keys := keys_of(points), PASS)
                if not all(key in self.runs.values for key in keys):
                    return None
                points = steps.send(self.runs.sample(keys)[1])
        except CoreTooLarge:
            return None
        except StopIteration as finished:
            function = finished.value
        self._functions.clear()
        self._used, errors = set(self.runs.values), algorithm.own_errors(function)
        fitted = set(keys_of(algorithm.fitted_points))
        x, y = self.runs.sample([key for key in self.runs.successes() if key not in fitted])
        if len(x) and function.encoding is None:
            errors = np.sqrt(np.average(self._squared_errors(function, x, y), 0, self.weights(x) ** 2))
        return self._recorded("hopca", Outcome(limited(function, self.law, errors.max()), errors, (), "hopca"))

    def _judged(self, outcome: Outcome, weights: dict[bytes, float]) -> Outcome:
        """By the runs that it was not fitted to. Those with a weight were drawn to test it."""
        keys = [key for key in self.runs.successes() if key not in self._used]
        if not keys:
            return outcome
        squares, errors = self._squared_errors(outcome.function, *self.runs.sample(keys)), outcome.errors
        is_drawn = np.array([key in weights for key in keys])
        if is_drawn.any():
            # The model's deviation is at least what the function fails to explain.
            seen = np.minimum(np.average(squares[is_drawn], 0, [weights[key] for key in keys if key in weights]), 1)
            # A few runs can prove an estimate too low, but they rarely meet the worst errors, so hardly too high.
            errors = np.sqrt(np.maximum(seen, 0.25 * seen + 0.75 * errors**2))
        if not is_drawn.all():
            # The others stand for as much of the law as the runs before them could have missed.
            errors = np.maximum(errors, np.sqrt(np.minimum(squares[~is_drawn].mean(axis=0) / len(self._used), 1)))
        return replace(outcome, errors=errors)

    def _checked(self, outcome: Outcome, size: int = 0) -> Plan[Outcome]:
        """With an estimate that takes fresh runs into account, if the budget leaves any.

        They are random, and unless their number is set, also in the corners and at the levels not yet visited.
        """
        count = max(size, check_size(len(self.runs)))
        probes = self._disputed(count)
        points = self.failures.viable(probes.x)
        if not size:
            levels = self._at_rare_levels(self._spread(count))
            points = np.vstack([points, self.failures.viable(np.vstack([levels, self._corners]))])
        weights = dict(zip(keys_of(probes.x), probes.weights))
        yield from self._added(points, CHECK)
        if self.runs.pending and (not self.remaining or self._meets(self._judged(outcome, weights))):
            yield from self._awaited()
        judged = self._judged(outcome, weights)
        return outcome if judged is outcome else self._recorded("check", judged)

    def _prepared(self) -> Prepared:
        """In the units of the last fit unless those have become unfit."""
        x, y = self._sample()
        raw = Data(x, y, self.weights(x), slopes=self.runs.gradients())
        units = Units.of(y, raw.weights)
        if self._units is None or not units.is_like(self._units):
            constraints = replace(self._constraints, tolerance=0.3 * self._goal)
            self._learner = Learner(self.law, constraints, self.rng, ignore)
            self._units, self._fresh_at = units, 0
        runs = prepared(raw, self.law, self._units)
        check_sizes(runs.data)
        return runs

    def _fitted(self, effort: float, fresh: bool = False) -> Outcome:
        """On all the runs, going on from the last fit; the starts are tried again whenever the runs have doubled."""
        runs, method, count = self._prepared(), self._wishes.method, len(self.runs.values)
        if fresh := fresh or count >= 2 * self._fresh_at or not self._learner.is_led_by_heads:
            self._fresh_at = count

        def learn(data: Data) -> Outcome:
            if method == "automatic" and not any(self._constraints.digits):
                return self._learner.fit(data, None, effort, fresh)
            return learned(data, self.law, self._constraints, LearningOptions(method), self.rng, ignore)

        outcome = reweighted(runs, self.law, learn, self.rng, are_chosen=len(self.runs.unasked) < len(self.runs))
        self._functions.append(outcome.function)
        self._posterior, self._used = outcome.posterior, set(self.runs.values)
        return self._recorded("fit", outcome)
