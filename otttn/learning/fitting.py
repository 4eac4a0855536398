"""From raw runs to a function: units, repeated points, constant outputs and the choice of learner."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from otttn.bases.law import InputLaw
from otttn.learning.alternating import LearningOptions, learn_by_sweeps
from otttn.learning.observations import Runs
from otttn.learning.search import Search
from otttn.learning.selection import Outcome, Report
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

    def reduced(self, y: np.ndarray) -> np.ndarray:
        return (y - self.offset) / self.scale


def _merged(runs: Runs) -> tuple[Runs, np.ndarray]:
    """One run per distinct point, so that copies are held out together; also the variance among copies."""
    _, first, group = np.unique(runs.x + 0.0, axis=0, return_index=True, return_inverse=True)
    if len(first) == len(runs):
        return runs, np.zeros(runs.y.shape[1])
    group = group.ravel()
    weights = np.bincount(group, runs.weights)
    shifts = runs.y - runs.y[first][group]
    y = runs.y[first] + np.column_stack([np.bincount(group, runs.weights * shift) / weights for shift in shifts.T])
    return Runs(runs.x[first], y, weights / weights.mean()), runs.mean((runs.y - y[group]) ** 2)


def fit(
    raw: Runs,
    law: InputLaw,
    constraints: Constraints,
    options: LearningOptions,
    rng: np.random.Generator,
    report: Report,
) -> Outcome:
    """Both `raw` and the validation runs are in the user's units, and so is the function returned."""
    raw = raw.rows(np.flatnonzero(raw.weights > 0))
    units = Units.of(raw.y, raw.weights)
    runs, scatter = _merged(raw.with_outputs(units.reduced(raw.y)))
    if len(runs) < 2:
        raise ValueError(f"The sample has {len(runs)} distinct point, but at least 2 are needed.")
    if options.validation is not None:
        options = replace(options, validation=options.validation.with_outputs(units.reduced(options.validation.y)))
    if options.method == "automatic":
        global LAST
        LAST = best = Search(runs.rows(rng.permutation(len(runs))), law, constraints, rng, report).run()
        outcome = Outcome(best.function, np.array([best.error]), [])
    else:
        outcome = learn_by_sweeps(runs, law, constraints, options, rng, report)
    varying = np.any(runs.y != 0, axis=0)
    function = replace(outcome.function, tensor=outcome.function.tensor.scaled(varying))
    function = replace(function, offset=function.offset * varying).rescaled(units.offset, units.scale)
    scatter = scatter * (options.validation is None)
    return Outcome(function, np.sqrt(outcome.errors**2 + scatter) * varying, outcome.history)
