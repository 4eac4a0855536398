"""Starts from the means of Gaussian processes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from otttn.bases import families
from otttn.inference import tuning
from otttn.inference.covariances import SpectralCovariance, StationaryCovariance
from otttn.inference.data import rms
from otttn.inference.evidence import Evidence
from otttn.inference.process import Process, fit_process
from otttn.learning.compressing import compact, from_function, from_terms
from otttn.learning.menus import Shape
from otttn.learning.problem import Problem
from otttn.learning.refining import Draft
from otttn.learning.scoring import Candidate, Standings, candidate_of, score
from otttn.network.algebra import added
from otttn.network.canonical import Canonical
from otttn.network.tensor import Tensor


def _axial_processes(problem: Problem) -> Iterator[tuple[str, Process, list[Shape], Canonical]]:
    """Each with its mean as a sum of products, in the bases of its shapes."""
    data, measures, shapes = problem.data, problem.law.marginals, problem.shapes(families.wide_coordinate)
    stationary = StationaryCovariance.of(measures)
    process = fit_process(stationary, data)
    terms = stationary.expansion(process.parameters[:-1], data.x, process.given.dual, problem.bases(shapes), measures)
    yield "stationary kernel", process, shapes, terms
    start = None
    for shapes in problem.distinct_shapes(families.bounded_coordinate, families.natural_coordinate):
        spectral = SpectralCovariance(problem.bases(shapes))
        process = fit_process(spectral, data, start)
        start = process.parameters
        yield "spectral kernel", process, shapes, spectral.expansion(start[:-1], data.x, process.given.dual)


def process_start(problem: Problem, standings: Standings, rng: np.random.Generator) -> Iterator[Candidate | Draft]:
    options = list(_axial_processes(problem))
    evidences = [Evidence.of(process, problem.probes) for _, process, _, _ in options]
    errors = np.array([score(problem, evidence) for evidence in evidences])
    copies = {}
    for place in np.flatnonzero(errors <= 2 * errors.min()):
        (origin, process, shapes, terms), evidence = options[place], evidences[place]
        reducible = np.sqrt(max(errors[place] ** 2 - evidence.noise, tuning.INVISIBLE * evidence.noise))
        error = tuning.NEGLIGIBLE * min(reducible, rms(evidence.left_out))
        tensor = from_terms(problem, terms, shapes, error, tuning.HIGHEST_RANK)
        copies[place] = candidate_of(problem, origin, tensor, shapes, process.mean, evidence, process(problem.probes.x))
        yield copies[place]
    best = copies[errors.argmin()]
    tensor, level = best.function.tensor, min(errors.min(), 2 * rms(best.evidence.left_out))
    tensor = added(tensor, Tensor.constant(tensor.tree, tensor.sizes, best.function.offset))
    uncertainty = 2 * np.sqrt(problem.probes.mean(best.evidence.variances)) + tuning.NEGLIGIBLE * level
    tensor = compact(problem, tensor, min(level, uncertainty), rng, 0.5)
    yield Draft("kernel", tensor, options[errors.argmin()][2], level)


def oblique_start(problem: Problem, standings: Standings, rng: np.random.Generator) -> Iterator[Candidate | Draft]:
    """A process that also measures distance along a few learned directions, first those of the best gradients."""
    best, measures = standings.best, problem.law.marginals
    gradients = best.function.gradient(problem.data.x)[..., 0] * [measure.spread for measure in measures]
    covariance = StationaryCovariance.of(measures).with_directions(gradients)
    if covariance is None or best.error < tuning.NEGLIGIBLE * standings.reference.error:
        return
    process, shapes = fit_process(covariance, problem.data), problem.shapes(families.wide_coordinate)
    # A direction's entries bend a fit more than lengths do.
    evidence = Evidence.of(process, problem.probes, 2 * (len(covariance.start) - len(measures) - 2))
    level = score(problem, evidence)
    if level < best.error / tuning.PROGRESS:
        tensor = from_function(problem, process, shapes, best.function.tensor.tree, evidence.scale / tuning.DOUBT, rng)
        yield candidate_of(problem, "oblique kernel", tensor, shapes, 0.0, evidence, process(problem.probes.x))
        if level < best.error / tuning.MARGIN:
            yield Draft("oblique kernel", compact(problem, tensor, level, rng, tuning.MINOR), shapes, level)
