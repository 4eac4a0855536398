"""One estimate of the error for candidates of every origin."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from otttn.bases.families import natural_coordinate
from otttn.bases.law import InputLaw
from otttn.bases.measure import Measure
from otttn.inference.data import Data
from otttn.learning.selection import rms
from otttn.network.function import TensorFunction
from otttn.network.gauge import input_spectra

_PROBES = 1500
_OPTIMISM = 0.13
_DEEPEST_LEVEL = 3e-5
_SPREAD = 1.7
_SPREAD_SHARE = 0.35


@dataclass(frozen=True, eq=False)
class Candidate:
    """A function with its values at the probes, its weighted leave-one-out residuals and its estimated error.

    `own` is that error before other candidates are heard, and `promise` its typical error, tails and
    overfitting aside. `spent` is the number of coefficients it chose, per run. A reference chose
    none, which makes its estimate reliable. `gap` is the part of the error that was measured, not estimated.
    """

    origin: str
    function: TensorFunction
    values: np.ndarray
    left_out: np.ndarray
    error: float
    own: float
    noise: float
    promise: float
    spent: float
    gap: float = 0.0

    @property
    def is_reference(self) -> bool:
        return self.spent == 0

    @property
    def merit(self) -> float:
        """Lower is better. A fit that is good but for a run or two in the tails is still worth improving."""
        return min(self.error, float(np.sqrt(self.error * 3 * self.promise)), 30 * self.promise) + 1e-300


@dataclass(frozen=True, eq=False)
class Evidence:
    """What a fit says of itself: weighted leave-one-out residuals, and posterior variances at the probes.

    `chosen` counts the coefficients that were picked on the runs and `tuned` the smooth parameters
    tuned on them; leave-one-out takes both as given. `checked` is an error from whole refits.
    `tied` counts the runs on a plateau that holds most of the sample: they say nothing of the rest.
    `gap` is the distance of a copy from the model that all this is about.
    """

    left_out: np.ndarray
    variances: np.ndarray
    noise: float
    chosen: float = 0.0
    tuned: float = 0.0
    checked: float = 0.0
    parent: Candidate | None = None
    tied: int = 0
    gap: float = 0.0

    @property
    def scale(self) -> float:
        return float(np.median(np.abs(self.left_out)) + np.sqrt(self.noise))


def tail_heavy_points(law: InputLaw, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Points with importance weights that often visit the tails and corners, where errors hide."""
    if not law.independent:
        return law.draw(count), np.ones(count)
    share, span = min(0.5, 1.2 / law.dimension), np.log(0.5 / _DEEPEST_LEVEL)
    depths = rng.uniform(_DEEPEST_LEVEL, 0.5, (count, law.dimension))
    pushed = rng.random(depths.shape) < share
    depths[pushed] = 0.5 * np.exp(-span * rng.random(np.count_nonzero(pushed)))
    # The rest are spread in all inputs at once, which reaches the far ends of oblique directions.
    spread, least = rng.random(count) < _SPREAD_SHARE, ndtr(ndtri(_DEEPEST_LEVEL) / _SPREAD)
    depths[spread] = ndtr(_SPREAD * ndtri(rng.uniform(least, 0.5, depths[spread].shape)))
    by_tails = np.sum(np.log(1 - share + share * 0.5 / (span * depths)), axis=1)
    by_spread = np.sum(ndtri(depths) ** 2 * (1 - _SPREAD**-2) / 2 - np.log(_SPREAD * (1 - 2 * least)), axis=1)
    weights = np.exp(-np.logaddexp(by_tails + np.log1p(-_SPREAD_SHARE), by_spread + np.log(_SPREAD_SHARE)))
    levels = np.where(rng.random(depths.shape) < 0.5, depths, 1 - depths)
    points = np.column_stack([marginal.quantile(column) for marginal, column in zip(law.marginals, levels.T)])
    return points, weights / weights.mean()


def remoteness(law: InputLaw, x: np.ndarray) -> np.ndarray:
    """1 in the bulk of the law, and about 8 for a point three deviations out on one input."""
    total = np.ones(len(x))
    for measure, column in zip(law.marginals, x.T):
        if not measure.is_discrete:
            coordinate = natural_coordinate(measure)
            low, middle, high = coordinate(measure.quantile(np.array([0.1587, 0.5, 0.8413])))
            scores = 2 * (coordinate(column) - middle) / (abs(high - low) or np.inf)
            total += 1.2 * np.clip(scores**2 - 3, 0, 20)
    return total


def _beyond_the_probes(measure: Measure) -> tuple[np.ndarray, np.ndarray]:
    x, weights = measure.rule()
    outside = np.minimum(np.cumsum(weights), np.cumsum(weights[::-1])[::-1]) < _DEEPEST_LEVEL
    return x[outside], weights[outside]


def _handicap(spent: float) -> float:
    return (1 - min(spent, 0.65)) ** -0.75


def _raised(error: float, square: float, most: float) -> float:
    return min(max(error, max(square, 0.0) ** 0.5), most)


class Judge:
    """Holds the probes: points that stand for the law, where candidates are compared without running the model.

    The runs are `designed` if they were chosen to reach into the tails, and otherwise taken as random.
    """

    def __init__(self, law: InputLaw, rng: np.random.Generator, designed: bool = False) -> None:
        self._designed, self._tails = designed, [_beyond_the_probes(measure) for measure in law.marginals]
        self._marginals = law.marginals
        points, self.weights = tail_heavy_points(law, _PROBES, rng)
        self.probes = Data(points, np.zeros((_PROBES, 1)), np.ones(_PROBES))
        self.validation: Data | None = None

    def with_validation(self, validation: Data | None) -> Judge:
        """The user's own runs of one output, if given, overrule everything else."""
        judge = copy.copy(self)
        judge.validation = validation
        return judge

    def mean(self, values: np.ndarray) -> float:
        return float(self.weights @ values) / len(values)

    def own_error(self, evidence: Evidence) -> float:
        count = len(evidence.left_out)
        seen = float(np.mean(evidence.left_out**2))
        # Under noise, leave-one-out is precise, and a fit must not win by merely thinking the noise smaller.
        believed = max(evidence.noise + self.mean(evidence.variances), min(seen, 3 * evidence.noise))
        error = np.sqrt((seen + believed) / 2)
        error *= _handicap(evidence.chosen / count) * (1 + evidence.tuned / count) ** 0.5
        # With only a handful of runs to spare, a good score is most often luck.
        spare = max(count - evidence.tied - evidence.chosen, 0)
        error = max(
            error,
            min(30 * error, 1.3 if evidence.chosen or evidence.tied * evidence.tuned else 1.0)
            * np.exp(-((spare / 6) ** 2)),
        )
        if evidence.tied and evidence.chosen and spare < 2 + evidence.tuned:
            # Zero at most runs and anything at a few is no feat, however exactly it is done.
            error = max(error, 1.3)
        return float(np.nan_to_num(max(error, evidence.checked), nan=np.inf))

    def reported(self, winner: Candidate) -> float:
        """The error to tell the user, which is more than the score of a network that won a long search.

        The more accurate such a network is, the more of its error lies past the outermost runs,
        unseen. The exponent is fitted on the benchmarks' validation set.
        """
        if winner.is_reference or self._designed or self.validation is not None or not 0 < winner.error < 1:
            return winner.error
        beyond_noise = max(1 - winner.noise / winner.error**2, 0.0)
        exponent = 1 - _OPTIMISM * beyond_noise * min(1.0, 0.3 + 3 * winner.spent)
        # That allowance takes the place of the score's handicap for freedom, rather than adding to it.
        replaced = beyond_noise * min(1.0, -np.log10(winner.error) / 4)
        gap = min(winner.gap, winner.error)
        return float(np.hypot((winner.error**2 - gap**2) ** (exponent / 2) / _handicap(winner.spent) ** replaced, gap))

    def score_for(self, tolerance: float) -> float:
        """A score that is sure to be reported within the tolerance."""
        return tolerance if self._designed else min(tolerance, 0.3) ** (1 / (1 - _OPTIMISM))

    def _level(self, index: int, x: float) -> float:
        nodes, weights = self._marginals[index].rule()
        return float(np.interp(x, nodes, np.cumsum(weights) - weights / 2))

    def _jump_variance(self, function: TensorFunction, index: int, place: float, runs: np.ndarray) -> float:
        """A jump is known only to lie between two runs, and a quarter of the probability between them is misplaced."""
        low, high = runs[runs < place].max(initial=-np.inf), runs[runs >= place].min(initial=np.inf)
        below, above = self.probes.x.copy(), self.probes.x.copy()
        below[:, index], above[:, index] = np.nextafter(place, -np.inf), place
        return (
            self.mean((function(above) - function(below))[:, 0] ** 2)
            * (self._level(index, high) - self._level(index, low))
            / 4
        )

    def _cusp_variance(self, function: TensorFunction, index: int, place: float, count: int) -> float:
        """No run shows the tip of a cusp, and the fit may miss a few percent of its depth."""
        measure = self._marginals[index]
        level = self._level(index, place)
        tip, beside = self.probes.x.copy(), self.probes.x.copy()
        tip[:, index] = place
        beside[:, index] = measure.quantile(level + np.copysign(1 / count, 0.5 - level))
        return self.mean((function(tip) - function(beside))[:, 0] ** 2) * 0.03**2 / count

    def _unseen_variance(self, function: TensorFunction) -> float:
        """What the function's variance gets from further out than any probe: moments and indices include it."""
        total = 0.0
        for basis, factor, (x, weights) in zip(function.bases, input_spectra(function.tensor), self._tails):
            total += weights @ np.sum((basis.values(x)[:, 1:] @ factor[1:]) ** 2, axis=1)
        return float(total)

    def judged(
        self,
        origin: str,
        function: TensorFunction,
        evidence: Evidence,
        jumps: Sequence[tuple[int, float, np.ndarray]],
        cusps: Sequence[tuple[int, float]],
        earlier: Sequence[Candidate],
    ) -> Candidate:
        values, count = function(self.probes.x)[:, 0], len(evidence.left_out)
        own = self.own_error(evidence)
        tips = min(sum(self._cusp_variance(function, *cusp, count) for cusp in cusps), (12 * own) ** 2)
        own = np.sqrt(own**2 + evidence.gap**2 + tips + sum(self._jump_variance(function, *jump) for jump in jumps))
        # Only an accurate fit can be believed about how the model behaves that far out.
        own = error = float(np.sqrt(own**2 + min(1.0, own / 0.1) ** 2 * self._unseen_variance(function)))
        references = [other for other in earlier if other.is_reference]
        if references and evidence.chosen:
            # Far from a kernel fit, a candidate cannot be close to the truth. One that claims to be very much
            # better than the kernel is believed, since the distance then only measures the kernel's own error.
            kernel = min(references, key=lambda other: other.error)
            distance = self.mean(np.minimum((values - kernel.values) ** 2, 100 * kernel.error**2))
            most = own * (1 + 5 * min(1.0, 2.5 * own / kernel.error) ** 2)
            error = _raised(own, distance - 1.3 * kernel.error**2, most)
        if evidence.parent is not None:
            # Nor can it be much better than a parent that it hardly differs from.
            moved = 1.5 * self.mean((values - evidence.parent.values) ** 2)
            inherited = evidence.parent.error * evidence.parent.own
            error = max(
                error, _raised(own, 0.85 * inherited - moved, 3 * own), _raised(own, 0.3 * inherited - moved, 10 * own)
            )
        if self.validation is not None:
            error = rms(self.validation.errors(function))
        promise = float(np.sqrt(evidence.noise + 0.1 * evidence.gap**2 + np.median(evidence.variances)))
        spent = evidence.chosen / count
        return Candidate(
            origin, function, values, evidence.left_out, error, own, evidence.noise, promise, spent, evidence.gap
        )
