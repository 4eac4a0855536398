"""A network fitted by Gauss-Newton, which moves all its cores at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from otttn.inference.data import NetworkModel, Observations
from otttn.inference.gauss_newton import Solution, solved
from otttn.inference.graded_prior import GradedPrior
from otttn.network.pivoting import pivoted
from otttn.network.tensor import Tensor


@dataclass(frozen=True, eq=False)
class NetworkFit:
    data: Observations
    tensor: Tensor
    solution: Solution

    @property
    def intercept(self) -> float:
        return float(self.solution.coefficients[-1])

    @property
    def deviation(self) -> float:
        """Of the noise, which includes whatever the network cannot follow."""
        return float(np.sqrt(self.solution.noise))

    def tangent(self) -> np.ndarray:
        return self.solution.tangent(NetworkModel(self.data, self.tensor))


def fit_network(data: Observations, tensor: Tensor, intercept: float, noise: float, echelon: bool) -> NetworkFit:
    start = pivoted(tensor.resized(data.sizes), echelon)
    prior = GradedPrior(start, [index for index, basis in enumerate(data.bases) if not basis.is_graded])
    coefficients = np.append(start.tensor.flat(), intercept)
    solution = solved(NetworkModel(data, start.tensor), prior, data.runs, coefficients, noise)
    return NetworkFit(data, start.tensor.with_flat(solution.coefficients), solution)
