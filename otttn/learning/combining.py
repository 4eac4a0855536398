"""Several networks as one, with their outputs side by side."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np
import scipy.linalg

from otttn.bases.basis import Basis, weighted_values
from otttn.bases.measure import Measure
from otttn.inference import tuning
from otttn.linear.factorisations import svd
from otttn.network.algebra import stacked
from otttn.network.function import TensorFunction
from otttn.network.gauge import input_spectra, rounded
from otttn.network.rearranging import binarised, on_tree
from otttn.network.tensor import Tensor


def trimmed(tensor: Tensor, error: float, adapted: Collection[int]) -> Tensor:
    """Without the adapted inputs' trailing basis functions that count for less than `error`."""
    sizes = tensor.sizes
    for index, factor in enumerate(input_spectra(tensor)):
        if index in adapted:
            tails = np.hypot.accumulate(np.linalg.norm(factor, axis=1)[::-1])
            sizes[index] = max(1, int(np.count_nonzero(tails > error)))
    return tensor.resized(sizes)


def _same_family(short: Basis, long: Basis) -> bool:
    if short.pieces is long.pieces:
        return np.array_equal(short.matrix, long.matrix[:, : short.size])
    return short.mixing is None and long.mixing is None and short.pieces[0].coordinate == long.pieces[0].coordinate


def _common_basis(
    measure: Measure, bases: Sequence[Basis], spectra: Sequence[np.ndarray], error: float
) -> tuple[Basis, list[np.ndarray]]:
    """A basis that holds what each network uses of its own, to within `error`, and the matrices into it."""
    longest = max(bases, key=lambda basis: basis.size)
    if all(basis.size == 1 or _same_family(basis, longest) for basis in bases):
        return longest, [np.eye(longest.size, basis.size) for basis in bases]
    tables = weighted_values(measure, bases)
    pieces = tuple(piece for basis in bases for piece in basis.pieces)
    embedding = scipy.linalg.block_diag(*[basis.matrix for basis in bases])
    table = np.hstack(tables)
    varying = scipy.linalg.block_diag(*spectra)
    varying[0] -= table[:, 0] @ table @ varying
    u, values, vt = svd(table @ varying)
    kept = values > max(error, tuning.NEGLIGIBLE * tuning.FINEST)
    mixing = np.hstack([embedding[:, :1], embedding @ varying @ (vt[kept].T / values[kept])])
    common = np.hstack([table[:, :1], u[:, kept]])
    return Basis(pieces, mixing), [common.T @ table for table in tables]


def side_by_side(functions: Sequence[TensorFunction], measures: Sequence[Measure], error: float) -> TensorFunction:
    """One network with the outputs of them all, on the tree of the largest; each step may drop `error`."""
    largest = max((function.tensor for function in functions), key=lambda tensor: tensor.storage)
    tree = largest.tree if all(f.tensor.tree == largest.tree for f in functions) else binarised(largest).tree
    spectra = [input_spectra(function.tensor) for function in functions]
    bases, maps = zip(
        *(
            _common_basis(measure, [f.bases[index] for f in functions], [own[index] for own in spectra], error)
            for index, measure in enumerate(measures)
        )
    )
    tensors = [
        on_tree(function.tensor, tree, error).map_inputs({index: each[k] for index, each in enumerate(maps)})
        for k, function in enumerate(functions)
    ]
    offsets, scales = zip(*((function.offset, function.scale) for function in functions))
    return TensorFunction(stacked(tensors), bases, np.concatenate(offsets), np.concatenate(scales))


def weighted_sum(
    functions: Sequence[TensorFunction], weights: np.ndarray, measures: Sequence[Measure], error: float
) -> TensorFunction:
    """Of functions with one output, to within a minor share of the error."""
    joined = side_by_side(functions, measures, tuning.INVISIBLE * error)
    tensor = rounded(joined.tensor.map_outputs((weights * joined.scale)[:, None]), tuning.MINOR / 2 * error)
    return TensorFunction.of(tensor, joined.bases, weights @ joined.offset)
