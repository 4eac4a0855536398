"""From raw runs to a function: units, repeated points, constant outputs and the choice of learner."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from otttn.bases.law import InputLaw
from otttn.inference.data import Data
from otttn.learning.alternating.algorithm import LearningOptions, learn_by_sweeps
from otttn.learning.alternating.sweeps import LARGEST_SOLVE
from otttn.learning.automatic import Learner
from otttn.learning.selection import Outcome, Report
from otttn.learning.tensorizing import learn_on_digits
from otttn.linear.factorisations import one_blas_thread
from otttn.network.constraints import Constraints


@dataclass(frozen=True)
class Units:
    """y = offset + scale * reduced. An offset adds a rank, so it is zero unless the mean dwarfs the deviation."""

    offset: np.ndarray
    scale: np.ndarray

    @staticmethod
    def of(y: np.ndarray, weights: np.ndarray | None = None) -> Units:
        # A power of two divides exactly, and keeps squares from overflowing.
        magnitude = np.ldexp(1.0, np.frexp(np.abs(y).max(axis=0))[1] - 1)
        shifted = y / magnitude - y[0] / magnitude
        centre = np.average(shifted, axis=0, weights=weights)
        deviation = np.sqrt(np.average((shifted - centre) ** 2, axis=0, weights=weights))
        mean = y[0] / magnitude + centre
        offset = np.where(np.abs(mean) > 1e3 * deviation, mean, 0.0)
        return Units(offset * magnitude, np.where(deviation > 0, deviation, 1.0) * magnitude)

    def is_like(self, other: Units) -> bool:
        alike = np.abs(np.log(self.scale) - np.log(other.scale)) < 1
        return bool(np.all(alike & ((self.offset == 0) == (other.offset == 0))))

    def reduced(self, runs: Data) -> Data:
        rounding = 1e-16 * np.abs(self.offset / self.scale) * np.any(runs.y != self.offset, axis=0)
        return replace(runs, y=(runs.y - self.offset) / self.scale, rounding=rounding)


def _merged(runs: Data) -> tuple[Data, np.ndarray]:
    """One run per distinct point, so that copies are held out together; also the variance among copies."""
    if len(np.unique(runs.x[:, 0])) == len(runs):
        return runs, np.zeros(runs.y.shape[1])
    _, first, group = np.unique(runs.x + 0.0, axis=0, return_index=True, return_inverse=True)
    if len(first) == len(runs):
        return runs, np.zeros(runs.y.shape[1])
    group = group.ravel()
    weights = np.bincount(group, runs.weights)
    shifts = runs.y - runs.y[first][group]
    y = runs.y[first] + np.column_stack([np.bincount(group, runs.weights * shift) / weights for shift in shifts.T])
    return Data(runs.x[first], y, weights / weights.mean(), runs.rounding), runs.mean((runs.y - y[group]) ** 2)


def in_user_units(outcome: Outcome, units: Units, runs: Data) -> Outcome:
    """An output that never varied is returned as exactly that constant."""
    varying = np.any(runs.y != 0, axis=0)
    function = outcome.function
    function = replace(function, tensor=function.tensor.scaled(varying), offset=function.offset * varying)
    return Outcome(function.rescaled(units.offset, units.scale), outcome.errors * varying, outcome.history)


def is_searchable(constraints: Constraints) -> bool:
    """The default learner's kernel starts would not fit in the cores of a fixed tree with many children to a node."""
    return constraints.fixed_tree is None or max(map(len, constraints.fixed_tree.children)) <= 3


def learned(
    runs: Data,
    law: InputLaw,
    constraints: Constraints,
    options: LearningOptions,
    rng: np.random.Generator,
    report: Report,
) -> Outcome:
    def automatic(constraints: Constraints) -> Outcome:
        return Learner(law, constraints, rng, report).fit(runs, options.validation)

    searchable = is_searchable(constraints) and options.is_automatic
    if any(constraints.digits):
        return learn_on_digits(runs, law, constraints, options, rng, report, automatic if searchable else None)
    return automatic(constraints) if searchable else learn_by_sweeps(runs, law, constraints, options, rng, report)


def fit(
    raw: Data,
    law: InputLaw,
    constraints: Constraints,
    options: LearningOptions,
    rng: np.random.Generator,
    report: Report,
) -> Outcome:
    """Both `raw` and the validation runs are in the user's units, and so is the function returned."""
    raw = raw.rows(np.flatnonzero(raw.weights > 0))
    units = Units.of(raw.y, raw.weights)
    reduced = units.reduced(raw)
    runs, scatter = _merged(reduced)
    if len(runs) < 2:
        raise ValueError(f"The sample has {len(runs)} distinct point, but at least 2 are needed.")
    validation = options.validation and units.reduced(options.validation)
    constraints.check_sizes(runs.y.shape[1], LARGEST_SOLVE)
    with one_blas_thread():
        outcome = learned(runs, law, constraints, replace(options, validation=validation), rng, report)
    errors = outcome.errors if validation else np.sqrt(outcome.errors**2 + scatter)
    return in_user_units(replace(outcome, errors=errors), units, reduced)
