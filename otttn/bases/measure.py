"""The law of one input, as a quadrature rule that can be cut anywhere."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy
from numpy.polynomial import chebyshev, legendre

ORDER = 16
_NODES, _WEIGHTS = legendre.leggauss(ORDER)
_TO_CHEBYSHEV = np.linalg.inv(chebyshev.chebvander(_NODES, ORDER - 1))


def gauss_rule(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre nodes and weights, one row per panel."""
    half = (high - low)[:, None] / 2
    return low[:, None] + half * (_NODES + 1), half * _WEIGHTS


def _interpolated(density: np.ndarray, local: np.ndarray) -> np.ndarray:
    """In a tail, where it falls by orders of magnitude across a panel, through its logarithm."""
    matrix = (np.cos(np.arccos(local.clip(-1, 1))[..., None] * np.arange(ORDER))) @ _TO_CHEBYSHEV
    if 0 < density.min() < 1e-4 * density.max():
        return np.exp(matrix @ np.log(density))
    return np.maximum(matrix @ density, 0)


@dataclass(frozen=True, eq=False)
class Measure:
    """A density given at the Gauss nodes of its panels, plus atoms. `lower` and `upper` may be infinite."""

    panels: np.ndarray
    density: np.ndarray
    atoms: np.ndarray
    masses: np.ndarray
    lower: float
    upper: float

    @staticmethod
    def discrete(atoms: np.ndarray, masses: np.ndarray, lower: float, upper: float) -> Measure:
        return Measure(np.empty((0, 2)), np.empty((0, ORDER)), atoms, masses, lower, upper)

    @staticmethod
    def mixed(parts: Sequence[Measure], weights: Sequence[float]) -> Measure:
        """Each part must have a total mass of one."""
        panels = np.vstack([part.panels for part in parts])
        density = np.vstack([weight * part.density for part, weight in zip(parts, weights)])
        order = np.argsort(panels[:, 0])
        atoms = np.concatenate([part.atoms for part in parts])
        masses = np.concatenate([weight * part.masses for part, weight in zip(parts, weights)])
        lower, upper = min(part.lower for part in parts), max(part.upper for part in parts)
        return Measure(panels[order], density[order], atoms, masses, lower, upper)

    @property
    def is_discrete(self) -> bool:
        return len(self.panels) == 0

    def reweighted(self, ratio: Callable[[np.ndarray], np.ndarray]) -> Measure:
        """The law whose density is in proportion to this one's times a smooth function."""
        density = self.density * ratio(gauss_rule(*self.panels.T)[0])
        return replace(self, density=density, masses=self.masses * ratio(self.atoms))

    def rule(self, cuts: Sequence[float] = ()) -> tuple[np.ndarray, np.ndarray]:
        """Sorted nodes and weights of sum one, accurate for functions that are smooth between the cuts."""
        return self._cut_rule(cuts) if np.isfinite(cuts).any() else self._whole_rule

    @cached_property
    def _whole_rule(self) -> tuple[np.ndarray, np.ndarray]:
        return self._cut_rule(())

    def _cut_rule(self, cuts: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        panels, density = self.panels, self.density
        for cut in cuts:
            for index in np.flatnonzero((panels[:, 0] < cut) & (cut < panels[:, 1]))[::-1]:
                low, high = panels[index]
                halves = np.array([[low, cut], [cut, high]])
                local = 2 * (gauss_rule(*halves.T)[0] - low) / (high - low) - 1
                interpolated = _interpolated(density[index], local)
                panels = np.vstack([np.delete(panels, index, 0), halves])
                density = np.vstack([np.delete(density, index, 0), interpolated])
        nodes, weights = gauss_rule(*panels.T)
        nodes, weights = np.append(nodes, self.atoms), np.append(weights * density, self.masses)
        order = np.argsort(nodes)
        order = order[weights[order] > 0]
        return nodes[order], weights[order] / weights.sum()

    @cached_property
    def _levels(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        nodes, weights = self.rule()
        return nodes, np.cumsum(weights), weights

    def quantile(self, levels: np.ndarray | float) -> np.ndarray:
        """Approximate quantiles, always inside the support: good for designs and scales, not for integrals."""
        nodes, cumulated, weights = self._levels
        nearest = nodes[np.minimum(np.searchsorted(cumulated, levels), len(nodes) - 1)]
        if self.is_discrete:
            return nearest
        between = np.interp(levels, cumulated - weights / 2, nodes)
        panel = np.maximum(np.searchsorted(self.panels[:, 0], between, side="right") - 1, 0)
        inside = (self.panels[panel, 0] <= between) & (between <= self.panels[panel, 1])
        return np.where(inside & ~np.isin(nearest, self.atoms), between, nearest)

    def level(self, x: np.ndarray | float) -> np.ndarray:
        """About the probability under x, with half of an atom's own. It is continuous even for a discrete law."""
        nodes, cumulated, weights = self._levels
        return np.interp(x, nodes, cumulated - weights / 2)

    def exact_quantile(self, levels: np.ndarray) -> np.ndarray:
        """To rounding error, at the price of a root search for each level."""
        if self.is_discrete:
            nodes, cumulated, _ = self._levels
            return nodes[np.minimum(np.searchsorted(cumulated, levels + 1e-12), len(nodes) - 1)]

        def excess(cut: float, level: float) -> float:
            nodes, weights = self.rule([cut])
            return float(weights[nodes < cut].sum() - level)

        brackets = zip(self.quantile(levels * 0.5), self.quantile(0.5 + levels * 0.5), levels)
        return np.array(
            [
                scipy.optimize.brentq(excess, low, high, (level,), 1e-14 * self.spread)
                if excess(low, level) * excess(high, level) < 0
                else high
                for low, high, level in brackets
            ]
        )

    @cached_property
    def median(self) -> float:
        return float(self.quantile(0.5))

    @cached_property
    def spread(self) -> float:
        """A width that exists for every law; the standard deviation for a normal one."""
        for level in (0.1587, 0.01, 0.0):
            low, high = self.quantile(np.array([level, 1 - level]))
            if high > low:
                return float(high - low) / 2
        return abs(self.median) or 1.0
