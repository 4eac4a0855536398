"""From a function that is cheap to run, such as an average of processes, to a network that is nearly as good."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from otttn.bases.families import wide_physical_coordinate
from otttn.hopca.algorithm import HopcaOptions
from otttn.hopca.oversampled import OversampledHopca
from otttn.hopca.scheduling import completed
from otttn.inference import tuning
from otttn.inference.data import Data, rms
from otttn.inference.evidence import Evidence
from otttn.learning.combining import trimmed
from otttn.learning.menus import Shape
from otttn.learning.problem import Problem
from otttn.learning.scoring import Candidate, candidate_of, score
from otttn.linear.precision import TINY
from otttn.network.constraints import Constraints
from otttn.network.function import TensorFunction
from otttn.network.gauge import rounded
from otttn.network.tensor import Tensor
from otttn.network.tree import Tree


class Original(Protocol):
    """A function to copy, with its inputs from the one that matters most, and the arithmetic of a draw at one point."""

    @property
    def evidence(self) -> Sequence[Evidence]: ...

    @property
    def order(self) -> list[int]: ...

    @property
    def cost(self) -> int: ...

    def __call__(self, x: np.ndarray) -> np.ndarray: ...

    def drawn(self, x: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """At each point, the one that its level between 0 and 1 picks of the functions that this is the mean of."""


def _lengthened(problem: Problem, shapes: Sequence[Shape], tensor: Tensor, error: float) -> list[Shape]:
    """The series that have not ended."""
    ended = np.less(trimmed(tensor, error, problem.constraints.adapted).sizes, tensor.sizes)
    return [replace(shape, is_long=not done) for shape, done in zip(shapes, ended)]


def _through_misses(probes: Data, misses: np.ndarray, count: int, rng: np.random.Generator) -> Data:
    """Random slices overlook a small corner, so half of these are drawn by the squares that a copy misses."""
    chances = probes.weights * (1 + misses / (probes.mean(misses) + TINY))
    chances = np.minimum(chances / chances.sum(), 1 / count)
    rows = np.argsort(rng.exponential(size=len(probes)) / (chances + TINY))
    return Data.at(probes.x[rows], (probes.weights / (chances + TINY))[rows])


@dataclass(frozen=True, eq=False)
class Copy:
    """One network, and each of its outputs as a candidate."""

    function: TensorFunction
    fits: Sequence[Candidate]
    shapes: Sequence[Shape]


def copied(problem: Problem, original: Original, rng: np.random.Generator) -> Copy:
    """By a pass of HOPCA at half the rank. Unless its gap is minor, a second learns from it its series and its misses.

    A pass takes a few values for every coefficient, so dear ones limit the rank, and so does a poor fit. Each slice
    is through one draw, and only the root sees their mean. Several outputs need more rank, and fewer slices.
    """
    affordable = round(np.cbrt(tuning.MOST_WORK / (tuning.COPY_SLICES * original.cost * problem.law.dimension)))
    evidence, probes, values = original.evidence, problem.probes, original(problem.probes.x)
    parts = [replace(problem, data=problem.data.column(output)) for output in range(len(evidence))]
    levels = np.array([min(score(*own), tuning.MARGIN * rms(own[1].left_out)) for own in zip(parts, evidence)]) + TINY
    level, breadth = float(np.median(levels)), np.cbrt(min(len(levels), tuning.FEW))
    most = round(breadth**0.5 * min(tuning.HIGHEST_COPIED_RANK, affordable, 1 + tuning.FEW / level))
    error, factor = max(2 * tuning.NEGLIGIBLE * level, tuning.FINEST), tuning.COPY_SLICES / breadth
    # Where rank is short, an easy output must not take it all.
    scale = np.maximum(levels / level, tuning.MINOR) * len(levels) ** 0.5
    shapes = problem.shapes(wide_physical_coordinate)
    tree = problem.constraints.fixed_tree or Tree.balanced(original.order)

    def model(points: np.ndarray) -> np.ndarray:
        """Slices carry the level of their draw after the inputs."""
        x, levels = np.hsplit(points, [problem.law.dimension])
        return original.drawn(x, levels[:, 0]) if levels.size else original(x)

    def passed(shapes: Sequence[Shape], rank: int, slices: Data, fewest: int) -> tuple[Copy, Tensor]:
        constraints = Constraints(problem.bases(shapes), error, tree, False, None, min(rank, problem.highest_rank))
        options = HopcaOptions(factor, fewest_slices=fewest)
        # Multiples of a surd spread evenly, however many are taken.
        columns = np.column_stack([slices.x, np.arange(len(slices)) * 2**0.5 % 1])
        steps = OversampledHopca(problem.law, constraints, options, columns, slices.weights, scale, rng).steps()
        network = completed(steps, model)
        # The mean needs less rank than its draws.
        tensor = rounded(network.tensor, error / 2).scaled(scale)
        fits = [
            candidate_of(part, "process", tensor.map_outputs(unit[:, None]), shapes, 0.0, own, exact)
            for part, unit, own, exact in zip(parts, np.eye(len(parts)), evidence, values.T)
        ]
        sizes = np.max([fit.function.tensor.sizes for fit in fits], axis=0).tolist()
        return Copy(TensorFunction.of(tensor.resized(sizes), network.bases), fits, shapes), network.tensor

    first, tensor = passed(shapes, most // 2 + 1, Data.at(problem.columns), round(most / breadth))
    if rms(np.array([fit.evidence.gap for fit in first.fits]) / levels) < tuning.MINOR * tuning.MARGIN:
        return first
    misses = np.sum(((np.column_stack([fit.values for fit in first.fits]) - values) / scale) ** 2, axis=1)
    count = round(most * factor)
    second = passed(
        _lengthened(problem, shapes, tensor, error), most, _through_misses(probes, misses, count, rng), count
    )[0]
    return min(first, second, key=lambda copy: rms(np.array([fit.own for fit in copy.fits]) / scale))
