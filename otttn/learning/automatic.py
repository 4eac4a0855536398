"""The default learner for any number of runs, inputs and outputs; what it returns is always one network."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from otttn.bases.families import extended
from otttn.bases.law import InputLaw
from otttn.inference import tuning
from otttn.inference.data import Data, rms
from otttn.inference.discord import Discord
from otttn.inference.ensemble import fit_ensemble
from otttn.inference.evidence import Evidence
from otttn.inference.probes import probes_of
from otttn.learning.alternating.algorithm import LearningOptions, imposed_ranks, learn_by_sweeps, padded
from otttn.learning.combining import joined
from otttn.learning.copying import copied
from otttn.learning.guiding import guided
from otttn.learning.many_inputs import are_too_many, on_all_inputs, relevant_inputs
from otttn.learning.many_outputs import ManyOutputs
from otttn.learning.menus import Menu, menus_for
from otttn.learning.mixing import Ingredient, Mixture
from otttn.learning.problem import Problem
from otttn.learning.records import Outcome, Record, Report
from otttn.learning.refining import Refined
from otttn.learning.scoring import Candidate
from otttn.learning.search import WAVES, Search
from otttn.learning.starts.polynomials import sparse_start
from otttn.learning.tabulating import tabulated
from otttn.network.constraints import Constraints
from otttn.network.function import TensorFunction
from otttn.network.gauge import rounded


def _left_out(data: Data, evidence: Sequence[Evidence]) -> Data:
    first = data.rows(slice(min(tuning.LARGEST_MATRIX, *(len(own.left_out) for own in evidence))))
    residuals = np.column_stack([own.left_out[: len(first)] for own in evidence])
    return replace(first, y=first.y - residuals / np.sqrt(first.weights)[:, None])


class Learner:
    """It remembers its best networks, so that after more runs it can go on from them."""

    def __init__(self, law: InputLaw, constraints: Constraints, rng: np.random.Generator, report: Report) -> None:
        self._law, self._constraints, self._rng, self._listener = law, constraints, rng, report
        self._probes = Data.at(np.empty((0, law.dimension)))
        self._menus: list[Menu] = []
        self._history: list[Record] = []
        self.heads: dict[int, list[Refined]] = {}
        self.is_led_by_heads = False
        self._done: Callable[[], float] = float

    def _report(self, record: Record) -> None:
        self._history.append(record := replace(record, done=self._done()))
        self._listener(record)

    def fit(self, data: Data, validation: Data | None = None, effort: float = 1.0, fresh: bool = True) -> Outcome:
        """From prepared runs. `effort` scales the search, and `fresh` tries the starts again beside the heads."""
        law, constraints, outputs = self._law, self._constraints, data.y.shape[1]
        self._probes = probes_of(law, tuning.LARGEST_MATRIX, self._rng)
        menus = menus_for(data.size, law, constraints)
        if [menu.degree for menu in menus] != [menu.degree for menu in self._menus]:
            self._menus = menus
        self._history, self.is_led_by_heads = [], True
        data = data.shuffled(self._rng).thinned(tuning.MOST_REFINED_RUNS // 2)
        if constraints.leaves_structure_free and (table := tabulated(data, law)):
            self._report(Record("table", table.tensor.storage, 0.0, 0.0, len(data)))
            return Outcome(table, np.zeros(outputs), self._history, "automatic", measured=True)
        if outputs > 1:
            outcome = self._of_all(self._mixture(data, validation, effort, fresh), validation)
        else:
            best, is_measured = self._one_output(0, data.column(0), validation, effort, fresh), validation is not None
            errors = np.array([best.error])
            outcome = Outcome(best.function, errors, self._history, "automatic", [best.evidence], is_measured)
            outcome = replace(outcome, doubts=self._doubts([best], np.ones((1, 1))))
        outcome = replace(outcome, left_out=_left_out(data, outcome.evidence))
        if constraints.ranks is not None:
            return self._at_imposed_ranks(data, validation, outcome)
        if max((function := outcome.function).tensor.ranks[:-1], default=1) > (constraints.maximum_rank or np.inf):
            return self._moved(
                outcome, replace(function, tensor=rounded(function.tensor, 0.0, constraints.maximum_rank))
            )
        return outcome

    def _goals(self, data: Data) -> np.ndarray:
        goal = max(self._constraints.tolerance or tuning.ENOUGH, tuning.FINEST)
        return np.maximum(np.full(data.y.shape[1], goal), data.rounding / tuning.MINOR)

    def _alone(self, data: Data, validation: Data | None, effort: float, fresh: bool, output: int) -> Ingredient:
        own = data.column(output)
        best = self._one_output(output, own, validation and validation.column(output), effort, fresh)
        return Ingredient(best.function, [best], own, output)

    def _together(self, effort: float, data: Data) -> Ingredient:
        problem, self.is_led_by_heads = self._search(data.column(0), None, effort).problem, False
        ensemble = fit_ensemble(self._law.marginals, data, self._probes, effort, self._rng)
        copy = copied(replace(problem, data=data), ensemble, self._rng)
        training, error = rms(data.errors(copy.function)), rms(np.array([fit.error for fit in copy.fits]))
        self._report(Record("shared", copy.function.tensor.storage, training, error, len(data)))
        return Ingredient(copy.function, copy.fits, data)

    def _mixture(self, data: Data, validation: Data | None, effort: float, fresh: bool) -> Mixture:
        """Slopes and guides are each output's own, and a process can take only so many runs and inputs."""
        alone = partial(self._alone, data, validation, effort, fresh)
        is_plain = data.slopes is None and not data.guides and not are_too_many(data)
        is_small = len(data) <= 2 * tuning.LARGEST_MATRIX and self._law.dimension <= tuning.MOST_PROCESS_INPUTS
        can_share = is_plain and is_small and len(data) > tuning.FEW
        work = ManyOutputs(
            data, self._law, self._goals(data), alone, partial(self._together, effort) if can_share else None
        )
        self._done = lambda: work.done
        mixture, self._done = work.run(), float
        return mixture if mixture.ingredients else Mixture(data, [alone(0)])

    def _of_all(self, mixture: Mixture, validation: Data | None) -> Outcome:
        """The one network of a mixture. What joining its ingredients loses adds to the errors."""
        parts, weights = [each.function for each in mixture.ingredients], mixture.weights
        errors = [np.array([fit.error for fit in each.fits]) for each in mixture.ingredients]
        whole = joined(parts, errors, self._law.marginals)
        losses = whole(self._probes.x) - np.hstack([part(self._probes.x) for part in parts])
        root = np.linalg.qr(losses * np.sqrt(self._probes.weights / len(losses))[:, None], mode="r")
        mixed = whole.tensor.layered if self._constraints.leaves_structure_free else whole.tensor.map_outputs
        function = TensorFunction.of(mixed(weights), whole.bases, mixture.offsets + whole.offset @ weights)
        scores = np.hypot(mixture.errors, np.linalg.norm(root @ weights, axis=0))
        scores = scores if validation is None else validation.errors(function)
        outcome = Outcome(function, scores, self._history, "automatic", mixture.evidence, validation is not None)
        return replace(outcome, doubts=self._doubts(mixture.fits, weights))

    def _doubts(self, fits: Sequence[Candidate], weights: np.ndarray) -> Data:
        """Of the sums of those fits. One that chose its coefficients knows nothing of what it left out."""
        variances = np.column_stack([fit.evidence.variances * fit.is_reference for fit in fits])
        first = replace(self._probes, y=variances).rows(slice(tuning.SMALL_MATRIX))
        return first.combined(weights**2)

    def _gaps(self, first: TensorFunction, second: TensorFunction) -> np.ndarray:
        return np.sqrt(self._probes.mean((first(self._probes.x) - second(self._probes.x)) ** 2))

    def _moved(self, outcome: Outcome, function: TensorFunction) -> Outcome:
        """With another network in place of its own, whose distance adds to the errors."""
        gaps = self._gaps(function, outcome.function)
        evidence = [replace(own, gap=float(np.hypot(own.gap, gap))) for own, gap in zip(outcome.evidence, gaps)]
        return replace(
            outcome, function=function, errors=np.hypot(outcome.errors, gaps), evidence=evidence, left_out=None
        )

    def _search(self, data: Data, validation: Data | None, effort: float) -> Search:
        ranks, goal = self._constraints.ranks, float(self._goals(data).max())
        constraints = replace(self._constraints, maximum_rank=max(ranks)) if ranks else self._constraints
        columns = self._law.stratified(tuning.SMALL_MATRIX, self._rng)
        problem = Problem(data, self._law, self._menus, constraints, goal, self._probes, columns, validation, effort)
        return Search(problem, self._rng, self._report)

    def _one_output(self, key: int, data: Data, validation: Data | None, effort: float, fresh: bool) -> Candidate:
        if data.guides:
            alone = self._one_output(key, replace(data, guides=()), validation, effort, fresh)
            return self._guided(alone, data, validation, effort)
        if are_too_many(data) and self._constraints.leaves_structure_free:
            return self._on_few_inputs(data, validation, effort)
        # The processes are cubic in the runs.
        if len(data) > 2 * tuning.LARGEST_MATRIX:
            return self._from_many_runs(key, data, validation, effort, fresh)
        search, earlier = self._search(data, validation, effort), self.heads.get(key, [])
        search.resume(earlier)
        search.open(WAVES if fresh or not earlier else [])
        best, self.heads[key] = search.run(racing=fresh), search.heads
        self.is_led_by_heads &= any(head.candidate.error <= tuning.MARGIN * best.error for head in search.heads)
        return best

    def _guided(self, alone: Candidate, data: Data, validation: Data | None, effort: float) -> Candidate:
        """On a random stream of its own, so that guides that do not help change nothing."""
        aside, count = copy.copy(self), max(data.size, *(len(guide.x) for guide in data.guides))
        aside._rng, aside._menus = copy.deepcopy(self._rng), menus_for(count, self._law, self._constraints)
        best = guided(aside._search(data, validation, effort).problem, alone, aside._rng)
        self._report(
            Record(best.origin, best.function.tensor.storage, rms(data.errors(best.function)), best.error, len(data))
        )
        return best

    def _on_few_inputs(self, data: Data, validation: Data | None, effort: float) -> Candidate:
        kept, checked = relevant_inputs(data, self._law)
        if not kept:
            return self._search(data, validation, effort).standings.best
        constraints = replace(self._constraints, bases=[None] * len(kept), tree=None)
        inner = Learner(self._law.marginal(kept), constraints, self._rng, self._report)
        inner._menus = [self._menus[index] for index in kept]
        inner._probes = replace(self._probes, x=self._probes.x[:, kept])
        validation = validation and validation.inputs(kept)
        try:
            best = inner._one_output(0, data.inputs(kept), validation, effort, True)
        except Discord as discord:
            raise Discord([kept[index] for index in discord.inputs], discord.factor) from None
        # The search took the inputs as given, though the same runs chose them.
        error = best.error if validation else max(best.error, min(checked, 2 * best.error))
        return replace(best, function=on_all_inputs(best.function, kept, self._law), error=error)

    def _from_many_runs(self, key: int, data: Data, validation: Data | None, effort: float, fresh: bool) -> Candidate:
        """The starts see a part of the runs. Refinement, which is linear in them, sees more, and sweeps see all."""
        few, most = tuning.LARGEST_MATRIX, tuning.MOST_REFINED_RUNS
        search = self._search(data.rows(slice(most)), validation, effort)
        # In many inputs, a sparse polynomial can need far more runs than the other starts are shown.
        drafts = list(search.propose([sparse_start]))
        if search.is_done:
            return search.standings.best
        best = self._one_output(key, data.rows(slice(few)), validation, effort, fresh)
        best = replace(best, error=rms((validation or data.rows(slice(few, None))).errors(best.function)))
        if best.error <= search.problem.goal:
            return best
        search.adopt(drafts if search.standings.best.error < 2 * best.error else [])
        search.resume(self.heads[key])
        better, self.heads[key] = search.run(racing=False), search.heads
        # Noise would drown the difference between the two, were they not compared on the same runs.
        earlier = best.error if validation else rms(data.rows(slice(few, most)).errors(best.function))
        if (better.error if validation else rms(better.evidence.left_out[few:])) < tuning.TIE * earlier:
            best = better
        if len(data) <= most or best.error <= search.problem.goal or not search.heads:
            return best
        start, bases = search.heads[0].candidate.function, search.problem.bases(search.heads[0].shapes)
        bases = [basis.truncated(own.size + tuning.LOW_DEGREE) for basis, own in zip(bases, start.bases)]
        start = replace(start, tensor=start.tensor.resized([basis.size for basis in bases]), bases=bases)
        constraints = replace(search.problem.constraints, ranks=None, tolerance=search.problem.goal)
        swept = self._swept(data, validation, start, constraints)
        error = float(swept.errors[0])
        return replace(best, function=swept.function, error=error) if error < tuning.TIE * best.error else best

    def _swept(self, data: Data, validation: Data | None, start: TensorFunction, constraints: Constraints) -> Outcome:
        validation = validation and replace(validation, y=validation.y - start.offset)
        options = LearningOptions(validation=validation, most_work=tuning.MOST_WORK)
        data = replace(data, y=data.y - start.offset)
        outcome = learn_by_sweeps(data, self._law, constraints, options, self._rng, self._report, start)
        function = replace(outcome.function, offset=start.offset)
        return replace(outcome, function=function, history=self._history, method="automatic")

    def _at_imposed_ranks(self, data: Data, validation: Data | None, outcome: Outcome) -> Outcome:
        """The function padded or rounded to the ranks, and refitted if that changed it."""
        function, wanted = outcome.function, self._constraints.ranks or [1]
        tree = function.tensor.tree
        wanted = wanted if len(wanted) == tree.root else [max(wanted)] * tree.root
        constraints = replace(self._constraints, tree=tree, adapt_tree=False, ranks=wanted)
        bases = [
            extended(measure, basis, max(wanted, default=1)) if index in constraints.adapted else basis
            for index, (measure, basis) in enumerate(zip(self._law.marginals, function.bases))
        ]
        sizes = [basis.size for basis in bases]
        ranks = imposed_ranks(constraints, sizes, function.tensor.outputs)
        fixed = replace(function, tensor=padded(function.tensor.resized(sizes), ranks, self._rng), bases=bases)
        if np.all(self._gaps(fixed, function) <= outcome.errors / 2 + tuning.NEGLIGIBLE * tuning.FINEST):
            return self._moved(outcome, fixed)
        return self._swept(data, validation, fixed, replace(constraints, bases=bases, open_bases=frozenset()))
