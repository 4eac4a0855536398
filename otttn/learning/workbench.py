"""What the default learner's steps share: the runs, each input's bases, the probes and the candidates so far."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from otttn.bases.basis import Basis
from otttn.bases.coordinate import Coordinate
from otttn.bases.law import InputLaw
from otttn.bases.measure import Measure
from otttn.hopca.algorithm import Hopca, HopcaOptions
from otttn.inference.data import Data, Observations
from otttn.learning.combining import trimmed
from otttn.learning.judging import Candidate, Evidence, Judge, remoteness
from otttn.learning.refinement import Fit, refined
from otttn.learning.selection import Record, Report, rms
from otttn.learning.shapes import Menu, Shape
from otttn.network.canonical import Canonical
from otttn.network.constraints import Constraints
from otttn.network.function import TensorFunction
from otttn.network.gauge import cut_at
from otttn.network.rearranging import with_lighter_tree
from otttn.network.tensor import Tensor
from otttn.network.tree import Tree

# No simulator is this exact, so without a tolerance the search ends here.
_ENOUGH = 4e-9
_FINEST = 2e-10
_LARGEST_REFINEMENT = 1500


@dataclass(frozen=True, eq=False)
class Refined:
    """A candidate that can be taken further."""

    candidate: Candidate
    fit: Fit
    shapes: Sequence[Shape]
    echelon: bool


class Workbench:
    """For one output. The runs must be in random order."""

    def __init__(
        self,
        runs: Data,
        law: InputLaw,
        menus: Sequence[Menu],
        constraints: Constraints,
        judge: Judge,
        rng: np.random.Generator,
        report: Report,
    ) -> None:
        self.runs, self.law, self.menus, self.constraints = runs, law, menus, constraints
        self.judge, self.rng, self._report = judge, rng, report
        self.y = runs.y[:, 0]
        self.columns = law.stratified(300, rng)
        self.candidates: list[Candidate] = []
        self.highest_rank = constraints.maximum_rank or 1000
        self.work = 0.0
        tied = int(np.count_nonzero(self.y == np.median(self.y)))
        self._tied = tied if 0.8 * len(runs) < tied < len(runs) else 0
        remote = remoteness(law, np.vstack([runs.x, judge.probes.x]))
        self._remoteness = np.split(np.maximum(remote / np.median(remote[: len(runs)]), 1), [len(runs)])

    @property
    def best(self) -> Candidate:
        return min(self.candidates, key=lambda candidate: candidate.error)

    @property
    def merit(self) -> float:
        return min(candidate.merit for candidate in self.candidates)

    @property
    def goal(self) -> float:
        tolerance = self.constraints.tolerance
        return max(self.judge.score_for(tolerance) if tolerance else _ENOUGH, _FINEST, 3 * self.runs.floor)

    @property
    def is_done(self) -> bool:
        return self.best.error <= self.goal

    def shapes(self, coordinate: Callable[[Measure], Coordinate]) -> list[Shape]:
        return [Shape() if menu.imposed else Shape(coordinate(menu.measure)) for menu in self.menus]

    def bases(self, shapes: Sequence[Shape]) -> list[Basis]:
        return [menu.basis(shape) for menu, shape in zip(self.menus, shapes)]

    def tables(self, shapes: Sequence[Shape], x: np.ndarray, size: int = 1000) -> list[np.ndarray]:
        return [basis.truncated(size).values(column) for basis, column in zip(self.bases(shapes), x.T)]

    def enter(
        self, origin: str, tensor: Tensor, shapes: Sequence[Shape], offset: float, evidence: Evidence
    ) -> Candidate:
        negligible = 0.01 * evidence.scale / np.sqrt(len(self.runs)) + 1e-14
        tensor = trimmed(tensor, negligible, self.constraints.adapted)
        function = TensorFunction.of(tensor, self.bases(shapes), offset)
        jumps = [
            (i, place, self.runs.x[:, i])
            for i, shape in enumerate(shapes)
            for place, order in shape.knots
            if order == 0
        ]
        cusps = [(index, place) for index, shape in enumerate(shapes) for place in shape.cusps]
        evidence = replace(evidence, tied=self._tied)
        self.candidates.append(self.judge.judged(origin, function, evidence, jumps, cusps, self.candidates))
        training_error = rms(self.runs.errors(function))
        self._report(Record(origin, tensor.storage, training_error, self.candidates[-1].error, len(self.runs)))
        return self.candidates[-1]

    def enter_copy(
        self, origin: str, tensor: Tensor, shapes: Sequence[Shape], offset: float, evidence: Evidence, exact: np.ndarray
    ) -> Candidate:
        """A network that stands for another model, with values `exact` at the probes; the gap adds to its error."""
        gaps = TensorFunction.of(tensor, self.bases(shapes), offset)(self.judge.probes.x)[:, 0] - exact
        return self.enter(origin, tensor, shapes, offset, replace(evidence, gap=self.judge.mean(gaps**2) ** 0.5))

    def refine(
        self,
        origin: str,
        tensor: Tensor,
        shapes: Sequence[Shape],
        offset: float,
        noise: float,
        echelon: bool,
        parent: Candidate | None = None,
    ) -> Refined:
        # What a good fit leaves out is far larger in the tails. Were it held to the same residual there, it
        # would bend high degrees towards the outermost runs, and run wild just beyond them.
        power = float(np.clip(-0.7 * np.log10(noise + 1e-300) - 1.4, 0, 1.0))
        at_runs, at_probes = (remote**power for remote in self._remoteness)
        data = Observations(replace(self.runs, weights=self.runs.weights / at_runs), self.bases(shapes))
        fit = refined(data, tensor, offset, noise, echelon)
        self.work += fit.work
        variances = fit.prediction_variances(Observations(self.judge.probes, data.bases))
        left_out, remote = fit.left_out * np.sqrt(at_runs), at_runs > 1.5
        # Residuals that are no larger in the tails are noise, and will not grow further out.
        is_noise = 8 <= remote.sum() < len(remote) and rms(left_out[remote]) < 1.3 * rms(left_out[~remote])
        variances += fit.noise * np.minimum(at_probes - 1, 10) * (not is_noise)
        evidence = Evidence(left_out, variances, fit.noise, fit.freedom, parent=parent)
        tensor = self.pruned(fit.tensor, 0.2 * np.sqrt(fit.noise / len(self.runs)) + 1e-14)
        return Refined(self.enter(origin, tensor, shapes, fit.intercept, evidence), fit, shapes, echelon)

    def resolved(self, level: float, freedom: float) -> float:
        """The size of the terms that a fit with this residual can resolve: far less, when runs are plentiful."""
        return level * min(1.0, 2 * np.sqrt((freedom + 1) / len(self.runs)))

    def pruned(self, tensor: Tensor, cut: float) -> Tensor:
        """Without the singular values under the cut."""
        return cut_at(tensor, cut, self.highest_rank)

    def affordable(self, tensor: Tensor, cut: float) -> Tensor:
        """Pruned at the cut, or higher if the inner cores would otherwise hold far more than the runs can fix."""
        limit = min(max(1.5 * len(self.runs), 250) + 10 * self.law.dimension, _LARGEST_REFINEMENT)
        while True:
            tensor = self.pruned(tensor, cut)
            inner = [core for node, core in enumerate(tensor.cores) if not tensor.tree.is_leaf(node)]
            if sum(core.size - core.shape[-1] ** 2 for core in inner) <= limit or max(tensor.ranks) == 1:
                return tensor
            cut *= 1.5

    def lighter(self, tensor: Tensor, level: float) -> Tensor:
        """On a better tree, if one is allowed and found. Singular values far under `level` barely count."""

        def width(values: np.ndarray) -> float:
            return 1 + sum(1 / (1 + (0.3 * level / (value + 1e-100)) ** 1.5) for value in values[1:].tolist())

        return with_lighter_tree(tensor, 0.03 * level, self.rng, width, 600) if self.constraints.adapt_tree else tensor

    def compact(self, tensor: Tensor, level: float, share: float) -> Tensor:
        """A start from a model of error `level`: what lies under a share of that is more error than signal."""
        tensor = self.affordable(self.lighter(self.affordable(tensor, 0.2 * share * level), level), share * level)
        return trimmed(tensor, share * level, self.constraints.adapted)

    def network(
        self, terms: Canonical, shapes: Sequence[Shape], error: float, most: int, tree: Tree | None = None
    ) -> Tensor:
        probes = self.tables(shapes, self.columns)
        given = tree or self.constraints.fixed_tree
        trees = [given] if given else [terms.tree(probes, 3 * error), self.constraints.tree]
        most = min(most, self.highest_rank)
        tensors = [terms.tensor(tree, probes, error / np.sqrt(len(tree)), most) for tree in trees if tree]
        return min(tensors, key=lambda tensor: tensor.storage)

    def distilled(
        self, function: Callable[[np.ndarray], np.ndarray], shapes: Sequence[Shape], tree: Tree, error: float
    ) -> Tensor:
        """A network for any cheap function of the inputs."""
        tree = self.constraints.fixed_tree or tree
        constraints = Constraints(self.bases(shapes), error, tree, False, None, min(self.highest_rank, 24))
        options = HopcaOptions(4.0, cheap=True)
        network = Hopca(lambda x: function(x).reshape(-1, 1), self.law, constraints, options, self.rng).run()
        return network.tensor.scaled(network.scale)
