"""With more inputs than runs, only a few can be learned, and the search need not carry the others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from otttn.bases.basis import polynomials
from otttn.bases.families import natural_coordinate
from otttn.bases.law import InputLaw
from otttn.inference import tuning
from otttn.inference.data import Data
from otttn.learning.starts.stepwise import cross_validated_error, fit_sparse
from otttn.network.function import TensorFunction
from otttn.network.tensor import Tensor
from otttn.network.tree import Tree


def are_too_many(data: Data) -> bool:
    return data.x.shape[1] > max(data.size, tuning.MOST_INPUTS_SEARCHED)


def relevant_inputs(data: Data, law: InputLaw) -> tuple[list[int], float]:
    """Those of a sparse polynomial, with its error when they are chosen afresh; none if that shows them to be luck."""
    features = [
        data.readings.table(index, polynomials(measure, tuning.LOW_DEGREE, natural_coordinate(measure)))
        for index, measure in enumerate(law.marginals)
    ]
    error = cross_validated_error(features, data)
    if error > tuning.PROGRESS:
        return [], error
    factors = fit_sparse(features, data).terms.factors
    return [index for index, factor in enumerate(factors) if factor[1:].any()], error


def on_all_inputs(function: TensorFunction, kept: Sequence[int], law: InputLaw) -> TensorFunction:
    """A function of the kept inputs, joined at the root by a constant branch of all the others."""
    others = sorted(set(range(law.dimension)) - set(kept))
    idle = Tensor.constant(Tree.balanced(range(len(others))), [1] * len(others), np.ones(1))
    children: list[tuple[int, ...]] = []
    roots = []
    for tree, inputs in ((function.tensor.tree, kept), (idle.tree, others)):
        names = [*inputs, *range(law.dimension + len(children), law.dimension + len(children) + len(tree))]
        children += [tuple(names[edge] for edge in edges) for edges in tree.children]
        roots.append(names[-1])
    tree = Tree(law.dimension, (*children, tuple(roots)))
    bases = dict(zip(kept, function.bases)) | {index: polynomials(law.marginals[index], 0) for index in others}
    tensor = Tensor(tree, [*function.tensor.cores, *idle.cores, np.ones((1, 1, 1))])
    return replace(function, tensor=tensor, bases=[bases[index] for index in range(law.dimension)])
