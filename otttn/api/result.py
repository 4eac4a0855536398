"""What both algorithms return."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import openturns as ot

from otttn.analysis.moments import conditional_expectation, exact_moments
from otttn.api.arguments import (
    AccuracyWarning,
    as_array,
    as_distribution,
    as_indices,
    as_integer,
    as_level,
    as_probability,
    as_sample,
    column_names,
    draw_seed,
)
from otttn.api.categories import cells_of, coded
from otttn.api.draws import Draw
from otttn.api.files.exports import export
from otttn.api.files.recipes import recipe_of
from otttn.api.files.storage import Arrays, Header, unpacked, write_atomically
from otttn.api.files.studies import packed_study, study_from
from otttn.api.labels import in_fitted_order, point_names
from otttn.api.laws.dependence import integrated_moments, mean_square_gradient
from otttn.api.laws.marginals import is_independent
from otttn.api.meshes import Layout
from otttn.api.metamodel import Metamodel, field_metamodel
from otttn.api.pictures import graphs
from otttn.api.pictures.display import Summarised, Summary
from otttn.api.pictures.effects import main_effects
from otttn.api.pictures.printouts import summary_of
from otttn.api.study import Study
from otttn.api.supplements import Supplements
from otttn.api.tails import Tails
from otttn.api.tree import DimensionTree
from otttn.network.function import TensorFunction
from otttn.network.tensor import Tensor

MOST_DRAWS = 10_000


class TreeTensorResult(Summarised, ot.MetaModelResult):
    """A tree tensor network metamodel, with the runs it was built from and an estimate of its error."""

    def __init__(self, study: Study) -> None:
        metamodel = Metamodel(study.function, study.input_names, study.output_names)
        super().__init__(as_sample(study.x, study.input_names), as_sample(study.y, study.output_names), metamodel)
        self._study = study

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_result, (packed_study(self._study, {}, {}), self._study.distribution, self._study.fitted)

    def __deepcopy__(self, memo: dict[int, Any]) -> TreeTensorResult:
        return TreeTensorResult(self._study)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole result to one file, which every later release will read."""
        study, moments = self._study, dict(zip(("mean", "factor"), self._moments))
        fitted = None if study.fitted is None else recipe_of(study.fitted)
        write_atomically(
            path, packed_study(study, {"distribution": recipe_of(study.distribution), "fitted": fitted}, moments)
        )

    @staticmethod
    def Load(path: str | os.PathLike[str]) -> TreeTensorResult:
        """Read a file written by ``save``. No code in it is run, so it need not be trusted."""
        return unpacked(Path(path).read_bytes(), os.fspath(path), _result_from)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write the metamodel for use without otttn: as ONNX if the path ends in ``.onnx``, or as C99 if in ``.c``.

        The model's input is a float64 table (points, inputs). The C function is
        ``void STEM(const double *x, double *y)``, named after the file.
        """
        export(self._study, Path(path))

    def getMetaModel(self) -> ot.Function:
        """An ``ot.Function`` with exact gradient and Hessian."""
        return Metamodel(self._study.function, self._study.input_names, self._study.output_names)

    @property
    def _layout(self) -> Layout:
        if self._study.layout is None:
            raise ValueError("The result has no mesh: it was fitted to no ot.ProcessSample or ot.PointToFieldFunction.")
        return self._study.layout

    def getMesh(self) -> ot.Mesh:
        """That of the output field."""
        return self._layout.mesh

    def getFieldMetaModel(self) -> ot.PointToFieldFunction:
        """The metamodel as a function from a point to a field on that mesh."""
        return field_metamodel(self._study.function, self._study.input_names, self._layout)

    def getMeanField(self) -> ot.Field:
        return self._layout.field(np.array(self.getMean()))

    def getStandardDeviationField(self) -> ot.Field:
        return self._layout.field(np.array(self.getStandardDeviation()))

    def projectFields(self, fields: ot.ProcessSample | ot.Field) -> ot.Sample:
        """Where the input sample was of fields: the Karhunen-Loeve coefficients that the metamodel takes."""
        if self._study.modes is None:
            raise ValueError("The result's inputs are no field: its input sample was no ot.ProcessSample.")
        return self._study.modes(fields)

    def getLabels(self) -> dict[str, dict[str, float]]:
        """For each categorical input, the number that stands for each label in the metamodel and the distribution."""
        return {self._study.input_names[index]: dict(own) for index, own in self._study.codes.items()}

    def _points(self, points: Any) -> np.ndarray:
        study = self._study
        points = study.modes(points) if study.modes else points
        x = (cells_of if study.codes else as_array)(points, "points")
        dimension = len(study.input_names)
        is_point = x.shape == (dimension,) and (dimension > 1 or point_names(points) == list(study.input_names))
        if x.ndim == 1:
            x = x[:, None] if dimension == 1 else x[None]
        if x.ndim != 2 or x.shape[1] != dimension:
            raise ValueError(f"The metamodel has {dimension} inputs, but the points have shape {np.shape(points)}.")
        if not isinstance(points, np.ndarray | list):
            names = point_names(points) if is_point else column_names(points)
            x = in_fitted_order(x, names, "points", study.input_names, study.distribution.getDescription())
        study.check_levels(x := coded(x, study.codes, study.input_names, "points"))
        return x

    def predict(self, points: Any) -> np.ndarray:
        """The outputs at many points, as a (points, outputs) array. Named columns are matched by name."""
        return self._study.function(self._points(points))

    def predictStandardDeviation(self, points: Any) -> np.ndarray:
        """How far a new run may be from the prediction, noise included, as a (points, outputs) array.

        It is least near the runs, and its mean square under the distribution matches the error estimate.
        """
        posterior, x = self._study.posterior, self._points(points)
        return np.sqrt(posterior.variances(x) + posterior.noise * posterior.noise_shapes(x)) * posterior.scale

    def getPosteriorMetaModels(self, count: int) -> list[ot.Function]:
        """Functions that the runs cannot tell from the metamodel, drawn at random from its posterior.

        The scatter of any quantity computed on them shows how well the runs determine it.
        """
        study, count = self._study, as_integer(count, "number of metamodels", 1, MOST_DRAWS)
        return [
            ot.Function(Draw(study.posterior, draw_seed(), study.input_names, study.output_names)) for _ in range(count)
        ]

    def getMethod(self) -> str:
        """What produced the network: ``"automatic"``, ``"alternating"`` or one pass of ``"hopca"``."""
        return self._study.method

    def getDistribution(self) -> ot.Distribution:
        return as_distribution(self._study.distribution)

    def withDistribution(self, distribution: ot.Distribution) -> TreeTensorResult:
        """The same metamodel under another law, with the moments, indices and error estimate that it has there.

        A ``Dirac`` marginal fixes an input. The estimate grows where the law leaves the runs.
        """
        distribution, names = as_distribution(distribution), list(self._study.input_names)
        own = list(distribution.getDescription())
        if len(own) != len(names):
            raise ValueError(f"The metamodel has {len(names)} inputs, but the distribution has dimension {len(own)}.")
        for known in (names, list(self._study.distribution.getDescription())):
            if own != known and sorted(own) == sorted(known):
                raise ValueError(f"The distribution's variables {own} are not in the fitted order, {known}.")
        result = TreeTensorResult(self._study.under(distribution))
        # A law that the network cannot be projected on is refused here.
        _ = result._study.expansion
        for reason in (each for each in result.getWarnings() if each not in self._study.warnings):
            warnings.warn(reason, AccuracyWarning, stacklevel=2)
        return result

    @property
    def _network(self) -> Tensor:
        """Without the matrix that spreads a few functions over many outputs."""
        return self._study.function.tensor.below_layer

    def getTree(self) -> DimensionTree:
        return DimensionTree(self._network.tree)

    def getRanks(self) -> ot.Indices:
        """One rank per edge, in the order of ``getTree().getSubsets()``, whose last entry is the root."""
        return ot.Indices(self._network.ranks[:-1])

    def getBasisSizes(self) -> ot.Indices:
        """The number of basis functions of each input: for polynomials, the degree plus one."""
        return ot.Indices(self._study.function.tensor.sizes)

    def getModeNames(self) -> list[str]:
        """What the tree's leaves are: the inputs, but ``x:1``, ``x:2``, ..., ``x:r`` for a tensorized x."""
        return self._study.mode_names

    def getResolutions(self) -> ot.Indices:
        """The number of digits of each input; 0 where it is not tensorized."""
        encoding = self._study.function.encoding
        inputs = encoding.inputs if encoding else [None] * len(self._study.input_names)
        return ot.Indices([digits.resolution if digits else 0 for digits in inputs])

    def getDerivativeMeasures(self, marginalIndex: int = 0) -> ot.Point:
        """For each input, the mean square of the output's partial derivative (DGSM), in the user's units."""
        study = self._output(marginalIndex)
        return ot.Point(mean_square_gradient(study.expansion, study.distribution))

    def getComplexity(self) -> int:
        """The number of coefficients stored in the cores."""
        return self._study.function.tensor.storage

    def getNonZeroComplexity(self) -> int:
        """The number of those that are not zero. It is far smaller after ``setComplexityMeasure("non-zero")``."""
        return self._study.function.tensor.non_zeros

    def getErrorEstimate(self) -> ot.Point:
        """For each output, the RMS error under the distribution over its standard deviation: sqrt(1 - Q2)."""
        return ot.Point(self._study.errors)

    def getAggregatedErrorEstimate(self) -> float:
        """The same for all outputs together, weighted by their variances."""
        return self._study.aggregated_error()

    def getErrorHistory(self) -> ot.Point:
        """The estimated error of each candidate, in the order they were built."""
        return ot.Point([record.error for record in self._study.history])

    def getCandidateHistory(self) -> ot.Sample:
        """One row per candidate: its complexity, training error, estimated error and the runs it was fitted on."""
        rows = [[record.complexity, record.training_error, record.error, record.runs] for record in self._study.history]
        return as_sample(np.array(rows, dtype=float), ["complexity", "training error", "estimated error", "runs"])

    def getWarnings(self) -> list[str]:
        """The reasons not to trust this result; each was also issued as an ``AccuracyWarning``."""
        return list(self._study.warnings)

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        if is_independent(self._study.distribution):
            return exact_moments(self._study.expansion)
        return integrated_moments(self._study.function, self._study.distribution)

    def getMean(self) -> ot.Point:
        """Exact for independent inputs; integrated numerically under a copula."""
        return ot.Point(self._moments[0])

    def getStandardDeviation(self) -> ot.Point:
        return ot.Point(np.linalg.norm(self._moments[1], axis=0) * self._study.function.scale)

    def getCovariance(self) -> ot.CovarianceMatrix:
        factor = self._moments[1] * self._study.function.scale
        covariance = np.triu(factor.T @ factor)
        return ot.CovarianceMatrix(covariance + np.triu(covariance, 1).T)

    def _quantiles(self, probability: float, level: float | None) -> list[list[float]]:
        probability = as_probability(probability)
        mass, sign = (probability, 1.0) if probability < 0.5 else (1 - probability, -1.0)
        return Tails(self._study, mass, sign).table(level).tolist()

    def computeQuantile(self, probability: float) -> ot.Point:
        """For each output, the value that a run of the model stays under with that probability."""
        return ot.Point(*self._quantiles(probability, None))

    def computeQuantileInterval(self, probability: float, level: float = 0.95) -> ot.Interval:
        """Where the true model's quantile lies, given the metamodel's posterior and the error of sampling it."""
        return ot.Interval(*self._quantiles(probability, as_level(level)))

    def _exceedances(self, threshold: Any, level: float | None) -> list[list[float]]:
        count, thresholds = len(self._study.errors), as_array(threshold, "threshold").ravel()
        if len(thresholds) not in (1, count) or not np.isfinite(thresholds).all():
            raise ValueError(f"The threshold must be one finite number, or one for each of the {count} outputs.")
        return Tails(self._study, thresholds=np.resize(thresholds, count)).table(level).tolist()

    def computeExceedanceProbability(self, threshold: Any) -> ot.Point:
        """For each output, the probability that a run is above the threshold: one for all outputs, or one each."""
        return ot.Point(*self._exceedances(threshold, None))

    def computeExceedanceProbabilityInterval(self, threshold: Any, level: float = 0.95) -> ot.Interval:
        return ot.Interval(*self._exceedances(threshold, as_level(level)))

    def getMarginal(self, indices: int | Sequence[int]) -> TreeTensorResult:
        """The result for some of the outputs."""
        study = self._study
        chosen = as_indices(indices, "output index", len(study.output_names))
        return TreeTensorResult(
            replace(
                study,
                function=study.function.marginal(chosen),
                errors=study.errors[chosen],
                given=study.given and study.given.marginal(chosen),
                y=study.y[:, chosen],
                supplements=study.supplements.outputs(chosen),
                output_names=[study.output_names[index] for index in chosen],
                layout=None,
                left_out=None if study.left_out is None else study.left_out[:, chosen],
            )
        )

    def getConditionalExpectation(self, indices: int | Sequence[int]) -> TreeTensorResult:
        """The mean of the outputs given some of the inputs, as a result on those inputs in the order given.

        Its error estimate is a bound: the whole metamodel's error, over the deviation that remains.
        """
        study = self._study
        kept = as_indices(indices, "input index", len(study.input_names))
        if not is_independent(study.distribution):
            raise ValueError("Conditional expectations need independent inputs, but the distribution has a copula.")
        function = conditional_expectation(study.expansion, kept)
        before, after = (np.sum(moments[1] ** 2, axis=0) for moments in (self._moments, exact_moments(function)))
        return TreeTensorResult(
            replace(
                study,
                function=function,
                errors=study.errors * np.sqrt(before / np.where(after > 0, after, 1.0)),
                distribution=study.distribution.getMarginal(kept),
                x=study.x[:, kept],
                input_names=[study.input_names[index] for index in kept],
                settings={},
                given=None,
                supplements=Supplements(),
                modes=None,
                codes={place: study.codes[index] for place, index in enumerate(kept) if index in study.codes},
                fitted=None,
                left_out=None,
            )
        )

    def _output(self, index: int) -> Study:
        return study_of(self.getMarginal(as_integer(index, "output index", 0, len(self._study.output_names) - 1)))

    def drawTree(self) -> ot.Graph:
        """The tree, with each edge's rank and each input's name."""
        return graphs.tree(self._network, self._study.mode_names)

    def drawSingularValues(self) -> ot.Graph:
        """Each edge's singular values, over the output's deviation. A fast fall means that low ranks suit the model."""
        return graphs.singular_values(self._study)

    def drawMainEffects(self, marginalIndex: int = 0) -> ot.GridLayout:
        """The mean output given each of the most important inputs, in a panel each, with a 95% band."""
        if not is_independent(self._study.distribution):
            raise ValueError("Main effects need independent inputs, but the distribution has a copula.")
        return main_effects(self._output(marginalIndex))

    def drawErrorHistory(self) -> ot.Graph:
        """The candidates' errors against their complexity, or against the runs if the algorithm chose those."""
        return graphs.error_history(self._study)

    def drawSlopeHeuristics(self) -> ot.Graph:
        """The complexity that each penalty would select among the candidates, and the penalty if one was used."""
        return graphs.slope_heuristics(self._study)

    def drawPredictions(self, marginalIndex: int = 0) -> ot.Graph:
        """Each run against what was predicted without it, with Q2.

        The default learner keeps those. If it did not, or they look far better than the estimate, folds are refitted.
        """
        from otttn.api.validation import left_out_predictions

        study = self._output(marginalIndex)
        return graphs.predictions(study, 0, left_out_predictions(study), "left-out runs")

    def _summary(self) -> Summary:
        return summary_of(self._study, lambda: (self.getMean(), self.getStandardDeviation()))


def _result_from(function: TensorFunction, header: Header, arrays: Arrays, **laws: Any) -> TreeTensorResult:
    result = TreeTensorResult(study_from(function, header, arrays, **laws))
    if "mean" in arrays:
        result._moments = arrays["mean"], arrays["factor"]
    return result


def restore_result(
    data: bytes, distribution: ot.Distribution, fitted: ot.Distribution | None = None
) -> TreeTensorResult:
    """Pickles on users' disks call this by name, so it can never be moved or renamed."""
    return unpacked(data, "The pickled result", partial(_result_from, distribution=distribution, fitted=fitted))


def study_of(result: Any) -> Study:
    if not isinstance(result, TreeTensorResult):
        raise TypeError(f"A TreeTensorResult is needed, not a {type(result).__name__}.")
    return result._study
