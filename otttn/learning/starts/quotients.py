"""Quotients of two polynomials, which follow a nearby pole far better than one polynomial can."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence

import numpy as np

from otttn.bases import families
from otttn.inference import tuning
from otttn.inference.evidence import Evidence
from otttn.inference.gauss_newton import solved
from otttn.inference.priors import GroupedPrior
from otttn.learning.copying import Function, copied
from otttn.learning.problem import Problem
from otttn.learning.scoring import Candidate, Standings, score
from otttn.linear.precision import ROUNDING, TINY
from otttn.linear.ridge import Ridge

Monomial = tuple[int, ...]  # its inputs, each as often as its degree


def _likeliest_monomials(importances: np.ndarray, count: int) -> dict[Monomial, float]:
    """Each with its prior size, the product of its inputs' importances; the constant comes first."""
    found: dict[Monomial, float] = {}
    queue: list[tuple[float, Monomial]] = [(-1.0, ())]
    while queue and len(found) < count:
        size, inputs = heapq.heappop(queue)
        found[inputs] = -size
        for index in range(max(inputs, default=0), len(importances) * (len(inputs) <= tuning.LOW_DEGREE)):
            heapq.heappush(queue, (size * importances[index], (*inputs, index)))
    return found


class _Quotient:
    """mean + p / (1 + q), on the same monomials. The coefficients are p's, then q's."""

    def __init__(self, monomials: Sequence[Monomial], mean: float, z: np.ndarray, roots: np.ndarray | float) -> None:
        self.table, self._mean, self._roots = np.ones((len(monomials), len(z))), mean, roots
        rows, columns = dict(zip(monomials, self.table)), z.T.copy()
        for inputs in monomials[1:]:
            np.multiply(rows[inputs[:-1]], columns[inputs[-1]], out=rows[inputs])

    def parts(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The quotient and its divisor, which is kept from zero."""
        top, bottom = np.split(coefficients, [len(self.table)])
        divisors = np.maximum(1 + bottom @ self.table[1:], tuning.NEGLIGIBLE**2)
        return top @ self.table / divisors, divisors

    def values(self, coefficients: np.ndarray) -> np.ndarray:
        return (self._mean + self.parts(coefficients)[0]) * self._roots

    def jacobian(self, coefficients: np.ndarray, live: np.ndarray) -> np.ndarray:
        quotients, divisors = self.parts(coefficients)
        table = self.table * (self._roots / divisors)
        return np.vstack([table, -quotients * table[1:]])


def _fitted(problem: Problem, pilot: Candidate) -> tuple[Function, Evidence]:
    data, mean = problem.data, float(problem.data.mean(problem.y))
    centre, scale = problem.columns.mean(axis=0), problem.columns.std(axis=0)
    varies = scale > ROUNDING * np.abs(centre)
    slopes = np.minimum(np.abs(pilot.function.gradient(data.x)[..., 0] * scale * varies), 1 / tuning.NEGLIGIBLE)
    importances = np.sqrt(np.mean(slopes**2, axis=0)) + tuning.NEGLIGIBLE * pilot.error + TINY
    importances = np.maximum(importances / importances.max(), tuning.NEGLIGIBLE**2) / 2
    monomials = _likeliest_monomials(importances, int(np.clip(len(data), tuning.FEWEST_MONOMIALS, tuning.SMALL_MATRIX)))
    sizes, degrees = np.array(list(monomials.values())), np.array(list(map(len, monomials)))
    deviations = np.append(sizes, tuning.MINOR * sizes[1:])

    def at(x: np.ndarray, roots: np.ndarray | float = 1.0) -> _Quotient:
        return _Quotient(list(monomials), mean, (x - centre) / np.where(varies, scale, np.inf), roots)

    # Multiplied out, the equation is linear.
    model, y, level = at(data.x), problem.y - mean, np.clip(pilot.error, tuning.QUIET / 2, tuning.MINOR)
    linear = np.vstack([model.table, -y * model.table[1:]]) * data.roots * (deviations / level)[:, None]
    start = deviations * Ridge(linear).step(y * data.roots / level)
    start *= model.parts(start)[1].min() > tuning.NEGLIGIBLE
    prior = GroupedPrior(deviations, np.append(degrees, degrees.max() + degrees[1:]))
    solution = solved(at(data.x, data.roots), prior, data, start, level**2, tuning.PATIENCE)

    def function(x: np.ndarray) -> np.ndarray:
        parts = np.array_split(x, 1 + len(x) // (2 * tuning.SMALL_MATRIX))
        return np.concatenate([at(part).values(solution.coefficients) for part in parts])

    variances = solution.prediction_variances(at(problem.probes.x))
    return function, Evidence(solution.left_out, variances, solution.noise, solution.freedom)


def quotient_start(problem: Problem, standings: Standings, rng: np.random.Generator) -> Iterator[Candidate]:
    """It is only copied if it is far better than the best so far, as it is where the model is such a quotient."""
    best = standings.best
    function, evidence = _fitted(problem, best)
    level, tree = score(problem, evidence), best.function.tensor.tree
    if level < best.error / tuning.DOUBT:
        for shapes in problem.distinct_shapes(families.wide_coordinate, families.physical_coordinate):
            copy = copied(problem, "quotient", function, evidence, shapes, tree, tuning.SMALL_MATRIX, rng)[0]
            yield copy
            if copy.own < level / tuning.MINOR + tuning.ENOUGH / 2:
                return
