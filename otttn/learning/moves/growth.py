"""More rank, along a guess at what a fitted network still lacks."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy.linalg import blas

from otttn.inference import tuning
from otttn.inference.networks import NetworkFit
from otttn.inference.process import Conditioned
from otttn.learning.compressing import affordable, from_terms, lighter, pruned, resolved
from otttn.learning.problem import Problem
from otttn.learning.refining import Draft, Refined
from otttn.linear.precision import FAINT, TINY
from otttn.network.algebra import added
from otttn.network.canonical import Canonical
from otttn.network.gauge import input_spectra, norm
from otttn.network.tensor import Tensor


def _kernel_factors(tensor: Tensor, level: float, breadth: float, rng: np.random.Generator) -> list[np.ndarray]:
    """Square roots of one kernel per input: its leading function, plus its others and low degrees at lesser weight."""
    spectra = input_spectra(tensor)
    importances = np.array([np.linalg.norm(factor[1:]) + level / tuning.MINOR for factor in spectra])
    # How much the inputs' importance counts, and how much what is new, varies from one try to the next.
    importances, novelty = importances ** rng.uniform(tuning.NEGLIGIBLE, 0.5), rng.uniform(tuning.MINOR, 1)
    importances *= breadth * len(spectra) ** tuning.FLATTENING / importances.sum()
    factors = []
    for factor, importance in zip(spectra, importances):
        values = np.linalg.norm(factor, axis=0) + TINY
        leading, others = factor[:, :1] / values[0], factor[:, 1:] / values[1:]
        others = others * (values[1:] / values[1:2].sum()) ** tuning.FLATTENING if len(values) > 1 else others
        size = min(
            len(factor), tuning.LOW_DEGREE + int(np.flatnonzero(np.linalg.norm(factor, axis=1) > level).max(initial=0))
        )
        fresh = np.eye(len(factor), size) * novelty * tuning.DECAY ** np.maximum(np.arange(size) - 1, 0)
        joined = np.hstack([leading, np.sqrt(importance) * others, np.sqrt(importance) * fresh])
        factors.append(joined / np.linalg.norm(joined))
    return factors


def _smoothed_residual(fit: NetworkFit, features: Sequence[np.ndarray], rng: np.random.Generator) -> Canonical:
    """A Gaussian process fitted to the residual beside the network's own tangent.

    The tangent is there so that the process need not explain what the cores can already follow.
    """
    tangent, count, strongest = fit.tangent(), min(fit.data.count, tuning.LARGEST_MATRIX), FAINT**-0.5
    norms = np.linalg.norm(tangent, axis=1) + TINY
    tangent, features, weak = tangent[:, :count], [table[:count] for table in features], norms < strongest
    targets = fit.solution.residuals[:count] / fit.deviation + fit.solution.standard[weak] @ tangent[weak]
    covariance = blas.dsyrk(1.0, (tangent * np.minimum(1, strongest / norms)[:, None]).T, lower=1)
    covariance[np.diag_indices(count)] += tuning.MINOR
    roots, options, is_large = fit.data.seed[:count, 0], [], count > tuning.LARGEST_MATRIX / 2
    for breadth in (0.5,) if is_large else (tuning.MINOR, 1.0):
        factors = _kernel_factors(fit.tensor, fit.deviation, breadth, rng)
        tables = [table @ factor for table, factor in zip(features, factors)]
        kernel = reduce(np.multiply, (table @ table.T for table in tables), np.outer(roots, roots))
        for amplitude in 2 * tuning.FAR_BEHIND ** np.arange(tuning.TRIES - is_large):
            given = Conditioned(covariance + amplitude * kernel, targets)
            options.append((given.cost, amplitude * given.dual * roots * fit.deviation, factors, tables))
    _, weights, factors, tables = min(options, key=lambda option: option[0])
    return Canonical(weights, [factor @ table.T for factor, table in zip(factors, tables)])


def grown(problem: Problem, head: Refined, rng: np.random.Generator, clean: bool) -> Draft:
    """With `clean`, ranks that earlier growth left half used go first, or they would draw the search for new ones."""
    level = resolved(problem, head.fit.deviation, head.fit.solution.freedom)
    cut = tuning.MINOR * level if clean else head.fit.deviation / np.sqrt(problem.data.size)
    base = pruned(problem, head.fit.tensor, cut)
    terms = _smoothed_residual(head.fit, problem.features(head.shapes), rng)
    correction = from_terms(problem, terms, head.shapes, tuning.NEGLIGIBLE / 2 * level, 2 * tuning.TRIES, base.tree)
    size = norm(correction) + TINY
    correction, size = correction.scaled(max(1, level / size)), max(size, level)
    tensor = lighter(problem, pruned(problem, added(base, correction), tuning.INVISIBLE * size), size, rng)
    tensor = affordable(problem, tensor, size * rng.uniform(tuning.NEGLIGIBLE, tuning.MINOR))
    return head.draft("smoothed", tensor, head.candidate.merit / np.sqrt(2))
