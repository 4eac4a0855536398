"""Starts that are a sum, or a shifted product, of one function per input."""

from collections.abc import Iterator

import numpy as np

from otttn.bases import families
from otttn.inference import tuning
from otttn.inference.data import rms
from otttn.learning.compressing import from_terms
from otttn.learning.problem import Problem
from otttn.learning.refining import Draft
from otttn.learning.scoring import Standings
from otttn.linear.least_squares import solve_ridge
from otttn.network.canonical import Canonical
from otttn.network.tensor import Tensor


def additive_start(problem: Problem, standings: Standings, rng: np.random.Generator) -> Iterator[Draft]:
    """Every interaction that the lineage of a sum holds will have had to earn its place."""
    shapes, roots, y = problem.shapes(families.wide_coordinate), problem.data.roots, problem.y
    tables, tree = problem.tables(shapes, problem.data.x, 2 * tuning.LOW_DEGREE), standings.best.function.tensor.tree
    terms = [(0, 0), *((index, k) for index, table in enumerate(tables) for k in range(1, table.shape[1]))]
    prior = np.array([0.5**k for _, k in terms])
    design = np.column_stack([tables[index][:, k] for index, k in terms]) * prior * roots[:, None]
    mean = float(problem.data.mean(y))
    weights = solve_ridge(design, (y - mean) * roots)
    misfit = rms((y - mean) * roots - design @ weights)
    level = misfit + tuning.NEGLIGIBLE**2
    factors = [np.eye(table.shape[1])[:, [k * (i == index) for i, k in terms]] for index, table in enumerate(tables)]
    polynomial = Canonical(weights * prior + mean * np.eye(1, len(terms))[0], factors)
    yield Draft("additive", from_terms(problem, polynomial, shapes, tuning.ENOUGH, 2, tree), shapes, level, True)
    # If the effects g multiply, the function is a constant plus the product of the 1 + k g, for some k.
    effects = [
        factor @ (weights * prior * [i == index and k > 0 for i, k in terms]) for index, factor in enumerate(factors)
    ]
    values, centre = np.array([table @ effect for table, effect in zip(tables, effects)]), polynomial.weights[0]
    couplings = np.outer([-1, 1], 2 ** np.arange(-tuning.DOUBT, 1, 0.5)).ravel()
    misfits = {k: rms((y - centre - (np.prod(1 + k * values, axis=0) - 1) / k) * roots) for k in couplings}
    coupling = min(misfits, key=misfits.__getitem__)
    if misfits[coupling] < misfit:
        product = [np.eye(1, len(effect))[0] + coupling * effect for effect in effects]
        tensor = Tensor.rank_one(tree, product, np.array([1 / coupling]))
        yield Draft("shifted product", tensor, shapes, level, offset=centre - 1 / coupling)
