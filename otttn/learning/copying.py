"""From a function that is cheap to run, such as an average of processes, to a network that is nearly as good."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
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
from otttn.network.tensor import Tensor
from otttn.network.tree import Tree


class Original(Protocol):
    """A function to copy, with its inputs from the one that matters most, and the arithmetic of one value."""

    @property
    def evidence(self) -> Evidence: ...

    @property
    def order(self) -> list[int]: ...

    @property
    def cost(self) -> int: ...

    def __call__(self, x: np.ndarray) -> np.ndarray: ...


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


def copied(problem: Problem, original: Original, rng: np.random.Generator) -> tuple[Candidate, Sequence[Shape]]:
    """By a pass of HOPCA at half the rank. Unless its gap is minor, a second learns from it its series and its misses.

    A pass takes a few values for every coefficient, so dear ones limit the rank, and so does a poor fit.
    """
    affordable = round(np.cbrt(tuning.MOST_WORK / (tuning.COPY_SLICES * original.cost * problem.law.dimension)))
    evidence, probes = original.evidence, problem.probes
    level, values = min(score(problem, evidence), tuning.MARGIN * rms(evidence.left_out)), original(probes.x)
    most = round(min(tuning.HIGHEST_COPIED_RANK, affordable, 1 + tuning.FEW / (level + TINY)))
    error = max(tuning.NEGLIGIBLE * tuning.MARGIN * level, tuning.FINEST)
    shapes = problem.shapes(wide_physical_coordinate)
    tree = problem.constraints.fixed_tree or Tree.balanced(original.order)

    def passed(shapes: Sequence[Shape], rank: int, slices: Data, fewest: int) -> tuple[Candidate, Tensor]:
        constraints = Constraints(problem.bases(shapes), error, tree, False, None, min(rank, problem.highest_rank))
        options = HopcaOptions(tuning.COPY_SLICES, fewest_slices=fewest)
        steps = OversampledHopca(problem.law, constraints, options, slices.x, slices.weights, rng).steps()
        network = completed(steps, lambda x: original(x)[:, None])
        tensor = network.tensor.scaled(network.scale)
        return candidate_of(problem, "process", tensor, shapes, 0.0, evidence, values), tensor

    first, tensor = passed(shapes, most // 2 + 1, Data.at(problem.columns), most)
    if first.evidence.gap < tuning.MINOR * tuning.MARGIN * level:
        return first, shapes
    longer = _lengthened(problem, shapes, tensor, error)
    count = most * tuning.COPY_SLICES
    second = passed(longer, most, _through_misses(probes, (first.values - values) ** 2, count, rng), count)[0]
    return (second, longer) if second.own < first.own else (first, shapes)
