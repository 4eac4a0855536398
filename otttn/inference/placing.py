"""Points as a warped process sees them under one set of parameters, with their covariances and its slopes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from otttn.inference import tuning
from otttn.inference.hierarchy import Parameters
from otttn.inference.powers import bent, by_bends
from otttn.kernels.compilation import frozen
from otttn.kernels.radial import add_radial, sum_radial, weigh_radial


@dataclass(frozen=True, eq=False)
class Radial:
    """Points as one radial part sees them, in coordinates where its longest length is one."""

    z: np.ndarray
    amplitudes: np.ndarray
    decay: float

    @cached_property
    def extended(self) -> np.ndarray:
        return np.column_stack([self.z, np.einsum("ij,ij->i", self.z, self.z) / -2, np.ones(len(self.z))])

    @cached_property
    def partner(self) -> np.ndarray:
        """Its product with an `extended` point is minus half their squared distance."""
        return np.ascontiguousarray(self.extended[:, [*range(self.z.shape[1]), -1, -2]])


@dataclass(frozen=True, eq=False)
class Expansion:
    """The mean of a process given its runs, as (points, outputs): a trend, and `weights` on each part's centres."""

    parameters: Parameters
    trend: np.ndarray
    centres: Sequence[Radial]
    weights: Sequence[np.ndarray]

    def __call__(self, table: np.ndarray) -> np.ndarray:
        points = Placed(table, self.parameters)
        values = points.mean + self.trend.T @ points.trend.T
        for own, centres, weights in zip(points.parts, self.centres, self.weights):
            values += own.amplitudes * sum_radial(frozen(own.z.T), centres.partner, own.decay, frozen(weights))
        return values.T


class Placed:
    """Points, from their table in `Inputs`, under given parameters.

    Its tables have a row for each point, but are computed and stored transposed, since short rows are slow.
    """

    def __init__(self, table: np.ndarray, parameters: Parameters) -> None:
        self._scores, self.parameters, (count, _, size) = table[:, 0], parameters, table.shape
        u, self._sizes = bent(self._scores.T, parameters["bends"][:, None]), np.exp(parameters["trend"])
        planes, self._widths = parameters["planes"].swapaxes(1, 2), np.exp(parameters["widths"])[:, None]
        self._widths[1::2] *= -1
        heights = (planes[..., :-1].reshape(-1, size) @ u).reshape(len(planes), -1, count) + planes[..., -1:]
        tops = heights.max(axis=0)
        self._shares = np.exp(heights - tops)
        ridges = self._widths * (tops + np.log(self._shares.sum(axis=0)))
        self.u, self._ridges = u.T, ridges.T
        # The ridges are the mean of one output, and terms in the trend of several, which each weigh them otherwise.
        self._is_shared = len(parameters["link"]) > 1
        self.mean = ridges.sum(axis=0) * (not self._is_shared)
        trend = np.empty((self._sizes.size + 1 + len(ridges) * self._is_shared, count))
        terms = trend[: self._sizes.size].reshape(-1, size, count)
        np.multiply(u, self._sizes[0, :, None], out=terms[0])
        np.multiply(np.moveaxis(table[:, 1:], 0, -1), self._sizes[1:, :, None], out=terms[1:])
        trend[self._sizes.size], trend[self._sizes.size + 1 :] = 2.0, ridges[: len(ridges) * self._is_shared]
        # A bounded growth cannot run wild past the runs.
        self.trend, self._tilt = trend.T, np.tanh(self._scores @ parameters["tilt"])
        amplitudes = np.exp(parameters["levels"][:, None] + tuning.SCALE_SPREAD * self._tilt)
        rates, directions = np.exp(parameters["rates"])[..., None], parameters["directions"].T
        first = np.empty((size + len(directions), count))
        np.multiply(u, rates[0], out=first[:size])
        np.add(directions[:, :size] @ u, directions[:, size:] @ ridges, out=first[size:])
        places = first.T, (u * rates[1]).T
        self.parts = [Radial(*each) for each in zip(places, amplitudes, np.exp(parameters["decays"]))]
        self.noises = (np.exp(parameters["nugget"][-1]) * amplitudes[0]) ** 2

    def gram(self) -> np.ndarray:
        """Only its upper triangle is right."""
        return self.covariances(self, is_upper=True)

    def covariances(self, points: Placed, is_upper: bool = False) -> np.ndarray:
        """With a row for each of those points."""
        total = points.trend @ self.trend.T
        for other, own in zip(points.parts, self.parts):
            add_radial(total, other.extended @ own.partner.T, own.decay, other.amplitudes, own.amplitudes, is_upper)
        return total

    def expansion(self, dual: np.ndarray) -> Expansion:
        weights = [dual * part.amplitudes[:, None] for part in self.parts]
        return Expansion(self.parameters, self.trend.T @ dual, self.parts, weights)

    @property
    def variances(self) -> np.ndarray:
        radial = sum(part.amplitudes**2 * (1 + part.decay) * (1 + part.decay**2) for part in self.parts)
        return np.sum(self.trend**2, axis=1) + radial

    def slopes(self, weights: np.ndarray, pull: np.ndarray, is_summed: bool = False) -> Parameters:
        """At each point, in the parameters, as the other points stay where they are.

        They are those of its covariances times its column of the weights, plus its mean times its pull.
        If only their sum is wanted, the largest tables come as one row.
        """
        by_z, totals = [], []
        for part in self.parts:
            moving = part.extended @ part.partner.T
            totals.append(weigh_radial(weights, moving, part.decay, part.amplitudes) * part.amplitudes)
            sums = moving.T @ part.extended
            by_z.append((sums[:, :-2] - sums[:, -1:] * part.z) * part.amplitudes[:, None])
        (by_levels, by_decays), by_noise = np.transpose(totals, (1, 2, 0)), weights.diagonal() * self.noises
        by_levels[:, 0] += by_noise
        nuggets = np.outer(by_noise, np.eye(len(self.parameters["nugget"]))[-1])
        return self.pulled_back(by_z, by_levels, by_decays, weights.T @ self.trend, pull, is_summed) | {
            "nugget": nuggets
        }

    def pulled_back(
        self,
        by_z: list[np.ndarray],
        by_levels: np.ndarray,
        by_decays: np.ndarray,
        by_trend: np.ndarray,
        pull: np.ndarray,
        is_summed: bool = False,
    ) -> Parameters:
        """From slopes in each part's coordinates, log amplitude and log decay, in the trend and in the mean."""
        size, planes = self.u.shape[1], self.parameters["planes"]
        by_rates = np.array([own[:, :size] for own in by_z]) * np.exp(self.parameters["rates"])[:, None]
        by_u, by_ridges = np.hsplit(by_z[0][:, size:] @ self.parameters["directions"].T, [size])
        by_ridges += by_trend[:, self._sizes.size + 1 :] if self._is_shared else pull[:, None]
        by_heights = by_ridges * (self._shares * self._widths / self._shares.sum(axis=0)).swapaxes(1, 2)
        by_u += by_rates.sum(axis=0) + by_trend[:, :size] * self._sizes[0]
        by_u += np.sum(by_heights @ planes[:, :-1].swapaxes(1, 2), axis=0)
        extended = np.column_stack([self.u, np.ones(len(pull))])

        def outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
            return (left.T @ right)[None] if is_summed else left[:, :, None] * right[:, None]

        return {
            "bends": by_u * by_bends(self._scores, self.parameters["bends"], self.u),
            "trend": (by_trend * self.trend)[:, : self._sizes.size],
            "rates": np.hstack(by_rates * self.u),
            "decays": by_decays / 2,
            "levels": by_levels,
            "directions": outer(np.hstack([self.u, self._ridges]), by_z[0][:, size:]),
            "tilt": self._scores * (tuning.SCALE_SPREAD * by_levels.sum(axis=1) * (1 - self._tilt**2))[:, None],
            "widths": by_ridges * self._ridges,
            "planes": np.stack([outer(extended, each) for each in by_heights], axis=1),
        }
