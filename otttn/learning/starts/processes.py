"""The start that serves any model: an average of Gaussian processes that learn their coordinates."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from otttn.inference import tuning
from otttn.inference.ensemble import fit_ensemble
from otttn.learning.compressing import compact
from otttn.learning.copying import copied
from otttn.learning.problem import Problem
from otttn.learning.refining import Draft
from otttn.learning.scoring import Candidate, Standings, score


def process_start(problem: Problem, standings: Standings, rng: np.random.Generator) -> Iterator[Candidate | Draft]:
    """Its network is refined only if the runs can fix it. A larger one would pass the copy off as its own."""
    if problem.law.dimension > 2 * tuning.MOST_INPUTS_SEARCHED:
        return
    # An adjoint that is wrong in a smooth way passes for exact, and may do more harm than good.
    samples = [problem.data] + [replace(problem.data, slopes=None)] * (problem.data.slopes is not None)
    ensembles = [fit_ensemble(problem.law.marginals, own, problem.probes, problem.effort, rng) for own in samples]
    copy, shapes = copied(problem, min(ensembles, key=lambda own: score(problem, own.evidence)), rng)
    yield copy
    tensor = compact(problem, copy.function.tensor, copy.own, rng, tuning.MINOR)
    if tensor.storage < max(problem.data.size, tuning.SMALL_MATRIX):
        yield Draft("process", tensor, shapes, copy.own)
