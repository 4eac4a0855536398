"""A sample that holds every point of a discrete law needs no learning: it is the function."""

import math

import numpy as np

from otttn.bases.basis import polynomials
from otttn.bases.law import InputLaw
from otttn.inference import tuning
from otttn.inference.data import Data
from otttn.linear.precision import ROUNDING
from otttn.network.function import TensorFunction
from otttn.network.gauge import rounded
from otttn.network.rearranging import binarised
from otttn.network.tensor import Tensor
from otttn.network.tree import Tree


def tabulated(runs: Data, law: InputLaw) -> TensorFunction | None:
    """None unless the runs, which must be distinct, are the whole grid of levels."""
    if not all(measure.is_discrete for measure in law.marginals) or law.dimension > tuning.MOST_TABULATED_INPUTS:
        return None
    levels = [np.unique(column) for column in runs.x.T]
    shape = [len(measure.atoms) for measure in law.marginals]
    if math.prod(shape) != len(runs) or shape != list(map(len, levels)) or max(shape) > tuning.SMALL_MATRIX:
        return None
    bases = [polynomials(measure, size - 1) for measure, size in zip(law.marginals, shape)]
    if [basis.size for basis in bases] != shape:
        return None
    table = runs.y[np.lexsort(runs.x.T[::-1])].reshape(*shape, -1)
    inverses = {index: np.linalg.inv(basis.values(values)) for index, (basis, values) in enumerate(zip(bases, levels))}
    tensor = Tensor(Tree.from_nested(range(law.dimension), leaf_cores=False), [table]).map_inputs(inverses)
    return TensorFunction.of(rounded(binarised(tensor), ROUNDING), bases)
