"""The law of one input, as a quadrature rule that can be cut anywhere."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre

ORDER = 16
_NODES, _WEIGHTS = legendre.leggauss(ORDER)
_TO_LEGENDRE = np.linalg.inv(legendre.legvander(_NODES, ORDER - 1))


def gauss_rule(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre nodes and weights, one row per panel."""
    half = (high - low)[:, None] / 2
    return low[:, None] + half * (_NODES + 1), half * _WEIGHTS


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
    def uniform(lower: float, upper: float) -> Measure:
        edges = lower + (upper - lower) * (1 - np.cos(np.linspace(0, np.pi, 25))) / 2
        panels = np.column_stack([edges[:-1], edges[1:]])
        return Measure(panels, np.ones((len(panels), ORDER)), np.empty(0), np.empty(0), lower, upper)

    @property
    def is_discrete(self) -> bool:
        return len(self.panels) == 0

    def rule(self, cuts: Sequence[float] = ()) -> tuple[np.ndarray, np.ndarray]:
        """Sorted nodes and weights of sum one, accurate for functions that are smooth between the cuts."""
        return self._cut_rule(cuts) if np.isfinite(cuts).any() else self._whole_rule

    @cached_property
    def _whole_rule(self) -> tuple[np.ndarray, np.ndarray]:
        return self._cut_rule(())

    def _cut_rule(self, cuts: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
        panels, density = self.panels, self.density
        for cut in cuts:
            for index in np.flatnonzero((panels[:, 0] < cut) & (cut < panels[:, 1])):
                low, high = panels[index]
                halves = np.array([[low, cut], [cut, high]])
                local = 2 * (gauss_rule(*halves.T)[0] - low) / (high - low) - 1
                interpolated = np.maximum(legendre.legval(local, _TO_LEGENDRE @ density[index]), 0)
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
