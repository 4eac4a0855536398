"""Learning a model where it crosses a threshold, for the probability that it does."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy.special import ndtr, ndtri

from otttn.analysis.rare import Population, subset_simulation
from otttn.bases.basis import orthonormalised, weighted_values
from otttn.bases.law import InputLaw
from otttn.bases.measure import Measure
from otttn.design.acquisition import informative_points
from otttn.design.oracle import Oracle
from otttn.inference.conditioning import posterior_of
from otttn.inference.continuation import limited
from otttn.inference.covariances import StationaryCovariance
from otttn.inference.data import Data, rms
from otttn.inference.posterior import Posterior
from otttn.inference.preparation import Units, prepared
from otttn.inference.process import Process, fit_process
from otttn.learning.automatic import Learner
from otttn.learning.fitting import in_user_units
from otttn.learning.records import Outcome, Record, ignore
from otttn.linear.factorisations import one_blas_thread
from otttn.network.constraints import Constraints
from otttn.network.function import TensorFunction

_POOL = 500
_LEVEL_SIZE = 4000
_FACTORS = np.linspace(0, 6, 61)


@dataclass(frozen=True)
class Threshold:
    """The event is that `sign` times the output's excess over `value` is negative, or zero too if it is `closed`."""

    value: float
    sign: float
    closed: bool

    def margins(self, y: np.ndarray, scale: float) -> np.ndarray:
        """Negative on the event. An output that can equal the threshold must not have rounding decide."""
        return self.sign * (y[:, 0] - self.value) / scale + (-1e-9 if self.closed else 1e-9)


@dataclass(frozen=True, eq=False)
class Estimate:
    """`lows` and `highs` are the probabilities with the metamodel off by more and more of its deviations.

    `variation` is the sampling's coefficient of variation. With no event among the runs, `unseen` is set.
    """

    runs: int
    probability: float
    variation: float
    lows: np.ndarray
    highs: np.ndarray
    unseen: bool

    def interval(self, level: float) -> tuple[float, float]:
        factor, estimate = float(ndtri((1 + level) / 2)), self.probability
        sampling = factor * self.variation * estimate
        low = estimate - np.hypot(estimate - np.interp(factor, _FACTORS, self.lows), sampling)
        high = estimate + np.hypot(np.interp(factor, _FACTORS, self.highs) - estimate, sampling)
        if self.unseen:
            # Nothing then vouches for the metamodel, and only the count of runs is evidence.
            low, high = 0.0, max(high, 1 - (1 - level) ** (1 / self.runs))
        return max(float(low), 0.0), min(float(high), 1.0)

    @property
    def width(self) -> float:
        """How far the 95% interval reaches from the estimate, relative to it or to its complement."""
        low, high = self.interval(0.95)
        least = min(self.probability, 1 - self.probability)
        return max(self.probability - low, high - self.probability) / least if least > 0 else np.inf


def _tilted(measure: Measure, sample: np.ndarray) -> Measure:
    """Half the law, and half a normal law in its scores that is as far out and as wide as the sample."""
    nodes, weights = measure.rule()
    table = ndtri(np.clip(np.cumsum(weights) - weights / 2, 1e-15, 1 - 1e-15))
    centre, width = np.mean(scores := np.interp(sample, nodes, table)), max(np.std(scores), 0.7)

    def ratio(x: np.ndarray) -> np.ndarray:
        scores = np.interp(x, nodes, table)
        return 1 + np.exp(np.minimum(scores**2 / 2 - ((scores - centre) / width) ** 2 / 2, 25)) / width

    return measure.reweighted(ratio)


def _under(law: InputLaw, function: TensorFunction) -> TensorFunction:
    """The same function, in bases that are orthonormal under the law."""
    bases = [orthonormalised(measure, basis, 1e-11) for measure, basis in zip(law.marginals, function.bases)]
    tables = [weighted_values(measure, pair) for measure, *pair in zip(law.marginals, bases, function.bases)]
    maps = {index: np.linalg.lstsq(new, old, rcond=None)[0] for index, (new, old) in enumerate(tables)}
    return replace(function, tensor=function.tensor.map_inputs(maps), bases=bases)


@dataclass(frozen=True, eq=False)
class _Surrogate:
    """Margins and their deviations are in units of the posterior's scale. `process` is the yardstick of surprises."""

    posterior: Posterior
    threshold: Threshold
    process: Process

    @property
    def scale(self) -> float:
        return float(self.posterior.scale[0])

    def margins(self, x: np.ndarray) -> np.ndarray:
        return self.threshold.margins(self.posterior.mean(x), self.scale)

    def deviations(self, x: np.ndarray) -> np.ndarray:
        return np.sqrt(self.posterior.variances(x)[:, 0] + self.posterior.noise) + 1e-11


def _yardsticks(process: Process, x: np.ndarray) -> np.ndarray:
    """The process's own deviations, which unlike the posterior's do not swing with each network's claims."""
    return np.sqrt(process.given.amplitude * (process.variances(x) + process.nugget + 1e-13))


class LimitStateLearner:
    """`points_of` carries independent standard normal variables to the law; `sample_size` is for the last estimate."""

    def __init__(
        self,
        oracle: Oracle,
        law: InputLaw,
        points_of: Callable[[np.ndarray], np.ndarray],
        threshold: Threshold,
        sample_size: int,
        rng: np.random.Generator,
    ) -> None:
        self._oracle, self._law, self._points_of, self._threshold = oracle, law, points_of, threshold
        self._sample_size, self._rng = sample_size, rng
        self._surprises: list[np.ndarray] = []
        self.estimates: list[Estimate] = []
        self.history: list[Record] = []

    def _spread(self, count: int, reach: float = 1.0) -> np.ndarray:
        """Wider than the law, so that in a few inputs some points lie where rare events do."""
        levels = scipy.stats.qmc.LatinHypercube(
            self._law.dimension, optimization="random-cd" if count < 60 else None, seed=self._rng
        )
        stretch = reach * np.sqrt(1 + 7 / self._law.dimension)
        return self._points_of(np.clip(ndtri(0.02 + 0.96 * levels.random(count)) * stretch, -6, 6))

    def _add(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The runs that were new."""
        before = self._oracle.count
        self._oracle(self._oracle.affordable(points))
        x, y = self._oracle.runs(self._law.dimension)
        return x[before:], y[before:]

    def _fitted(self, focus: np.ndarray) -> _Surrogate:
        """Judged at the focus, with bases and truncations for a law that has much of its mass there."""
        x, y = self._oracle.runs(self._law.dimension)
        units = Units.of(y)
        distances = np.abs(self._threshold.margins(y, units.scale[0]))
        # Runs far from the threshold need only be got roughly right, which frees the fit where it matters.
        weights = 1 / (1 + (distances / max(2 * np.median(distances), 0.15)) ** 2)
        runs = prepared(Data(x, y, weights), self._law, units)
        probes = np.vstack([focus, self._resampled(x, weights, len(focus) // 2)])
        law = InputLaw(
            [_tilted(measure, column) for measure, column in zip(self._law.marginals, probes.T)],
            lambda count: probes[self._rng.integers(len(probes), size=count)],
            independent=False,
        )
        constraints = Constraints([None] * law.dimension, tolerance=1e-6)
        outcome = Learner(law, constraints, self._rng, ignore).fit(runs.data, effort=0.2)
        plain = StationaryCovariance.of(law.marginals)
        oblique = plain.with_directions(outcome.function.gradient(x)[..., 0] * [each.spread for each in law.marginals])
        processes = [fit_process(covariance, runs.data) for covariance in (plain, oblique) if covariance]
        process = min(processes, key=lambda own: rms(own.left_out * own.data.roots) * (1 + 3 * own.tuned / len(x)))
        error, yardstick = outcome.errors[0], rms(_yardsticks(process, law.draw(500)))
        if self._surprises:
            # Each new run near the threshold was a fair test of the fit before it.
            recent = np.concatenate(self._surprises[::-1])[: max(len(self._surprises[-1]), 8)]
            error = np.sqrt((np.sum((yardstick * recent) ** 2) + error**2) / max(len(recent) - 3, 1))
        function = in_user_units(outcome.function, runs)
        posterior = posterior_of(function, runs, law, np.array([error]), self._rng, True, process)
        training = rms((y - function(x)) / units.scale)
        self.history.append(Record("fit", function.tensor.storage, training, outcome.errors[0], len(x)))
        return _Surrogate(posterior, self._threshold, process)

    def _simulated(self, function: Callable[[np.ndarray], np.ndarray], size: int) -> Population:
        def on_normals(normals: np.ndarray) -> np.ndarray:
            return function(self._points_of(normals))

        return subset_simulation(on_normals, self._law.dimension, 0.0, size, self._rng)

    def _doubtful(self, surrogate: _Surrogate) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Weighted points of the law, dense wherever the event may happen, and their margins in deviations."""
        size = min(_LEVEL_SIZE, self._sample_size)
        populations = [
            self._simulated(surrogate.margins, size),
            self._simulated(lambda x: surrogate.margins(x) - 3 * surrogate.deviations(x), size),
        ]
        x = self._points_of(np.vstack([population.points for population in populations]))
        weights = np.concatenate([population.weights for population in populations]) / len(populations)
        return x, weights, surrogate.margins(x) / surrogate.deviations(x)

    def _estimate(self, surrogate: _Surrogate, weights: np.ndarray, scores: np.ndarray, size: int) -> Estimate:
        population = self._simulated(surrogate.margins, size)
        estimate, rough = min(population.probability(), 1.0), weights @ (scores < 0)
        lows = np.array([weights @ (scores < -factor) for factor in _FACTORS]) * estimate / (rough or 1.0)
        highs = np.array([weights @ (scores < factor) for factor in _FACTORS]) - rough + estimate
        margins = self._threshold.margins(self._oracle.runs(self._law.dimension)[1], surrogate.scale)
        return Estimate(self._oracle.count, estimate, population.variation, lows, highs, bool(np.all(margins >= 0)))

    def _resampled(self, x: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
        return x[self._rng.choice(len(x), count, p=weights / weights.sum())]

    def _has_converged(self, tolerance: float) -> bool:
        if len(self.estimates) < 3:
            return False
        earlier, last = self.estimates[-2:]
        scatter = 2 * np.hypot(earlier.variation, last.variation)
        steady = abs(last.probability - earlier.probability) <= (tolerance + scatter) * last.probability
        return steady and replace(last, variation=0.0).width <= tolerance and earlier.width <= 3 * tolerance + scatter

    def run(self, tolerance: float, batch: int | None, report: Callable[[Estimate], None]) -> Outcome:
        oracle, dimension = self._oracle, self._law.dimension
        self._add(self._spread(min(max(2 * dimension + 6, batch or 0), max(oracle.budget // 2, 2))))
        focus = self._spread(_POOL)
        while True:
            with one_blas_thread():
                surrogate = self._fitted(focus)
                x, weights, scores = self._doubtful(surrogate)
                self.estimates.append(self._estimate(surrogate, weights, scores, self._sample_size // 10))
                report(self.estimates[-1])
                if oracle.remaining == 0 or self._has_converged(tolerance):
                    break
                # A heavy tail keeps the search alive where the metamodel may be wrong about its own error.
                doubts = weights * (ndtr(-np.abs(scores)) + 0.01 / (1 + (scores / 2) ** 4)) + 1e-300
                pool = np.unique(self._resampled(x, doubts, _POOL), axis=0)
                count = min(batch or max(3, round(0.15 * oracle.count)), oracle.remaining)
                wide = count // 2 if self.estimates[-1].probability == 0 else 0
                chosen = informative_points(surrogate.posterior, pool, surrogate.deviations(pool) ** -2, count - wide)
                focus = self._resampled(x, weights * (np.exp(-np.abs(scores)) + 1e-12), 3 * _POOL)
                # Where all candidates are guessing, the boldest would win. Those places get runs instead.
                focus = focus[np.argsort(surrogate.deviations(focus))[: 2 * _POOL]]
            new, y = self._add(np.vstack([chosen, self._spread(max(wide, 1), 1.5)[:wide]]))
            if not len(new):
                new, y = self._add(self._spread(10 * count)[: oracle.remaining])
            if not len(new):
                break
            errors = self._threshold.margins(y, surrogate.scale) - surrogate.margins(new)
            self._surprises.append(errors / _yardsticks(surrogate.process, new))
        self.estimates[-1] = self._estimate(surrogate, weights, scores, self._sample_size)
        return self._whole_outcome(surrogate)

    def _whole_outcome(self, surrogate: _Surrogate) -> Outcome:
        """With its error under the whole law, where the fit may be far worse than at the threshold."""
        x, last = self._law.draw(2000), self.history[-1]
        error = max(last.error, np.hypot(rms(surrogate.deviations(x)), last.training_error))
        errors = np.array([error / (np.hypot(np.std(surrogate.margins(x)), error) or 1.0)])
        function = limited(_under(self._law, surrogate.posterior.mean), self._law, errors[0])
        return Outcome(function, errors, self.history, "automatic")
