"""Learning from a sample."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import openturns as ot

from otttn.api.algorithm import MOST_INPUTS, Algorithm, input_names
from otttn.api.arguments import (
    AccuracyWarning,
    as_choice,
    as_distribution,
    as_integer,
    as_model,
    as_sample,
    as_table,
    column_names,
    default_names,
    draw_seed,
)
from otttn.api.labels import in_fitted_order, in_row_order, row_labels
from otttn.api.laws.checks import check_support, flat_outputs, mismatches
from otttn.api.laws.empirical import empirical_distribution
from otttn.api.laws.marginals import law_of
from otttn.api.pictures.display import listed, progress_bar
from otttn.api.result import TreeTensorResult
from otttn.api.running.driver import outputs_at
from otttn.api.study import Study
from otttn.bases.law import InputLaw
from otttn.inference.data import Data
from otttn.inference.outliers import outliers
from otttn.learning.alternating.algorithm import LearningOptions
from otttn.learning.alternating.sweeps import REGULARISATIONS
from otttn.learning.fitting import fit
from otttn.learning.records import Record

MOST_VALUES = 50_000_000


def _paired_tables(inputs: Any, outputs: Any, kind: str = "") -> tuple[np.ndarray, np.ndarray]:
    x, y = as_table(inputs, f"{kind}input sample"), as_table(outputs, f"{kind}output sample")
    if len(x) != len(y):
        raise ValueError(f"The {kind}input sample has {len(x)} rows, but the {kind}output sample has {len(y)}.")
    if len(x) < 2:
        raise ValueError(f"The {kind}sample has {len(x)} row{'s' * (len(x) != 1)}, but at least 2 are needed.")
    return x, in_row_order(y, outputs, row_labels(inputs), f"{kind}output sample")


class TreeTensorAlgorithm(Algorithm):
    """Learns a tree tensor network from runs that were already made.

    Parameters
    ----------
    inputSample, outputSample : tables of numbers
        One row per run: ``ot.Sample``, arrays, lists or pandas objects.
    distribution : ot.Distribution, optional
        The law of the inputs, under which errors, moments and indices are taken. By default it is
        estimated from the sample.
    """

    def __init__(self, inputSample: Any, outputSample: Any, distribution: ot.Distribution | None = None) -> None:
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
        self._output_names = column_names(outputSample) or default_names("y", self._y.shape[1])
        self._weights, self._labels = np.ones(len(self._x)), row_labels(inputSample)
        self._removes_outliers = True
        self._options = LearningOptions()
        self._result: TreeTensorResult | None = None

    @staticmethod
    def BuildFromModel(model: ot.Function, distribution: ot.Distribution, design: Any) -> TreeTensorAlgorithm:
        """Run the model on a design: a number of random points, or an ``ot.WeightedExperiment``.

        If the model fails, the ``ModelError`` holds the runs that finished.
        """
        distribution = as_distribution(distribution)
        model, weights = as_model(model, distribution), None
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
        # Sparse grids have negative weights, which suit quadrature but not least squares.
        if weights is not None and min(weights) >= 0:
            algorithm.setWeights(weights)
        return algorithm

    def getDistribution(self) -> ot.Distribution:
        """The one that was given, or else the one estimated from the sample."""
        if self._distribution is None:
            return empirical_distribution(self._x, self._weights, self._input_names)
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

    def setValidationSample(self, inputSample: Any, outputSample: Any) -> None:
        """Choose among the candidates, and estimate the error, on these runs. They are not fitted."""
        x, y = _paired_tables(inputSample, outputSample, "validation ")
        if (x.shape[1], y.shape[1]) != (self._dimension, self._y.shape[1]):
            raise ValueError(
                f"The validation sample has {x.shape[1]} inputs and {y.shape[1]} outputs, but the training sample has "
                f"{self._dimension} and {self._y.shape[1]}."
            )
        own_names = [] if self._distribution is None else [self._distribution.getDescription()]
        x = in_fitted_order(x, column_names(inputSample), "validation input sample", self._input_names, *own_names)
        if y.shape[1] > 1:
            y = in_fitted_order(y, column_names(outputSample), "validation output sample", self._output_names)
        self._options = replace(self._options, validation=Data(x, y, np.ones(len(x))))

    def _settings(self) -> dict[str, Any]:
        names = ("Method", "Regularisation", "ModelSelection", "ComplexityMeasure", "OutlierRemoval")
        return {**super()._settings(), **{name: getattr(self, f"get{name}")() for name in names}}

    def _without_outliers(self, law: InputLaw, rng: np.random.Generator) -> tuple[np.ndarray, list[str]]:
        """The weights, with zeros for the runs left out, and the warning that names those."""
        found = outliers(Data(self._x, self._y, self._weights), law, rng) if self._removes_outliers else {}
        rows = [f"row {row} ({self._output_names[k]} = {self._y[row, k]:.6g})" for row, k in sorted(found.items())]
        reason = (
            f"Left out as too far from all other outputs to be a heavy tail: {listed(rows)}. The result says nothing "
            "of what the model does there. If such values are genuine, call setOutlierRemoval(False)."
        )
        return self._weights * ~np.isin(np.arange(len(self._x)), list(found)), [reason] * bool(found)

    def run(self) -> None:
        rng = np.random.default_rng(draw_seed())
        distribution = self.getDistribution()
        law, reasons = law_of(distribution, rng), []
        if self._distribution is not None:
            check_support(self._x, law.marginals, self._input_names)
            reasons = mismatches(self._x, self._weights, distribution, law, self._input_names)
        constraints, options = self._constraints(law), replace(self._options, method=self.getMethod())
        weights, removed = self._without_outliers(law, rng)
        y = self._y[weights > 0]
        reasons += removed + flat_outputs(y, self._output_names) * bool(np.all(y == y[0]))
        with progress_bar("Fitting", " candidates", self._verbose) as bar:

            def report(record: Record) -> None:
                bar.set_postfix_str(f"{record.origin}: error {record.error:.1e}", refresh=False)
                bar.update()

            outcome = fit(Data(self._x, self._y, weights), law, constraints, options, rng, report)
        study = Study(
            outcome.function,
            outcome.errors,
            outcome.history,
            distribution,
            self._x,
            self._y,
            self._input_names,
            self._output_names,
            weights,
            self._settings(),
            outcome.method,
            reasons,
            outcome.posterior,
        )
        # The result is kept before its warnings, to survive their being made errors.
        self._result = TreeTensorResult(study.with_warnings(self._tolerance))
        for reason in self._result.getWarnings():
            warnings.warn(reason, AccuracyWarning, stacklevel=2)

    def getResult(self) -> TreeTensorResult:
        if self._result is None:
            raise RuntimeError("There is no result yet: call run() first.")
        return self._result
