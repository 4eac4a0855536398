"""The choice of each input's coordinate and knots, by the evidence of the linearised network."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from otttn.bases import families
from otttn.bases.coordinate import IDENTITY
from otttn.inference import tuning
from otttn.inference.networks import NetworkFit
from otttn.inference.observations import NetworkModel
from otttn.inference.readings import VALUE
from otttn.learning.compressing import pruned
from otttn.learning.menus import Menu, Shape
from otttn.learning.moves.leaves import Leaf
from otttn.learning.problem import Problem
from otttn.learning.refining import Draft, Refined


class _Change(NamedTuple):
    """A leaf to be fitted afresh on the first `size` functions of a shape, and the log evidence that this gains."""

    shape: Shape
    size: int
    gain: float


def _best_change(leaf: Leaf, menu: Menu, shape: Shape, with_knots: bool) -> _Change:
    sizes: dict[Shape, int] = {}

    def cost(option: Shape) -> float:
        value, sizes[option] = leaf.cost(menu.basis(option))
        return value + tuning.KNOT_COST * len(option.knots)

    costs = {shape: cost(shape) - tuning.MARGIN}
    plain = [Shape(coordinate) for coordinate in menu.coordinates]
    costs.update({option: cost(option) for option in plain if option != shape})
    smooth = min(costs, key=costs.__getitem__) if not shape.knots else shape

    def add_a_knot(kept: tuple[tuple[float, int], ...], orders: Sequence[int]) -> None:
        basis = menu.basis(replace(smooth, knots=kept))
        for order in orders:
            knot = leaf.best_knot(basis, min(leaf.used, 1 + tuning.LOW_DEGREE * (1 + len(kept))), order)
            # Two knots with no runs between them fit the runs exactly, wherever the true one lies.
            if knot is not None and all(np.sum((leaf.x > knot) != (leaf.x > own)) > 2 for own, _ in kept):
                for coordinate in dict.fromkeys([smooth.coordinate, IDENTITY]):
                    option = Shape(coordinate, tuple(sorted([*kept, (knot, order)])))
                    costs.setdefault(option, cost(option))

    wanted = with_knots or shape.knots or leaf.used > tuning.FEW + 1
    if wanted and not menu.measure.is_discrete and max(sizes[shape], leaf.used - 2) > tuning.LOW_DEGREE:
        # Each knot may move, given the others, and one more may be added.
        subsets = [shape.knots[:k] + shape.knots[k + 1 :] for k in range(len(shape.knots) + 1)]
        for kept in subsets[: tuning.MOST_KNOTS if len(shape.knots) == tuning.MOST_KNOTS else None]:
            add_a_knot(kept, (1, 0))
            if min(costs, key=costs.__getitem__).knots:
                add_a_knot(kept, (families.CUSP,))
        best, knotted = min(costs, key=costs.__getitem__), [option for option in costs if option.knots]
        if knotted and not best.knots and sizes[best] > tuning.FULLEST * tuning.HIGHEST_DEGREE:
            # A long series can beat one knot and still lose to two.
            add_a_knot(min(knotted, key=costs.__getitem__).knots, (1, 0, families.CUSP))
    best = min(costs, key=costs.__getitem__)
    # Degrees that only serve one another, to bend towards a few outlying runs, fall together or not at all.
    return _Change(best, sizes[best], costs[shape] - costs[best] + max(leaf.used - sizes[best] - 2, 0))


def _better_shapes(
    fit: NetworkFit, menus: Sequence[Menu], shapes: Sequence[Shape], with_knots: bool
) -> list[tuple[int, _Change]]:
    """The inputs that would gain from another shape, the most promising first.

    Without `with_knots`, new knots are sought only where the series is long.
    """
    tree, tangent = fit.tensor.tree, fit.tangent()
    model = NetworkModel(fit.data, fit.tensor)
    model.network.move_to(fit.solution.coefficients)
    chosen = {}
    for index, menu in enumerate(menus):
        node = tree.above[index][0]
        if menu.is_fixed or not tree.is_leaf(node):
            continue
        strength = np.linalg.norm(model.network.downward(tree.dimension + node), axis=0) / fit.deviation
        if np.any(np.abs(fit.tensor.cores[node][2:]) * strength > 2):
            chosen[index] = _best_change(Leaf(fit, index, tangent, model), menu, shapes[index], with_knots)
    return sorted((item for item in chosen.items() if item[1].gain > 0), key=lambda item: -item[1].gain)


def _draft(problem: Problem, head: Refined, changes: Sequence[tuple[int, _Change]]) -> Draft:
    """Each changed leaf starts from the ridge regression of its old functions on the new ones, at the runs."""
    fit, shapes, maps = head.fit, list(head.shapes), {}
    for index, change in changes:
        menu, readings = problem.menus[index], problem.data.readings
        rows = np.isin(readings.axes, [VALUE, index])
        old, new = (readings.table(index, menu.basis(shape))[rows] for shape in (shapes[index], change.shape))
        degrees = np.arange(new.shape[1])
        prior = tuning.DECAY**degrees * (degrees < change.size)
        stacked = np.vstack([new * prior, fit.deviation * np.eye(len(prior))])
        maps[index], shapes[index] = prior[:, None] * np.linalg.pinv(stacked)[:, : len(old)] @ old, change.shape
    tensor = pruned(problem, fit.tensor.map_inputs(maps), fit.deviation / np.sqrt(problem.data.size) / 2)
    return replace(head.draft("reshaped", tensor), shapes=shapes)


def reshaped(problem: Problem, head: Refined, with_knots: bool) -> Iterator[Draft]:
    """One bad change can spoil the good ones, so after all of them together come the most promising alone."""
    changes = _better_shapes(head.fit, problem.menus, head.shapes, with_knots)
    for count in dict.fromkeys([len(changes), int(np.ceil(tuning.MINOR * len(changes)))] if changes else []):
        yield _draft(problem, head, changes[:count])
