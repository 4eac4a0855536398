"""A gauge with no freedom left, for optimising all cores at once."""

from dataclasses import dataclass

import numpy as np

from otttn.linear.designs import magic_points
from otttn.network.gauge import orthogonalised, singular_gauge
from otttn.network.tensor import Tensor, along


@dataclass(frozen=True, eq=False)
class Pivoted:
    """Holding each non-root core's `pivots` rows fixed removes every change of gauge and nothing else.

    `weights[node]` tells how much each of the node's functions counts in the whole.
    """

    tensor: Tensor
    pivots: list[np.ndarray]
    weights: list[np.ndarray]


def pivoted(tensor: Tensor, echelon: bool) -> Pivoted:
    """In the singular gauge, or with the identity in the pivot rows.

    The first suits smoothly graded tensors. The second lays sparsity bare: if the constant is
    among an edge's functions, for instance, it becomes one of them.
    """
    tensor, weights = singular_gauge(orthogonalised(tensor))
    tree, cores, pivots = tensor.tree, list(tensor.cores), []
    for node in range(tree.root):
        matrix = cores[node].reshape(-1, cores[node].shape[-1])
        pivots.append(magic_points(matrix))
        if echelon:
            block = matrix[pivots[-1]]
            cores[node] = cores[node] @ np.linalg.inv(block)
            parent, axis = tree.above[tree.dimension + node]
            cores[parent] = along(block, cores[parent], axis)
            weights[node] = np.linalg.norm(block * weights[node], axis=1)
    return Pivoted(Tensor(tree, cores), pivots, weights)
