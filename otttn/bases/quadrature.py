"""Turning a density into a `Measure`: panels are halved until they integrate it to rounding error."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from otttn.bases.measure import Measure, gauss_rule

type Curve = Callable[[np.ndarray], np.ndarray]

_TAIL_LEVELS = np.array([1e-12, 1e-9, 1e-6, 1e-4, 1e-3, 1e-2, 0.04])
_LEVELS = np.concatenate([_TAIL_LEVELS, np.linspace(0.1, 0.9, 9), 1 - _TAIL_LEVELS[::-1]])
_MOST_PANELS = 1500
_EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True)
class ContinuousLaw:
    pdf: Curve
    cdf: Curve
    quantile: Curve
    lower: float
    upper: float
    singularities: np.ndarray


def _tail_edges(law: ContinuousLaw, median: float, spread: float, bound: float) -> np.ndarray:
    """Edges that close in on a finite bound, or run far enough out to show which moments exist."""
    if np.isfinite(bound):
        gaps = (median - bound) * 0.25 ** np.arange(1, 16 if bound else 40)
        return np.append(bound + gaps[np.abs(gaps) > 1e4 * _EPSILON * abs(bound)], bound)
    edges = median + np.sign(bound) * spread * 2.0 ** np.r_[1:30, 30:400:2]
    alive = np.flatnonzero(law.pdf(edges) * spread > 1e-150)
    return edges[: alive[-1] + 2 if len(alive) else 1]


def _integrate(law: ContinuousLaw, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    nodes, weights = gauss_rule(low, high)
    density = np.nan_to_num(law.pdf(nodes.ravel()), nan=0.0, posinf=0.0).clip(0).reshape(nodes.shape)
    return density, (density * weights).sum(axis=1)


def discretise(law: ContinuousLaw) -> Measure:
    """Mass that no panel can resolve, at a pole of the density or at an atom, is read from the CDF."""
    quantiles = law.quantile(_LEVELS)
    median = quantiles[len(_LEVELS) // 2]
    spread = (quantiles[-9] - quantiles[8]) / 2 or (quantiles[-1] - quantiles[0]) / 2
    tails = [_tail_edges(law, median, spread, bound) for bound in (law.lower, law.upper)]
    edges = np.unique(np.concatenate([quantiles, law.singularities, *tails]).clip(law.lower, law.upper))
    edges = edges[np.isfinite(edges)]
    low, high = edges[:-1], edges[1:]
    panels: list[np.ndarray] = []
    densities, atoms, masses = [], [], []
    while len(low):
        middle, width = (low + high) / 2, high - low
        density, mass = _integrate(law, low, high)
        halves = _integrate(law, low, middle)[1] + _integrate(law, middle, high)[1]
        # An atom on the lower bound belongs to the first panel.
        true_mass = law.cdf(high) - np.where(low == edges[0], 0.0, law.cdf(low))
        rounding = 8 * _EPSILON * np.abs(middle) / width * mass
        # Far out, high degrees magnify tiny masses, so the test is relative there.
        far = (np.abs(middle - median) > 3 * spread) & np.isinf(np.where(middle > median, law.upper, law.lower))
        allowed = np.where(far, 1e-11 * mass + 1e-100, 1e-13) + rounding
        missing = np.abs(true_mass - mass) > 1e-7 * mass + 1e-11 + rounding
        # Where the CDF disagrees in many panels at once, it is the CDF that is inexact.
        missing &= np.count_nonzero(missing) < _MOST_PANELS // 8
        wrong = (np.abs(halves - mass) > allowed) | missing
        narrow = width < 1e-11 * spread + 1e3 * _EPSILON * np.abs(middle)
        split = wrong & ~narrow & (sum(map(len, panels)) + 2 * len(low) < _MOST_PANELS)
        lumped = wrong & narrow & (true_mass > 0)
        kept = ~split & ~lumped & (mass > 0)
        # Next to a pole, rounding the nodes costs digits that the CDF still has.
        blurred = kept & (rounding > 1e-12) & (true_mass > 1e-6)
        density[blurred] *= (true_mass[blurred] / mass[blurred])[:, None]
        panels.append(np.column_stack([low, high])[kept])
        densities.append(density[kept])
        atoms.append(middle[lumped])
        masses.append(true_mass[lumped])
        low, high = np.append(low[split], middle[split]), np.append(middle[split], high[split])
    order = np.argsort(np.vstack(panels)[:, 0])
    return Measure(
        np.vstack(panels)[order],
        np.vstack(densities)[order],
        np.concatenate(atoms),
        np.concatenate(masses),
        law.lower,
        law.upper,
    )
