"""Slow, obvious versions of what the package computes."""

import numpy as np
import openturns as ot

from otttn.api.laws.marginals import measure_of
from otttn.bases.basis import polynomials
from otttn.network.function import TensorFunction
from otttn.network.tensor import Tensor
from otttn.network.tree import Tree

UNIFORM = measure_of(ot.Uniform(-1, 1))


def random_tensor(rng, dimension=None, outputs=None, like=None):
    """Any arity, with leaf cores on some inputs only."""
    if like is None:
        groups = [[i] if rng.random() < 0.6 else i for i in range(dimension or rng.integers(1, 6))]
        while len(groups) > 1:
            groups.append([groups.pop(rng.integers(len(groups))) for _ in range(min(len(groups), rng.integers(2, 5)))])
        tree = Tree.from_nested(groups, leaf_cores=False)
        sizes, outputs = rng.integers(1, 6, tree.dimension).tolist(), outputs or int(rng.integers(1, 4))
    else:
        tree, sizes, outputs = like.tree, like.sizes, like.outputs
    return Tensor.random(tree, sizes, [*rng.integers(1, 8, len(tree) - 1).tolist(), outputs], rng)


def dense(tensor):
    """One axis per input, then the output."""
    operands = [item for node, core in enumerate(tensor.cores) for item in (core, list(tensor.tree.edges(node)))]
    return np.einsum(*operands, [*tensor.inputs, tensor.tree.dimension + tensor.tree.root], optimize=True)


def contract(tensor, features):
    dimension = len(features)
    operands = [item for i, table in enumerate(features) for item in (table, [dimension + 1, i])]
    return np.einsum(dense(tensor), list(range(dimension + 1)), *operands, [dimension + 1, dimension], optimize=True)


def legendre(x, size, derivative=0):
    """Orthonormal under the uniform law on (-1, 1)."""
    series = [np.polynomial.Legendre.basis(k).deriv(derivative) * np.sqrt(2 * k + 1) for k in range(size)]
    return np.column_stack([polynomial(x) for polynomial in series])


def on_cube(tensor):
    return TensorFunction.of(tensor, [polynomials(UNIFORM, size - 1) for size in tensor.sizes])
