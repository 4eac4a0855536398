"""The start that serves any model: an average of Gaussian processes that learn their coordinates."""

from collections.abc import Iterator

import numpy as np

from otttn.inference import tuning
from otttn.inference.ensemble import best_ensemble
from otttn.learning.compressing import compact
from otttn.learning.copying import copied
from otttn.learning.problem import Problem
from otttn.learning.refining import Draft
from otttn.learning.scoring import Candidate, Standings


def process_start(problem: Problem, standings: Standings, rng: np.random.Generator) -> Iterator[Candidate | Draft]:
    """Its network is refined only if the runs can fix it. A larger one would pass the copy off as its own."""
    if problem.law.dimension > tuning.MOST_PROCESS_INPUTS:
        return
    ensemble = best_ensemble(problem.law.marginals, problem.data, problem.probes, problem.effort, rng)
    whole = copied(problem, ensemble, rng)
    (copy,) = whole.fits
    yield copy
    tensor = compact(problem, copy.function.tensor, copy.own, rng, tuning.MINOR)
    if tensor.storage < max(problem.data.size, tuning.SMALL_MATRIX):
        yield Draft("process", tensor, whole.shapes, copy.own)
