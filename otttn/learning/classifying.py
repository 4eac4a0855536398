"""Outputs that are 0 or 1: the chance of a 1, from the classifier that also learns where runs fail."""

from collections.abc import Iterator

import numpy as np

from otttn.inference import tuning
from otttn.inference.classification import fit_classifier
from otttn.inference.data import Data
from otttn.inference.evidence import Evidence
from otttn.learning.automatic import Learner
from otttn.learning.copying import copied
from otttn.learning.mixing import Mixture
from otttn.learning.problem import Problem
from otttn.learning.scoring import Candidate, Standings


class _Chances:
    """In the units of the runs, where a 1 is `_top`. A merged run is as many answers as it has replicates."""

    def __init__(self, problem: Problem, top: float, rng: np.random.Generator) -> None:
        data, self._top = problem.data, top
        counts = np.broadcast_to(data.counts, len(data)).astype(int)
        runs, firsts = np.repeat(np.arange(len(data)), counts), np.cumsum(counts) - counts
        answers = np.arange(len(runs)) - firsts[runs] + 0.5 < (problem.y / top * counts)[runs]
        self._classifier, chances = fit_classifier(problem.law.marginals, data.x[runs], answers, rng)
        misses = problem.y - top * np.bincount(runs, chances) / counts
        noise = problem.probes.mean((at_probes := self(problem.probes.x)[:, 0]) * (top - at_probes)) / counts.mean()
        self.evidence = [Evidence(misses * np.sqrt(data.weights), np.zeros(len(problem.probes)), float(noise))]
        self.order = np.argsort(-self._classifier.parameters[: problem.law.dimension]).tolist()
        count = len(self._classifier.x)
        self.cost = tuning.TRIES * count * (count // tuning.FEW + tuning.SMALL_MATRIX)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self._top * self._classifier.probabilities(x)[:, None]

    def drawn(self, x: np.ndarray, levels: np.ndarray) -> np.ndarray:
        return self(x)


class Classifying(Learner):
    """`tops` is what a 1 has become in each output."""

    tops: np.ndarray

    def _mixture(self, data: Data, validation: Data | None, effort: float, fresh: bool) -> Mixture:
        """Answers are no sums of one another."""
        return Mixture(data, [self._alone(data, validation, effort, fresh, k) for k in range(data.y.shape[1])])

    def _one_output(self, key: int, data: Data, validation: Data | None, effort: float, fresh: bool) -> Candidate:
        def start(problem: Problem, standings: Standings, rng: np.random.Generator) -> Iterator[Candidate]:
            yield copied(problem, _Chances(problem, self.tops[key], rng), rng).fits[0]

        search = self._search(data, validation, effort)
        search.open([[start]])
        return search.run()
