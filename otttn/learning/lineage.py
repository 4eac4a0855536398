"""A chain of refined networks, each a reshaped or grown version of the best before it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from otttn.learning.growth import modulated_terms, smoothed_residual, widening_terms
from otttn.learning.shapes import Change, better_shapes
from otttn.learning.workbench import Refined, Workbench
from otttn.network.algebra import added
from otttn.network.gauge import norm

_GROWTHS = ("smoothed", "widened", "modulated")


@dataclass(eq=False)
class Lineage:
    """`stalls` counts the moves since the last gain, and `slow_moves` those since the error last halved."""

    head: Refined
    stalls: int = 0
    slow_moves: float = 0
    _shaped_at: float = np.inf
    _turn: int = 0

    @property
    def merit(self) -> float:
        return self.head.candidate.merit

    @property
    def priority(self) -> float:
        return self.merit * 1.4**self.stalls

    def advance(self, bench: Workbench) -> None:
        """One move: other bases if the error has fallen enough to tell them apart, and otherwise more rank."""
        merit, reshaped = self.merit, self._try_shapes(bench)
        child = reshaped or self._try_growth(bench)
        gain = child.candidate.merit / merit
        self.slow_moves = 0 if gain < 0.5 else self.slow_moves + (0.5 if reshaped else 1)
        self.stalls = 0 if gain < 0.85 else self.stalls + 1
        if gain < 1.05:
            self.head = child

    def _try_shapes(self, bench: Workbench) -> Refined | None:
        # Far behind the best, it is rank that is missing.
        if self.merit > 20 * bench.merit and not self.stalls:
            return None
        if self.merit >= 0.4 * self._shaped_at and (self.stalls != 1 or self._shaped_at == self.merit):
            return None
        # While the error falls fast, no kink is holding it up.
        with_knots = self.stalls > 0 or self._shaped_at == np.inf
        self._shaped_at, child = self.merit, None
        changes = list(better_shapes(self.head.fit, bench.menus, self.head.shapes, with_knots).items())
        bench.work += 3 * bench.law.dimension * len(bench.runs) * self.head.fit.freedom**2
        # One bad change can spoil the good ones, so the most promising get a second try alone.
        for count in dict.fromkeys([len(changes), (len(changes) + 2) // 3]):
            if count and (child is None or child.candidate.merit > self.merit):
                child = _reshaped(bench, self.head, dict(changes[:count]))
        return child

    def _try_growth(self, bench: Workbench) -> Refined:
        other_gauge = bench.rng.random() < (0.5 if self.stalls else 0.25)
        kind = _GROWTHS[self._turn % len(_GROWTHS)]
        child = _grown(bench, self.head, self.head.echelon != other_gauge, kind, clean=self.stalls >= len(_GROWTHS))
        # A kind of growth keeps its turn for as long as it pays well.
        self._turn += child.candidate.merit > 0.7 * self.merit
        return child


def _reshaped(bench: Workbench, head: Refined, changes: dict[int, Change]) -> Refined:
    """Each changed leaf starts from the ridge regression of its old functions on the new ones, at the runs."""
    fit, shapes, maps = head.fit, list(head.shapes), {}
    for index, change in changes.items():
        menu, x = bench.menus[index], bench.runs.x[:, index]
        old, new = menu.basis(shapes[index]).values(x), menu.basis(change.shape).values(x)
        degrees = np.arange(new.shape[1])
        prior = 0.6**degrees * (degrees < change.size)
        stacked = np.vstack([new * prior, np.sqrt(fit.noise) * np.eye(len(prior))])
        maps[index], shapes[index] = prior[:, None] * np.linalg.pinv(stacked)[:, : len(x)] @ old, change.shape
    tensor = bench.pruned(fit.tensor.map_inputs(maps), 0.5 * np.sqrt(fit.noise / len(bench.runs)))
    return bench.refine("reshaped", tensor, shapes, fit.intercept, fit.noise, head.echelon, head.candidate)


def _grown(bench: Workbench, head: Refined, echelon: bool, kind: str, clean: bool) -> Refined:
    fit, deviation = head.fit, np.sqrt(head.fit.noise)
    level = bench.resolved(deviation, head.fit.freedom)
    # Ranks that earlier growth left half used would otherwise draw the search for new ones.
    base = bench.pruned(fit.tensor, 0.3 * level if clean else deviation / np.sqrt(len(bench.runs)))
    features = bench.tables(head.shapes, bench.runs.x)
    if kind != "smoothed":
        terms = modulated_terms(fit, base, features) if kind == "modulated" else widening_terms(fit, base)
        tensor = bench.pruned(added(base, *terms), 0.05 * level)
        tensor = bench.affordable(bench.lighter(tensor, level), 0.1 * level)
    else:
        correction = bench.network(smoothed_residual(fit, features, bench.rng), head.shapes, 0.05 * level, 6, base.tree)
        size = norm(correction) + 1e-300
        correction, size = correction.scaled(max(1, level / size)), max(size, level)
        tensor = bench.lighter(bench.pruned(added(base, correction), 0.03 * size), size)
        tensor = bench.affordable(tensor, size * bench.rng.choice([0.1, 0.2, 0.3]))
    noise = max(fit.noise, head.candidate.merit**2 / 2)
    return bench.refine(kind, tensor, head.shapes, fit.intercept, noise, echelon, head.candidate)
