"""The root of a normal law as a network, in closed form.

Canonical correlations split the two sides of an edge into pairs of modes. The singular functions are products of
Hermite functions of those, with geometric singular values (Mehler's formula), and a core is their overlap with its
children's. Overlaps have a Gaussian generating function, which gives a recurrence.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import combinations

import numpy as np
import scipy

from otttn.bases.of_scores import ScoreBasis
from otttn.learning.combining import trimmed
from otttn.learning.density.mixture import Component
from otttn.network.algebra import added
from otttn.network.gauge import cut_at, norm
from otttn.network.tensor import Tensor, along
from otttn.network.tree import Tree

HIGHEST_DEGREE = 31
# A singular value that moves no visible mass.
_FINE = 2e-3


def normal_tree(precision: np.ndarray) -> Tree:
    """Linked groups are joined first, those that then share the least information with the rest."""
    covariance = np.linalg.inv(precision)

    @cache
    def cost(first: tuple[int, ...], second: tuple[int, ...]) -> float:
        block = np.ix_(first + second, first + second)
        if not precision[np.ix_(first, second)].any():
            return 1e9 + len(first + second)
        return np.linalg.slogdet(covariance[block])[1] + np.linalg.slogdet(precision[block])[1]

    groups: dict[tuple[int, ...], object] = {(index,): index for index in range(len(precision))}
    while len(groups) > 1:
        first, second = min(combinations(groups, 2), key=lambda pair: cost(*pair))
        groups[first + second] = [groups.pop(first), groups.pop(second)]
    return Tree.from_nested(groups.popitem()[1])


@dataclass(frozen=True, eq=False)
class _Functions:
    """Products of Hermite functions of the `modes`, which are rows of coefficients on all the variables."""

    modes: np.ndarray
    degrees: list[tuple[int, ...]]

    def lowering(self, mode: int) -> np.ndarray:
        """The matrix that takes each function to the one with a degree less in that mode, times that degree's root."""
        places, matrix = {own: row for row, own in enumerate(self.degrees)}, np.zeros([len(self.degrees)] * 2)
        for own, row in places.items():
            if own[mode]:
                matrix[row, places[_moved(own, mode, -1)]] = own[mode] ** 0.5
        return matrix


def _moved(degrees: tuple[int, ...], mode: int, step: int) -> tuple[int, ...]:
    return (*degrees[:mode], degrees[mode] + step, *degrees[mode + 1 :])


def _singular_functions(
    precision: np.ndarray, covariance: np.ndarray, subset: list[int], cut: float, most: int
) -> _Functions:
    block = np.ix_(subset, subset)
    # The eigenvalues are one minus the squared canonical correlations.
    rests, vectors = scipy.linalg.eigh(np.linalg.inv(covariance[block]), precision[block])
    rests = rests.clip(1e-18, 1)
    modes = np.zeros((len(subset), len(precision)))
    modes[:, subset] = rests[:, None] ** 0.25 * np.linalg.inv(vectors)
    rates = np.sqrt(1 - rests) / (1 + np.sqrt(rests))
    queue = [(-(np.prod(1 - rates**2) ** 0.5), (0,) * len(subset))]
    degrees: list[tuple[int, ...]] = []
    while queue and len(degrees) < most and (-queue[0][0] > cut or not degrees):
        value, own = heapq.heappop(queue)
        degrees.append(own)
        for mode in range(max(np.flatnonzero(own), default=0), len(own)):
            heapq.heappush(queue, (value * rates[mode], _moved(own, mode, 1)))
    return _Functions(modes, degrees)


def _overlaps(sides: list[_Functions], subset: list[int]) -> np.ndarray:
    """With an axis for each side, the last being the parent's. They are right up to one factor."""
    modes = np.vstack([side.modes for side in sides])[:, subset]
    couplings = 2 * modes @ np.linalg.solve(modes.T @ modes, modes.T) - np.eye(len(modes))
    firsts = np.cumsum([0, *(len(side.modes) for side in sides)])
    used = [(axis, mode) for axis, side in enumerate(sides) for mode in np.flatnonzero(np.any(side.degrees, axis=0))]
    lowerings = {(axis, mode): sides[axis].lowering(int(mode)) for axis, mode in used}
    core: np.ndarray = np.ones(())
    for axis, side in enumerate(sides):
        slices = np.zeros((len(side.degrees), *core.shape))
        slices[0] = core
        for row, own in enumerate(side.degrees[1:], 1):
            mode = int(np.flatnonzero(own)[-1])
            below, weights = side.degrees.index(_moved(own, mode, -1)), couplings[firsts[axis] + mode]
            for (other, its), matrix in lowerings.items():
                if other < axis:
                    slices[row] += weights[firsts[other] + its] * along(matrix, slices[below], other)
                elif other == axis:
                    slices[row] += weights[firsts[other] + its] * np.tensordot(matrix[below], slices, 1)
            slices[row] /= own[mode] ** 0.5
        core = np.moveaxis(slices, 0, -1)
    return core


def normal_root(precision: np.ndarray, tree: Tree, size: int, cut: float, most: int) -> Tensor:
    """On `size` Hermite functions of each variable, without singular values under the cut, and up to a factor."""
    covariance, subsets = np.linalg.inv(precision), [list(subset) for subset in tree.subsets]
    sides = [_Functions(row[None], [(k,) for k in range(size)]) for row in np.eye(len(precision))]
    sides += [_singular_functions(precision, covariance, subset, cut, most) for subset in subsets[tree.dimension :]]
    cores = []
    for node, edges in enumerate(tree.children, tree.dimension):
        core = _overlaps([sides[edge] for edge in (*edges, node)], subsets[node])
        cores.append(core / np.linalg.norm(core[..., 0]))
    return Tensor(tree, cores)


def mixture_root(
    components: Sequence[Component], tree: Tree, bases: Sequence[ScoreBasis], squeezes: np.ndarray, most: int
) -> Tensor:
    """On these bases of squeezed scores. Each root is built on the Hermite functions that suit it, and projected."""
    hermite = ScoreBasis(False, HIGHEST_DEGREE + 1)

    def root_of(component: Component) -> Tensor:
        precision, maps = np.linalg.inv(component.covariance), {}
        widths = (component.covariance.diagonal() / precision.diagonal()) ** 0.25
        for index, (basis, squeeze) in enumerate(zip(bases, squeezes)):
            scores, weights = basis.rule(4 * hermite.size)
            own = (scores * squeeze - component.mean[index]) / widths[index]
            maps[index] = (basis.values(scores).T * weights * np.exp((scores**2 - own**2) / 4)) @ hermite.values(own)
        tensor = normal_root(precision * np.outer(widths, widths), tree, hermite.size, _FINE, most).map_inputs(maps)
        return tensor.scaled(component.weight / norm(tensor))

    tensor = reduce(lambda a, b: cut_at(added(a, b), _FINE / 2, most), map(root_of, components))
    return trimmed(cut_at(tensor.scaled(1 / norm(tensor)), _FINE, most), _FINE, tensor.inputs)
