"""The exponential of a fit to the output's logarithm."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from otttn.bases import families
from otttn.inference import tuning
from otttn.inference.covariances import StationaryCovariance
from otttn.inference.data import rms
from otttn.inference.evidence import Evidence
from otttn.inference.process import fit_process
from otttn.learning.compressing import compact, from_function
from otttn.learning.problem import Problem
from otttn.learning.refining import Draft
from otttn.learning.scoring import Candidate, Standings, candidate_of
from otttn.linear.precision import TINY


def logarithmic_start(
    search: Callable[[Problem, np.random.Generator], Candidate],
    problem: Problem,
    standings: Standings,
    rng: np.random.Generator,
) -> Iterator[Candidate | Draft]:
    """Tried where a process predicts the output better through its logarithm, which `search` then learns."""
    sign, size = np.sign(problem.y[0]), np.abs(problem.y)
    if np.any(sign * problem.y <= 0) or size.max() < 2 * size.min():
        return
    spread, roots = np.log(size).std(), np.sqrt(problem.data.weights)
    logs = problem.data.with_outputs(np.log(size) / spread)

    def residuals(left_out: np.ndarray) -> np.ndarray:
        return -problem.y * np.expm1(np.minimum(-spread * left_out, np.log(tuning.FAR_BEHIND))) * roots

    trial = fit_process(StationaryCovariance.of(problem.law.marginals), logs)
    if rms(residuals(trial.left_out)) > tuning.PROGRESS**0.5 * rms(standings.reference.evidence.left_out):
        return
    best = search(replace(problem, data=logs, validation=None), rng)
    highest = np.log(2 * tuning.FAR_BEHIND * size.max())

    def function(x: np.ndarray) -> np.ndarray:
        return sign * np.exp(np.minimum(spread * best.function(x)[:, 0], highest))

    exact, left_out = function(problem.probes.x), residuals(best.evidence.left_out / roots)
    shapes, level = problem.shapes(families.physical_coordinate), rms(left_out)
    inflation = best.error / (rms(best.evidence.left_out) + TINY)
    # The logarithm is least certain past the outermost runs, which is often where the exponential magnifies most.
    variances, shape = (exact * spread * best.error) ** 2, best.evidence.variances + best.evidence.noise + TINY
    rivalry = tuning.MINOR * np.sqrt(problem.probes.mean(variances * shape) / problem.probes.mean(shape))
    evidence = Evidence(left_out * inflation, variances, 0.0, chosen=1, rivalry=float(rivalry))
    tensor = from_function(
        problem, function, shapes, best.function.tensor.tree, tuning.NEGLIGIBLE * evidence.scale, rng
    )
    yield candidate_of(problem, "logarithm", tensor, shapes, 0.0, evidence, exact)
    yield Draft("logarithm", compact(problem, tensor, level, rng, 1 / tuning.DOUBT), shapes, level)
