"""Functions of one or two linear combinations of the inputs, which take far fewer parameters than their network."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
from numpy.polynomial import chebyshev

from otttn.bases import families
from otttn.inference import tuning
from otttn.inference.data import rms
from otttn.inference.evidence import Evidence
from otttn.inference.priors import GroupedPrior
from otttn.learning.compressing import affordable, from_function
from otttn.learning.problem import Problem
from otttn.learning.refining import Draft
from otttn.learning.scoring import Candidate, Standings, candidate_of, score
from otttn.learning.starts.parametric import Standardising, fit_formula
from otttn.linear.products import row_kronecker
from otttn.network.tree import Tree


class _Ridge:
    """Chebyshev polynomials of bounded transforms of z @ directions.

    The coefficients are the polynomial's, then the changes to the first directions.
    """

    def __init__(
        self, directions: np.ndarray, degrees: np.ndarray, width: float, z: np.ndarray, roots: np.ndarray | float
    ) -> None:
        self._directions, self._degrees, self._width, self._z, self._roots = directions, degrees, width, z, roots

    def _tables(self, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The polynomials of each combination, and the slope of its transform."""
        t = self._z @ (self._directions + coefficients[len(self._degrees) :].reshape(self._directions.shape))
        width, end = self._width, tuning.RIDGE_WIDTH + 1
        root = 1 / np.hypot(t, width)
        stretched = root * np.hypot(end, width) / end
        return chebyshev.chebvander(np.clip(stretched * t, -1, 1), self._degrees.max()), stretched * (width * root) ** 2

    def _design(self, tables: Sequence[np.ndarray]) -> np.ndarray:
        return np.prod([table[:, degrees] for table, degrees in zip(tables, self._degrees.T)], axis=0)

    def values(self, coefficients: np.ndarray) -> np.ndarray:
        return (
            self._design(list(self._tables(coefficients)[0].swapaxes(0, 1)))
            @ coefficients[: len(self._degrees)]
            * self._roots
        )

    def jacobian(self, coefficients: np.ndarray, live: np.ndarray) -> np.ndarray:
        values, slopes = self._tables(coefficients)
        tables, differentiation = list(values.swapaxes(0, 1)), chebyshev.chebder(np.eye(values.shape[2]))
        for k, table in enumerate(tables):
            turned = [*tables[:k], table[:, :-1] @ differentiation, *tables[k + 1 :]]
            slopes[:, k] *= self._design(turned) @ coefficients[: len(self._degrees)]
        return np.vstack([self._design(tables).T, row_kronecker(self._z, slopes).T]) * self._roots


def _fitted(
    problem: Problem, standard: Standardising, directions: np.ndarray, level: float, width: float
) -> tuple[Callable[[np.ndarray], np.ndarray], Evidence]:
    dimension, count = directions.shape
    highest = tuning.HIGHEST_DEGREE // count + 2
    degrees = np.array([each for each in product(range(highest + 1), repeat=count) if sum(each) <= highest])
    sizes = rms(problem.y) / tuning.NEGLIGIBLE * tuning.DECAY ** degrees.sum(axis=1)
    deviations = np.append(sizes, np.full(directions.size, np.sqrt(tuning.MINOR / dimension)))
    groups = np.append(degrees.sum(axis=1), np.full(directions.size, highest + 1))

    def formula(x: np.ndarray, roots: np.ndarray | float) -> _Ridge:
        return _Ridge(directions, degrees, width, standard(x), roots)

    return fit_formula(problem, formula, GroupedPrior(deviations, groups), 0 * deviations, level)


def ridge_start(problem: Problem, standings: Standings, rng: np.random.Generator) -> Iterator[Candidate | Draft]:
    """Tried where the best candidate's gradients nearly keep to a few directions."""
    best, dimension, standard = standings.best, problem.law.dimension, Standardising.of(problem)
    _, values, vt = np.linalg.svd(standard.gradients(best.function, problem.data.x), full_matrices=False)
    found, level = None, tuning.MARGIN * best.error
    for count in range(1, min(2, dimension - 1) + 1):
        is_flat = np.linalg.norm(values[count:]) < tuning.DOUBT * level * np.linalg.norm(values)
        if is_flat and count * dimension <= tuning.PROGRESS * len(problem.data):
            fit = partial(_fitted, problem, standard, vt[:count].T, max(min(best.error, level), tuning.QUIET))
            function, evidence = fit(tuning.RIDGE_WIDTH)
            evidence = replace(evidence, chosen=1, tuned=2 * count * dimension)
            if score(problem, evidence) < level:
                found, level = (function, evidence, vt[:count], fit), score(problem, evidence)
    if found is None:
        return
    (function, evidence, directions, fit), shapes = found, problem.shapes(families.wide_coordinate)
    # Past the outermost runs the profile is a guess. One of another width, which the runs like as well, shows how wild.
    (rival, rivals), values = fit(2 * tuning.RIDGE_WIDTH), function(problem.probes.x)
    trust = min(evidence.scale / rivals.scale, 1)
    evidence = replace(evidence, variances=evidence.variances + (trust * (rival(problem.probes.x) - values)) ** 2)
    tree = Tree.linear(np.argsort(np.linalg.norm(directions, axis=0)).tolist())
    tensor = from_function(problem, function, shapes, tree, tuning.NEGLIGIBLE * evidence.scale, rng)
    yield candidate_of(problem, "ridge", tensor, shapes, 0.0, evidence, values)
    if level > tuning.MINOR * best.error:
        yield Draft("ridge", affordable(problem, tensor, tuning.NEGLIGIBLE * level), shapes, level)
