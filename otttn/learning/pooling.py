"""The runs of several models as those of one, with an input for each cheaper model that tells its runs apart.

The many cheap runs then teach the process its coordinates, and the dear ones only how their model departs.
"""

from dataclasses import replace

import numpy as np

from otttn.bases.measure import Measure
from otttn.inference import tuning
from otttn.inference.data import Data
from otttn.inference.ensemble import fit_ensemble
from otttn.inference.evidence import Evidence
from otttn.inference.guides import Guide
from otttn.inference.powers import Link
from otttn.learning.problem import Problem
from otttn.linear.precision import TINY

_FLAG = Measure.discrete(np.arange(2.0), np.full(2, 0.5), 0.0, 1.0)


def _aligned(guide: Guide, data: Data) -> np.ndarray:
    """The cheap runs' outputs, with the dear ones' centre, spread and sign where those were run."""
    beside, link = guide(data.x), Link(data.y[:, 0])
    beside, scores = np.split(Link(both := np.append(beside, guide.y)).scores(both), [len(data)])
    sign = np.sign((beside - beside.mean()) @ link.scores(data.y[:, 0]))
    return link.outputs(sign * (scores - beside.mean()) / (beside.std() + TINY), np.zeros(1))


class Pooled:
    """The dear model's side of the process. It knows of the dear runs first, and has no use for their slopes."""

    def __init__(self, problem: Problem, data: Data, guides: list[Guide], rng: np.random.Generator) -> None:
        self._flags, self._count, self._dimension = len(guides), len(data), problem.law.dimension
        flags = np.repeat(np.eye(len(guides)), [len(guide.x) for guide in guides], axis=0)
        x = np.hstack([np.vstack([guide.x for guide in guides]), flags])
        y = np.concatenate([_aligned(guide, data) for guide in guides])
        rows = rng.permutation(len(y))[: tuning.LARGEST_MATRIX - len(data)]
        x, y = np.vstack([self._dear(data.x), x[rows]]), np.vstack([data.y, y[rows, None]])
        weights, noises = (
            np.append(np.broadcast_to(own, len(data)), np.ones(len(rows)))
            for own in (data.weights, data.pooled_noises / data.counts)
        )
        probes, measures = problem.probes, [*problem.law.marginals, *[_FLAG] * len(guides)]
        probes, runs = replace(probes, x=self._dear(probes.x)), Data(x, y, weights, noises=noises)
        self._ensemble = fit_ensemble(measures, runs, probes, problem.effort, rng)

    def _dear(self, x: np.ndarray) -> np.ndarray:
        return np.hstack([x, np.zeros((len(x), self._flags))])

    @property
    def evidence(self) -> list[Evidence]:
        (own,) = self._ensemble.evidence
        return [replace(own, left_out=own.left_out[: self._count], tuned=own.tuned * self._count / len(own.left_out))]

    @property
    def order(self) -> list[int]:
        return [index for index in self._ensemble.order if index < self._dimension]

    @property
    def cost(self) -> int:
        return self._ensemble.cost

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self._ensemble(self._dear(x))

    def drawn(self, x: np.ndarray, levels: np.ndarray) -> np.ndarray:
        return self._ensemble.drawn(self._dear(x), levels)
