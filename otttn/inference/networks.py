"""A network fitted by Gauss-Newton, which moves all its cores at once."""

from dataclasses import dataclass, replace

import numpy as np

from otttn.inference import tuning
from otttn.inference.gauss_newton import Solution, solved
from otttn.inference.graded_prior import GradedPrior
from otttn.inference.observations import NetworkModel, Observations
from otttn.linear.precision import TINY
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


def _fitted(data: Observations, tensor: Tensor, intercept: float, noise: float, echelon: bool) -> NetworkFit:
    start = pivoted(tensor.resized(data.sizes), echelon)
    prior = GradedPrior(start, [index for index, basis in enumerate(data.bases) if not basis.is_graded])
    coefficients = np.append(start.tensor.flat(), intercept)
    solution = solved(NetworkModel(data, start.tensor), prior, data.runs, coefficients, noise)
    return NetworkFit(data, start.tensor.with_flat(solution.coefficients), solution)


def fit_network(data: Observations, tensor: Tensor, intercept: float, noise: float, echelon: bool) -> NetworkFit:
    """It is fitted again for as long as its slopes turn out far more or less noisy, beside its values, than assumed."""
    fit, is_slope = _fitted(data, tensor, intercept, noise, echelon), data.runs.readings.is_slope
    for _ in range(tuning.TRIES if is_slope.any() else 0):
        runs, solution = fit.data.runs, fit.solution
        # One imagined reading of each kind keeps a kind that is interpolated from claiming no noise at all.
        squares, spare = (np.bincount(is_slope, each) for each in (solution.residuals**2, solution.spare))
        of_values, of_slopes = (squares + solution.noise) / (spare + 1) + TINY
        if 1 / tuning.DOUBT < of_slopes / of_values < tuning.DOUBT:
            break
        data = Observations(replace(runs, slope_noise=runs.slope_noise * of_slopes / of_values), data.bases)
        work, fit = solution.work, _fitted(data, fit.tensor, fit.intercept, 2 * of_values, echelon)
        fit = replace(fit, solution=replace(fit.solution, work=work + fit.solution.work))
    return fit
