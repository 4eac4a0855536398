"""Several networks as one: outputs side by side, and averages of candidates."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import scipy.linalg

from otttn.bases.basis import Basis, weighted_values
from otttn.bases.measure import Measure
from otttn.learning.judging import Candidate, Judge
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
    kept = values > max(error, 1e-11)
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


def _reconciled(close: Sequence[Candidate], distances: np.ndarray, witness: Candidate, judge: Judge) -> np.ndarray:
    """Two candidates further apart than their errors allow cannot both be right, and share the excess.

    More of it goes to one that is not a reference, and to the one that a reference sides against.
    """
    errors = np.array([candidate.error for candidate in close])
    excess = np.maximum(distances - 1.5 * (errors**2 + errors[:, None] ** 2), 0)
    apart = np.array([judge.mean((candidate.values - witness.values) ** 2) for candidate in close])
    blame = np.clip((apart[:, None] - apart) / (distances + 0.2 * witness.error**2 + 1e-300), -1, 1)
    reliable = np.array([candidate.is_reference for candidate in close])
    blame = np.where(reliable != reliable[:, None], 1.0 * reliable - reliable[:, None], blame)
    return np.sqrt(errors**2 + 0.5 * (excess * (1 + blame)) @ errors**-1.5 / np.sum(errors**-1.5))


def averaged(candidates: Sequence[Candidate], measures: Sequence[Measure], judge: Judge) -> Candidate:
    """The convex combination with the least estimated error, or the best alone if that gains little.

    Errors are correlated as the leave-one-out residuals are, and as the candidates agree at the probes.
    """
    ranked = sorted(candidates, key=lambda candidate: candidate.error)
    best = ranked[0]
    # One that is no better than the constant has only its luck to offer.
    close = [each for each in ranked if each.error < 8 * best.error and (each.is_reference or each.error < 1)]
    # Networks of one lineage are near copies, and must not crowd out the starts.
    close = close[:10] + [each for each in close[10:] if each.is_reference or each.gap]
    if len(close) <= 1 or judge.validation is not None:
        return best
    values = np.array([candidate.values for candidate in close])
    distances = (values[:, None] - values) ** 2 @ judge.weights / len(judge.weights)
    errors = _reconciled(close, distances, next((each for each in ranked if each.is_reference), best), judge)
    best = replace(close[int(np.argmin(errors))], error=float(errors.min()))
    residuals = np.array([candidate.left_out / (np.linalg.norm(candidate.left_out) + 1e-300) for candidate in close])
    by_probes = np.maximum((errors**2 + errors[:, None] ** 2 - distances) / 2, 0.2 * np.outer(errors, errors))
    covariance = (by_probes + residuals @ residuals.T * np.outer(errors, errors)) / (2 * best.error**2)
    eigenvalues, vectors = np.linalg.eigh(covariance)
    root = vectors.T * np.sqrt(np.maximum(eigenvalues, 0.02))[:, None]
    weights = scipy.optimize.nnls(
        np.vstack([root, np.full(len(close), 100.0)]), np.append(np.zeros(len(close)), 100.0)
    )[0]
    weights[weights < 0.08 * weights.sum()] = 0.0
    weights /= weights.sum()
    factor = float(np.sqrt(weights @ covariance @ weights))
    reducible = np.sqrt(max(best.error**2 - best.noise, 0.01 * best.error**2))
    if (1 - factor**2) * best.error**2 < 0.1 * reducible**2:
        return best
    members = np.flatnonzero(weights)
    joined = side_by_side([close[member].function for member in members], measures, 0.02 * reducible)
    tensor = rounded(joined.tensor.map_outputs((weights[members] * joined.scale)[:, None]), 0.15 * reducible)
    function = TensorFunction.of(tensor, joined.bases, weights[members] @ joined.offset)
    if judge.mean((function(judge.probes.x)[:, 0] - weights @ values) ** 2) > (0.4 * reducible) ** 2:
        return best
    left_out = weights @ np.array([candidate.left_out for candidate in close])
    return replace(best, origin="average", function=function, values=weights @ values, left_out=left_out)
