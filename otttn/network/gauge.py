"""Equivalent representations of a tensor, and the roundings they make possible."""

from collections.abc import Callable, Sequence

import numpy as np

from otttn.linear.factorisations import qr, svd
from otttn.linear.truncation import rank_within
from otttn.network.tensor import Tensor, along, unfold

type RankRule = Callable[[int, np.ndarray], int]


def _rebased(tensor: Tensor, split: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]) -> Tensor:
    """From the leaves up, keep the left factor of each core and hand the right one to its parent."""
    tree, cores = tensor.tree, list(tensor.cores)
    for node in range(tree.root):
        kept, passed = split(cores[node].reshape(-1, cores[node].shape[-1]))
        cores[node] = kept.reshape(*cores[node].shape[:-1], -1)
        parent, axis = tree.above[tree.dimension + node]
        cores[parent] = along(passed, cores[parent], axis)
    return Tensor(tree, cores)


def orthogonalised(tensor: Tensor) -> Tensor:
    """Every edge carries orthonormal functions, so the root core holds the whole norm."""
    return _rebased(tensor, qr)


def anchored(tensor: Tensor) -> Tensor:
    """Orthogonalised, with the constant as the first function on every edge, at the cost of one more rank.

    The root's first entry is then the mean and its other entries hold the variance, without cancellation.
    """

    def split(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if len(matrix) == 1:
            return np.ones((1, 1)), matrix
        q, r = qr(matrix[1:])
        kept = np.zeros((len(matrix), q.shape[1] + 1))
        kept[0, 0], kept[1:, 1:] = 1.0, q
        return kept, np.vstack([matrix[:1], r])

    return _rebased(tensor, split)


def _singular_functions(unfolded: np.ndarray, fixed: int) -> tuple[np.ndarray, np.ndarray]:
    if not fixed:
        return svd(unfolded)[:2]
    turn, values = np.eye(len(unfolded), fixed), np.linalg.norm(unfolded[:fixed], axis=1)
    if len(unfolded) <= fixed:
        return turn, values
    u, free, _ = svd(unfolded[fixed:])
    return np.hstack([turn, np.vstack([np.zeros((fixed, len(free))), u])]), np.append(values, free)


def singular_gauge(tensor: Tensor, keep: RankRule | None = None, fixed: int = 0) -> tuple[Tensor, list[np.ndarray]]:
    """Turn each edge of an orthogonalised tensor to its singular functions, and keep `keep(node, values)` of them.

    Returns each node's singular values too. The first `fixed` functions of every edge are left as
    they are, and get their own norm in place of a singular value.
    """
    tree, cores = tensor.tree, list(tensor.cores)
    spectra: list[np.ndarray] = [np.ones(tensor.outputs)] * len(cores)
    # weights[node] @ weights[node].T is the Gram matrix of what multiplies the node's functions.
    weights = {tree.root: np.eye(tensor.outputs)}
    for node in reversed(range(len(cores))):
        weight = weights.pop(node)
        for axis, edge in enumerate(tree.children[node]):
            child = edge - tree.dimension
            if child < 0:
                continue
            unfolded = unfold(cores[node] @ weight, axis).T
            turn, values = _singular_functions(unfolded, fixed)
            rank = len(values) if keep is None else keep(child, values)
            spectra[child], turn = values[:rank], turn[:, :rank]
            weights[child] = qr(unfolded.T @ turn)[1].T if fixed else np.diag(spectra[child])
            cores[child] = cores[child] @ turn
            cores[node] = along(turn.T, cores[node], axis)
    return Tensor(tree, cores), spectra


def singular_values(tensor: Tensor) -> list[np.ndarray]:
    """The singular values of the matricisation at each node but the root."""
    return singular_gauge(orthogonalised(tensor))[1][:-1]


def input_spectra(tensor: Tensor) -> list[np.ndarray]:
    """For each input, its singular functions as columns, each times its singular value."""
    tensor, spectra = singular_gauge(orthogonalised(tensor))
    factors = []
    for node, axis in map(tensor.tree.above.__getitem__, tensor.inputs):
        u, values, _ = svd(unfold(tensor.cores[node] * spectra[node], axis).T)
        factors.append(u * values)
    return factors


def norm(tensor: Tensor) -> float:
    return float(np.linalg.norm(orthogonalised(tensor).cores[-1]))


def truncated(tensor: Tensor, keep: RankRule) -> Tensor:
    return orthogonalised(singular_gauge(orthogonalised(tensor), keep)[0])


def cut_at(tensor: Tensor, cut: float, most: int) -> Tensor:
    """Without the singular values under the cut, and with no rank above `most`."""
    return truncated(tensor, lambda _, values: min(max(int(np.count_nonzero(values > cut)), 1), most))


def rounded(tensor: Tensor, error: float, most: int | None = None) -> Tensor:
    """Lower the ranks, moving the tensor by at most `error` in norm unless `most` caps them further."""
    share = error / np.sqrt(max(len(tensor.cores) - 1, 1))
    return truncated(tensor, lambda _, values: min(rank_within(values, share), most or len(values)))


def rounded_to_ranks(tensor: Tensor, ranks: Sequence[int]) -> Tensor:
    return truncated(tensor, lambda node, _: ranks[node])
