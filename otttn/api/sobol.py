"""Sobol indices."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import openturns as ot

from otttn.analysis.interactions import largest_interactions
from otttn.analysis.sobol import VarianceShares
from otttn.api.arguments import AccuracyWarning, as_choice, as_indices, as_integer, as_level, as_sample
from otttn.api.indices import Indices, as_groups
from otttn.api.laws.marginals import is_independent
from otttn.api.pictures import graphs, profiles
from otttn.api.pictures.display import MOST_ROWS, Summarised, Summary
from otttn.api.result import TreeTensorResult, study_of

MOST_INTERACTIONS = 500
_FIRST, _TOTAL = range(2)


class TreeTensorSobolIndices(Summarised):
    """The metamodel's Sobol indices, exact from its cores, with the getters of ``ot.FunctionalChaosSobolIndices``.

    A constant output among others that vary has NaN for each index.

    Parameters
    ----------
    result : TreeTensorResult
        A metamodel of independent inputs.
    groups : dict, optional
        From a name to inputs, by name or number. First-order and total indices, their intervals, the pictures and
        the printout are then for these groups, followed by each input that is in none.
    """

    def __init__(self, result: TreeTensorResult, groups: Mapping[str, Any] | None = None) -> None:
        self._study = study_of(result)
        if not is_independent(self._study.distribution):
            raise ValueError(
                "Sobol indices need independent inputs, but the distribution has a copula. "
                "Shapley effects stay meaningful under dependence: use TreeTensorShapleyEffects."
            )
        self._names, members = as_groups(groups, list(self._study.input_names))
        self._indices, self._level = Indices(self._study, members), 0.95

    def _group(self, indices: int | Sequence[int]) -> list[int]:
        return as_indices(indices, "input index", len(self._study.input_names))

    def _measured(self, output: int, measure: Callable[[VarianceShares], Any]) -> Any:
        shares = self._study.shares(output)
        return measure(shares) * (np.nan if shares.is_constant else 1.0)

    def _output(self, output: int) -> int:
        self._study.shares(output)
        return int(output)

    def getDescription(self) -> ot.Description:
        """The names of the inputs or groups that first-order and total indices are for."""
        return ot.Description(self._names)

    def getSobolIndex(self, variableIndices: int | Sequence[int], marginalIndex: int = 0) -> float:
        """The first-order index of an input, or the pure interaction index of a group."""
        group = self._group(variableIndices)
        if len(group) == 1:
            return float(self._measured(marginalIndex, lambda shares: shares.first_order[group[0]]))
        return self._measured(marginalIndex, lambda shares: shares.share(group, shares.others(group)))

    def getSobolTotalIndex(self, variableIndices: int | Sequence[int], marginalIndex: int = 0) -> float:
        """The total index of an input, or the share of all terms that hold every input of a group."""
        group = self._group(variableIndices)
        if len(group) == 1:
            return float(self._measured(marginalIndex, lambda shares: shares.total_order[group[0]]))
        return self._measured(marginalIndex, lambda shares: shares.share(group))

    def getSobolGroupedIndex(self, variableIndices: Sequence[int], marginalIndex: int = 0) -> float:
        """The closed index: the share of the terms that hold no input outside the group."""
        group = self._group(variableIndices)
        return self._measured(marginalIndex, lambda shares: shares.share(constant=shares.others(group)))

    def getSobolGroupedTotalIndex(self, variableIndices: Sequence[int], marginalIndex: int = 0) -> float:
        """The share of the terms that hold any input of the group."""
        return 1 - self._measured(marginalIndex, lambda shares: shares.share(constant=self._group(variableIndices)))

    def getFirstOrderIndices(self, marginalIndex: int = 0) -> ot.Point:
        output = self._output(marginalIndex)
        return ot.Point(self._indices.of_outputs[_FIRST, :, output].tolist())

    def getTotalOrderIndices(self, marginalIndex: int = 0) -> ot.Point:
        output = self._output(marginalIndex)
        return ot.Point(self._indices.of_outputs[_TOTAL, :, output].tolist())

    def getAllFirstOrderIndices(self) -> ot.Sample:
        """With a row for each output."""
        return as_sample(self._indices.of_outputs[_FIRST].T, self._names)

    def getAllTotalOrderIndices(self) -> ot.Sample:
        return as_sample(self._indices.of_outputs[_TOTAL].T, self._names)

    def getSecondOrderIndices(self, marginalIndex: int = 0) -> ot.SymmetricMatrix:
        """The pure interaction index of every pair of inputs, with zeros on the diagonal."""
        table = self._measured(marginalIndex, lambda shares: shares.second_order)
        return ot.SymmetricMatrix(len(table), table.ravel())

    def getLargestInteractions(
        self, count: int = 10, marginalIndex: int = 0, minimumOrder: int = 2
    ) -> list[tuple[tuple[int, ...], float]]:
        """The groups of at least ``minimumOrder`` inputs with the largest pure indices, as (inputs, index) pairs.

        There are fewer than ``count`` if the others are all zero.
        """
        count = as_integer(count, "number of interactions", 1, MOST_INTERACTIONS)
        order = as_integer(minimumOrder, "minimum order", 1)
        shares = self._study.shares(marginalIndex)
        found, certain = ([], True) if shares.is_constant else largest_interactions(shares.tensor, count, order)
        if not certain:
            message = "The variance is spread over so many interactions that larger ones may have been missed."
            warnings.warn(message, AccuracyWarning, stacklevel=2)
        return found

    def getMeanDimension(self, marginalIndex: int = 0) -> float:
        """The mean number of inputs in a term, weighted by variance: 1 for an additive model."""
        return float(self._measured(marginalIndex, lambda shares: shares.total_order.sum()))

    def getAggregatedFirstOrderIndices(self) -> ot.Point:
        """The outputs' indices, weighted by their variances."""
        return ot.Point(self._indices.aggregated[_FIRST])

    def getAggregatedTotalOrderIndices(self) -> ot.Point:
        return ot.Point(self._indices.aggregated[_TOTAL])

    def setConfidenceLevel(self, level: float) -> None:
        """The level of the intervals, 0.95 by default."""
        self._level = as_level(level)

    def getConfidenceLevel(self) -> float:
        return self._level

    def _bounds(self, output: int) -> np.ndarray:
        return self._indices.bounds(self._output(output), self._level)

    def getFirstOrderIndicesInterval(self, marginalIndex: int = 0) -> ot.Interval:
        """For each input, where the true model's index lies, given the metamodel's posterior."""
        return ot.Interval(*self._bounds(marginalIndex)[:, _FIRST].tolist())

    def getTotalOrderIndicesInterval(self, marginalIndex: int = 0) -> ot.Interval:
        return ot.Interval(*self._bounds(marginalIndex)[:, _TOTAL].tolist())

    def _all_bounds(self, order: int) -> tuple[ot.Sample, ot.Sample]:
        low, high = self._indices.all_bounds(self._level)[0][:, order]
        return as_sample(low.T, self._names), as_sample(high.T, self._names)

    def getAllFirstOrderIndicesBounds(self) -> tuple[ot.Sample, ot.Sample]:
        """The intervals' lower bounds and their upper bounds, each with a row for each output."""
        return self._all_bounds(_FIRST)

    def getAllTotalOrderIndicesBounds(self) -> tuple[ot.Sample, ot.Sample]:
        return self._all_bounds(_TOTAL)

    def getAggregatedFirstOrderIndicesInterval(self) -> ot.Interval:
        return ot.Interval(*self._indices.all_bounds(self._level)[1][:, _FIRST].tolist())

    def getAggregatedTotalOrderIndicesInterval(self) -> ot.Interval:
        return ot.Interval(*self._indices.all_bounds(self._level)[1][:, _TOTAL].tolist())

    def _bars(self, title: str, indices: np.ndarray, bounds: np.ndarray) -> ot.Graph:
        series = {"total": (indices[_TOTAL], *bounds[:, _TOTAL]), "first order": (indices[_FIRST], *bounds[:, _FIRST])}
        return graphs.importances(f"{title}, with {self._level:.0%} intervals", self._names, series)

    def draw(self, marginalIndex: int = 0) -> ot.Graph:
        """The first-order and total indices with their intervals, the most important input at the top."""
        output = self._output(marginalIndex)
        title = f"Sobol indices of {self._study.output_names[output]}"
        return self._bars(title, self._indices.of_outputs[..., output], self._bounds(output))

    def drawAggregated(self) -> ot.Graph:
        """The same for the aggregated indices."""
        return self._bars(
            "Aggregated Sobol indices", self._indices.aggregated, self._indices.all_bounds(self._level)[1]
        )

    def drawAll(self, order: str = "total", component: int = 0) -> ot.Graph | ot.GridLayout:
        """The ``"total"`` or ``"first"`` order indices of every output, for the inputs that matter most.

        They are curves with their intervals, over time or the outputs' numbers; on a 2-D mesh, a map for each input.
        """
        kind, layout = ("first", "total").index(as_choice(order, "order", ("first", "total"))), self._study.layout
        component = as_integer(component, "component", 0, len(layout.components) - 1 if layout else 0)
        outputs = layout.outputs(component) if layout else slice(None)
        title = (
            ("First-order", "Total")[kind]
            + " Sobol indices"
            + (f" of {layout.components[component]}" if layout else "")
        )
        bounds = self._indices.all_bounds(self._level)[0][:, kind]
        tables = np.array([self._indices.of_outputs[kind], *bounds])[..., outputs]
        return profiles.shares(title, self._names, tables, self._level, layout)

    def _summary(self) -> Summary:
        study, header = self._study, ["output", "input", "first order", "total"]
        if study.is_constant:
            return Summary(
                "Sobol indices",
                {},
                header,
                [[name, "(constant)", "", ""] for name in study.output_names],
                study.warnings,
            )
        tables = list(zip(study.output_names, np.moveaxis(self._indices.of_outputs, -1, 0)))
        if study.layout or (len(tables) > 1 and len(tables) * len(self._names) > MOST_ROWS):
            tables = [(f"all {len(tables)}, aggregated", self._indices.aggregated)]
        rows: list[list[str]] = []
        for name, (first, total) in tables:
            ranked = [
                [name, self._names[k], f"{first[k]:.4f}", f"{total[k]:.4f}"] for k in np.argsort(-total, kind="stable")
            ]
            rows += [[name, "(constant)", "", ""]] if np.isnan(total).any() else ranked
        return Summary("Sobol indices", {}, header, rows, study.warnings)
