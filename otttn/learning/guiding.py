"""Cheaper models as guides of the process that learns its coordinates: by their predictions, or by their runs."""

from dataclasses import replace

import numpy as np

from otttn.inference import tuning
from otttn.inference.ensemble import best_ensemble
from otttn.inference.guides import Guide
from otttn.inference.posterior import Posterior
from otttn.inference.preparation import Prepared
from otttn.learning.averaging import averaged
from otttn.learning.copying import Original, copied
from otttn.learning.pooling import Pooled
from otttn.learning.problem import Problem
from otttn.learning.scoring import Candidate, score


def guide_from(posterior: Posterior, runs: Prepared, x: np.ndarray) -> Guide:
    """From the fit to a cheaper model's runs, for a fit to dearer runs at x."""
    shown = posterior.variances(x[: tuning.LARGEST_MATRIX]).mean(axis=0)
    function = posterior.mean.rescaled(-runs.units.offset / runs.units.scale, 1 / runs.units.scale)
    return Guide(function, np.maximum(posterior.spreads - shown, 0), runs.data.x, runs.data.y)


def guided(problem: Problem, alone: Candidate, rng: np.random.Generator) -> Candidate:
    """The fit to the dear runs `alone` stands, unless the guides help.

    As more inputs they may be related to the output in any way. Those that follow it also pool their runs with its.
    """
    data = problem.data.rows(slice(tuning.LARGEST_MATRIX))
    ensemble = best_ensemble(problem.law.marginals, data, problem.probes, problem.effort, rng)
    reliances = ensemble.evidence[0].reliances
    # With each, the error between the dear runs that leaving one out cannot show.
    originals: list[tuple[Original, float]] = [(ensemble, reliances @ [guide.doubts[0] for guide in data.guides])]
    kin = [guide for guide in data.guides if replace(data, guides=[guide]).unguided_share ** 2 < 0.5]
    # More dear runs than that would leave the chains no room for cheap ones, and need no help with coordinates.
    if kin and len(data) <= tuning.SMALL_MATRIX:
        (own,) = (pooled := Pooled(problem, data, kin, rng)).evidence
        originals.append((pooled, problem.probes.mean(own.variances) + own.noise))
    # Few runs score a fit roughly. So guides that follow the output have the benefit of the doubt, and others do not.
    # The fewer the runs, the more a stranger can seem to gain by luck.
    luck = min(np.exp(-tuning.FAR_BEHIND / len(data)), 0.5)
    bar, helpful = (tuning.MARGIN - data.unguided_share * (tuning.MARGIN - luck)) * alone.error, []
    for original, hidden in originals:
        if problem.validation is not None or score(problem, original.evidence[0]) ** 2 + hidden <= bar**2:
            copy = copied(problem, original, rng).fits[0]
            own_error, gap = (float(np.sqrt(each**2 + hidden)) for each in (copy.own, copy.evidence.gap))
            evidence = replace(copy.evidence, gap=gap, reliances=reliances)
            error = own_error if problem.validation is None else copy.error
            helpful.append(replace(copy, origin="guided", evidence=evidence, own=own_error, error=error))
    if not helpful:
        return alone
    best = min(helpful, key=lambda candidate: candidate.error)
    if len(alone.evidence.left_out) == len(data):
        return averaged(problem, [alone, *helpful], best, rng)
    return min(alone, best, key=lambda candidate: candidate.error)
