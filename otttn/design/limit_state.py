"""Learning a model where an event begins, for the probability of that event."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy.special import ndtr, ndtri

from otttn.design.events import Event, Threshold, branches, complement, deciding, distances, thresholds
from otttn.design.exploration import MINOR_MODE, HiddenModes, at_rare_levels
from otttn.design.margins import MarginFit, margin_fit, resampled
from otttn.design.probability import FACTORS, Doubts, Estimate, Occurrences, Surrogate
from otttn.design.runs import CHOICE
from otttn.design.strategy import Plan, Setting, Strategy
from otttn.inference.continuation import limited
from otttn.inference.data import Data
from otttn.inference.probes import probes_of
from otttn.learning.combining import joined
from otttn.learning.records import Outcome, Record
from otttn.network.projection import projected

_POOL = 500
_SAMPLE = 2000
# With a probability of zero on the fit, modes are sought as far out as for this one.
_PRESUMED = 1e-5
# A result warns if more runs would rule out this share of the modes that could hide.
_UNEXPLORED = 0.3
# An output is not fitted again while it takes up less than this part of its share of the tolerance.
_SETTLED = 0.5


@dataclass(frozen=True, eq=False)
class _View:
    """What the fits to the `used` runs say. `rare` is the event, or its complement if that is less likely."""

    used: set[bytes]
    fits: list[MarginFit]
    surrogate: Surrogate
    rare: Event
    doubts: Doubts
    occurrences: Occurrences


@dataclass(frozen=True, eq=False)
class Conclusion:
    """`centre` is the mean point of the event, and `direction` that of its standard normal variables."""

    estimates: list[Estimate]
    outcome: Outcome
    centre: np.ndarray
    direction: np.ndarray
    is_explored: bool


class LimitState(Strategy):
    """`points_of` carries independent standard normal variables to the law; `sample_size` is for the last estimate."""

    def __init__(
        self,
        setting: Setting,
        event: Event,
        points_of: Callable[[np.ndarray], np.ndarray],
        tolerance: float,
        sample_size: int,
        report: Callable[[Estimate], None],
    ) -> None:
        super().__init__(setting)
        self._event, self._points_of, self._tolerance = event, points_of, tolerance
        self._sample_size, self._report = sample_size, report
        self._modes = HiddenModes(self.law, points_of, self.rng)
        self._foci = [self._spread(_POOL)] * (1 + max(leaf.output for leaf in thresholds(event)))
        self._view: _View | None = None
        self._estimates: list[Estimate] = []
        self._history: list[Record] = []

    def _spread(self, count: int, reach: float = 1.0) -> np.ndarray:
        """Wider than the law, so that in a few inputs some points lie where rare events do."""
        dimension, stretch = self.law.dimension, reach * np.sqrt(1 + 7 / self.law.dimension)

        def drawn(count: int, optimization: str | None) -> np.ndarray:
            levels = scipy.stats.qmc.LatinHypercube(dimension, optimization=optimization, seed=self.rng).random(count)
            return self._points_of(np.clip(ndtri(0.02 + 0.96 * levels) * stretch, -6, 6))

        if count < 1:
            return np.empty((0, dimension))
        points = drawn(count, "random-cd" if 2 < count < 60 else None)
        return self.failures.avoided(points, drawn(4 * count, None)) if self.runs.failed else points

    def _meets(self, event: Event) -> bool:
        """Whether any run lies in the event."""
        y = self.runs.sample()[1]
        scales = np.ptp(y, axis=0) + (np.ptp(y, axis=0) == 0)
        return bool(np.any(deciding(event, lambda leaf: leaf.margins(y[:, leaf.output], scales[leaf.output]))[0] < 0))

    def _still_serves(self, view: _View, own: list[Threshold], x: np.ndarray, y: np.ndarray) -> bool:
        """Whether an output's fit leaves next to nothing in doubt, and missed no new run by what could matter."""
        doubts, output = view.doubts, own[0].output
        fit, share = view.fits[output], _SETTLED * self._tolerance / len(view.fits)
        doubted = doubts.weights @ ((doubts.outputs == output) & (np.abs(doubts.scores) < 2))
        gaps = distances(own, y, fit.posterior.scale[0])
        allowed = np.minimum(3 * view.surrogate.deviations(output, x), gaps / 2) + 1e-8
        return bool(doubted < share * view.occurrences.probability and np.all(np.abs(fit.misses(x, y)) < allowed))

    def _fitted(self, keys: list[bytes]) -> _View:
        x, y = self.runs.sample(keys)
        earlier, fits = self._view, []
        is_new = np.array([earlier is not None and key not in earlier.used for key in keys])
        for output, focus in enumerate(self._foci):
            own = [leaf for leaf in thresholds(self._event) if leaf.output == output]
            values = y[:, output]
            if earlier and self._still_serves(earlier, own, x[is_new], values[is_new]):
                fits.append(earlier.fits[output])
                continue
            surprises = earlier.fits[output].surprises_after(x[is_new], values[is_new]) if earlier else np.empty(0)
            fits.append(margin_fit(x, values, own, self._opening, self.law, focus, surprises, self.rng))
        surrogate = Surrogate([fit.posterior for fit in fits], self._points_of, self.law.dimension, self.rng)
        is_likely = np.mean(surrogate.margins(self._event, self.law.draw(_SAMPLE)) < 0) > 0.5
        rare = complement(self._event) if is_likely else self._event
        doubts = surrogate.doubts(rare)
        doubts = replace(doubts, weights=doubts.weights * self.failures.success(doubts.x))
        for output in np.unique(doubts.outputs):
            nearness = doubts.weights * (np.exp(-np.abs(doubts.scores)) + 1e-12) + 1e-300
            focus = resampled(doubts.x, nearness * (doubts.outputs == output), 3 * _POOL, self.rng)
            # Where all candidates are guessing, the boldest would win. Those places get runs instead.
            self._foci[output] = focus[np.argsort(surrogate.deviations(output, focus))[: 2 * _POOL]]
        worst = max((fit.record for fit in fits), key=lambda record: record.error)
        self._history.append(replace(worst, complexity=sum(fit.record.complexity for fit in fits), runs=len(x)))
        return _View(set(keys), fits, surrogate, rare, doubts, surrogate.occurrences(rare, self._sample_size // 10))

    def _estimate(self, view: _View, runs: int) -> Estimate:
        weights, scores, found = view.doubts.weights, view.doubts.scores, view.occurrences
        estimate, rough, lost = found.probability, weights @ (scores < 0), 0.0
        if self.runs.failed and estimate > 0:
            sample = self._points_of(resampled(found.normals, found.weights, _SAMPLE, self.rng))
            lost = estimate * (1 - self.failures.success(sample).mean())
        surely = np.array([weights @ (scores < -factor) for factor in FACTORS]) / (rough or 1.0)
        lows = lost + surely * (estimate - lost)
        highs = np.array([weights @ (scores < factor) for factor in FACTORS]) - rough + estimate
        failing = self.failures.shares(np.array([0.975]))[0]
        # No run could meet an event that lies where the model fails, and the interval allows for that already.
        is_unseen = not self._meets(view.rare) and lost <= estimate / 2
        rare = Estimate(runs, estimate, found.variation, lows, highs, is_unseen, lost, failing)
        return rare if view.rare is self._event else rare.complement()

    def _update(self) -> _View:
        """A study that starts on earlier runs fits some of them first, to learn where to look and how well it does."""
        self._sample()
        keys = self.runs.successes()
        if self._view is None and len(keys) > 1.3 * self._opening:
            self._refit(keys[: int(0.8 * len(keys))], int(0.8 * len(keys)))
        return self._refit(keys, self.runs.settled)

    def _refit(self, keys: list[bytes], runs: int) -> _View:
        self._view = self._fitted(keys)
        self._estimates.append(self._estimate(self._view, runs))
        self._report(self._estimates[-1])
        return self._view

    def _unexplored(self, view: _View) -> tuple[np.ndarray, float]:
        """Points that must be run before the estimate is believed, and the share of hidden modes that they rule out.

        They lie in the branches that no run has met, at rare levels, and in far directions.
        """
        found, x = view.occurrences, self.runs.points(self.runs.table)
        probability, witnesses = found.probability or _PRESUMED, []
        for place, branch in enumerate(branches(view.rare)):
            weights = found.weights * (found.branches == place)
            if weights.sum() > MINOR_MODE * probability and not self._meets(branch) and not self.runs.pending:
                witnesses.append(self._points_of(resampled(found.normals, weights, 1, self.rng)))
        focus = self.rng.permutation(np.vstack(self._foci))
        levels = at_rare_levels(self.law, x, MINOR_MODE * probability, focus)
        far, share = self._modes.far_points(probability, x)
        points = self.runs.unknown(self.failures.viable(np.vstack([*witnesses, levels, far])))
        unvisited = self.failures.viable(at_rare_levels(self.law, x, MINOR_MODE * probability, focus, 1))
        return points, 1.0 if len(unvisited) else share * len(points) / max(len(far), 1)

    def _near_the_limit(self, view: _View, count: int) -> np.ndarray:
        """Each output gets runs in proportion to the doubt that it causes."""
        doubts, chosen = view.doubts, self.runs.points(key for key in self.runs.table if key not in view.used)
        # A heavy tail keeps the search alive where the metamodel may be wrong about its own error.
        weights = doubts.weights * (ndtr(-np.abs(doubts.scores)) + 0.01 / (1 + (doubts.scores / 2) ** 4)) + 1e-300
        shares, awaited = np.bincount(doubts.outputs, weights) / weights.sum(), len(chosen)
        sizes = np.bincount(np.searchsorted(np.cumsum(shares)[:-1], (np.arange(count) + self.rng.random()) / count))
        for output in np.flatnonzero(sizes).tolist():
            pool = np.unique(resampled(doubts.x, weights * (doubts.outputs == output), _POOL, self.rng), axis=0)
            posterior, precisions = view.fits[output].posterior, view.surrogate.deviations(output, pool) ** -2
            chosen = np.vstack([chosen, self._informative(posterior, pool, precisions, sizes[output], chosen)])
        return self.failures.viable(chosen[awaited:])

    def more(self, count: int) -> np.ndarray:
        """Up to half of the points explore, once the estimate has taken shape or the budget is running out."""
        view, points = self._view, self._spread(0)
        if view is None:
            return self._spread(count)
        if self._estimates[-1].width < 1 or len(self.runs) > min(2 * self._opening, self.budget / 2):
            points = self._unexplored(view)[0][: int(count / 2 + self.rng.random())]
        if view.occurrences.probability == 0:
            points = np.vstack([points, self._spread(count // 2 - len(points), 1.5)])
        if len(points) < count:
            points = self.runs.unknown(np.vstack([points, self._near_the_limit(view, count - len(points))]))
        spares = self._spread(10 * (count - len(points)))
        return self.runs.unknown(np.vstack([points, spares]))[:count]

    def _has_converged(self) -> bool:
        if len(self._estimates) < 2 or self.runs.settled < 1.3 * self._opening:
            return False
        earlier, last = self._estimates[-2:]
        scatter = 2 * np.hypot(earlier.scatter, last.scatter)
        steady = abs(last.probability - earlier.probability) <= (self._tolerance + scatter) * last.least
        return steady and last.width <= self._tolerance and earlier.width <= 3 * self._tolerance

    @property
    def _opening(self) -> int:
        return min(2 * self.law.dimension + 6, max(self.budget // 2, 2))

    def plan(self) -> Plan[None]:
        yield from self._added(self._spread(max(self._opening, self.batch_size or 0) - len(self.runs)))
        while len(self.runs.values) < max(self._opening / 2, 2):
            if self.runs.pending:
                yield from self._awaited(CHOICE)
            elif not (yield from self._added(self._spread(self._opening // 2))):
                break
        while self.remaining:
            view = self._update()
            size = self.batch_size or max(3, round(0.15 * len(self.runs)))
            points = self._unexplored(view)[0] if self._has_converged() else self.more(size)
            if not (yield from self._added(points)):
                if not self.runs.pending:
                    return
                yield from self._awaited()
        yield from self._awaited()

    def conclusion(self) -> Conclusion:
        """From all the runs so far, with a larger sample."""
        view = self._view if self._view and self._estimates[-1].runs == self.runs.settled else self._update()
        view = replace(view, occurrences=view.surrogate.precise_occurrences(view.rare, self._sample_size))
        estimates = [*self._estimates[:-1], self._estimate(view, self.runs.settled)]
        found = view.occurrences if view.rare is self._event else view.surrogate.occurrences(self._event, _SAMPLE)
        centre = direction = np.full(self.law.dimension, np.nan)
        if len(found.weights):
            centre, direction = (
                np.average(x, 0, found.weights) for x in (self._points_of(found.normals), found.normals)
            )
        probes, runs = probes_of(self.law, _SAMPLE, self.rng), Data(*self.runs.sample(), np.ones(len(self.runs.values)))
        errors = np.array([fit.error_at(probes, runs.column(output)) for output, fit in enumerate(view.fits)])
        # The joint network must stay as accurate as each fit is at its thresholds.
        finest = np.minimum(errors, [fit.record.error for fit in view.fits])
        parts = [projected(fit.posterior.mean, dict(enumerate(self.law.marginals))) for fit in view.fits]
        function = joined(parts, list(finest[:, None]), self.law.marginals)
        function = limited(function, self.law, errors.max())
        outcome = Outcome(function, errors, list(self._history), "automatic")
        return Conclusion(estimates, outcome, centre, direction, self._unexplored(view)[1] < _UNEXPLORED)
