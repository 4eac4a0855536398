"""One score of the error for candidates of every origin. It depends only on what it is given."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from otttn.inference import tuning
from otttn.inference.data import rms
from otttn.inference.evidence import Evidence, beyond_luck, informative_runs
from otttn.learning.combining import trimmed
from otttn.learning.menus import Shape
from otttn.learning.problem import Problem
from otttn.linear.precision import ROUNDING, TINY
from otttn.network.function import TensorFunction
from otttn.network.gauge import input_spectra
from otttn.network.tensor import Tensor


@dataclass(frozen=True, eq=False)
class Candidate:
    """A function with its values at the probes. `own` is its error by its own evidence, and `error` once challenged."""

    origin: str
    function: TensorFunction
    values: np.ndarray
    evidence: Evidence
    own: float
    error: float

    @property
    def is_reference(self) -> bool:
        """It chose no coefficient on the runs, which makes its score reliable."""
        return not self.evidence.chosen

    @property
    def promise(self) -> float:
        """Its typical error, tails and overfitting aside."""
        own = self.evidence
        return float(np.sqrt(own.noise + (tuning.MINOR * own.gap) ** 2 + np.median(own.variances)))

    @property
    def merit(self) -> float:
        """Lower is better. A fit that is good but for a run or two in the tails is still worth improving."""
        promise = self.promise
        return min(self.error, (self.error * promise / tuning.MINOR) ** 0.5, tuning.FAR_BEHIND * promise) + TINY


@dataclass(frozen=True)
class Standings:
    """The best candidate so far, and the best of the references."""

    best: Candidate
    reference: Candidate

    @staticmethod
    def of(candidates: Sequence[Candidate]) -> Standings:
        ranked = sorted(candidates, key=lambda candidate: candidate.error)
        return Standings(ranked[0], next(candidate for candidate in ranked if candidate.is_reference))


def score(problem: Problem, evidence: Evidence) -> float:
    """Leave-one-out joined with the posterior variance under the law, and raised for the freedom spent."""
    seen = float(np.mean(evidence.left_out**2))
    # Under noise, leave-one-out is precise, and a fit must not win by merely thinking the noise smaller.
    believed = max(evidence.noise + problem.probes.mean(evidence.variances), min(seen, evidence.noise / tuning.MINOR))
    informative = informative_runs(problem.y)
    chosen = min(evidence.chosen, tuning.FULLEST * informative)
    spare = informative**2 / (informative + evidence.tuned) - evidence.chosen
    error = beyond_luck(float(np.sqrt((seen + believed) / 2)), spare * problem.data.size / len(problem.data))
    error *= (1 - chosen / informative) ** -tuning.HANDICAP
    return float(np.nan_to_num(max(error, evidence.checked), nan=np.inf))


def _step_variance(problem: Problem, function: TensorFunction, index: int, here: float, there: float) -> float:
    """The mean square change as one input goes from one value to another."""
    first, second = problem.probes.x.copy(), problem.probes.x.copy()
    first[:, index], second[:, index] = here, there
    return problem.distance(function(first)[:, 0], function(second)[:, 0])


def _knot_variance(problem: Problem, function: TensorFunction, shapes: Sequence[Shape], error: float) -> float:
    """A jump is known only to lie between two runs, and no run shows the tip of a cusp."""
    jumps, tips, count = 0.0, 0.0, len(problem.data)
    for index, (shape, measure, runs) in enumerate(zip(shapes, problem.law.marginals, problem.data.x.T)):
        for place in [place for place, order in shape.knots if order == 0]:
            low, high = runs[runs < place].max(initial=-np.inf), runs[runs >= place].min(initial=np.inf)
            height = _step_variance(problem, function, index, np.nextafter(place, -np.inf), place)
            jumps += height * float(measure.level(high) - measure.level(low)) / 2**2
        for place in shape.cusps:
            level = measure.level(place)
            beside = float(measure.quantile(level + np.copysign(1 / count, 0.5 - level)))
            tips += _step_variance(problem, function, index, place, beside) * tuning.CUSP_MISS**2 / count
    return jumps + min(tips, (error / tuning.NEGLIGIBLE) ** 2)


def _far_variance(problem: Problem, function: TensorFunction) -> float:
    """What the function's variance gets from further out than any probe: moments and indices include it."""
    total, spectra = 0.0, cache(lambda: input_spectra(function.tensor))
    for index, (basis, measure) in enumerate(zip(function.bases, problem.law.marginals)):
        x, weights = measure.rule()
        far = np.minimum(np.cumsum(weights), np.cumsum(weights[::-1])[::-1]) < tuning.DEEPEST_LEVEL
        if far.any() and basis.size > 1:
            total += weights[far] @ np.sum((basis.values(x[far])[:, 1:] @ spectra()[index][1:]) ** 2, axis=1)
    return float(total)


def candidate_of(
    problem: Problem,
    origin: str,
    tensor: Tensor,
    shapes: Sequence[Shape],
    offset: float,
    evidence: Evidence,
    original: np.ndarray | None = None,
) -> Candidate:
    """If the network is a copy of a model with the `original` values at the probes, the gap adds to its error."""
    negligible = tuning.NEGLIGIBLE**2 * evidence.scale / np.sqrt(problem.data.size) + tuning.NEGLIGIBLE * ROUNDING
    function = TensorFunction.of(
        trimmed(tensor, negligible, problem.constraints.adapted), problem.bases(shapes), offset
    )
    values = function(problem.probes.x)[:, 0]
    if original is not None:
        evidence = replace(evidence, gap=problem.distance(values, original) ** 0.5)
    own = score(problem, evidence)
    own = np.sqrt(own**2 + evidence.gap**2 + _knot_variance(problem, function, shapes, own))
    # Only an accurate fit can be believed about how the model behaves that far out.
    own = float(np.sqrt(own**2 + min(1.0, own / tuning.NEGLIGIBLE) ** 2 * _far_variance(problem, function)))
    error = own if problem.validation is None else rms(problem.validation.errors(function))
    return Candidate(origin, function, values, evidence, own, error)


def challenged(problem: Problem, candidate: Candidate, reference: Candidate, parent: Candidate | None) -> Candidate:
    """Far from a reference, a candidate cannot be close to the truth; nor can it much beat a parent it resembles."""
    if candidate.is_reference or problem.validation is not None:
        return candidate
    own, distance = candidate.own, problem.distance(candidate.values, reference.values)
    # One that claims to be very much better is believed, since the distance then only measures the reference's error.
    most = own * (1 + min(tuning.DOUBT, (tuning.DOUBT * own / (reference.error + TINY)) ** 2))
    square = min(distance - tuning.MINOR * reference.error**2, most**2)
    if parent is not None:
        moved = tuning.MARGIN * problem.distance(candidate.values, parent.values)
        for share, limit in ((tuning.PROGRESS, tuning.MINOR), (tuning.MINOR, tuning.NEGLIGIBLE)):
            square = max(square, min(share * parent.error * parent.own - moved, (own / limit) ** 2))
    return replace(candidate, error=float(np.sqrt(max(own**2, square))))
