"""A network as a model for Gauss-Newton, which then moves all its cores at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from otttn.inference.data import Observations
from otttn.inference.gauss_newton import Solution, solved
from otttn.inference.graded_prior import GradedPrior
from otttn.network.pivoting import pivoted
from otttn.network.tensor import Tensor


class NetworkModel:
    """A network of one structure plus an intercept, on one sample, as a function of the flat coefficients."""

    def __init__(self, data: Observations, tensor: Tensor) -> None:
        self.network, self.count = data.linearisation(tensor), data.count
        self._unit = data.seed.sum(axis=1)

    def values(self, coefficients: np.ndarray) -> np.ndarray:
        return self.network.values(coefficients) + coefficients[-1] * self._unit

    def jacobian(self, coefficients: np.ndarray, live: np.ndarray) -> np.ndarray:
        """The intercept, which comes last, is always live."""
        self.network.move_to(coefficients)
        chosen = np.flatnonzero(live)
        rows = self.network.jacobian(np.append(chosen[:-1], 0), np.ones(len(chosen)))[:, : self.count]
        rows[-1] = self._unit
        return rows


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
