"""Estimating a distribution from a sample."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from otttn.api.algorithm import Verbose
from otttn.api.arguments import AccuracyWarning, as_integer, as_table, column_names, default_names, draw_seed
from otttn.api.distribution import TreeTensorDistribution
from otttn.api.pictures.display import progress_bar
from otttn.api.tree import DimensionTree
from otttn.bases.normalising import fit_normaliser
from otttn.learning.density.fitting import fit_density
from otttn.learning.density.normal import HIGHEST_DEGREE
from otttn.linear.factorisations import one_blas_thread
from otttn.network.rearranging import binarised
from otttn.network.tensor import Tensor

FEWEST_POINTS = 20
MOST_POINTS = 1_000_000
MOST_VARIABLES = 100


def _warn_if_blurred(seen: np.ndarray, kept: np.ndarray, count: int, names: Sequence[str]) -> None:
    gaps = np.abs(np.arctanh(seen.clip(-0.9999, 0.9999)) - np.arctanh(kept.clip(-0.9999, 0.9999)))
    first, second = divmod(int(np.argmax(gaps)), len(gaps))
    if gaps[first, second] > 0.2 + 5 / np.sqrt(count):
        message = (
            f"The estimate blurs the dependence of {names[first]} and {names[second]}: their rank correlation is "
            f"{seen[first, second]:.3f} in the sample, but {kept[first, second]:.3f} in the estimate."
        )
        warnings.warn(message, AccuracyWarning, stacklevel=3)


def _check_continuous(x: np.ndarray, names: Sequence[str]) -> None:
    for index, column in enumerate(x.T):
        values, counts = np.unique(column, return_counts=True)
        if len(values) < 10 or counts.max() > 0.3 * len(x):
            raise ValueError(
                f"Column {index} ({names[index]}) has no density: it takes {len(values)} distinct values, and "
                f"{values[counts.argmax()]:.6g} in {counts.max()} of {len(x)} rows."
            )


def _checked_rank_correlation(x: np.ndarray, names: Sequence[str]) -> np.ndarray:
    correlation = np.atleast_2d(np.corrcoef(scipy.stats.rankdata(x, axis=0).T))
    for first, second in np.argwhere(np.triu(np.abs(correlation), 1) > 1 - 1e-9):
        raise ValueError(f"Columns {names[first]} and {names[second]} determine each other, so they have no density.")
    return correlation


class TreeTensorDensityFactory(Verbose):
    """Estimates a continuous distribution as the square of a tree tensor network.

    Ranks, degrees and the tree are chosen from the sample.
    """

    def __init__(self) -> None:
        self._tree: DimensionTree | None = None
        self._degree: int | None = None

    def setTree(self, tree: DimensionTree | Sequence[Any] | None) -> None:
        """Fix the tree. A node with more than two children is split."""
        self._tree = tree if tree is None or isinstance(tree, DimensionTree) else DimensionTree(tree)

    def getTree(self) -> DimensionTree | None:
        return self._tree

    def setMaximumDegree(self, degree: int | None) -> None:
        """By default it grows with the sample, from 3 to 16, and goes up to 31 for tight dependence."""
        self._degree = None if degree is None else as_integer(degree, "maximum degree", 0, HIGHEST_DEGREE)

    def getMaximumDegree(self) -> int | None:
        return self._degree

    def build(self, sample: Any) -> TreeTensorDistribution:
        """The distribution of a table of points: an ``ot.Sample``, an array, a list or a pandas object."""
        x = as_table(sample, "sample")
        as_integer(len(x), "number of points", FEWEST_POINTS, MOST_POINTS)
        dimension = as_integer(x.shape[1], "number of variables", 1, MOST_VARIABLES)
        names, tree = column_names(sample) or default_names("X", dimension), None
        _check_continuous(x, names)
        correlation = _checked_rank_correlation(x, names)
        if self._tree is not None:
            if self._tree.getDimension() != dimension:
                raise ValueError(f"The tree has {self._tree.getDimension()} inputs, but the sample has {dimension}.")
            tree = binarised(Tensor.constant(self._tree._tree, [1] * dimension, np.ones(1))).tree
        rng = np.random.default_rng(draw_seed())
        with progress_bar("Estimating the density", " rounds", self._verbose) as bar, one_blas_thread():
            normalisers = [fit_normaliser(column) for column in x.T]
            density = fit_density(x, normalisers, tree, self._degree, rng, bar.update)
        _warn_if_blurred(correlation, density.rank_correlation, len(x), names)
        return TreeTensorDistribution(density, names)
