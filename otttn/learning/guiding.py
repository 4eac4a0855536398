"""Cheaper models as guides: their predictions are more inputs of the process that learns its coordinates."""

from dataclasses import replace

import numpy as np

from otttn.inference import tuning
from otttn.inference.ensemble import best_ensemble
from otttn.inference.guides import Guide
from otttn.inference.posterior import Posterior
from otttn.inference.preparation import Prepared
from otttn.learning.averaging import averaged
from otttn.learning.copying import copied
from otttn.learning.problem import Problem
from otttn.learning.scoring import Candidate, score
from otttn.linear.precision import TINY


def guide_from(posterior: Posterior, runs: Prepared, x: np.ndarray) -> Guide:
    """From the fit to a cheaper model's runs, for a fit to dearer runs at x."""
    shown = posterior.variances(x[: tuning.LARGEST_MATRIX]).mean(axis=0)
    function = posterior.mean.rescaled(-runs.units.offset / runs.units.scale, 1 / runs.units.scale)
    return Guide(function, np.maximum(posterior.spreads - shown, 0), runs.data.size)


def guided(problem: Problem, alone: Candidate, rng: np.random.Generator) -> Candidate:
    """The fit to the dear runs `alone` stands, unless the guides help."""
    data, marginals = problem.data, problem.law.marginals
    ensemble = best_ensemble(marginals, data.rows(slice(tuning.LARGEST_MATRIX)), problem.probes, problem.effort, rng)
    inherited = np.sqrt(ensemble.evidence[0].reliances @ np.concatenate([guide.doubts for guide in data.guides]))
    # Few runs score a fit roughly. So guides that follow the output have the benefit of the doubt, and others do not.
    followed = 1 - np.var(problem.y - data.line_in_guides(data.x)) / (np.var(problem.y) + TINY)
    bar = (0.5 + followed * (tuning.MARGIN - 0.5)) * alone.error
    if problem.validation is None and np.hypot(score(problem, ensemble.evidence[0]), inherited) > bar:
        return alone
    copy = copied(problem, ensemble, rng).fits[0]
    own, gap = float(np.hypot(copy.own, inherited)), float(np.hypot(copy.evidence.gap, inherited))
    evidence, error = replace(copy.evidence, gap=gap), own if problem.validation is None else copy.error
    best = replace(copy, origin="guided", evidence=evidence, own=own, error=error)
    if len(alone.evidence.left_out) == len(evidence.left_out):
        return averaged(problem, [alone, best], best, rng)
    return min(alone, best, key=lambda candidate: candidate.error)
