"""Tensorization: an input's probability level, split into digits and a remainder that are independent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import scipy
from numpy.polynomial import legendre

from otttn.bases.basis import Basis, polynomials
from otttn.bases.law import InputLaw
from otttn.bases.measure import ORDER, Measure, gauss_rule
from otttn.bases.roots import tabulated_inverse

FINEST_CELL = 2.0**-50
_STEPS_PER_PANEL = 24
UNIFORM = Measure(np.array([[0.0, 1.0]]), np.ones((1, ORDER)), np.empty(0), np.empty(0), 0.0, 1.0)


@dataclass(frozen=True, eq=False)
class Levels:
    """A CDF, as the cubic spline through the rows (x, level, density) of a table."""

    table: np.ndarray

    @staticmethod
    def of(measure: Measure) -> Levels:
        low, high = measure.lower, measure.upper
        if np.isfinite(high - low) and np.allclose(measure.density * (high - low), 1, rtol=1e-12, atol=0):
            return Levels(np.array([[low, 0.0, 1 / (high - low)], [high, 1.0, 1 / (high - low)]]))
        masses = np.sum(gauss_rule(*measure.panels.T)[1] * measure.density, axis=1)
        panels, local = measure.panels[masses > 1e-22], np.linspace(-1, 1, _STEPS_PER_PANEL + 1)
        series = legendre.legfit(legendre.leggauss(ORDER)[0], measure.density[masses > 1e-22].T, ORDER - 1)
        halves = np.diff(panels, axis=1) / 2
        x, densities = panels[:, :1] + halves * (local + 1), legendre.legval(local, series)
        rises = np.diff(legendre.legval(local, legendre.legint(series)) * halves, axis=1).clip(0)
        levels = np.cumsum(np.pad(rises, ((0, 0), (1, 0))))
        x, first = np.unique(x, return_index=True)
        levels = np.maximum.accumulate(levels[first]) + np.cumsum(
            np.histogram(measure.atoms, np.append(-np.inf, x), weights=measure.masses)[0]
        )
        # Slopes within three times the secants on both sides keep the spline rising.
        secants = np.diff(levels) / np.diff(x)
        slopes = densities.ravel()[first].clip(
            0, 3 * np.minimum(np.append(secants, np.inf), np.append(np.inf, secants))
        )
        return Levels(np.column_stack([x, levels / levels[-1], slopes / levels[-1]]))

    @cached_property
    def _spline(self) -> scipy.interpolate.CubicHermiteSpline:
        return scipy.interpolate.CubicHermiteSpline(*self.table.T)

    @property
    def cubics(self) -> np.ndarray:
        """Each panel's coefficients in the distance from its start, as a column, from the highest power down."""
        return self._spline.c

    @cached_property
    def interquartile_range(self) -> float:
        return float(np.ptp(self.quantile(np.array([0.25, 0.75]))))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        (low, _, slope), high = self.table[0], self.table[-1, 0]
        return np.clip((x - low) * slope if len(self.table) == 2 else self._spline(np.clip(x, low, high)), 0, 1)

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        x, known, _ = self.table.T
        if len(x) == 2:
            return x[0] + levels * (x[1] - x[0])
        return tabulated_inverse(lambda at: (self._spline(at), self._spline(at, 1)), x, known, levels)


@cache
def digit_measure(base: int) -> Measure:
    return Measure.discrete(np.arange(float(base)), np.full(base, 1 / base), 0.0, base - 1.0)


@cache
def digit_basis(base: int) -> Basis:
    return polynomials(digit_measure(base), base - 1)


@cache
def remainder_basis(degree: int) -> Basis:
    return polynomials(UNIFORM, degree)


def subdivision(base: int, degree: int) -> np.ndarray:
    """(digit's function, remainder's function, polynomial): each polynomial of a cell, in its parts' functions."""
    (t,), (weights,) = gauss_rule(np.zeros(1), np.ones(1))
    basis, digits = remainder_basis(degree), np.arange(float(base))
    parts = [(basis.values(t).T * weights) @ basis.values((digit + t) / base) for digit in digits]
    return np.einsum("dk,dab->kab", digit_basis(base).values(digits) / base, parts)


@dataclass(frozen=True)
class DigitOptions:
    """What a user asks of a tensorized input; None is for the algorithm to choose."""

    resolution: int | None
    degree: int | None
    base: int
    interleaved: bool | None

    def digits_for(self, width: float) -> int:
        """The resolution, if it is set, or else as many digits as make cells of this width."""
        wanted = np.ceil(np.log(max(width, 2.0**-40)) / -np.log(self.base) - 1e-9)
        return self.resolution or max(int(wanted), 1)


@dataclass(frozen=True, eq=False)
class Digits:
    """One input's modes: its digits, coarsest first, then the remainder in [0, 1] if it has one."""

    levels: Levels
    base: int
    resolution: int
    remainder: bool = True

    @property
    def count(self) -> int:
        return self.resolution + self.remainder

    def encode(self, x: np.ndarray, out: np.ndarray) -> None:
        cells = float(self.base**self.resolution)
        scaled = self.levels(x) * cells
        whole = np.minimum(np.floor(scaled), cells - 1)
        prefixes = np.floor(whole[:, None] / float(self.base) ** np.arange(self.resolution, -1, -1))
        np.subtract(prefixes[:, 1:], self.base * prefixes[:, :-1], out=out[:, : self.resolution])
        out[:, self.resolution :] = (scaled - whole)[:, None]

    def differences(
        self, function: Callable[[np.ndarray], np.ndarray], points: np.ndarray, index: int, step: float
    ) -> np.ndarray:
        """Central differences in this input, kept inside its range. Steps are wider than a cell if those are flat."""
        step = step if self.remainder else max(step, 2.0 / self.base**self.resolution)
        low, high = self.levels.table[[0, -1], 0]
        width = min(step * self.levels.interquartile_range, (high - low) / 2)
        middle = np.clip(points[:, index], low + width, high - width)
        below, above = points.copy(), points.copy()
        below[:, index], above[:, index] = middle - width, middle + width
        return (function(above) - function(below)) / (2 * width)

    def decode(self, modes: np.ndarray) -> np.ndarray:
        whole = modes[:, : self.resolution] @ float(self.base) ** np.arange(self.resolution - 1, -1, -1)
        levels = (whole + (modes[:, -1] if self.remainder else 0.5)) / float(self.base**self.resolution)
        return self.levels.quantile(np.minimum(levels, 1 - 2.0**-53))


@dataclass(frozen=True, eq=False)
class Encoding:
    """From the user's inputs to a network's modes. An input without digits is one mode, itself.

    Derivatives are central differences over `step`, in units of each input's interquartile range.
    """

    inputs: Sequence[Digits | None]
    step: float = 1e-5

    @cached_property
    def groups(self) -> list[range]:
        stops = np.cumsum([digits.count if digits else 1 for digits in self.inputs]).tolist()
        return list(map(range, [0, *stops], stops))

    def encode(self, x: np.ndarray) -> np.ndarray:
        modes = np.empty((len(x), self.groups[-1].stop))
        for digits, group, column in zip(self.inputs, self.groups, x.T):
            if digits:
                digits.encode(column, modes[:, group.start : group.stop])
            else:
                modes[:, group.start] = column
        return modes

    def decode(self, modes: np.ndarray) -> np.ndarray:
        parts = zip(self.inputs, self.groups)
        return np.column_stack([each.decode(modes[:, group]) if each else modes[:, group] for each, group in parts])

    def law(self, law: InputLaw) -> InputLaw:
        marginals = []
        for digits, measure in zip(self.inputs, law.marginals):
            own = [digit_measure(digits.base)] * digits.resolution + [UNIFORM] * digits.remainder if digits else None
            marginals += own or [measure]
        return InputLaw(marginals, lambda count: self.encode(law.draw(count)), law.independent)

    def names(self, names: Sequence[str]) -> list[str]:
        return [
            f"{name}:{place + 1 if place < digits.resolution else 'r'}" if digits else name
            for name, digits, group in zip(names, self.inputs, self.groups)
            for place in range(len(group))
        ]
