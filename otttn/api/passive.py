"""Learning from a sample."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import openturns as ot

from otttn.api.algorithm import MOST_CHEAPER, MOST_INPUTS, Algorithm, input_names
from otttn.api.arguments import (
    AccuracyWarning,
    as_choice,
    as_distribution,
    as_integer,
    as_sample,
    as_table,
    column_names,
    default_names,
    draw_seed,
)
from otttn.api.categories import cells_of, coded, codes_of
from otttn.api.labels import in_fitted_order, in_row_order, row_labels
from otttn.api.laws.checks import check_support, flat_outputs, mismatches
from otttn.api.laws.empirical import empirical_distribution
from otttn.api.laws.marginals import law_of
from otttn.api.meshes import Layout, Modes, as_model
from otttn.api.pictures.display import listed, progress_bar
from otttn.api.result import TreeTensorResult
from otttn.api.running.driver import outputs_at
from otttn.api.study import Study
from otttn.api.supplements import Supplements, as_gradients, as_variances, naming_discords
from otttn.bases.law import InputLaw
from otttn.inference.data import Data
from otttn.inference.outliers import outliers
from otttn.inference.preparation import is_flat
from otttn.inference.robust import bad_runs
from otttn.learning.alternating.algorithm import LearningOptions
from otttn.learning.alternating.sweeps import REGULARISATIONS
from otttn.learning.fitting import fit, fit_chances
from otttn.learning.records import Record
from otttn.linear.factorisations import one_blas_thread

MOST_VALUES = 50_000_000
_MOST_BAD = 0.3


def _paired_tables(inputs: Any, outputs: Any, kind: str = "") -> tuple[np.ndarray, np.ndarray]:
    """The inputs may still hold labels."""
    x, y = cells_of(inputs, f"{kind}input sample"), as_table(outputs, f"{kind}output sample")
    x = x.reshape(len(x), -1) if x.dtype == object and x.ndim in (1, 2) else as_table(inputs, f"{kind}input sample")
    if len(x) != len(y):
        raise ValueError(f"The {kind}input sample has {len(x)} rows, but the {kind}output sample has {len(y)}.")
    if len(x) < 2:
        raise ValueError(f"The {kind}sample has {len(x)} row{'s' * (len(x) != 1)}, but at least 2 are needed.")
    return x, in_row_order(y, outputs, row_labels(inputs), f"{kind}output sample")


def _check_answers(y: np.ndarray, names: Sequence[str], kind: str) -> None:
    for row, column in np.argwhere((y != 0) & (y != 1)):
        raise ValueError(
            f"The logistic loss needs outputs that are 0 or 1, but {names[column]} is {y[row, column]:.6g} at "
            f"{kind}row {row}."
        )


class TreeTensorAlgorithm(Algorithm):
    """Learns a tree tensor network from runs that were already made.

    Parameters
    ----------
    inputSample, outputSample : tables of numbers
        One row per run: ``ot.Sample``, arrays, lists or pandas objects. Inputs may be labels. Either sample may be
        an ``ot.ProcessSample``.
    distribution : ot.Distribution, optional
        The law of the inputs, under which errors, moments and indices are taken. By default it is
        estimated from the sample.
    """

    def __init__(self, inputSample: Any, outputSample: Any, distribution: ot.Distribution | None = None) -> None:
        self._modes = Modes.of(inputSample) if isinstance(inputSample, ot.ProcessSample) else None
        if self._modes and distribution is not None:
            raise ValueError(
                "The law of input fields is estimated from them. To state one, project them with an "
                "ot.KarhunenLoeveResult of your own, and pass the coefficients with their distribution."
            )
        inputSample, self._layout = self._modes(inputSample) if self._modes else inputSample, Layout.of(outputSample)
        self._x, self._y = _paired_tables(inputSample, outputSample)
        self._distribution = None if distribution is None else as_distribution(distribution)
        own_names = None if self._distribution is None else list(self._distribution.getDescription())
        if own_names is not None and self._x.shape[1] != len(own_names):
            raise ValueError(
                f"The input sample has {self._x.shape[1]} columns, but the distribution has {len(own_names)}."
            )
        super().__init__(self._x.shape[1])
        if self._x.size + self._y.size > MOST_VALUES:
            raise ValueError(f"The samples hold {self._x.size + self._y.size:,} values; the limit is {MOST_VALUES:,}.")
        names = column_names(inputSample)
        if names and own_names and names != own_names and sorted(names) == sorted(own_names):
            raise ValueError(f"The input sample's columns {names} are not in the distribution's order, {own_names}.")
        self._input_names = input_names(self._dimension, names, own_names)
        self._codes = codes_of(inputSample, self._distribution)
        self._x = self._numbers(self._x, "input sample")
        self._output_names = column_names(outputSample) or default_names("y", self._y.shape[1])
        self._output_names = self._layout.names if self._layout else self._output_names
        self._weights, self._labels = np.ones(len(self._x)), row_labels(inputSample)
        self._removes_outliers, self._loss, self._supplements = True, "square", Supplements()
        self._outliers: list[int] = []
        self._options = LearningOptions()
        self._result: TreeTensorResult | None = None

    def _numbers(self, cells: np.ndarray, what: str) -> np.ndarray:
        return as_table(coded(cells, self._codes, self._input_names, what), what, self._input_names)

    @staticmethod
    def BuildFromModel(
        model: ot.Function | ot.PointToFieldFunction, distribution: ot.Distribution, design: Any
    ) -> TreeTensorAlgorithm:
        """Run the model on a design: a number of random points, or an ``ot.WeightedExperiment``.

        If the model fails, the ``ModelError`` holds the runs that finished.
        """
        distribution = as_distribution(distribution)
        layout, model, weights = Layout.of(model), as_model(model, distribution), None
        width = as_integer(distribution.getDimension(), "number of inputs", 1, MOST_INPUTS) + model.getOutputDimension()
        if isinstance(design, ot.WeightedExperiment | ot.WeightedExperimentImplementation):
            points, weights = design.generateWithWeights()
        else:
            points = distribution.getSample(as_integer(design, "design size", 2, MOST_VALUES // width))
        as_integer(len(points), "design size", 2, MOST_VALUES // width)
        x = np.array(points)
        if x.shape[1] != distribution.getDimension():
            raise ValueError(
                f"The experiment has dimension {x.shape[1]}, but the distribution has {distribution.getDimension()}."
            )
        names = input_names(x.shape[1], list(distribution.getDescription()), list(model.getInputDescription()))
        y = outputs_at(model, x, names)
        algorithm = TreeTensorAlgorithm(as_sample(x, names), as_sample(y, model.getOutputDescription()), distribution)
        algorithm._layout = layout
        # Sparse grids have negative weights, which suit quadrature but not least squares.
        if weights is not None and min(weights) >= 0:
            algorithm.setWeights(weights)
        return algorithm

    def getDistribution(self) -> ot.Distribution:
        """The one that was given, or else the one estimated from the sample."""
        if self._distribution is None:
            # Each sample counts for its runs.
            others = [x for x, _ in self._supplements.cheaper]
            weights = np.append(self._weights / self._weights.mean(), np.ones(sum(map(len, others))))
            return empirical_distribution(np.vstack([self._x, *others]), weights, self._input_names, self._codes)
        return as_distribution(self._distribution)

    def getInputSample(self) -> ot.Sample:
        return as_sample(self._x, self._input_names)

    def getOutputSample(self) -> ot.Sample:
        return as_sample(self._y, self._output_names)

    def setWeights(self, weights: Any) -> None:
        """One weight per run, with which the sample stands for the distribution. Only their ratios matter."""
        values = as_table(weights, "weights").ravel()
        if len(values) != len(self._x):
            raise ValueError(f"{len(values)} weights were given for {len(self._x)} runs.")
        if values.min() < 0:
            raise ValueError(f"Weights cannot be negative, but that of row {values.argmin()} is {values.min()}.")
        if np.count_nonzero(values) < 2:
            raise ValueError(f"At least 2 weights must be positive, not {np.count_nonzero(values)}.")
        self._weights = in_row_order(values, weights, self._labels, "weights")

    def getWeights(self) -> ot.Point:
        return ot.Point(self._weights)

    def setGradients(self, gradients: Any) -> None:
        """The outputs' derivatives: (runs, inputs) for one output, else (runs, inputs, outputs). NaN where unknown.

        They may be approximate. If they contradict the values, ``run()`` raises an error that names the input.
        """
        layout = len(self._x), self._input_names, self._y.shape[1], self._labels
        gradients = None if gradients is None else as_gradients(gradients, *layout)
        self._supplements = replace(self._supplements, gradients=gradients)

    def getGradients(self) -> np.ndarray | None:
        """As (runs, inputs, outputs)."""
        return copy.copy(self._supplements.gradients)

    def setNoise(self, variances: Any) -> None:
        """The variance of each run's noise, for all outputs or as (runs, outputs). By default it is learned."""
        variances = None if variances is None else as_variances(variances, len(self._y), self._y.shape[1], self._labels)
        self._supplements = replace(self._supplements, variances=variances)

    def getNoise(self) -> ot.Sample | None:
        variances = self._supplements.variances
        return None if variances is None else as_sample(variances, self._output_names)

    def addLowFidelitySample(self, inputSample: Any, outputSample: Any) -> None:
        """Runs of a cheaper model of the same outputs, at any points. Call it once for each such model."""
        as_integer(len(self._supplements.cheaper) + 1, "number of low-fidelity samples", 1, MOST_CHEAPER)
        cheaper = [*self._supplements.cheaper, self._other_runs(inputSample, outputSample, "low-fidelity ")]
        self._supplements = replace(self._supplements, cheaper=cheaper)

    def setLoss(self, kind: str) -> None:
        """``"square"``; ``"robust"``, which gives bad runs no weight; or ``"logistic"``, for outputs of 0 or 1."""
        if as_choice(kind, "loss", ("square", "robust", "logistic")) == "logistic":
            _check_answers(self._y, self._output_names, "")
        self._loss = kind

    def getLoss(self) -> str:
        return self._loss

    def getOutlierIndices(self) -> ot.Indices:
        """The rows that the last ``run()`` left out."""
        return ot.Indices(self._outliers)

    def setOutlierRemoval(self, remove: bool) -> None:
        """By default a run whose output is far beyond any tail of the others, such as -9999, is named and left out."""
        self._removes_outliers = bool(remove)

    def getOutlierRemoval(self) -> bool:
        return self._removes_outliers

    def setMethod(self, method: str) -> None:
        """``"automatic"``, the default learner, or ``"alternating"``, the published adaptive sweeps."""
        self._options = replace(self._options, method=as_choice(method, "method", ("automatic", "alternating")))

    def getMethod(self) -> str:
        """The one that ``run()`` will use. Some settings need the alternating method, whichever was set."""
        is_default = replace(self._options, validation=None) == LearningOptions()
        return "automatic" if is_default and self._is_searchable() else "alternating"

    def setRegularisation(self, kind: str) -> None:
        """How the alternating method solves a core: ``"none"``, ``"ridge"``, ``"lasso"`` or ``"working-sets"``.

        Any but the first also selects that method.
        """
        self._options = replace(self._options, regularisation=as_choice(kind, "regularisation", REGULARISATIONS))

    def getRegularisation(self) -> str:
        return self._options.regularisation

    def setModelSelection(self, kind: str) -> None:
        """``"cross-validation"``, or ``"slope-heuristics"``, which also selects the alternating method."""
        choices = ("cross-validation", "slope-heuristics")
        self._options = replace(self._options, selection=as_choice(kind, "model selection", choices))

    def getModelSelection(self) -> str:
        return self._options.selection

    def setComplexityMeasure(self, kind: str) -> None:
        """What model selection charges for: ``"stored"`` coefficients, or ``"non-zero"`` ones.

        The second makes the cores sparse, and selects the alternating method.
        """
        self._options = replace(self._options, complexity=as_choice(kind, "complexity measure", ("stored", "non-zero")))

    def getComplexityMeasure(self) -> str:
        return self._options.complexity

    def _other_runs(self, inputSample: Any, outputSample: Any, kind: str) -> tuple[np.ndarray, np.ndarray]:
        inputSample = self._modes(inputSample) if self._modes else inputSample
        if self._layout:
            self._layout.check(outputSample, f"{kind}output sample")
        x, y = _paired_tables(inputSample, outputSample, kind)
        if (x.shape[1], y.shape[1]) != (self._dimension, self._y.shape[1]):
            raise ValueError(
                f"The {kind}sample has {x.shape[1]} inputs and {y.shape[1]} outputs, but the training sample has "
                f"{self._dimension} and {self._y.shape[1]}."
            )
        own_names = [] if self._distribution is None else [self._distribution.getDescription()]
        x = in_fitted_order(x, column_names(inputSample), f"{kind}input sample", self._input_names, *own_names)
        if y.shape[1] > 1:
            y = in_fitted_order(y, column_names(outputSample), f"{kind}output sample", self._output_names)
        return self._numbers(x, f"{kind}input sample"), self._layout.cleaned(y) if self._layout else y

    def setValidationSample(self, inputSample: Any, outputSample: Any) -> None:
        """Choose among the candidates, and estimate the error, on these runs. They are not fitted."""
        x, y = self._other_runs(inputSample, outputSample, "validation ")
        self._options = replace(self._options, validation=Data(x, y, np.ones(len(x))))

    def _settings(self) -> dict[str, Any]:
        names = ("Method", "Regularisation", "ModelSelection", "ComplexityMeasure", "OutlierRemoval", "Loss")
        return {**super()._settings(), **{name: getattr(self, f"get{name}")() for name in names}}

    def _check_combination(self) -> None:
        extra, is_logistic = self._supplements, self._loss == "logistic"
        if is_logistic and (extra.gradients is not None or extra.variances is not None or extra.cheaper):
            raise ValueError("The logistic loss takes no gradients, noise variances or low-fidelity samples.")
        if is_logistic and self._options.validation:
            _check_answers(self._options.validation.y, self._output_names, "validation ")
        self._check_supplements(extra.gradients is not None, bool(extra.cheaper), self.getMethod())
        if is_logistic and (self.getMethod() != "automatic" or self._is_tensorized()):
            raise ValueError("The logistic loss needs the automatic method, without a TensorizedBasis.")

    def _without_outliers(
        self, raw: Data, kind: str, law: InputLaw, rng: np.random.Generator
    ) -> tuple[Data, list[str]]:
        """With no weight on the runs left out, and any warning that names those."""
        if self._loss == "robust":
            rows = bad_runs(raw, law, rng)
            reason = f"{len(rows)} of {len(raw)} {kind}runs were left out as bad, so those kept may not be good either."
            is_told = len(rows) > _MOST_BAD * len(raw)
        else:
            found = outliers(raw, law, rng) if self._removes_outliers and self._loss == "square" else {}
            named = [
                f"{kind}row {row} ({self._output_names[k]} = {raw.y[row, k]:.6g})" for row, k in sorted(found.items())
            ]
            rows, is_told = list(found), bool(found)
            reason = (
                f"Left out as too far from all other outputs to be a heavy tail: {listed(named)}. The result says "
                "nothing of what the model does there. If such values are genuine, call setOutlierRemoval(False)."
            )
        return replace(raw, weights=raw.weights * ~np.isin(np.arange(len(raw)), rows)), [reason] * is_told

    def run(self) -> None:
        self._check_combination()
        rng = np.random.default_rng(draw_seed())
        distribution = self.getDistribution()
        law, reasons, cheaper = law_of(distribution, rng), [], list[Data]()
        if self._distribution is not None:
            for x, _ in [(self._x, self._y), *self._supplements.cheaper]:
                check_support(x, law.marginals, self._input_names)
            reasons = mismatches(self._x, self._weights, distribution, law, self._input_names)
        constraints, options = self._constraints(law), replace(self._options, method=self.getMethod())
        values = self._layout.cleaned(self._y) if self._layout else self._y
        with one_blas_thread():
            raw = self._supplements.beside(self._x, values, self._weights)
            raw, removed = self._without_outliers(raw, "", law, rng)
            for x, y in self._supplements.cheaper:
                runs, more = self._without_outliers(
                    Data(x, y, np.ones(len(x))), "low-fidelity ", law, copy.deepcopy(rng)
                )
                cheaper, removed = [*cheaper, runs], removed + more
        weights, self._outliers = raw.weights, np.flatnonzero(raw.weights != self._weights).tolist()
        y = values[weights > 0]
        reasons += removed + flat_outputs(y, self._output_names) * bool(is_flat(y).all())
        is_several = self._y.shape[1] > 1
        unit, total = ("%", 100) if is_several else (" candidates", None)
        with progress_bar("Fitting", unit, self._verbose, total) as bar, naming_discords(self._input_names):

            def report(record: Record) -> None:
                bar.set_postfix_str(f"{record.origin}: error {record.error:.1e}", refresh=False)
                bar.update(max(int(100 * record.done) - bar.n, 0) if is_several else 1)

            if self._loss == "logistic":
                outcome = fit_chances(raw, law, constraints, options.validation, rng, report)
            else:
                outcome = fit(raw, law, constraints, options, rng, report, cheaper)
            bar.update((total or bar.n) - bar.n)
        study = Study(
            outcome.function,
            outcome.errors,
            outcome.history,
            distribution,
            self._x,
            values,
            self._input_names,
            self._output_names,
            weights,
            self._settings(),
            outcome.method,
            reasons,
            outcome.posterior,
            self._supplements,
            self._layout,
            self._modes,
            self._codes,
            self._distribution is not None,
            left_out=outcome.left_out_at(self._x),
        )
        # The result is kept before its warnings, to survive their being made errors.
        self._result = TreeTensorResult(study.with_warnings(self._tolerance))
        for reason in self._result.getWarnings():
            warnings.warn(reason, AccuracyWarning, stacklevel=2)

    def getResult(self) -> TreeTensorResult:
        if self._result is None:
            raise RuntimeError("There is no result yet: call run() first.")
        return self._result
