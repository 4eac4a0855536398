"""First-order and total indices of groups of inputs, for every output, with their intervals."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from otttn.analysis.intervals import Error, ShareDraws
from otttn.analysis.moments import standard_deviation
from otttn.analysis.sobol import group_shares
from otttn.api.arguments import as_indices
from otttn.api.pictures.display import listed, progress_bar
from otttn.api.study import Study
from otttn.inference import tuning
from otttn.inference.kinship import spaced
from otttn.linear.factorisations import one_blas_thread
from otttn.linear.precision import ROUNDING, TINY

_DRAWS = 400
_POINTS = 4000
_MOST_RESOLVED = 100


def as_groups(groups: Mapping[str, Any] | None, names: Sequence[str]) -> tuple[list[str], list[list[int]]]:
    """The names and inputs of the groups, then of each input that is in none."""
    if not isinstance(groups, Mapping | None):
        raise TypeError(f"The groups must be a dictionary from a name to inputs, not a {type(groups).__name__}.")
    members = []
    for title, given in (groups or {}).items():
        own = [given] if np.ndim(given) == 0 else list(given)
        for name in (each for each in own if isinstance(each, str) and each not in names):
            raise ValueError(f"The group {title!r} has {name!r}, but the inputs are {listed(names)}.")
        members.append(as_indices([names.index(each) if each in names else each for each in own], "input", len(names)))
    alone = sorted(set(range(len(names))).difference(*members))
    return [*map(str, groups or ()), *(names[index] for index in alone)], members + [[index] for index in alone]


class Indices:
    """Tables start with an axis for first order and total, and one for the groups. A constant output has NaN."""

    def __init__(self, study: Study, groups: Sequence[Sequence[int]]) -> None:
        self._study, self._groups = study, groups
        self._all_bounds: dict[float, tuple[np.ndarray, np.ndarray]] = {}

    @cached_property
    def _variances(self) -> np.ndarray:
        """Of the outputs, up to a factor."""
        deviations = standard_deviation(self._study.expansion)
        if not deviations.any():
            raise ValueError("The metamodel is constant, so it has no variance to share out.")
        return (deviations / deviations.max()) ** 2

    @cached_property
    def _is_constant(self) -> np.ndarray:
        return standard_deviation(self._study.expansion) == 0

    @cached_property
    def of_outputs(self) -> np.ndarray:
        study, weights = self._study, self._variances
        if len(weights) == 1 and all(list(group) == [index] for index, group in enumerate(self._groups)):
            return np.array([study.shares(0).first_order, study.shares(0).total_order])[..., None]
        (narrow, mixing), modes = study.expansion.narrowed(), study.function.groups
        groups = [[mode for index in group for mode in modes[index]] for group in self._groups]
        return np.where(self._is_constant, np.nan, group_shares(narrow.tensor, mixing, groups))

    @cached_property
    def aggregated(self) -> np.ndarray:
        return np.average(np.nan_to_num(self.of_outputs), axis=-1, weights=self._variances)

    @cached_property
    def _draws(self) -> tuple[ShareDraws, np.ndarray, np.ndarray]:
        """With the outputs' mixing and loadings. They never change, so that a result has one set of intervals."""
        study, posterior = self._study, self._study.posterior.widened()
        narrow, mixing = study.expansion.narrowed()
        unseen = np.max([posterior.unseen_by_input(k) for k in spaced(len(study.errors), _MOST_RESOLVED)], axis=0)
        doubts = np.nan_to_num(self.of_outputs[1]).max(axis=1) + [unseen[group].sum() for group in self._groups]
        resolved = np.argsort(-doubts, kind="stable")[:_MOST_RESOLVED].tolist()
        points = study.law.stratified(_POINTS, np.random.default_rng(0))

        def source(number: int) -> Error:
            return posterior.sources[number].drawn(_DRAWS, np.random.default_rng([1, number]))

        # The points miss the rare large errors that the posterior's spread counts.
        seen = posterior.source_variances(points).mean(axis=0) @ posterior.loadings**2
        loadings = posterior.loadings * np.sqrt(np.maximum(posterior.spreads / (seen + TINY), 1))
        draws = ShareDraws(narrow, source, self._groups, resolved, points)
        return draws, mixing * (study.function.scale / posterior.scale), loadings

    def _drawn(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with one_blas_thread():
            draws, mixing, loadings = self._draws
            known = np.nan_to_num(self.of_outputs[..., outputs])
            return draws.variances(mixing[:, outputs], loadings[:, outputs], known)

    @staticmethod
    def _widths(indices: np.ndarray, gains: np.ndarray, totals: np.ndarray, level: float) -> np.ndarray:
        """An error may as well be something that the fit has and the model lacks, so shifts count both ways."""
        known = np.nan_to_num(indices)[..., None]
        return tuning.INTERVAL_WIDTH * np.quantile(np.abs(np.clip(gains / totals, -known, 1 - known)), level, axis=-1)

    @staticmethod
    def _around(indices: np.ndarray, widths: np.ndarray) -> np.ndarray:
        return np.clip([indices - widths - ROUNDING, indices + widths + ROUNDING], 0, 1)

    def bounds(self, output: int, level: float) -> np.ndarray:
        """The lower and the upper table, for one output."""
        indices, (gains, totals) = self.of_outputs[..., [output]], self._drawn(np.array([output]))
        return self._around(indices, self._widths(indices, gains, totals, level))[..., 0]

    def all_bounds(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        """Those of every output, and those of the aggregated indices.

        Outputs of the same runs tend to err together, so their shifts are not taken to cancel.
        """
        if level not in self._all_bounds:
            count, aggregated = len(self._variances), self.aggregated[..., None]
            widths, shifts = np.empty((2, *self.of_outputs.shape))
            parts = np.array_split(np.arange(count), 1 + count * len(self._groups) * _DRAWS // tuning.LARGEST_MATRIX**2)
            with progress_bar("Drawing the indices", " outputs", None, count) as bar:
                for part in filter(len, parts):
                    indices, (gains, totals) = self.of_outputs[..., part], self._drawn(part)
                    widths[..., part] = self._widths(indices, gains, totals, level)
                    # An output that gains variance also draws the mean towards its own shares.
                    excess = totals - np.median(totals, axis=1, keepdims=True)
                    gains += (np.nan_to_num(indices) - aggregated)[..., None] * excess
                    shifts[..., part] = self._widths(aggregated, gains, totals, level)
                    bar.update(len(part))
            together = np.average(shifts, axis=-1, weights=self._variances)
            self._all_bounds[level] = self._around(self.of_outputs, widths), self._around(self.aggregated, together)
        return self._all_bounds[level]
