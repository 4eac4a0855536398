"""Failure probabilities from few runs of the model."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

import numpy as np
import openturns as ot

from otttn.api.algorithm import MOST_INPUTS
from otttn.api.arguments import AccuracyWarning, as_integer, as_level, as_positive, as_sample
from otttn.api.laws.marginals import law_of
from otttn.api.laws.scores import NormalScores
from otttn.api.pictures import graphs
from otttn.api.pictures.display import Summarised, Summary
from otttn.api.result import TreeTensorResult
from otttn.api.running.caller import ModelCaller
from otttn.api.study import Study
from otttn.design.accuracy import default_budget
from otttn.design.acquisition import design_weights
from otttn.design.limit_state import Estimate, LimitStateLearner, Threshold

MOST_RUNS = 3000
_SAMPLED_VALUES = {True: 3_000_000, False: 200_000}


def _parts_of(event: Any) -> tuple[ot.Function, ot.Distribution, Threshold]:
    if isinstance(event, ot.UnionEvent | ot.IntersectionEvent):
        event = event.asComposedEvent()
    try:
        compare, value, antecedent = event.getOperator(), event.getThreshold(), event.getAntecedent()
        model, distribution = event.getFunction(), antecedent.getDistribution()
    except (AttributeError, RuntimeError, TypeError) as error:
        raise TypeError(
            "The event must be an ot.ThresholdEvent on a function of ot.RandomVector(distribution), "
            f"or a union or intersection of such events, not this {type(event).__name__}."
        ) from error
    if compare(0.0, 1.0) == compare(1.0, 0.0) or not np.isfinite(value):
        raise ValueError("The event must be that the output is less, or greater, than a finite threshold.")
    return model, distribution, Threshold(value, 1.0 if compare(0.0, 1.0) else -1.0, compare(0.0, 0.0))


class TreeTensorReliabilityResult(Summarised):
    """A probability, its interval and the metamodel that it was estimated on."""

    def __init__(self, estimates: Sequence[Estimate], metamodel: TreeTensorResult, reasons: Sequence[str]) -> None:
        self._estimates, self._metamodel, self._warnings = estimates, metamodel, reasons

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_reliability, (list(map(astuple, self._estimates)), self._metamodel, list(self._warnings))

    def getProbabilityEstimate(self) -> float:
        return self._estimates[-1].probability

    def getConfidenceInterval(self, level: float = 0.95) -> ot.Interval:
        """It holds the metamodel's own uncertainty, as well as that of sampling it."""
        return ot.Interval(*self._estimates[-1].interval(as_level(level)))

    def getCoefficientOfVariation(self) -> float:
        """Of the sampling alone."""
        return self._estimates[-1].variation

    def getCallsNumber(self) -> int:
        return self._estimates[-1].runs

    def getMetaModelResult(self) -> TreeTensorResult:
        """It is accurate near the threshold. Its own error estimate tells how good it is elsewhere."""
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
        row = [f"{probability:.4g}", f"[{low:.4g}, {high:.4g}]", f"{runs:.0f}"]
        return Summary("Reliability", {}, ["probability", "95% interval", "runs"], [row], self._warnings)


def restore_reliability(
    rows: Sequence[Any], metamodel: TreeTensorResult, reasons: Sequence[str]
) -> TreeTensorReliabilityResult:
    """Pickles on users' disks call this by name, so it can never be moved or renamed."""
    return TreeTensorReliabilityResult([Estimate(*row) for row in rows], metamodel, reasons)


class TreeTensorReliabilityAlgorithm(ModelCaller):
    """Estimates an event's probability on a metamodel that it refines near the limit state.

    It stops when the interval is narrow enough or the budget is spent.

    Parameters
    ----------
    event : ot.ThresholdEvent
        A threshold on the simulator's output, or a union or intersection of such events.
    """

    def __init__(self, event: ot.RandomVector) -> None:
        model, distribution, self._threshold = _parts_of(event)
        super().__init__(model, distribution)
        as_integer(distribution.getDimension(), "number of inputs", 1, MOST_INPUTS)
        self._event, self._tolerance = event, 0.1
        self._batch_size: int | None = None
        self._result: TreeTensorReliabilityResult | None = None

    def getEvent(self) -> ot.RandomVector:
        return self._event

    def setMaximumCallsNumber(self, calls: int | None) -> None:
        """A hard limit on the runs: by default the larger of 300 and 40 per input."""
        super().setMaximumCallsNumber(calls and as_integer(calls, "maximum number of calls", 2, MOST_RUNS))

    def setTolerance(self, tolerance: float) -> None:
        """Stop once the metamodel's part of the 95% interval is within this fraction of the estimate (0.1)."""
        self._tolerance = as_positive(tolerance, "tolerance")

    def getTolerance(self) -> float:
        return self._tolerance

    def setBatchSize(self, size: int | None) -> None:
        """The runs added between two fits: by default 15% of those so far, and at least 3."""
        self._batch_size = None if size is None else as_integer(size, "batch size", 1, 400)

    def getBatchSize(self) -> int | None:
        return self._batch_size

    def _reasons(self, estimate: Estimate) -> list[str]:
        low, high = estimate.interval(0.95)
        if estimate.unseen:
            return [f"None of the {estimate.runs} runs met the event, so its probability may be up to {high:.2g}."]
        if estimate.width > self._tolerance + 2 * estimate.variation:
            return [
                f"The tolerance of {self._tolerance:.2g} was missed: after {estimate.runs} runs, "
                f"the probability may be anywhere from {low:.2g} to {high:.2g}."
            ]
        return []

    def run(self) -> None:
        dimension = self._distribution.getDimension()
        scores = NormalScores(self._distribution)
        with self._session(self._budget or min(default_budget(dimension, False), MOST_RUNS)) as (oracle, rng, bar):
            law = law_of(self._distribution, rng)
            size = max(_SAMPLED_VALUES[scores.is_normal] // max(dimension, 8), 10_000)
            learner = LimitStateLearner(oracle, law, scores.from_independent, self._threshold, size, rng)
            outcome = learner.run(
                self._tolerance,
                self._batch_size,
                lambda estimate: bar.set_postfix_str(f"probability {estimate.probability:.2e}"),
            )
        x, y = oracle.runs(dimension)
        runs = x, y, self._input_names, self._output_names, design_weights(x, law.draw(4000))
        study = Study(outcome.function, outcome.errors, outcome.history, self._distribution, *runs, {}, outcome.method)
        reasons = self._reasons(learner.estimates[-1])
        metamodel = TreeTensorResult(study.with_warnings(None))
        self._result = TreeTensorReliabilityResult(learner.estimates, metamodel, reasons)
        for reason in reasons:
            warnings.warn(reason, AccuracyWarning, stacklevel=2)

    def getResult(self) -> TreeTensorReliabilityResult:
        if self._result is None:
            raise RuntimeError("There is no result yet: call run() first.")
        return self._result
