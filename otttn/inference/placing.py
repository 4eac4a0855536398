"""Points as a warped process sees them under one set of parameters, with their covariances and its slopes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from otttn.inference import tuning
from otttn.inference.hierarchy import Parameters
from otttn.inference.powers import bent
from otttn.kernels.radial import add_radial, weigh_radial


@dataclass(frozen=True, eq=False)
class _Radial:
    """Points as one radial part sees them: u @ metric are coordinates where its longest length is one."""

    metric: np.ndarray
    z: np.ndarray
    amplitudes: np.ndarray
    decay: float

    @cached_property
    def extended(self) -> np.ndarray:
        return np.column_stack([self.z, np.einsum("ij,ij->i", self.z, self.z) / -2, np.ones(len(self.z))])

    @cached_property
    def _partner(self) -> np.ndarray:
        return self.extended.T[[*range(self.z.shape[1]), -1, -2]]

    def exponents(self, other: _Radial, rows: slice = slice(None)) -> np.ndarray:
        """Minus half the squared distances, by one product."""
        return self.extended[rows] @ other._partner


class Placed:
    """Points, from their table in `Inputs`, under given parameters."""

    def __init__(self, table: np.ndarray, parameters: Parameters) -> None:
        self._scores, self.parameters = table[:, 0], parameters
        self.u, self._by_bends = bent(self._scores, parameters["bends"])
        self._sizes = np.exp(parameters["trend"])
        higher = (table[:, 1:] * self._sizes[1:]).reshape(len(table), -1)
        self.trend = np.hstack([self.u * self._sizes[0], higher, np.full((len(table), 1), 2.0)])
        # A bounded growth cannot run wild past the runs.
        self._tilt = np.tanh(self._scores @ parameters["tilt"])
        first, second = map(np.diag, np.exp(parameters["rates"]))
        amplitudes = np.exp(parameters["levels"][:, None] + tuning.SCALE_SPREAD * self._tilt)
        metrics = np.hstack([first, parameters["directions"]]), second
        self.parts = [
            _Radial(metric, self.u @ metric, own, decay)
            for metric, own, decay in zip(metrics, amplitudes, np.exp(parameters["decays"]))
        ]
        self.noises = (np.exp(parameters["nugget"]) * amplitudes[0]) ** 2
        planes, widths = parameters["planes"], np.exp(parameters["widths"]) * [1, -1][: len(parameters["widths"])]
        heights = np.tensordot(self.u, planes[:-1], 1) + planes[-1]
        tops = heights.max(axis=2)
        shares = np.exp(heights - tops[..., None])
        totals = shares.sum(axis=2)
        self._extremes, self._by_heights = widths * (tops + np.log(totals)), shares * (widths / totals)[..., None]
        self.mean = self._extremes.sum(axis=1)

    def like(self, table: np.ndarray) -> Placed:
        return Placed(table, self.parameters)

    def _blocks(self, other: Placed) -> list[slice]:
        """Of rows, whose covariances with the others stay in the processor's cache."""
        size = 1 + tuning.SMALL_MATRIX**2 // (2 * len(other.u))
        return [slice(first, first + size) for first in range(0, len(self.u), size)]

    def _with_radial(self, total: np.ndarray, other: Placed, rows: slice) -> np.ndarray:
        for own, others in zip(self.parts, other.parts):
            add_radial(total, own.exponents(others, rows), own.decay, own.amplitudes[rows], others.amplitudes)
        return total

    def covariances(self, other: Placed) -> np.ndarray:
        total = self.trend @ other.trend.T
        for rows in self._blocks(other):
            self._with_radial(total[rows], other, rows)
        return total

    def fitted(self, runs: Placed, dual: np.ndarray) -> np.ndarray:
        values = self.mean + self.trend @ (dual @ runs.trend)
        for rows in self._blocks(runs):
            values[rows] += self._with_radial(np.zeros((len(values[rows]), len(dual))), runs, rows) @ dual
        return values

    @property
    def variances(self) -> np.ndarray:
        radial = sum(part.amplitudes**2 * (1 + part.decay) * (1 + part.decay**2) for part in self.parts)
        return np.sum(self.trend**2, axis=1) + radial

    def slopes(self, weights: np.ndarray, pull: np.ndarray) -> Parameters:
        """At each point, in the parameters, as the other points stay where they are.

        They are those of its covariances times its column of the weights, plus its mean times its pull.
        """
        size, planes = self.u.shape[1], self.parameters["planes"]
        by_trend, by_heights = weights.T @ self.trend, pull[:, None, None] * self._by_heights
        by_u = by_trend[:, :size] * self._sizes[0] + np.tensordot(by_heights, planes[:-1], ((1, 2), (1, 2)))
        by_z, totals = [], []
        for part in self.parts:
            moving = part.exponents(part)
            totals.append(weigh_radial(weights, moving, part.decay, part.amplitudes) * part.amplitudes)
            sums = moving.T @ part.extended
            by_z.append((sums[:, :-2] - sums[:, -1:] * part.z) * part.amplitudes[:, None])
            by_u += by_z[-1] @ part.metric.T
        (by_levels, by_decays), by_noise = np.transpose(totals, (1, 2, 0)), weights.diagonal() * self.noises
        by_levels[:, 0] += by_noise
        return {
            "bends": by_u * self._by_bends,
            "trend": (by_trend * self.trend)[:, :-1],
            "nugget": by_noise,
            "rates": np.hstack([(own * part.z)[:, :size] for own, part in zip(by_z, self.parts)]),
            "decays": by_decays / 2,
            "levels": by_levels,
            "directions": self.u[:, :, None] * by_z[0][:, None, size:],
            "tilt": self._scores * (tuning.SCALE_SPREAD * by_levels.sum(axis=1) * (1 - self._tilt**2))[:, None],
            "widths": pull[:, None] * self._extremes,
            "planes": np.column_stack([self.u, np.ones(len(pull))])[:, :, None, None] * by_heights[:, None],
        }
