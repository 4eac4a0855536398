"""Sobol indices."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import openturns as ot

from otttn.analysis.sobol import VarianceShares
from otttn.api.arguments import as_indices, as_integer
from otttn.api.display import Summary
from otttn.api.marginals import is_independent
from otttn.api.result import TreeTensorResult, study_of


class TreeTensorSobolIndices:
    """The metamodel's Sobol indices, exact from its cores, with the getters of ``ot.FunctionalChaosSobolIndices``."""

    def __init__(self, result: TreeTensorResult) -> None:
        self._study = study_of(result)
        if not is_independent(self._study.distribution):
            raise ValueError(
                "Sobol indices need independent inputs, but the distribution has a copula. "
                "Shapley effects are the measure that stays meaningful under dependence."
            )
        self._computed: dict[int, VarianceShares] = {}

    def _of_output(self, output: int) -> VarianceShares:
        if output not in self._computed:
            self._computed[output] = VarianceShares(self._study.function.marginal([output]).tensor)
        return self._computed[output]

    def _shares(self, marginalIndex: int) -> VarianceShares:
        output = as_integer(marginalIndex, "output index", 0, len(self._study.output_names) - 1)
        if self._of_output(output).is_constant:
            raise ValueError(
                f"The metamodel of output {output} ({self._study.output_names[output]}) is constant, "
                "so it has no Sobol indices."
            )
        return self._of_output(output)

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

    def _summary(self) -> Summary:
        study, rows = self._study, []
        for output, name in enumerate(study.output_names):
            shares = self._of_output(output)
            if shares.is_constant:
                rows.append([name, "(constant)", "", ""])
                continue
            for index in np.argsort(-shares.total_order, kind="stable"):
                first, total = shares.first_order[index], shares.total_order[index]
                rows.append([name, study.input_names[index], f"{first:.4f}", f"{total:.4f}"])
        return Summary("Sobol indices", {}, ["output", "input", "first order", "total"], rows, study.warnings)

    def __str__(self) -> str:
        return self._summary().text()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return self._summary().html()
