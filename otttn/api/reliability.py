"""Failure probabilities from few runs of the model."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np
import openturns as ot
from scipy.special import ndtri

from otttn.api.algorithm import MOST_INPUTS
from otttn.api.arguments import as_integer, as_level, as_positive, as_sample
from otttn.api.events import EventParts, parts_of, threshold_of
from otttn.api.laws.scores import NormalScores
from otttn.api.pictures import graphs
from otttn.api.pictures.display import Summarised, Summary
from otttn.api.result import TreeTensorResult
from otttn.api.running.caller import ModelCaller
from otttn.api.study import Study
from otttn.design.accuracy import default_budget
from otttn.design.events import thresholds
from otttn.design.limit_state import Conclusion, LimitState
from otttn.design.probability import Estimate
from otttn.design.strategy import Setting
from otttn.design.weights import design_weights

MOST_RUNS = 3000
MOST_THRESHOLDS = 200
_SAMPLED_VALUES = {True: 3_000_000, False: 200_000}
_WHERE_IT_FAILS = (
    "The estimate assumes that the outputs go on there as the metamodel does. "
    "The interval allows for the event on all of that share, or on none."
)


def _shown(probability: float, digits: int) -> str:
    """Near one, with as many digits of its complement."""
    return f"1 - {1 - probability:.{digits}g}" if 0.99 < probability < 1 else f"{probability:.{digits}g}"


@dataclass(frozen=True)
class _Details:
    """The event's mean point and importance factors, and the seconds in ``run()``."""

    centre: Sequence[float] = ()
    importances: Sequence[float] = ()
    seconds: float = 0.0


class TreeTensorReliabilityResult(Summarised):
    """A probability, its interval and its metamodel, with the getters of ``ot.ProbabilitySimulationResult``."""

    def __init__(
        self,
        estimates: Sequence[Estimate],
        metamodel: TreeTensorResult,
        reasons: Sequence[str],
        details: _Details,
        event: ot.RandomVector | None = None,
    ) -> None:
        self._estimates, self._metamodel, self._warnings = estimates, metamodel, reasons
        self._details, self._event = details, event

    def __reduce__(self) -> tuple[Any, ...]:
        rows = list(map(astuple, self._estimates))
        return restore_reliability, (rows, self._metamodel, list(self._warnings), astuple(self._details))

    def getProbabilityEstimate(self) -> float:
        return self._estimates[-1].probability

    def getConfidenceInterval(self, level: float = 0.95) -> ot.Interval:
        """It holds the metamodel's own uncertainty, that of sampling it, and the share where the model fails."""
        return ot.Interval(*self._estimates[-1].interval(as_level(level)))

    def getConfidenceLength(self, level: float = 0.95) -> float:
        """The length of that interval, which need not be centred on the estimate."""
        low, high = self._estimates[-1].interval(as_level(level))
        return high - low

    def getStandardDeviation(self) -> float:
        """That of a normal law whose 95% interval is as long."""
        return self.getConfidenceLength() / (2 * float(ndtri(0.975)))

    def getVarianceEstimate(self) -> float:
        return self.getStandardDeviation() ** 2

    def getCoefficientOfVariation(self) -> float:
        """The standard deviation over the estimate; as in OpenTURNS, -1 if the estimate is zero."""
        return self.getStandardDeviation() / self.getProbabilityEstimate() if self.getProbabilityEstimate() else -1.0

    def getSamplingCoefficientOfVariation(self) -> float:
        """The part that comes from sampling the metamodel."""
        return self._estimates[-1].variation

    def getProbabilityDistribution(self) -> ot.Distribution:
        """A normal law with that standard deviation."""
        mean, deviation = self.getProbabilityEstimate(), self.getStandardDeviation()
        return ot.Distribution(ot.Normal(mean, deviation) if deviation > 0 else ot.Dirac(mean))

    def getCallsNumber(self) -> int:
        """The runs that the estimate rests on, failed ones included."""
        return self._estimates[-1].runs

    def getOuterSampling(self) -> int:
        """The number of runs, which is this times the block size as in OpenTURNS."""
        return self.getCallsNumber()

    def getBlockSize(self) -> int:
        return 1

    def getTimeDuration(self) -> float:
        """The seconds spent in ``run()``."""
        return self._details.seconds

    def getEvent(self) -> ot.RandomVector:
        if self._event is None:
            raise RuntimeError("This result has no event: it was built from a threshold, or copied without its model.")
        return self._event

    def _by_input(self, values: Sequence[float]) -> ot.PointWithDescription:
        if not len(values) or np.isnan(values).any():
            raise RuntimeError("This result holds no point of the event.")
        point = ot.PointWithDescription(ot.Point(values))
        point.setDescription(self._metamodel.getInputSample().getDescription())
        return point

    def getMeanPointInEventDomain(self) -> ot.Point:
        """The mean of the inputs, given the event."""
        return self._by_input(self._details.centre)

    def getImportanceFactors(self) -> ot.PointWithDescription:
        """The squared direction cosines of the event's mean point, in independent standard normal variables."""
        return self._by_input(self._details.importances)

    def drawImportanceFactors(self) -> ot.Graph:
        values, names = np.array(self.getImportanceFactors()), self._metamodel.getInputSample().getDescription()
        return graphs.importances("Importance factors", list(names), {"factor": (values, values, values)})

    def getMetaModelResult(self) -> TreeTensorResult:
        """Of the outputs that the event reads. It is accurate near their thresholds, and may be poor elsewhere."""
        return self._metamodel

    def getHistory(self) -> ot.Sample:
        """One row per batch: the runs so far, the estimate and its 95% interval."""
        rows = [[each.runs, each.probability, *each.interval(0.95)] for each in self._estimates]
        return as_sample(np.array(rows), ["runs", "probability", "lower bound", "upper bound"])

    def getWarnings(self) -> list[str]:
        return list(self._warnings)

    def draw(self) -> ot.Graph:
        """The estimate and its interval against the runs."""
        return graphs.convergence(np.array(self.getHistory()))

    def _summary(self) -> Summary:
        runs, probability, low, high = self.getHistory()[-1]
        row = [_shown(probability, 4), f"[{_shown(low, 4)}, {_shown(high, 4)}]", f"{runs:.0f}"]
        return Summary("Reliability", {}, ["probability", "95% interval", "runs"], [row], self._warnings)


def restore_reliability(
    rows: Sequence[Any], metamodel: TreeTensorResult, reasons: Sequence[str], details: Sequence[Any] = ()
) -> TreeTensorReliabilityResult:
    """Pickles on users' disks call this by name, so it can never be moved or renamed."""
    return TreeTensorReliabilityResult([Estimate(*row) for row in rows], metamodel, reasons, _Details(*details))


class TreeTensorReliabilityAlgorithm(ModelCaller):
    """Estimates an event's probability on a metamodel that it refines near the limit state.

    It stops when the interval is narrow enough and it has looked where another mode could hide, or when the
    budget is spent. Either call ``run()``, or make the runs yourself with ``ask`` and ``tell``.

    Parameters
    ----------
    event : ot.RandomVector
        A threshold, an interval or a level set on the simulator's outputs, or any unions and intersections of those.
    """

    def __init__(self, event: ot.RandomVector) -> None:
        self._begin(parts_of(event), event)

    @staticmethod
    def BuildFromThreshold(
        distribution: ot.Distribution, operator: ot.ComparisonOperator, threshold: float
    ) -> TreeTensorReliabilityAlgorithm:
        """For a simulator of one output that Python cannot call: use ``ask`` and ``tell``."""
        algorithm = TreeTensorReliabilityAlgorithm.__new__(TreeTensorReliabilityAlgorithm)
        algorithm._begin(EventParts(None, distribution, threshold_of(operator, threshold)), None)
        algorithm._ledger.outputs = 1
        return algorithm

    def _begin(self, parts: EventParts, event: ot.RandomVector | None) -> None:
        super().__init__(parts.simulator, parts.distribution, parts.read, parts.quantity)
        as_integer(self._distribution.getDimension(), "number of inputs", 1, MOST_INPUTS)
        as_integer(len(thresholds(parts.event)), "number of thresholds in the event", 1, MOST_THRESHOLDS)
        self._parts, self._event, self._tolerance = parts, event, 0.1

    def getEvent(self) -> ot.RandomVector | None:
        return self._event

    def setMaximumCallsNumber(self, calls: int | None) -> None:
        """A hard limit on all runs, told and failed ones included: by default the larger of 300 and 40 per input."""
        super().setMaximumCallsNumber(calls and as_integer(calls, "maximum number of calls", 2, MOST_RUNS))

    def setTolerance(self, tolerance: float) -> None:
        """Stop once the metamodel's part of the 95% interval is within this fraction of the estimate (0.1)."""
        self._tolerance = as_positive(tolerance, "tolerance")

    def getTolerance(self) -> float:
        return self._tolerance

    def _default_budget(self) -> int:
        return min(default_budget(self._distribution.getDimension(), False), MOST_RUNS)

    def _wishes(self) -> Any:
        return self._tolerance

    def _strategy(self, setting: Setting) -> LimitState:
        as_integer(len(setting.runs), "number of runs in a reliability study", 0, MOST_RUNS)
        scores = NormalScores(self._distribution)
        size = max(_SAMPLED_VALUES[scores.is_normal] // max(scores.dimension, 8), 10_000)

        def report(estimate: Estimate) -> None:
            self._show(f"probability {_shown(estimate.probability, 3)}")

        return LimitState(
            replace(setting, budget=min(setting.budget, MOST_RUNS)),
            self._parts.event,
            scores.from_independent,
            self._tolerance,
            size,
            report,
        )

    def _doubts(self, conclusion: Conclusion) -> list[str]:
        estimate = conclusion.estimates[-1]
        low, high = (_shown(bound, 2) for bound in estimate.interval(0.95))
        if estimate.unseen and estimate.probability < 0.5:
            return [f"None of the {estimate.runs} runs met the event, so its probability may be up to {high}."]
        if estimate.unseen:
            return [f"All of the {estimate.runs} runs met the event, but its probability may be as low as {low}."]
        if estimate.width > self._tolerance + 2 * estimate.scatter:
            return [
                f"The tolerance of {self._tolerance:.2g} was missed: after {estimate.runs} runs, "
                f"the probability may be anywhere from {low} to {high}."
            ]
        unexplored = (
            f"The {estimate.runs} runs leave out far directions or rare levels where another failure mode could hide. "
            "The probability may be higher than the interval says, and more runs would go there."
        )
        return [unexplored] * (not conclusion.is_explored)

    def _result_of(self, strategy: LimitState, reasons: Sequence[str]) -> TreeTensorReliabilityResult:
        conclusion, (x, y) = strategy.conclusion(), strategy.runs.sample()
        outcome, names = conclusion.outcome, self._parts.names or self._ledger.output_names or []
        runs = x, y, self._input_names, names, design_weights(x, strategy.law.draw(4000))
        reasons = [*reasons, *self._failure_reasons(strategy, _WHERE_IT_FAILS)]
        study = Study(
            outcome.function, outcome.errors, outcome.history, self._distribution, *runs, {}, outcome.method, reasons
        )
        squares = conclusion.direction**2
        details = _Details(conclusion.centre.tolist(), (squares / squares.sum()).tolist(), self._seconds)
        metamodel, reasons = TreeTensorResult(study.with_warnings(None)), reasons + self._doubts(conclusion)
        return TreeTensorReliabilityResult(conclusion.estimates, metamodel, reasons, details, self._event)

    def getResult(self) -> TreeTensorReliabilityResult:
        """From all the runs so far, whether ``run()`` made them or ``tell`` gave them."""
        return self._conclude()
