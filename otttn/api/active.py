"""Learning from a model, at points that the algorithm chooses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import openturns as ot

from otttn.api.algorithm import Algorithm
from otttn.api.arguments import as_choice, as_distribution, as_model, as_positive
from otttn.api.laws.checks import flat_outputs
from otttn.api.result import TreeTensorResult
from otttn.api.running.caller import ModelCaller
from otttn.api.running.limits import MOST_CALLS
from otttn.api.running.simulator import Simulator
from otttn.api.study import Study
from otttn.design.accuracy import Accuracy, default_budget
from otttn.design.approximation import Approximation, Wishes
from otttn.design.digits import Digits
from otttn.design.strategy import Setting
from otttn.hopca.algorithm import DEFAULT_TOLERANCE, HopcaOptions

_WHERE_IT_FAILS = (
    "The error estimate is for where it works. Moments, indices and probabilities are over the whole distribution, "
    "and assume that the output goes on there as the metamodel does."
)


class HOPCAAlgorithm(Algorithm, ModelCaller):
    """Learns a tree tensor network by running the model where it chooses.

    Give it a tolerance, a budget of runs, or both. Either call ``run()``, or make the runs yourself with
    ``ask`` and ``tell``. No point is run twice, and runs that fail are recorded and steered clear of.

    Parameters
    ----------
    model : ot.Function or None
        The simulator, or None if Python cannot call it.
    distribution : ot.Distribution
        The law of the inputs.
    """

    def __init__(self, model: ot.Function | None, distribution: ot.Distribution) -> None:
        distribution = as_distribution(distribution)
        ModelCaller.__init__(self, None if model is None else Simulator.of(as_model(model, distribution)), distribution)
        Algorithm.__init__(self, self._distribution.getDimension())
        self._options = HopcaOptions()
        self._refinement = True

    def setSamplingFactor(self, factor: float | None) -> None:
        """The number of slices per rank at each node. By default it is 1 with fixed ranks, and otherwise adapted."""
        if factor is not None and as_positive(factor, "sampling factor") < 1:
            raise ValueError(f"The sampling factor must be at least 1, not {factor}.")
        self._options = replace(self._options, sampling_factor=factor)

    def getSamplingFactor(self) -> float | None:
        return self._options.sampling_factor

    def setProjection(self, projection: str) -> None:
        """``"interpolation"``, or ``"least-squares"``, which takes more runs and copes with noise."""
        choices = ("interpolation", "least-squares")
        self._options = replace(self._options, projection=as_choice(projection, "projection", choices))

    def getProjection(self) -> str:
        return self._options.projection

    def setRefinement(self, refine: bool) -> None:
        """False gives one pass of the published algorithm, with no joint fit and no runs spent on the error."""
        self._refinement = bool(refine)

    def getRefinement(self) -> bool:
        return self._refinement

    def _default_budget(self) -> int:
        """Prescribed ranks bound the runs of a pass by themselves."""
        if self._ranks is not None:
            return MOST_CALLS
        ambitious = self._tolerance is not None or self._is_tensorized() or not self._refinement
        return int(default_budget(self._dimension, ambitious) * (self._options.sampling_factor or 1))

    def _wishes(self) -> Any:
        return self._settings(), self._options, self._refinement

    def _strategy(self, setting: Setting) -> Approximation:
        constraints = self._constraints(setting.law)
        constraints.check_sizes(len(self._ledger.output_names or "y"))
        method = "automatic" if self._is_searchable() else "alternating"
        wishes = Wishes(constraints, method, self._options, self._refinement, self._budget is not None)
        kind = Digits if any(constraints.digits) else Accuracy
        return kind(setting, wishes, lambda record: self._show(f"estimated error {record.error:.1e}"))

    def _result_of(self, strategy: Approximation, reasons: Sequence[str]) -> TreeTensorResult:
        outcome, (x, y), names = strategy.conclusion(), strategy.runs.sample(), self._ledger.output_names or []
        study = Study(
            outcome.function,
            outcome.errors,
            list(outcome.history),
            self._distribution,
            x,
            y,
            self._input_names,
            names,
            strategy.weights(x),
            self._settings(),
            outcome.method,
            [*reasons, *self._failure_reasons(strategy, _WHERE_IT_FAILS), *flat_outputs(y, names)],
            outcome.posterior and outcome.posterior.with_errors(outcome.errors),
        )
        unset = self._budget is None and self._ranks is None
        return TreeTensorResult(study.with_warnings(self._tolerance or (DEFAULT_TOLERANCE if unset else None)))

    def getResult(self) -> TreeTensorResult:
        """From all the runs so far, whether ``run()`` made them or ``tell`` gave them."""
        return self._conclude()
