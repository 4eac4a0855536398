"""Learning from a model, at points that the algorithm chooses."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import openturns as ot

from otttn.api.algorithm import MOST_CHEAPER, Algorithm
from otttn.api.arguments import as_choice, as_distribution, as_integer, as_positive, as_sample
from otttn.api.laws.checks import flat_outputs
from otttn.api.meshes import Layout, as_model
from otttn.api.result import TreeTensorResult
from otttn.api.running.caller import ModelCaller
from otttn.api.running.driver import failure_at
from otttn.api.running.introspection import is_differenced
from otttn.api.running.limits import MOST_CALLS
from otttn.api.running.simulator import Simulator
from otttn.api.study import Study
from otttn.api.supplements import Supplements
from otttn.design.accuracy import Accuracy, default_budget
from otttn.design.approximation import Fitting, Wishes
from otttn.design.digits import Digits
from otttn.design.fidelities import Fidelities
from otttn.design.strategy import Setting
from otttn.hopca.algorithm import DEFAULT_TOLERANCE, HopcaOptions
from otttn.inference.data import sloped_runs
from otttn.inference.preparation import is_flat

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
    model : ot.Function, ot.PointToFieldFunction or None
        The simulator, or None if Python cannot call it.
    distribution : ot.Distribution
        The law of the inputs.
    """

    def __init__(self, model: ot.Function | ot.PointToFieldFunction | None, distribution: ot.Distribution) -> None:
        distribution = as_distribution(distribution)
        ModelCaller.__init__(self, None if model is None else Simulator.of(as_model(model, distribution)), distribution)
        Algorithm.__init__(self, self._distribution.getDimension())
        self._ledger.layout = Layout.of(model)
        self._options = HopcaOptions()
        self._refinement, self._uses_gradient = True, False

    def setUseGradient(self, use: bool) -> None:
        """Call the model's own gradient after each run, and fit it too. Finite differences are refused."""
        if use and self._simulator and is_differenced(self._simulator.stages[0][1]):
            raise ValueError(
                "The model has no gradient of its own: OpenTURNS would take finite differences, and run it twice more "
                "for each input. Give it one, as in ot.PythonFunction(..., gradient=...)."
            )
        self._uses_gradient = bool(use)
        if self._simulator:
            self._simulator.has_gradient = self._uses_gradient

    def getUseGradient(self) -> bool:
        return self._uses_gradient

    def addLowFidelityModel(self, model: ot.Function | ot.PointToFieldFunction | None, cost: float) -> None:
        """A cheaper model of the same outputs, whose run costs that fraction of one of the budget's.

        It is None if the algorithm's own model is. ``ask`` then gives one more column, ``fidelity``, which ``tell``
        takes back: 0 for the algorithm's own model, 1 for the first that was added, and so on.
        """
        if as_positive(cost, "cost of a low-fidelity run") >= 1:
            raise ValueError(f"The cost of a low-fidelity run is a fraction of a fine one's, so under 1, not {cost}.")
        as_integer(len(self._ledger.runs.costs), "number of low-fidelity models", 1, MOST_CHEAPER)
        if (model is None) != (self._simulator is None):
            raise ValueError("A low-fidelity model must be None if the algorithm's own model is, and only then.")
        if self._simulator:
            if self._ledger.layout:
                self._ledger.layout.check(model, "low-fidelity model")
            cheaper = Simulator.of(as_model(model, self._distribution))
            if (count := len(cheaper.output_names)) != self._ledger.outputs:
                raise ValueError(
                    f"The low-fidelity model has {count} outputs, but the model has {self._ledger.outputs}."
                )
            self._simulator.cheaper.append(cheaper)
        self._ledger.add_level(float(cost))

    def getLowFidelitySample(self, fidelity: int = 1) -> tuple[ot.Sample, ot.Sample]:
        """The inputs and outputs of the runs of that model that have worked."""
        runs = self._runs()
        x, y = runs.of_level(as_integer(fidelity, "fidelity", 1, len(runs.costs) - 1)).sample()
        return as_sample(x, self._input_names), as_sample(y, self._ledger.output_names or ["y0"])

    def tell(self, inputSample: Any, outputSample: Any, gradients: Any = None) -> None:
        """Runs made elsewhere: any points in any order, with NaN for a failure. Named columns are matched by name.

        A point that a file has rounded is taken for the one that was asked, and a run told twice counts once.
        The outputs may be an ``ot.ProcessSample``, or the ``ot.Field`` of one point.
        ``gradients`` are as for ``TreeTensorAlgorithm.setGradients``; without names, in the order of these tables.
        """
        self._ledger.tell(inputSample, outputSample, gradients)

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
        return self._settings(), self._options, self._refinement, self._uses_gradient, self._ledger.runs.costs

    def _strategy(self, setting: Setting) -> Fitting:
        constraints = self._constraints(setting.law)
        constraints.check_sizes(len(self._ledger.output_names or "y"))
        method = "automatic" if self._is_searchable() else "alternating"
        has_cheaper, is_limited = len(setting.runs.costs) > 1, self._budget is not None
        self._check_supplements(self._uses_gradient or setting.runs.gradients() is not None, has_cheaper, method)
        if (self._uses_gradient or has_cheaper) and (not self._refinement or self._options != HopcaOptions()):
            raise ValueError("A pass of higher-order PCA cannot use gradients or low-fidelity models.")
        wishes = Wishes(constraints, method, self._options, self._refinement, is_limited, self._uses_gradient)
        kind = Fidelities if has_cheaper else Digits if any(constraints.digits) else Accuracy
        return kind(setting, wishes, lambda record: self._show(f"estimated error {record.error:.1e}"))

    def _missing_gradients(self, supplements: Supplements, count: int) -> list[str]:
        missing = count - sloped_runs(supplements.gradients)
        reason = (
            f"{missing} of {count} runs have no gradient: it was not told, or the model's raised or gave NaN. "
            "model.getGradient().gradient(point) shows what it does."
        )
        return [reason] * bool(self._uses_gradient and missing > count / 2)

    def _result_of(self, strategy: Fitting, reasons: Sequence[str]) -> TreeTensorResult:
        outcome, names = strategy.conclusion(), self._ledger.output_names or []
        fine, *others = (strategy.runs.of_level(level) for level in range(len(strategy.runs.costs)))
        (x, y), cheaper = fine.sample(), [each.sample() for each in others if len(each.values) > 1]
        supplements = Supplements(fine.gradients(), cheaper=cheaper)
        reasons = [*reasons, *self._missing_gradients(supplements, len(x))]
        reasons += [
            f"The model of fidelity {level} failed in {len(own.failed)} of {own.settled} runs, and so helps little "
            f"there. It first {failure_at(own, next(iter(own.failed)), self._input_names)}."
            for level, own in enumerate(others, 1)
            if own.failed
        ]
        # A field may well be fixed at its start or on its edge.
        flat = [] if self._ledger.layout and not is_flat(y).all() else flat_outputs(y, names)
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
            [*reasons, *self._failure_reasons(strategy, _WHERE_IT_FAILS), *flat],
            outcome.posterior and outcome.posterior.with_errors(outcome.errors),
            supplements,
            self._ledger.layout,
            left_out=outcome.left_out_at(x),
        )
        unset = self._budget is None and self._ranks is None
        return TreeTensorResult(study.with_warnings(self._tolerance or (DEFAULT_TOLERANCE if unset else None)))

    def getResult(self) -> TreeTensorResult:
        """From all the runs so far, whether ``run()`` made them or ``tell`` gave them."""
        return self._conclude()
