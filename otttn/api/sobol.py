"""Sobol indices."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import openturns as ot

from otttn.analysis.interactions import largest_interactions
from otttn.analysis.intervals import share_shifts
from otttn.analysis.sobol import VarianceShares
from otttn.api.arguments import AccuracyWarning, as_indices, as_integer, as_level
from otttn.api.laws.marginals import is_independent
from otttn.api.pictures import graphs
from otttn.api.pictures.display import MOST_ROWS, Summarised, Summary
from otttn.api.result import TreeTensorResult, study_of
from otttn.inference import tuning
from otttn.linear.factorisations import one_blas_thread
from otttn.linear.precision import ROUNDING, TINY

MOST_INTERACTIONS = 500
_DRAWS = 400
_POINTS = 4000
_MOST_RESOLVED = 100


class TreeTensorSobolIndices(Summarised):
    """The metamodel's Sobol indices, exact from its cores, with the getters of ``ot.FunctionalChaosSobolIndices``.

    Parameters
    ----------
    result : TreeTensorResult
        A metamodel of independent inputs.
    """

    def __init__(self, result: TreeTensorResult) -> None:
        self._study = study_of(result)
        if not is_independent(self._study.distribution):
            raise ValueError(
                "Sobol indices need independent inputs, but the distribution has a copula. "
                "Shapley effects stay meaningful under dependence: use TreeTensorShapleyEffects."
            )
        self._shares, self._level = self._study.shares, 0.95
        self._shifts: dict[int, np.ndarray] = {}

    def _group(self, indices: int | Sequence[int]) -> list[int]:
        return as_indices(indices, "input index", len(self._study.input_names))

    def getSobolIndex(self, variableIndices: int | Sequence[int], marginalIndex: int = 0) -> float:
        """The first-order index of an input, or the pure interaction index of a group."""
        shares, group = self._shares(marginalIndex), self._group(variableIndices)
        return float(shares.first_order[group[0]]) if len(group) == 1 else shares.share(group, shares.others(group))

    def getSobolTotalIndex(self, variableIndices: int | Sequence[int], marginalIndex: int = 0) -> float:
        """The total index of an input, or the share of all terms that hold every input of a group."""
        shares, group = self._shares(marginalIndex), self._group(variableIndices)
        return float(shares.total_order[group[0]]) if len(group) == 1 else shares.share(group)

    def getSobolGroupedIndex(self, variableIndices: Sequence[int], marginalIndex: int = 0) -> float:
        """The closed index: the share of the terms that hold no input outside the group."""
        shares = self._shares(marginalIndex)
        return shares.share(constant=shares.others(self._group(variableIndices)))

    def getSobolGroupedTotalIndex(self, variableIndices: Sequence[int], marginalIndex: int = 0) -> float:
        """The share of the terms that hold any input of the group."""
        return 1 - self._shares(marginalIndex).share(constant=self._group(variableIndices))

    def getFirstOrderIndices(self, marginalIndex: int = 0) -> ot.Point:
        return ot.Point(self._shares(marginalIndex).first_order)

    def getTotalOrderIndices(self, marginalIndex: int = 0) -> ot.Point:
        return ot.Point(self._shares(marginalIndex).total_order)

    def getSecondOrderIndices(self, marginalIndex: int = 0) -> ot.SymmetricMatrix:
        """The pure interaction index of every pair, with zeros on the diagonal."""
        return ot.SymmetricMatrix(self._shares(marginalIndex).second_order)

    def getLargestInteractions(
        self, count: int = 10, marginalIndex: int = 0, minimumOrder: int = 2
    ) -> list[tuple[tuple[int, ...], float]]:
        """The groups of at least ``minimumOrder`` inputs with the largest pure indices, as (inputs, index) pairs.

        There are fewer than ``count`` if the others are all zero.
        """
        count = as_integer(count, "number of interactions", 1, MOST_INTERACTIONS)
        order = as_integer(minimumOrder, "minimum order", 1)
        found, certain = largest_interactions(self._shares(marginalIndex).tensor, count, order)
        if not certain:
            message = "The variance is spread over so many interactions that larger ones may have been missed."
            warnings.warn(message, AccuracyWarning, stacklevel=2)
        return found

    def getMeanDimension(self, marginalIndex: int = 0) -> float:
        """The mean number of inputs in a term, weighted by variance: 1 for an additive model."""
        return float(self._shares(marginalIndex).total_order.sum())

    def getAggregatedFirstOrderIndices(self) -> ot.Point:
        """The outputs' indices, weighted by their variances."""
        return ot.Point(self._study.aggregated(lambda shares: shares.first_order))

    def getAggregatedTotalOrderIndices(self) -> ot.Point:
        return ot.Point(self._study.aggregated(lambda shares: shares.total_order))

    def setConfidenceLevel(self, level: float) -> None:
        """The level of the intervals, 0.95 by default."""
        self._level = as_level(level)

    def getConfidenceLevel(self) -> float:
        return self._level

    def _drawn_shifts(self, shares: VarianceShares, output: int) -> np.ndarray:
        """Always from the same draws, so that a result has one set of intervals."""
        posterior, rng = self._study.posterior.marginal([output]).widened(), np.random.default_rng(0)
        function, draws = posterior.mean, posterior.draws(_DRAWS, rng)
        function = replace(function, offset=np.zeros(1), scale=function.scale / posterior.scale)
        doubts = shares.total_order + posterior.unseen_by_input(0)
        resolved = np.argsort(-doubts, kind="stable")[:_MOST_RESOLVED].tolist()
        points = self._study.law.stratified(_POINTS, rng)
        with one_blas_thread():
            # The points miss the rare large errors that the posterior's spread counts.
            factor = np.sqrt(max(posterior.spreads[0] / (posterior.variances(points).mean() + TINY), 1))
            return share_shifts(function, shares, lambda x: factor * draws(x)[..., 0], points, resolved, rng)

    def _bounds(self, shares: VarianceShares, output: int) -> list[tuple[np.ndarray, np.ndarray]]:
        if int(output) not in self._shifts:
            self._shifts[int(output)] = self._drawn_shifts(shares, int(output))
        # An error may as well be something that the fit has and the model lacks, so shifts count both ways.
        widths = tuning.INDEX_WIDTH * np.quantile(np.abs(self._shifts[int(output)]), self._level, axis=-1) + ROUNDING
        indices = np.array([shares.first_order, shares.total_order])
        return list(zip(np.maximum(indices - widths, 0), np.minimum(indices + widths, 1)))

    def getFirstOrderIndicesInterval(self, marginalIndex: int = 0) -> ot.Interval:
        """For each input, where the true model's index lies, given the metamodel's posterior."""
        return ot.Interval(*self._bounds(self._shares(marginalIndex), marginalIndex)[0])

    def getTotalOrderIndicesInterval(self, marginalIndex: int = 0) -> ot.Interval:
        return ot.Interval(*self._bounds(self._shares(marginalIndex), marginalIndex)[1])

    def draw(self, marginalIndex: int = 0) -> ot.Graph:
        """The first-order and total indices with their intervals, the most important input at the top."""
        shares = self._shares(marginalIndex)
        first, total = self._bounds(shares, marginalIndex)
        series = {"total": (shares.total_order, *total), "first order": (shares.first_order, *first)}
        title = f"Sobol indices of {self._study.output_names[int(marginalIndex)]}, with {self._level:.0%} intervals"
        return graphs.importances(title, self._study.input_names, series)

    def _summary(self) -> Summary:
        study, rows = self._study, []
        for output, name in enumerate(study.output_names[:MOST_ROWS]):
            if study.shares_or_constant(output).is_constant:
                rows.append([name, "(constant)", "", ""])
                continue
            shares = self._shares(output)
            for index in np.argsort(-shares.total_order, kind="stable"):
                first, total = shares.first_order[index], shares.total_order[index]
                rows.append([name, study.input_names[index], f"{first:.4f}", f"{total:.4f}"])
        hidden = max(len(study.output_names) - MOST_ROWS, 0) * len(study.input_names)
        return Summary("Sobol indices", {}, ["output", "input", "first order", "total"], rows, study.warnings, hidden)
