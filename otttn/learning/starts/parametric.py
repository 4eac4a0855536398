"""What the starts that fit a formula of their own share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from otttn.inference import tuning
from otttn.inference.evidence import Evidence
from otttn.inference.gauss_newton import Model, solved
from otttn.inference.priors import GroupedPrior
from otttn.learning.problem import Problem
from otttn.linear.precision import ROUNDING
from otttn.network.function import TensorFunction


@dataclass(frozen=True, eq=False)
class Standardising:
    """Inputs in deviations from their means; those that never vary are zero."""

    centre: np.ndarray
    scale: np.ndarray

    @staticmethod
    def of(problem: Problem) -> Standardising:
        centre, scale = problem.columns.mean(axis=0), problem.columns.std(axis=0)
        return Standardising(centre, np.where(scale > ROUNDING * np.abs(centre), scale, np.inf))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return (x - self.centre) / self.scale

    def gradients(self, function: TensorFunction, x: np.ndarray) -> np.ndarray:
        return function.gradient(x)[..., 0] * np.nan_to_num(self.scale, posinf=0.0)


# From points, and the roots that their values are multiplied by, to a model of the coefficients.
Formula = Callable[[np.ndarray, np.ndarray | float], Model]


def fit_formula(
    problem: Problem, formula: Formula, prior: GroupedPrior, start: np.ndarray, level: float
) -> tuple[Callable[[np.ndarray], np.ndarray], Evidence]:
    solution = solved(
        formula(problem.data.x, problem.data.roots), prior, problem.data, start, level**2, tuning.PATIENCE
    )

    def function(x: np.ndarray) -> np.ndarray:
        parts = np.array_split(x, 1 + len(x) // (2 * tuning.SMALL_MATRIX))
        return np.concatenate([formula(part, 1.0).values(solution.coefficients) for part in parts])

    variances = solution.prediction_variances(formula(problem.probes.x, 1.0))
    return function, Evidence(solution.left_out, variances, solution.noise, solution.freedom)
