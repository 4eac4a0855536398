"""Several networks as one, with their outputs side by side."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import scipy.linalg

from otttn.bases.basis import Basis, weighted_values
from otttn.bases.measure import Measure
from otttn.inference import tuning
from otttn.linear.factorisations import svd
from otttn.linear.precision import ROUNDING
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
    # The faintest functions are not quite free of the constant, and must take no part of a large mean.
    maps = [scipy.linalg.block_diag(1.0, u[:, kept].T @ table[:, 1:]) for table in tables]
    return Basis(pieces, mixing), maps


def _aligned(
    functions: Sequence[TensorFunction], measures: Sequence[Measure], error: float
) -> tuple[list[Tensor], Sequence[Basis]]:
    """Their tensors on common bases, and on the tree of the largest; each step may drop `error`."""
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
    return tensors, bases


def joined(
    functions: Sequence[TensorFunction], errors: Sequence[np.ndarray], measures: Sequence[Measure]
) -> TensorFunction:
    """Each output moves by a negligible share of its own error, so that an exact one does not swell the others."""
    if len(functions) == 1:
        return functions[0]
    # A constant loses nothing at any cut.
    errors = [np.where(own > 0, own, 1.0) for own in errors]
    cuts = [tuning.NEGLIGIBLE * np.maximum(own, ROUNDING) * len(own) ** 0.5 for own in errors]
    cut = min(own.min() for own in cuts)
    factors = [np.minimum(own / cut, 1 / tuning.FINEST) for own in cuts]
    # A common basis resolves only so much, so outputs are shrunk less for it.
    milder = [np.maximum(own / max(cut, tuning.FINEST), 1) for own in cuts]
    shrunk = [replace(each, tensor=each.tensor.scaled(1 / own)) for each, own in zip(functions, milder)]
    tensors, bases = _aligned(shrunk, measures, tuning.MINOR * cut / np.sqrt(len(measures)))
    whole, *others = [tensor.scaled(mild / own) for tensor, mild, own in zip(tensors, milder, factors)]
    # One at a time, the ranks never add up over them all.
    for other in others:
        whole = rounded(stacked([whole, other]), cut / np.sqrt(len(others)))
    offsets, scales = zip(*((function.offset, function.scale) for function in functions))
    return TensorFunction(whole.scaled(np.concatenate(factors)), bases, np.concatenate(offsets), np.concatenate(scales))


def weighted_sum(
    functions: Sequence[TensorFunction], weights: np.ndarray, measures: Sequence[Measure], error: float
) -> TensorFunction:
    """Of functions with one output, to within a minor share of the error."""
    tensors, bases = _aligned(functions, measures, tuning.INVISIBLE * error)
    offsets, scales = np.hstack([(function.offset, function.scale) for function in functions])
    tensor = rounded(stacked(tensors).map_outputs((weights * scales)[:, None]), tuning.MINOR / 2 * error)
    return TensorFunction.of(tensor, bases, weights @ offsets)
