"""The constant, and a sparse polynomial."""

import math
from collections.abc import Iterator

import numpy as np

from otttn.bases import families
from otttn.inference import tuning
from otttn.inference.data import rms
from otttn.inference.evidence import Evidence
from otttn.learning.compressing import compact, from_terms, lighter, resolved
from otttn.learning.problem import Problem
from otttn.learning.refining import Draft
from otttn.learning.scoring import Candidate, Standings, candidate_of
from otttn.learning.starts.pursuit import likeliest_terms
from otttn.learning.starts.screening import fit_screened
from otttn.learning.starts.stepwise import SparseFit, cross_validated_error, fit_sparse
from otttn.linear.precision import ROUNDING
from otttn.network.tensor import Tensor
from otttn.network.tree import Tree


def constant(problem: Problem) -> Candidate:
    shapes, data = problem.shapes(families.plain_coordinate), problem.data
    count, mean = len(data), float(data.mean(problem.y))
    tree = problem.constraints.tree or Tree.balanced(range(problem.law.dimension))
    residuals = (problem.y - mean) * np.sqrt(data.weights)
    noise = residuals @ residuals / (count - 1)
    evidence = Evidence(residuals * count / (count - 1), np.full(len(problem.probes), noise / count), noise)
    zero = Tensor.constant(tree, [basis.size for basis in problem.bases(shapes)], np.zeros(1))
    return candidate_of(problem, "constant", zero, shapes, mean, evidence)


def _features(problem: Problem) -> list[np.ndarray]:
    """On few levels, higher degrees would only stand in for lower ones."""
    tables, data = problem.features(problem.shapes(families.plain_coordinate), tuning.SPARSE_SIZE), problem.data
    orders = 1 + np.isin(np.arange(len(tables)), data.readings.axes)
    return [table[:, : order * len(np.unique(column))] for table, order, column in zip(tables, orders, data.x.T)]


def _is_exact(problem: Problem, fit: SparseFit) -> bool:
    return rms(fit.left_out) < tuning.NEGLIGIBLE * tuning.FINEST + problem.data.floor / tuning.MINOR


def _proposals(
    problem: Problem, fit: SparseFit, checked: float | None, rng: np.random.Generator
) -> Iterator[Candidate | Draft]:
    """Unless its error was `checked` by refits, each term costs as much as several, being the best of hundreds."""
    shapes, count, level = problem.shapes(families.plain_coordinate), len(fit.terms.weights), rms(fit.left_out)
    noise = level**2 * (1 - count / problem.data.size)
    checked = checked or level * (1 + tuning.DOUBT * count / problem.data.size)
    probes = problem.tables(shapes, problem.probes.x, tuning.SPARSE_SIZE)
    chosen = count * len(problem.data) / problem.data.size
    evidence = Evidence(fit.left_out, noise * fit.variances(probes), noise, chosen, checked=checked)
    level = np.sqrt(level * max(level, checked)) + ROUNDING
    tensor = from_terms(problem, fit.terms, shapes, tuning.NEGLIGIBLE * level, tuning.HIGHEST_RANK)
    tensor = lighter(problem, tensor, level, rng) if _is_exact(problem, fit) else tensor
    yield candidate_of(problem, "sparse", tensor, shapes, 0.0, evidence, fit.terms.values(probes))
    tensor = compact(problem, tensor, resolved(problem, level, count), rng, 1 / tuning.DOUBT)
    yield Draft("sparse", tensor, shapes, level, echelon=True)


def sparse_start(problem: Problem, standings: Standings, rng: np.random.Generator) -> Iterator[Candidate | Draft]:
    runs, count = (_features(problem), problem.data), problem.data.size
    fit = screened = fit_screened(*runs) if count > tuning.LARGEST_MATRIX / 2 else None
    if fit is None or (count <= tuning.LARGEST_MATRIX and not _is_exact(problem, fit)):
        stepwise = fit_sparse(*runs)
        fit = fit if fit and rms(fit.left_out) < rms(stepwise.left_out) else stepwise
    is_checked = fit is not screened and not _is_exact(problem, fit)
    yield from _proposals(problem, fit, cross_validated_error(*runs) if is_checked else None, rng)


def pursuit_start(problem: Problem, standings: Standings, rng: np.random.Generator) -> Iterator[Candidate | Draft]:
    """It costs the square of the runs, so the more there are, the more error must be left to justify it."""
    best = standings.best.error
    if best > tuning.NEGLIGIBLE * (problem.data.size / (2 * tuning.SMALL_MATRIX)) ** 2:
        runs = _features(problem), problem.data
        for power in (tuning.HYPERBOLIC_POWER, 1.0):
            fit = fit_sparse(*runs, likeliest_terms(*runs, power))
            # With so much to choose from, only a fit that is beyond all luck counts.
            count = len(fit.terms.weights)
            luck = np.exp(-math.log(math.comb(tuning.MOST_PURSUED, count)) / max(problem.data.size - count, 1))
            if _is_exact(problem, fit) or rms(fit.left_out) < min(tuning.INVISIBLE, luck) * best:
                yield from _proposals(problem, fit, None, rng)
                return
