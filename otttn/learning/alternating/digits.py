"""Learning on digits from a sample, and what choosing one's own points shares with it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from otttn.analysis.moments import standard_deviation
from otttn.bases.digits import Digits, Encoding, Levels, digit_basis, remainder_basis
from otttn.bases.law import InputLaw
from otttn.inference.data import Data, rms
from otttn.learning.alternating.algorithm import LearningOptions, learn_by_sweeps
from otttn.learning.alternating.selection import by_slope_heuristics
from otttn.learning.combining import trimmed
from otttn.learning.records import Outcome, Record, Report
from otttn.network.constraints import Constraints
from otttn.network.function import TensorFunction
from otttn.network.gauge import rounded
from otttn.network.rearranging import with_lighter_tree
from otttn.network.tensorized import WORKING_DEGREE, coarsened, digit_tree, tensorized
from otttn.network.tree import Tree

# Runs per finest cell of an input, and the degree that goes with cells of that size.
_LADDER = ((60.0, 3), (8.0, 1), (1.0, 0))
_PILOT_SUFFICES = 1e-3


class Layouts:
    """The encodings and trees that the constraints leave open."""

    def __init__(self, law: InputLaw, constraints: Constraints) -> None:
        self.law, self.constraints, self.options = law, constraints, constraints.digits
        self._levels = [Levels.of(m) if option else None for option, m in zip(self.options, law.marginals)]
        self.count = sum(option is not None for option in self.options)
        self.has_tree_of_modes = constraints.tree is not None and constraints.tree.dimension > law.dimension

    @property
    def orderings(self) -> list[bool]:
        """Whether to interleave: both ways are worth a try for two or three inputs."""
        asked = {option.interleaved for option in self.options if option} - {None}
        if asked:
            return [True in asked]
        return [False, True] if 2 <= self.count <= 3 and self.constraints.tree is None else [False]

    @property
    def allows_pilot(self) -> bool:
        return self.constraints.ranks is None and not self.has_tree_of_modes and self.orderings != [True]

    def encoding(self, width: float) -> Encoding:
        """Steps have no remainder, unless the user's tree has room for one."""
        inputs = [
            Digits(levels, option.base, option.digits_for(width), option.degree != 0) if option and levels else None
            for option, levels in zip(self.options, self._levels)
        ]
        tree = self.constraints.tree
        if tree and self.has_tree_of_modes and tree.dimension > Encoding(inputs).groups[-1].stop:
            inputs = [digits and replace(digits, remainder=True) for digits in inputs]
        return Encoding(inputs)

    def on_modes(self, encoding: Encoding, degree: int, interleaved: bool, coarse_first: bool) -> Constraints:
        """`degree` is for the remainders whose own is not set."""
        given, bases, open_bases = self.constraints, [], set()
        for index, (digits, option, group) in enumerate(zip(encoding.inputs, self.options, encoding.groups)):
            if digits and option:
                remainder = remainder_basis(degree if option.degree is None else option.degree)
                bases += [digit_basis(digits.base)] * digits.resolution + [remainder] * digits.remainder
            else:
                bases.append(given.bases[index])  # type: ignore[arg-type]
                open_bases |= {group[0]} if index in given.open_bases else set()
        tree, ranks = given.tree or Tree.balanced(range(self.law.dimension)), given.ranks
        if not self.has_tree_of_modes:
            tree = digit_tree(encoding, tree, interleaved, coarse_first)
            ranks = None if ranks is None else [max(ranks)] * tree.root
        return replace(given, bases=bases, open_bases=frozenset(open_bases), tree=tree, ranks=ranks, digits=())

    def finished(self, function: TensorFunction, error: float, rng: np.random.Generator) -> TensorFunction:
        """With the fewest digits, the lowest degrees and the lightest tree that move it by about `error` at most."""
        assert function.encoding is not None
        share, remainders = error / np.sqrt(2 * self.count + 1) + 1e-14, []
        for index, option in enumerate(self.options if self.constraints.ranks is None else ()):
            if option and option.resolution is None and option.degree != 0:
                function = coarsened(function, index, option.degree or WORKING_DEGREE, share)
        assert function.encoding is not None
        for option, group in zip(self.options, function.encoding.groups):
            remainders += [group[-1]] if option and option.degree is None else []
        tensor = function.tensor
        if self.constraints.ranks is None:
            tensor = trimmed(rounded(tensor, share, self.constraints.maximum_rank), share, remainders)
            if self.constraints.adapt_tree:
                lighter = with_lighter_tree(tensor, 0.1 * share, rng, moves=1500)
                if lighter.storage < tensor.storage and max(lighter.ranks) <= max(tensor.ranks):
                    tensor = lighter
        return replace(function, tensor=tensor, bases=[b.truncated(s) for b, s in zip(function.bases, tensor.sizes)])


def weighed(function: TensorFunction, allowed: np.ndarray) -> tuple[TensorFunction, float]:
    """The same function, with its outputs so scaled that one error in the tensor is what each of them allows."""
    allowed = allowed + 1e-13
    weights = allowed.min() / allowed
    return replace(function, tensor=function.tensor.scaled(weights), scale=function.scale / weights), float(
        allowed.min()
    )


def with_step(outcome: Outcome) -> Outcome:
    """Differences must span the small steps that rounding leaves between cells, which are as high as the error."""
    assert outcome.function.encoding is not None
    step = float(np.clip(0.1 * np.sqrt(outcome.errors.max()), 1e-5, 0.02))
    encoding = replace(outcome.function.encoding, step=step)
    return replace(outcome, function=replace(outcome.function, encoding=encoding))


def _from_pilot(pilot: Outcome, layouts: Layouts, runs: Data, rng: np.random.Generator) -> Outcome:
    """What a set resolution or degree cannot hold of the pilot adds to the error."""
    noise = np.minimum(runs.errors(pilot.function), pilot.errors)
    evened, error = weighed(pilot.function, 0.03 * np.maximum(np.sqrt(pilot.errors**2 - noise**2), 0.03 * noise))
    fixed = [bool(option and (option.resolution or option.degree is not None)) for option in layouts.options]
    function = tensorized(evened, layouts.encoding(error**2), fixed, error / 3)
    assert function.encoding is not None
    sizes, bases = function.tensor.sizes, list(function.bases)
    for option, group in zip(layouts.options, function.encoding.groups):
        if option and option.degree is not None:
            sizes[group[-1]], bases[group[-1]] = option.degree + 1, remainder_basis(option.degree)
    function = layouts.finished(replace(function, tensor=function.tensor.resized(sizes), bases=bases), error, rng)
    # Cutting is a projection, so the variances tell what was lost even where no probe falls.
    lost = standard_deviation(pilot.function) ** 2 - standard_deviation(function) ** 2
    probes = layouts.law.draw(20_000)
    gaps = np.mean((function(probes) - pilot.function(probes)) ** 2, axis=0)
    gaps = np.maximum(gaps, lost) if any(fixed) and lost.max() > 1e-12 else gaps
    evidence = [replace(own, gap=np.sqrt(own.gap**2 + gap)) for own, gap in zip(pilot.evidence, gaps)]
    return replace(pilot, function=function, errors=np.sqrt(pilot.errors**2 + gaps), evidence=evidence)


def _blur(function: TensorFunction, law: InputLaw, count: int) -> np.ndarray:
    """A jump is known only to lie between two runs. The few held-out runs would rarely show what that costs."""
    assert function.encoding is not None
    x, squares = law.draw(min(50 * count, 100_000)), np.zeros(function.tensor.outputs)
    values = function(x)
    for index, digits in enumerate(function.encoding.inputs):
        if digits:
            levels, moved, bend = digits.levels(x[:, index]), x.copy(), -2 * values
            for shift in (-0.5 / count, 0.5 / count):
                moved[:, index] = digits.levels.quantile(np.clip(levels + shift, 1e-12, 1 - 1e-12))
                bend += function(moved)
            squares += np.mean(bend**2, axis=0) / 2
    return np.sqrt(squares)


def _swept(
    layouts: Layouts, runs: Data, options: LearningOptions, rng: np.random.Generator, report: Report
) -> Iterator[Outcome]:
    """The adaptive sweeps at each resolution and ordering, all judged on the same held-out runs."""
    tried, seed = set(), rng.integers(2**31)
    for interleaved in layouts.orderings:
        least = np.inf
        for crowd, degree in _LADDER:
            encoding = layouts.encoding((crowd / len(runs)) ** (1 / layouts.count**0.5))
            constraints = layouts.on_modes(encoding, degree, interleaved, coarse_first=False)
            key = (interleaved, *(basis and basis.size for basis in constraints.bases))
            if key in tried:
                continue
            tried.add(key)
            validation = options.validation and replace(options.validation, x=encoding.encode(options.validation.x))
            outcome = learn_by_sweeps(
                replace(runs, x=encoding.encode(runs.x)),
                encoding.law(layouts.law),
                constraints,
                replace(options, validation=validation),
                np.random.default_rng(seed),
                report,
            )
            function = replace(outcome.function, encoding=encoding)
            blur = _blur(function, layouts.law, len(runs)) * (outcome.errors > 1e-10) * (validation is None)
            missed = runs.errors(function) * (validation is None)
            outcome = replace(outcome, function=function, errors=np.max([outcome.errors, blur, missed], axis=0))
            yield outcome
            error = rms(outcome.errors)
            if error > 1.3 * least or error < max(constraints.tolerance or 0.0, 1e-12):
                break
            least = min(least, error)


def learn_on_digits(
    runs: Data,
    law: InputLaw,
    constraints: Constraints,
    options: LearningOptions,
    rng: np.random.Generator,
    report: Report,
    pilot: Callable[[Constraints], Outcome] | None,
) -> Outcome:
    """Sweeps find what repeats from cell to cell. The `pilot`, on the inputs, places singularities better."""
    layouts, outcomes, scores = Layouts(law, constraints), [], []
    if pilot and layouts.allows_pilot:
        plain = pilot(replace(constraints, digits=()))
        outcomes.append(_from_pilot(plain, layouts, runs, rng))
        # What is lost by not knowing where a jump lies between two runs, sweeps would lose too.
        has_knots = any(not piece.is_plain for basis in plain.function.bases for piece in basis.pieces)
        seen = 2 * rms(runs.errors(outcomes[0].function)) if has_knots and options.validation is None else np.inf
        scores.append(min(rms(outcomes[0].errors), seen))
    # The pilot's estimate allows for having been selected, and those of the sweeps do not.
    margin = 1.5 if scores and options.validation is None else 1.0
    if min(scores, default=np.inf) > (constraints.tolerance or _PILOT_SUFFICES):
        for outcome in _swept(layouts, runs, options, rng, report):
            outcomes.append(outcome)
            scores.append(margin * rms(outcome.errors))
    history: Sequence[Record] = [record for outcome in outcomes for record in outcome.history]
    if options.selection == "slope-heuristics" and options.validation is None:
        chosen = history[by_slope_heuristics(history)]
        best = next(outcome for outcome in outcomes if any(record is chosen for record in outcome.history))
    else:
        best = outcomes[int(np.argmin(scores))]
    return with_step(replace(best, history=history))
