"""Quotients of two polynomials, which follow a nearby pole far better than one polynomial can."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from otttn.bases import families
from otttn.inference import tuning
from otttn.inference.evidence import Evidence
from otttn.inference.priors import GroupedPrior
from otttn.learning.compressing import compact, from_function
from otttn.learning.problem import Problem
from otttn.learning.refining import Draft
from otttn.learning.scoring import Candidate, Standings, candidate_of, score
from otttn.learning.starts.parametric import Standardising, fit_formula
from otttn.linear.precision import TINY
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


def _fitted(problem: Problem, pilot: Candidate) -> tuple[Callable[[np.ndarray], np.ndarray], Evidence]:
    data, standard, mean = problem.data, Standardising.of(problem), float(problem.data.mean(problem.y))
    slopes = np.minimum(np.abs(standard.gradients(pilot.function, data.x)), 1 / tuning.NEGLIGIBLE)
    importances = np.sqrt(np.mean(slopes**2, axis=0)) + tuning.NEGLIGIBLE * pilot.error + TINY
    importances = np.maximum(importances / importances.max(), tuning.NEGLIGIBLE**2) / 2
    monomials = _likeliest_monomials(importances, int(np.clip(len(data), *tuning.MONOMIALS)))
    sizes, degrees = np.array(list(monomials.values())), np.array(list(map(len, monomials)))
    deviations = np.append(sizes, tuning.MINOR * sizes[1:])

    def formula(x: np.ndarray, roots: np.ndarray | float) -> _Quotient:
        return _Quotient(list(monomials), mean, standard(x), roots)

    # Multiplied out, the equation is linear.
    model, y, level = formula(data.x, 1.0), problem.y - mean, np.clip(pilot.error, tuning.QUIET / 2, tuning.MINOR)
    linear = np.vstack([model.table, -y * model.table[1:]]) * data.roots * (deviations / level)[:, None]
    start = deviations * Ridge(linear).step(y * data.roots / level)
    start *= model.parts(start)[1].min() > tuning.NEGLIGIBLE
    prior = GroupedPrior(deviations, np.append(degrees, degrees.max() + degrees[1:]))
    return fit_formula(problem, formula, prior, start, level)


def quotient_start(problem: Problem, standings: Standings, rng: np.random.Generator) -> Iterator[Candidate | Draft]:
    best = standings.best
    function, evidence = _fitted(problem, best)
    level, copies = score(problem, evidence), []
    if level > tuning.PROGRESS * best.error:
        return
    for shapes in problem.distinct_shapes(families.wide_coordinate, families.physical_coordinate):
        tensor = from_function(problem, function, shapes, best.function.tensor.tree, evidence.scale / tuning.DOUBT, rng)
        copy = candidate_of(problem, "quotient", tensor, shapes, 0.0, evidence, function(problem.probes.x))
        copies.append((copy.error, tensor, shapes))
        yield copy
        if copy.own < level / tuning.MINOR + tuning.ENOUGH / 2:
            break
    if best.error / tuning.FAR_BEHIND < level < best.error / tuning.MARGIN:
        _, tensor, shapes = min(copies, key=lambda copy: copy[0])
        yield Draft("quotient", compact(problem, tensor, level, rng, tuning.MINOR), shapes, level)
