"""From any cheap function of the inputs to a network that is nearly as good."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from otttn.bases.law import InputLaw
from otttn.hopca.algorithm import Hopca, HopcaOptions
from otttn.hopca.scheduling import completed
from otttn.inference import tuning
from otttn.inference.data import rms
from otttn.inference.evidence import Evidence
from otttn.learning.combining import trimmed
from otttn.learning.compressing import lighter
from otttn.learning.menus import Shape
from otttn.learning.problem import Problem
from otttn.learning.scoring import Candidate, candidate_of, score
from otttn.network.constraints import Constraints
from otttn.network.tensor import Tensor
from otttn.network.tree import Tree

Function = Callable[[np.ndarray], np.ndarray]


class _Pass(Hopca):
    """Random slices overlook a small corner, so every other one goes through one of the `misses`, if there are any."""

    def __init__(self, law: InputLaw, constraints: Constraints, misses: np.ndarray, rng: np.random.Generator) -> None:
        slices = tuning.HIGHEST_COPIED_RANK * (tuning.COPY_SLICES if len(misses) else 1)
        super().__init__(law, constraints, HopcaOptions(tuning.COPY_SLICES, cheap=True, fewest_slices=slices), rng)
        self._misses = misses

    def _columns(self, count: int, inputs: Sequence[int] = (), start: int = 0) -> np.ndarray:
        misses = self._misses[start // 2 : (start + count) // 2]
        return np.vstack([misses, super()._columns(count - len(misses))])


def _lengthened(problem: Problem, shapes: Sequence[Shape], tensor: Tensor, error: float) -> list[Shape]:
    """The series that have not ended, but for those with tails, where interpolation would lose its digits."""
    ended = np.less(trimmed(tensor, error, problem.constraints.adapted).sizes, tensor.sizes)
    return [
        replace(shape, is_long=bool(not done and np.isfinite(measure.upper - measure.lower)))
        for shape, measure, done in zip(shapes, problem.law.marginals, ended)
    ]


def copied(
    problem: Problem,
    origin: str,
    function: Function,
    evidence: Evidence,
    shapes: Sequence[Shape],
    tree: Tree,
    cost: float,
    rng: np.random.Generator,
) -> tuple[Candidate, Sequence[Shape]]:
    """By a pass of HOPCA. If its gap is not minor, a second pass learns from it its tree, its series and its misses.

    A pass takes a few values, at this `cost` each, for every coefficient. Dear ones limit ranks and passes.
    """
    affordable = round(np.cbrt(tuning.MOST_WORK / (cost * problem.law.dimension)))
    probes, most = problem.probes, min(problem.highest_rank, tuning.HIGHEST_COPIED_RANK, affordable)
    level, values = min(score(problem, evidence), tuning.MARGIN * rms(evidence.left_out)), function(probes.x)
    error = max(tuning.NEGLIGIBLE * tuning.MARGIN * level, tuning.FINEST)

    def passed(shapes: Sequence[Shape], tree: Tree, misses: np.ndarray) -> tuple[Candidate, Tensor]:
        tree = problem.constraints.fixed_tree or tree
        steps = _Pass(problem.law, Constraints(problem.bases(shapes), error, tree, False, None, most), misses, rng)
        network = completed(steps.steps(), lambda x: function(x)[:, None])
        tensor = network.tensor.scaled(network.scale)
        return candidate_of(problem, origin, tensor, shapes, 0.0, evidence, values), tensor

    first, tensor = passed(shapes, tree, probes.x[:0])
    if first.evidence.gap < tuning.MINOR * tuning.MARGIN * level or most == affordable:
        return first, shapes
    longer, tree = _lengthened(problem, shapes, tensor, error), lighter(problem, tensor, first.evidence.gap, rng).tree
    second = passed(longer, tree, probes.x[np.argsort(-probes.weights * (first.values - values) ** 2)])[0]
    return (second, longer) if second.own < first.own else (first, shapes)
