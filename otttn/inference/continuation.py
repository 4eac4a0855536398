"""Past the range of a bounded input: how far a function is continued, and how wrong it then may be."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from otttn.bases.basis import Basis
from otttn.bases.law import InputLaw
from otttn.bases.measure import Measure
from otttn.inference import tuning
from otttn.inference.sources import Features
from otttn.linear.precision import TINY
from otttn.network.function import TensorFunction


def _growth(basis: Basis, x: np.ndarray) -> np.ndarray:
    """From the first point to each."""
    sizes = np.abs(basis.values(x)).max(axis=1)
    return sizes / sizes[0]


def _limit(basis: Basis, measure: Measure, bound: float, side: int, error: float) -> float:
    """Where the basis has grown enough to turn the fit's error into a visible part of the output's deviation."""
    if np.isinf(bound):
        return bound
    x = bound + side * measure.spread * np.append(0, np.geomspace(tuning.QUIET, tuning.FAR_BEHIND, tuning.ROUNDS))
    wild = _growth(basis, x) > max(tuning.NEGLIGIBLE / (error + TINY), 2)
    return float(x[np.argmax(wild)]) if wild.any() else side * np.inf


def limited(function: TensorFunction, law: InputLaw, error: float) -> TensorFunction:
    """Constant in each input past its limits. Straight lines and exact polynomials have none."""
    bases = list(function.bases)
    tensorized = function.encoding.inputs if function.encoding else [None] * law.dimension
    for measure, digits, (mode, *_) in zip(law.marginals, tensorized, function.groups):
        if not digits and bases[mode].size > 2:
            low, high = (_limit(bases[mode], measure, *end, error) for end in ((measure.lower, -1), (measure.upper, 1)))
            bases[mode] = replace(bases[mode], limits=(low, high) if np.isfinite([low, high]).any() else None)
    return replace(function, bases=bases)


def _slopes(function: TensorFunction, x: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(function.gradient(x)[..., 0] ** 2, axis=0))


@dataclass(frozen=True, eq=False)
class Continuation(Features):
    """An error of that `size` grows as the bases do from a bound to its limit, and then as the function varies inside.

    Each row of `ends` is an input, its bound, its limit and the function's RMS slope in that input, inside or at
    the bound, whichever is steeper. In some saved results the slope `is_ramped` in from the bound.
    """

    ends: np.ndarray
    bases: Sequence[Basis]
    size: float
    is_ramped: bool = False

    @staticmethod
    def on(function: TensorFunction, ends: np.ndarray, size: float, is_ramped: bool = False) -> Continuation:
        return Continuation(ends, [function.bases[function.groups[int(end[0])][0]] for end in ends], size, is_ramped)

    @staticmethod
    def of(function: TensorFunction, law: InputLaw, x: np.ndarray, error: float) -> Continuation | None:
        """For one output, whose slopes are taken at the points x. Only a part of its error is in high degrees."""
        ends = [
            (index, bound, limit)
            for index, (measure, group) in enumerate(zip(law.marginals, function.groups))
            for bound, limit in zip((measure.lower, measure.upper), function.bases[group[0]].limits or ())
            if np.isfinite(limit) and np.isfinite(bound)
        ]
        if not ends:
            return None
        inside, table = _slopes(function, x), []
        for index, bound, limit in ends:
            face = np.where(np.arange(law.dimension) == index, bound, x[: tuning.FEW**2])
            table.append((index, bound, limit, max(inside[index], _slopes(function, face)[index])))
        return Continuation.on(function, np.array(table), tuning.MINOR * error)

    def features(self, x: np.ndarray) -> np.ndarray:
        inputs, bounds, limits, slopes = self.ends.T
        x = x[:, inputs.astype(int)]
        past = np.maximum((x - bounds) / (limits - bounds), 0)
        table = slopes * np.abs(limits - bounds) * (past**2 / (1 + past) if self.is_ramped else np.maximum(past - 1, 0))
        for end in np.flatnonzero(np.any(past > 0, axis=0)).tolist():
            rows = past[:, end] > 0
            table[rows, end] += self.size * (_growth(self.bases[end], np.append(bounds[end], x[rows, end]))[1:] - 1)
        return table

    def weights(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal((len(self.ends), count))
