"""The default learner for any number of runs and outputs; what it returns is always one network."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from otttn.bases.families import extended
from otttn.bases.law import InputLaw
from otttn.inference.data import Data
from otttn.learning import starts
from otttn.learning.alternating.algorithm import LearningOptions, imposed_ranks, learn_by_sweeps, padded
from otttn.learning.combining import side_by_side
from otttn.learning.judging import Candidate, Judge
from otttn.learning.search import MOST_OPENED, search
from otttn.learning.selection import Outcome, Record, Report, rms
from otttn.learning.shapes import Menu
from otttn.learning.tabulating import tabulated
from otttn.learning.workbench import Refined, Workbench
from otttn.network.constraints import Constraints
from otttn.network.function import TensorFunction
from otttn.network.gauge import rounded

# When the runs are too many for the starts, those see only the first figure. Joint refinement is
# linear in the runs and goes on up to the second; past that, sweeps take over.
_SUBSAMPLE = 1500
_MOST_REFINED = 20_000
_MOST_SEPARATE_OUTPUTS = 8


def _menus(count: int, law: InputLaw, constraints: Constraints) -> list[Menu]:
    menus, tree = [], constraints.fixed_tree
    for index, (measure, imposed) in enumerate(zip(law.marginals, constraints.bases)):
        # Without a leaf core, every degree costs a whole slice of an inner core.
        highest = 12 if tree and not tree.is_leaf(tree.above[index][0]) else 40 if law.dimension <= 5 else 28
        menus.append(Menu(measure, int(np.clip(count // 2, 1, highest)), imposed))
    return menus


class Learner:
    """It remembers its best networks, so that after more runs it can go on from them."""

    def __init__(
        self, law: InputLaw, constraints: Constraints, rng: np.random.Generator, report: Report, designed: bool = False
    ) -> None:
        self._law, self._constraints, self._rng, self._listener = law, constraints, rng, report
        self.judge = Judge(law, rng, designed)
        self._menus: list[Menu] = []
        self._history: list[Record] = []
        self.heads: dict[int, list[Refined]] = {}
        self.is_led_by_heads = False

    def _report(self, record: Record) -> None:
        self._history.append(record)
        self._listener(record)

    def fit(self, runs: Data, validation: Data | None = None, effort: float = 1.0, fresh: bool = True) -> Outcome:
        """`effort` scales the search, and `fresh` tries the starts again beside the networks remembered."""
        menus = _menus(len(runs), self._law, self._constraints)
        if [menu.degree for menu in menus] != [menu.degree for menu in self._menus]:
            self._menus = menus
        self._history, self.is_led_by_heads = [], True
        runs = runs.rows(self._rng.permutation(len(runs)))
        if self._constraints.leaves_structure_free and (table := tabulated(runs, self._law)):
            return Outcome(
                table, np.zeros(runs.y.shape[1]), [Record("table", table.tensor.storage, 0.0, 0.0, len(runs))]
            )
        if runs.y.shape[1] > _MOST_SEPARATE_OUTPUTS:
            function, errors = self._by_components(runs, validation, effort)
        else:
            fits = [
                self._one_output(k, runs.column(k), validation and validation.column(k), effort, fresh)
                for k in range(runs.y.shape[1])
            ]
            errors = np.array([error for _, error in fits])
            function = self._joined([function for function, _ in fits], errors)
            gaps = [self._gaps(function.marginal([k]), own)[0] for k, (own, _) in enumerate(fits)]
            errors = np.hypot(errors, gaps)
        if self._constraints.ranks is not None:
            function, errors = self._at_imposed_ranks(runs, validation, function, errors)
        elif max(function.tensor.ranks[:-1], default=1) > (self._constraints.maximum_rank or np.inf):
            lower = replace(function, tensor=rounded(function.tensor, 0.0, self._constraints.maximum_rank))
            function, errors = lower, np.hypot(errors, self._gaps(lower, function))
        return Outcome(function, errors, self._history)

    def _gaps(self, first: TensorFunction, second: TensorFunction) -> np.ndarray:
        points = self.judge.probes.x
        return np.sqrt(self.judge.weights @ (first(points) - second(points)) ** 2 / len(points))

    def _joined(self, functions: Sequence[TensorFunction], errors: np.ndarray) -> TensorFunction:
        if len(functions) == 1:
            return functions[0]
        negligible = max(0.02 * float(np.min(errors[errors > 0], initial=1.0)), 1e-14)
        joined = side_by_side(functions, self._law.marginals, negligible / np.sqrt(self._law.dimension))
        return replace(joined, tensor=rounded(joined.tensor, negligible))

    def _one_output(
        self, key: int, runs: Data, validation: Data | None, effort: float, fresh: bool
    ) -> tuple[TensorFunction, float]:
        ranks = self._constraints.ranks
        constraints = replace(self._constraints, maximum_rank=max(ranks)) if ranks else self._constraints
        judge = self.judge.with_validation(validation)

        def workbench(count: int) -> Workbench:
            own = runs.rows(np.arange(min(count, len(runs))))
            return Workbench(own, self._law, self._menus, constraints, judge, self._rng, self._report)

        def searched(bench: Workbench, fresh: bool, more: Sequence[Refined] = ()) -> Candidate:
            best, self.heads[key] = search(bench, effort, [*self.heads.get(key, ()), *more], fresh)
            return best

        bench = workbench(_MOST_REFINED)
        if len(runs) <= MOST_OPENED:
            best = searched(bench, fresh)
            self.is_led_by_heads &= any(head.candidate.error <= 1.3 * best.error for head in self.heads[key])
            return best.function, judge.reported(best)
        # In many inputs, a sparse polynomial can need far more runs than the other starts are shown.
        starts.constant_start(bench)
        polynomial = starts.sparse_pilot(bench)
        if bench.is_done:
            return bench.best.function, bench.best.error
        best = searched(workbench(_SUBSAMPLE), fresh)
        unseen = validation or runs.rows(np.arange(_SUBSAMPLE, len(runs)))
        error = float(unseen.errors(best.function)[0])
        if error <= bench.goal:
            return best.function, error
        better = searched(
            bench, False, list(starts.sparse_start(bench, *polynomial)) if bench.best.error < 2 * error else []
        )
        # Noise would drown the difference between the two, were they not compared on the same runs.
        shared = runs.rows(np.arange(_SUBSAMPLE, len(bench.runs)))
        earlier = error if validation else float(shared.errors(best.function)[0])
        if (better.error if validation else rms(better.left_out[_SUBSAMPLE:])) < 1.02 * earlier:
            best, error = better, judge.reported(better)
        if len(runs) <= _MOST_REFINED or error <= bench.goal or not self.heads[key]:
            return best.function, error
        head = self.heads[key][0]
        start = head.candidate.function
        bases = [basis.truncated(own.size + 3) for basis, own in zip(bench.bases(head.shapes), start.bases)]
        start = replace(start, tensor=start.tensor.resized([basis.size for basis in bases]), bases=bases)
        swept = self._swept(runs, validation, start, replace(constraints, ranks=None))
        return (swept.function, float(swept.errors[0])) if swept.errors[0] < 1.02 * error else (best.function, error)

    def _swept(self, runs: Data, validation: Data | None, start: TensorFunction, constraints: Constraints) -> Outcome:
        options = LearningOptions(validation=validation and validation.with_outputs(validation.y - start.offset))
        runs = runs.with_outputs(runs.y - start.offset)
        outcome = learn_by_sweeps(runs, self._law, constraints, options, self._rng, self._report, start)
        return replace(outcome, function=replace(outcome.function, offset=start.offset))

    def _by_components(self, runs: Data, validation: Data | None, effort: float) -> tuple[TensorFunction, np.ndarray]:
        """Many outputs, through their principal components, until the next would not lower any output's error."""
        mean = runs.mean(runs.y)
        centred = (runs.y - mean) * np.sqrt(runs.weights / len(runs))[:, None]
        _, values, axes = np.linalg.svd(centred, full_matrices=False)
        loadings = values[:, None] * axes
        omitted = np.vstack([np.cumsum(loadings[::-1] ** 2, axis=0)[::-1], np.zeros_like(mean)])
        functions, errors, squares = [], [], np.zeros_like(mean)
        for k, axis in enumerate(axes[: max(1, np.count_nonzero(values > 1e-13))]):
            direction = axis / (values[k] or 1.0)
            own = validation and validation.with_outputs((validation.y - mean) @ direction)
            function, error = self._one_output(k, runs.with_outputs((runs.y - mean) @ direction), own, effort / 2, True)
            functions.append(function)
            errors.append(error)
            squares = squares + (error * loadings[k]) ** 2
            enough = np.maximum(0.2 * squares, (0.5 * (self._constraints.tolerance or 1e-10)) ** 2)
            if np.all(omitted[k + 1] <= enough) or (k >= 2 and min(errors[-3:]) > 0.8):
                break
        count = len(functions)
        scaled = [TensorFunction.of(f.tensor.scaled(v), f.bases, f.offset * v) for f, v in zip(functions, values)]
        joined = self._joined(scaled, np.full(1, np.sqrt(np.mean(squares))))
        function = TensorFunction.of(
            joined.tensor.map_outputs(axes[:count]), joined.bases, mean + joined.offset @ axes[:count]
        )
        return function, np.sqrt(squares + omitted[count])

    def _at_imposed_ranks(
        self, runs: Data, validation: Data | None, function: TensorFunction, errors: np.ndarray
    ) -> tuple[TensorFunction, np.ndarray]:
        """The function padded or rounded to the ranks, and refitted if that changed it."""
        tree, wanted = function.tensor.tree, self._constraints.ranks or [1]
        wanted = wanted if len(wanted) == tree.root else [max(wanted)] * tree.root
        constraints = replace(self._constraints, tree=tree, adapt_tree=False, ranks=wanted)
        bases = [
            extended(measure, basis, max(wanted, default=1)) if index in constraints.adapted else basis
            for index, (measure, basis) in enumerate(zip(self._law.marginals, function.bases))
        ]
        sizes = [basis.size for basis in bases]
        ranks = imposed_ranks(constraints, sizes, function.tensor.outputs)
        fixed = replace(function, tensor=padded(function.tensor.resized(sizes), ranks, self._rng), bases=bases)
        gaps = self._gaps(fixed, function)
        if np.all(gaps <= 0.5 * errors + 1e-11):
            return fixed, np.hypot(errors, gaps)
        swept = self._swept(runs, validation, fixed, replace(constraints, bases=bases, open_bases=frozenset()))
        return swept.function, swept.errors
