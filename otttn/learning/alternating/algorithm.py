"""The adaptive algorithm of Grelier, Nouy and Chevreuil (2018): sweeps, rank growth and tree search."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from otttn.bases.basis import Basis
from otttn.bases.families import default_basis
from otttn.bases.law import InputLaw
from otttn.inference.data import Data, rms
from otttn.inference.evidence import beyond_luck
from otttn.inference.observations import Observations
from otttn.learning.alternating.selection import by_slope_heuristics, simplest_of_the_best
from otttn.learning.alternating.sparsifying import sparsified
from otttn.learning.alternating.sweeps import LARGEST_SOLVE, Sweeper
from otttn.learning.combining import trimmed
from otttn.learning.records import Outcome, Record, Report
from otttn.network.algebra import added
from otttn.network.constraints import Constraints, check_core_size
from otttn.network.function import TensorFunction
from otttn.network.gauge import norm, rounded, rounded_to_ranks, singular_values
from otttn.network.rearranging import with_lighter_tree
from otttn.network.tensor import Tensor
from otttn.network.tree import Tree

EXACT = 1e-13
_UNUSED = 1e-14
_THETA = 0.8
_PATIENCE = 5
_FOLDS = 5
_MOST_FEATURES = 8_000_000
_FEWEST_AT_ONCE = 20_000
_MOST_HELD_OUT = 5000


@dataclass(frozen=True)
class LearningOptions:
    """`validation` holds the user's own runs for judging candidates, and takes the place of `selection`.

    Ranks stop growing once the sweeps have taken `most_work`.
    """

    method: str = "automatic"
    regularisation: str = "none"
    selection: str = "cross-validation"
    complexity: str = "stored"
    validation: Data | None = None
    most_work: float = np.inf


def raised_ranks(tensor: Tensor, richer: Tensor, most: int | None, floor: float = 0.0) -> list[int] | None:
    """The theta rule: one more rank where the richer tensor's next singular value is nearly the largest.

    Theta falls until the new ranks are admissible and differ from the old; None if they never do.
    """
    ranks = tensor.ranks
    scores = np.array([np.linalg.norm(values[rank:]) for values, rank in zip(singular_values(richer), ranks)])
    scores[np.array(ranks[:-1]) >= (most or np.inf)] = 0.0
    for threshold in np.sort(scores[scores > 0])[::-1]:
        threshold = min(threshold, floor) if floor else _THETA * threshold
        raised = tensor.tree.admissible(tensor.sizes, [*(ranks[:-1] + (scores >= threshold)).tolist(), ranks[-1]])
        if any(new > old for new, old in zip(raised, ranks)):
            return raised
    return None


def _rank_one_start(tree: Tree, sizes: Sequence[int], outputs: int, rng: np.random.Generator) -> Tensor:
    """Near the constant, but with every degree present so that no solve starts blind."""
    noise = 1 / np.sqrt(tree.dimension)
    factors = [np.eye(1, size)[0] + noise * rng.standard_normal(size) * 0.5 ** np.arange(size) for size in sizes]
    return Tensor.rank_one(tree, factors, np.ones(outputs))


def _corrected(sweeper: Sweeper, tensor: Tensor, rng: np.random.Generator) -> Tensor:
    """The tensor plus a rank-one fit of its residual, swept once more so that the new ranks find their use."""
    start = _rank_one_start(tensor.tree, tensor.sizes, tensor.outputs, rng)
    correction = sweeper.fit(start, 4, sweeper.data.residuals(tensor))
    # A trace of noise keeps the new directions independent where the correction is constant in an input.
    trace = Tensor.random(tensor.tree, tensor.sizes, correction.ranks, rng).scaled(1e-3 * norm(correction))
    richer = rounded_to_ranks(added(tensor, correction, trace), [rank + 1 for rank in tensor.ranks])
    return sweeper.fit(richer, 2)


def padded(tensor: Tensor, ranks: Sequence[int], rng: np.random.Generator) -> Tensor:
    """The nearest tensor with exactly these ranks; those it lacks hold a trace of noise."""
    trace = Tensor.random(tensor.tree, tensor.sizes, ranks, rng)
    return rounded_to_ranks(added(tensor, trace.scaled(1e-13 * (norm(tensor) or 1.0) / norm(trace))), ranks)


def imposed_ranks(constraints: Constraints, sizes: Sequence[int], outputs: int) -> list[int]:
    assert constraints.tree is not None and constraints.ranks is not None
    ranks = constraints.tree.admissible(sizes, [*constraints.ranks, outputs])
    for shape in constraints.tree.shapes(sizes, ranks):
        check_core_size(shape, LARGEST_SOLVE)
    return ranks


def grown(sweeper: Sweeper, tensor: Tensor, constraints: Constraints, rng: np.random.Generator) -> Iterator[Tensor]:
    """Candidates of growing ranks, until the caller has seen enough or there are more coefficients than data."""
    data = sweeper.data
    while True:
        tensor = sweeper.fit(tensor, 25)
        error = rms(data.residuals(tensor))
        if constraints.adapt_tree and len(tensor.cores) > 3 and max(tensor.ranks[:-1]) > 1:
            lighter = with_lighter_tree(tensor, max(0.3 * error, EXACT), rng)
            if lighter.storage < tensor.storage and max(lighter.ranks[:-1]) <= (constraints.maximum_rank or np.inf):
                yield tensor
                tensor = sweeper.fit(lighter, 25)
        elif error < EXACT:
            tensor = rounded(tensor, EXACT)
        yield tensor
        if max(core.size for core in tensor.cores) * 2 ** max(map(len, tensor.tree.children)) > 4 * LARGEST_SOLVE:
            return
        richer = _corrected(sweeper, tensor, rng)
        ranks = raised_ranks(tensor, richer, constraints.maximum_rank)
        if ranks is None or np.count_nonzero(tensor.flat()) > 3 * data.count:
            return
        tensor = rounded_to_ranks(richer, ranks)


def _at_imposed_ranks(sweeper: Sweeper, tensor: Tensor, ranks: Sequence[int], rng: np.random.Generator) -> Tensor:
    """Ranks rise one at a time, which escapes most of the poor minima that a random start falls into."""
    tensor = sweeper.fit(tensor, 10)
    for level in range(max(tensor.ranks[:-1], default=1) + 1, max(ranks[:-1], default=1) + 1):
        richer = _corrected(sweeper, tensor, rng)
        tensor = sweeper.fit(rounded_to_ranks(richer, np.minimum(ranks, level).tolist()), 10)
    return sweeper.fit(padded(tensor, ranks, rng), 100, stall=0.003)


def _bases_for(count: int, law: InputLaw, constraints: Constraints, tree: Tree) -> list[Basis]:
    """Only leaf cores adapt their degree, so inputs without one get a modest degree."""
    bases = []
    for index, (imposed, measure) in enumerate(zip(constraints.bases, law.marginals)):
        highest = 16 if tree.is_leaf(tree.above[index][0]) else 8
        degree = int(np.clip(count / (2 * law.dimension), 1, highest))
        basis = imposed or default_basis(measure, degree)
        bases.append(basis.truncated(degree + 1) if index in constraints.open_bases else basis)
    return bases


def _averaged_over_parts(tensor: Tensor, runs: Data, like: Sweeper, size: int, rng: np.random.Generator) -> Tensor:
    """Near the optimum, the mean of the fits to a sample's parts is as good as its fit, in far less memory."""
    mean = tensor
    for done, rows in enumerate(np.array_split(rng.permutation(len(runs)), -(-len(runs) // size))):
        part = like.on(Observations(runs.rows(rows), like.data.bases)).fit(tensor, 3)
        mean = rounded_to_ranks(added(mean.scaled(done / (done + 1)), part.scaled(1 / (done + 1))), tensor.ranks)
    return mean


def learn_by_sweeps(
    runs: Data,
    law: InputLaw,
    constraints: Constraints,
    options: LearningOptions,
    rng: np.random.Generator,
    report: Report,
    start: TensorFunction | None = None,
) -> Outcome:
    """Candidates are judged on runs they never saw; the winner is then refitted on all the runs."""
    tree = start.tensor.tree if start else constraints.tree or Tree.balanced(range(law.dimension))
    bases = start.bases if start else _bases_for(len(runs), law, constraints, tree)
    adapted = constraints.adapted
    training, judge = runs, options.validation
    if judge is None:
        order = rng.permutation(len(runs))
        held_out = int(np.clip(len(runs) // _FOLDS, 1, _MOST_HELD_OUT))
        training, judge = runs.rows(order[held_out:]), runs.rows(order[:held_out])
    at_once = max(_MOST_FEATURES // (sum(basis.size for basis in bases) * runs.y.shape[1]), _FEWEST_AT_ONCE)
    training = training.rows(rng.permutation(len(training))[:at_once]) if len(training) > at_once else training
    sweeper = Sweeper(Observations(training, bases), options.regularisation, adapted)
    sizes, outputs = sweeper.data.sizes, runs.y.shape[1]
    constant = Tensor.constant(tree, sizes, training.mean(training.y))
    first = start.tensor if start else _rank_one_start(tree, sizes, outputs, rng)
    if constraints.ranks is None:
        candidates = grown(sweeper, first, constraints, rng)
    else:
        ranks = imposed_ranks(constraints, sizes, outputs)
        candidates = iter([_at_imposed_ranks(sweeper, first, ranks, rng)])
    tensors: list[Tensor] = []
    history: list[Record] = []
    sparse = options.complexity == "non-zero"

    def consider(tensor: Tensor, origin: str) -> None:
        tensor = sparsified(sweeper.data, tensor) if sparse else tensor
        function = TensorFunction.of(trimmed(tensor, _UNUSED, adapted), bases)
        errors = rms(training.errors(function)), rms(judge.errors(function))
        tensors.append(tensor)
        history.append(Record(origin, tensor.non_zeros if sparse else function.tensor.storage, *errors, len(training)))
        report(history[-1])

    if constraints.ranks is None:
        consider(constant, "constant")
    best, stalled = np.inf, 0
    for tensor in candidates:
        consider(tensor, "sweeps")
        error = history[-1].error
        best, stalled = min(best, error), 0 if error < 0.97 * best else stalled + 1
        patience = _PATIENCE + law.dimension // 2 if history[-1].training_error > 0.5 * error else _PATIENCE
        if error < max(constraints.tolerance or 0.0, EXACT) or stalled >= patience or sweeper.work > options.most_work:
            break
    by_slope = options.selection == "slope-heuristics" and options.validation is None
    chosen = by_slope_heuristics(history) if by_slope else simplest_of_the_best(history)
    tensor = tensors[chosen]
    errors = judge.errors(TensorFunction.of(tensor, bases))
    if history[chosen].origin == "constant":
        tensor = Tensor.constant(tree, sizes, runs.mean(runs.y))
    elif sparse:
        tensor = trimmed(
            sparsified(Observations(runs, bases) if len(runs) <= at_once else sweeper.data, tensor, keep_pattern=True),
            _UNUSED,
            adapted,
        )
    elif len(runs) > at_once:
        tensor = _averaged_over_parts(tensor, runs, sweeper, at_once, rng)
    elif options.validation is None:
        tensor = sweeper.on(Observations(runs, bases)).fit(tensor, 10)
    if constraints.ranks is None and not sparse and options.regularisation in ("none", "ridge"):
        tensor = trimmed(rounded(tensor, 0.01 * rms(errors) + 1e-15), _UNUSED, adapted)
    if options.validation is None:
        errors = np.array([beyond_luck(error, 2 * len(judge)) for error in errors])
    return Outcome(
        TensorFunction.of(tensor, bases), errors, history, "alternating", measured=options.validation is not None
    )
