"""Cheaper models as guides: their predictions are more inputs of the process that learns its coordinates."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from otttn.inference import tuning
from otttn.inference.data import rms
from otttn.inference.ensemble import Ensemble, fit_ensemble
from otttn.inference.guides import Guide
from otttn.inference.posterior import Posterior
from otttn.inference.preparation import Prepared
from otttn.learning.averaging import averaged
from otttn.learning.combining import weighted_sum
from otttn.learning.copying import copied
from otttn.learning.problem import Problem
from otttn.learning.scoring import Candidate, score


def guide_from(posterior: Posterior, runs: Prepared, x: np.ndarray) -> Guide:
    """From the fit to a cheaper model's runs, for a fit to dearer runs at x."""
    shown = posterior.variances(x[: tuning.LARGEST_MATRIX]).mean(axis=0)
    function = posterior.mean.rescaled(-runs.units.offset / runs.units.scale, 1 / runs.units.scale)
    return Guide(function, np.maximum(posterior.spreads - shown, 0), runs.data.size)


class _Remainder:
    """An ensemble less its linear part in the guides, which are networks already and need no copy."""

    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble, self.factors = ensemble, ensemble.guide_slopes.mean(axis=1)
        self.evidence, self.order, self.cost = ensemble.evidence, ensemble.order, ensemble.cost

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self._ensemble(x) - self.factors @ [guide(x) for guide in self._ensemble.data.guides]


def guided(problem: Problem, alone: Candidate, rng: np.random.Generator) -> Candidate:
    """The fit to the dear runs `alone` stands, unless the guides clearly help."""
    data, marginals = problem.data, problem.law.marginals
    ensemble = fit_ensemble(marginals, data.rows(slice(tuning.LARGEST_MATRIX)), problem.probes, problem.effort, rng)
    inherited = np.sqrt(ensemble.evidence.reliances @ np.concatenate([guide.doubts for guide in data.guides]))
    if (
        problem.validation is None
        and np.hypot(score(problem, ensemble.evidence), inherited) > tuning.PROGRESS * alone.error
    ):
        return alone
    remainder = _Remainder(ensemble)
    copy = copied(replace(problem, validation=None), remainder, rng)[0]
    own, evidence = (
        float(np.hypot(copy.own, inherited)),
        replace(copy.evidence, gap=np.hypot(copy.evidence.gap, inherited)),
    )
    parts = [copy.function, *(guide.function for guide in data.guides)]
    function = weighted_sum(parts, np.append(1, remainder.factors), marginals, own)
    error = own if problem.validation is None else rms(problem.validation.errors(function))
    best = Candidate("guided", function, function(problem.probes.x)[:, 0], evidence, own, error)
    is_comparable = len(alone.evidence.left_out) == len(evidence.left_out) == len(data)
    return averaged(problem, [alone, best] if is_comparable else [best], best, rng) if error < alone.error else alone
