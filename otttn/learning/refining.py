"""From a network that a start or a move proposes, to a scored one that later moves can take further."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from otttn.inference import tuning
from otttn.inference.evidence import Evidence
from otttn.inference.networks import NetworkFit, fit_network
from otttn.inference.observations import NetworkModel, Observations
from otttn.learning.compressing import pruned
from otttn.learning.menus import Shape
from otttn.learning.problem import Problem
from otttn.learning.scoring import Candidate, candidate_of
from otttn.linear.precision import ROUNDING, TINY
from otttn.network.tensor import Tensor


@dataclass(frozen=True, eq=False)
class Draft:
    """A network to refine. `level` is a first guess of its error, and `echelon` picks the gauge that shows sparsity."""

    origin: str
    tensor: Tensor
    shapes: Sequence[Shape]
    level: float
    echelon: bool = False
    offset: float = 0.0
    slope_noise: float = 1.0


@dataclass(frozen=True, eq=False)
class Refined:
    candidate: Candidate
    fit: NetworkFit
    shapes: Sequence[Shape]
    echelon: bool

    def draft(self, origin: str, tensor: Tensor, level: float = 0.0) -> Draft:
        fit, level = self.fit, max(level, self.fit.deviation)
        return Draft(origin, tensor, self.shapes, level, self.echelon, fit.intercept, fit.data.runs.slope_noise)


def refined(problem: Problem, draft: Draft) -> Refined:
    # What a good fit leaves out is far larger in the tails. Were it held to the same residual there, it
    # would bend high degrees towards the outermost runs, and run wild just beyond them.
    at_runs, at_probes = (remote ** (1 / (1 + draft.level**2 / tuning.QUIET)) for remote in problem.remoteness)
    runs = replace(problem.data, noises=problem.data.noises * at_runs, slope_noise=draft.slope_noise)
    data = Observations(runs, problem.bases(draft.shapes))
    fit = fit_network(data, draft.tensor, draft.offset, draft.level**2, draft.echelon)
    solution = fit.solution
    variances = solution.prediction_variances(NetworkModel(Observations(problem.probes, data.bases), fit.tensor))
    left_out, remote = solution.left_out * np.sqrt(data.runs.noises), at_runs > tuning.MARGIN
    # Residuals that are no larger in the tails are noise, and will not grow further out.
    excess = np.sum(left_out[remote] ** 2 / (np.mean(left_out[~remote] ** 2) + TINY) - 1)
    growth = np.clip((excess + tuning.FEW) / (np.sum(at_runs[remote] - 1) + tuning.FEW), 0, 1)
    variances += solution.noise * growth * np.minimum(at_probes - 1, 1 / tuning.NEGLIGIBLE)
    cut = tuning.NEGLIGIBLE * (2 * fit.deviation / np.sqrt(runs.size) + ROUNDING)
    evidence = Evidence(left_out, variances, solution.noise, solution.freedom * len(runs) / runs.size)
    candidate = candidate_of(
        problem, draft.origin, pruned(problem, fit.tensor, cut), draft.shapes, fit.intercept, evidence
    )
    return Refined(candidate, fit, draft.shapes, draft.echelon)
