"""What both algorithms return."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import openturns as ot

from otttn.analysis.moments import conditional_expectation, exact_moments
from otttn.api.arguments import as_array, as_indices, as_sample
from otttn.api.dependence import integrated_moments
from otttn.api.display import Summary, shortened
from otttn.api.marginals import is_independent
from otttn.api.metamodel import as_function
from otttn.api.recipes import from_recipe, recipe_of
from otttn.api.storage import Arrays, Header, packed, unpacked, write_atomically
from otttn.api.tree import DimensionTree
from otttn.learning.selection import Record
from otttn.network.function import TensorFunction


@dataclass(frozen=True, eq=False)
class Study:
    """Everything a result holds."""

    function: TensorFunction
    errors: np.ndarray
    history: Sequence[Record]
    distribution: ot.Distribution
    x: np.ndarray
    y: np.ndarray
    input_names: Sequence[str]
    output_names: Sequence[str]
    warnings: Sequence[str] = ()


class TreeTensorResult(ot.MetaModelResult):
    """A tree tensor network metamodel, with the runs it was built from and an estimate of its error."""

    def __init__(self, study: Study) -> None:
        metamodel = as_function(study.function, study.input_names, study.output_names)
        super().__init__(as_sample(study.x, study.input_names), as_sample(study.y, study.output_names), metamodel)
        self._study = study

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_result, (self._packed({}, {}), self._study.distribution)

    def __deepcopy__(self, memo: dict[int, Any]) -> TreeTensorResult:
        return TreeTensorResult(self._study)

    def _packed(self, header: Header, arrays: Arrays) -> bytes:
        study = self._study
        header = {
            "inputs": study.input_names,
            "outputs": study.output_names,
            "warnings": study.warnings,
            "history": [astuple(record) for record in study.history],
            **header,
        }
        return packed(study.function, header, {"x": study.x, "y": study.y, "errors": study.errors, **arrays})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole result to one file, which every later release will read."""
        moments = dict(zip(("mean", "covariance"), self._moments))
        write_atomically(path, self._packed({"distribution": recipe_of(self._study.distribution)}, moments))

    @staticmethod
    def Load(path: str | os.PathLike[str]) -> TreeTensorResult:
        """Read a file written by ``save``. No code in it is run, so it need not be trusted."""
        return unpacked(Path(path).read_bytes(), os.fspath(path), _result_from)

    def predict(self, points: Any) -> np.ndarray:
        """The outputs at many points, as a (points, outputs) array: the fastest way to evaluate."""
        x, dimension = as_array(points, "points"), len(self._study.input_names)
        if x.ndim == 1:
            x = x[:, None] if dimension == 1 else x[None]
        if x.ndim != 2 or x.shape[1] != dimension:
            raise ValueError(f"The metamodel has {dimension} inputs, but the points have shape {np.shape(points)}.")
        return self._study.function(x)

    def getDistribution(self) -> ot.Distribution:
        return ot.Distribution(self._study.distribution)

    def getTree(self) -> DimensionTree:
        return DimensionTree(self._study.function.tensor.tree)

    def getRanks(self) -> ot.Indices:
        """One rank per edge, in the order of ``getTree().getSubsets()``, whose last entry is the root."""
        return ot.Indices(self._study.function.tensor.ranks[:-1])

    def getBasisSizes(self) -> ot.Indices:
        """The number of basis functions of each input: for polynomials, the degree plus one."""
        return ot.Indices(self._study.function.tensor.sizes)

    def getComplexity(self) -> int:
        """The number of coefficients stored in the cores."""
        return self._study.function.tensor.storage

    def getErrorEstimate(self) -> ot.Point:
        """For each output, the RMS error under the distribution over its standard deviation: sqrt(1 - Q2)."""
        return ot.Point(self._study.errors)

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
            return exact_moments(self._study.function)
        return integrated_moments(self._study.function, self._study.distribution)

    def getMean(self) -> ot.Point:
        """Exact for independent inputs; integrated numerically under a copula."""
        return ot.Point(self._moments[0])

    def getStandardDeviation(self) -> ot.Point:
        return ot.Point(np.sqrt(self._moments[1].diagonal()) * self._study.function.scale)

    def getCovariance(self) -> ot.CovarianceMatrix:
        scale = self._study.function.scale
        covariance = np.triu(self._moments[1] * scale * scale[:, None])
        return ot.CovarianceMatrix(covariance + np.triu(covariance, 1).T)

    def getMarginal(self, indices: int | Sequence[int]) -> TreeTensorResult:
        """The result for some of the outputs."""
        study = self._study
        chosen = as_indices(indices, "output index", len(study.output_names))
        return TreeTensorResult(
            replace(
                study,
                function=study.function.marginal(chosen),
                errors=study.errors[chosen],
                y=study.y[:, chosen],
                output_names=[study.output_names[index] for index in chosen],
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
        function = conditional_expectation(study.function, kept)
        before, after = self._moments[1].diagonal(), exact_moments(function)[1].diagonal()
        return TreeTensorResult(
            replace(
                study,
                function=function,
                errors=study.errors * np.sqrt(before / np.where(after > 0, after, 1.0)),
                distribution=study.distribution.getMarginal(kept),
                x=study.x[:, kept],
                input_names=[study.input_names[index] for index in kept],
            )
        )

    def _summary(self) -> Summary:
        study = self._study
        facts = {
            "runs": str(len(study.x)),
            "inputs": shortened(", ".join(study.input_names)),
            "tree": shortened(str(self.getTree())),
            "largest rank": str(max(self.getRanks(), default=1)),
            "coefficients": str(self.getComplexity()),
        }
        columns = {"estimated error": [f"{error:.2g}" for error in study.errors]}
        if is_independent(study.distribution):
            columns["mean"] = [f"{value:.6g}" for value in self.getMean()]
            columns["standard deviation"] = [f"{value:.6g}" for value in self.getStandardDeviation()]
        rows = list(zip(study.output_names, *columns.values()))
        return Summary("Tree tensor network metamodel", facts, ["output", *columns], rows, study.warnings)

    def __str__(self, *_: Any) -> str:
        return self._summary().text()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return self._summary().html()


def _result_from(
    function: TensorFunction, header: Header, arrays: Arrays, distribution: ot.Distribution | None = None
) -> TreeTensorResult:
    distribution = from_recipe(header["distribution"]) if distribution is None else distribution
    inputs, outputs, warnings = (list(map(str, header[key])) for key in ("inputs", "outputs", "warnings"))
    sizes = (
        {len(inputs), distribution.getDimension(), len(function.bases)},
        {len(outputs), len(arrays["errors"]), function.tensor.outputs},
    )
    if max(map(len, sizes)) > 1:
        raise ValueError("its names, distribution and network do not fit together")
    history = [Record(*fields) for fields in header["history"]]
    result = TreeTensorResult(
        Study(function, arrays["errors"], history, distribution, arrays["x"], arrays["y"], inputs, outputs, warnings)
    )
    if "mean" in arrays:
        result._moments = arrays["mean"], arrays["covariance"]
    return result


def restore_result(data: bytes, distribution: ot.Distribution) -> TreeTensorResult:
    """Pickles on users' disks call this by name, so it can never be moved or renamed."""
    return unpacked(data, "The pickled result", partial(_result_from, distribution=distribution))


def study_of(result: Any) -> Study:
    if not isinstance(result, TreeTensorResult):
        raise TypeError(f"A TreeTensorResult is needed, not a {type(result).__name__}.")
    return result._study
