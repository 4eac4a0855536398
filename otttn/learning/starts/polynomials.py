"""The constant, and a sparse polynomial."""

from __future__ import annotations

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
from otttn.learning.starts.screening import fit_screened
from otttn.learning.starts.stepwise import cross_validated_error, fit_sparse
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


def sparse_start(problem: Problem, standings: Standings, rng: np.random.Generator) -> Iterator[Candidate | Draft]:
    shapes, data = problem.shapes(families.plain_coordinate), problem.data
    # On few levels, higher degrees would only stand in for lower ones.
    tables = zip(problem.tables(shapes, data.x, tuning.SPARSE_SIZE), data.x.T)
    features = [table[:, : len(np.unique(column))] for table, column in tables]
    exact = tuning.NEGLIGIBLE * tuning.FINEST + data.floor / tuning.MINOR
    fit = screened = fit_screened(features, problem.y, data.weights) if len(data) > tuning.LARGEST_MATRIX / 2 else None
    if fit is None or (len(data) <= tuning.LARGEST_MATRIX and rms(fit.left_out) > exact):
        stepwise = fit_sparse(features, problem.y, data.weights)
        fit = fit if fit and rms(fit.left_out) < rms(stepwise.left_out) else stepwise
    count, level = len(fit.terms.weights), rms(fit.left_out)
    noise, is_exact = level**2 * (1 - count / len(data)), level < exact
    if is_exact or fit is screened:
        # Each term was the best of hundreds, which costs as much as fitting several.
        checked = level * (1 + tuning.DOUBT * count / len(data))
    else:
        checked = cross_validated_error(features, problem.y, data.weights)
    probes = problem.tables(shapes, problem.probes.x, tuning.SPARSE_SIZE)
    evidence = Evidence(fit.left_out, noise * fit.variances(probes), noise, count, checked=checked)
    level = np.sqrt(level * max(level, checked)) + ROUNDING
    tensor = from_terms(problem, fit.terms, shapes, tuning.NEGLIGIBLE * level, tuning.HIGHEST_RANK)
    tensor = lighter(problem, tensor, level, rng) if is_exact else tensor
    yield candidate_of(problem, "sparse", tensor, shapes, 0.0, evidence, fit.terms.values(probes))
    tensor = compact(problem, tensor, resolved(problem, level, count), rng, 1 / tuning.DOUBT)
    yield Draft("sparse", tensor, shapes, level, echelon=True)
