"""The largest terms of the variance decomposition, without going through all 2^d sets of inputs."""

import numpy as np

from otttn.network.gauge import orthogonalised, singular_gauge
from otttn.network.rearranging import binarised
from otttn.network.tensor import Tensor

type Interaction = tuple[tuple[int, ...], float]

_NEGLIGIBLE = 1e-14
_WIDEST_BEAM = 2000


def _beam(tensor: Tensor, spectra: list[np.ndarray], width: int, order: int) -> tuple[list[Interaction], float]:
    """Each edge keeps its heaviest sets. Also returns the most that a set which was dropped could have."""
    tree, dropped = tensor.tree, 0.0
    # For each edge: sets of the inputs below it, and the Gram matrix of its functions' terms in exactly each.
    found: dict[int, tuple[list[tuple[int, ...]], np.ndarray]] = {}
    for node, (edges, core) in enumerate(zip(tree.children, tensor.cores)):
        if tree.is_leaf(node):
            found[tree.dimension + node] = [(), edges], np.array([core[:1].T @ core[:1], core[1:].T @ core[1:]])
            continue
        (left_sets, left), (right_sets, right) = map(found.pop, edges)
        weighted = core * spectra[node]
        joint = np.einsum("abk,cdk->acbd", weighted, weighted, optimize=True).reshape(left[0].size, right[0].size)
        masses = left.reshape(len(left), -1) @ joint @ right.reshape(len(right), -1).T
        if node == tree.root:
            masses[np.add.outer(list(map(len, left_sets)), list(map(len, right_sets))) < order] = 0.0
        ranked = np.argsort(-masses, axis=None, kind="stable")
        kept = ranked[: int(np.clip(np.count_nonzero(masses > _NEGLIGIBLE), 1, width))]
        dropped = max(dropped, float(masses.flat[ranked[width]]) if len(ranked) > width else 0.0)
        rows, columns = np.unravel_index(kept, masses.shape)
        sets = [left_sets[row] + right_sets[column] for row, column in zip(rows, columns)]
        if node == tree.root:
            pairs = zip(sets, masses[rows, columns].tolist())
            return [(tuple(sorted(inputs)), mass) for inputs, mass in pairs if mass > _NEGLIGIBLE], dropped
        flat = core.reshape(-1, core.shape[-1])
        grams = [
            flat.T @ (right[column] @ (left[row] @ core.reshape(len(core), -1)).reshape(core.shape)).reshape(flat.shape)
            for row, column in zip(rows, columns)
        ]
        found[tree.dimension + node] = sets, np.array(grams)
    return [((0,), 1.0)] if order == 1 else [], 0.0


def largest_interactions(tensor: Tensor, count: int, order: int) -> tuple[list[Interaction], bool]:
    """For a centred tensor of norm one: the largest terms in `order` inputs or more, and whether that is certain.

    A set has no more variance than all the sets that agree with it below an edge, which bounds those dropped.
    """
    tensor, spectra = singular_gauge(orthogonalised(binarised(tensor)))
    width = 2 * count + 20
    while True:
        found, dropped = _beam(tensor, spectra, width, order)
        certain = dropped <= (found[count - 1][1] if len(found) >= count else _NEGLIGIBLE)
        if certain or width >= _WIDEST_BEAM:
            return found[:count], certain
        width = min(4 * width, _WIDEST_BEAM)
