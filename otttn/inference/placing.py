"""Points as a warped process sees them under one set of parameters, with their covariances and its slopes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from otttn.inference.hierarchy import Parameters
from otttn.kernels.coordinates import placed, pulled_back
from otttn.kernels.lanes import wide_rows, widened
from otttn.kernels.radial import add_products, add_radial, radial_slopes, sum_radial


@dataclass(frozen=True, eq=False)
class Radial:
    """Points as one radial part sees them, in the wide rows that its kernels take."""

    rows: np.ndarray
    count: int
    decay: float

    @staticmethod
    def of(z: np.ndarray, amplitudes: np.ndarray, decay: float) -> Radial:
        return Radial(widened(np.vstack([z.T, np.einsum("ij,ij->i", z, z) / -2, amplitudes])), len(z), decay)

    @property
    def z(self) -> np.ndarray:
        return self.rows[:-2, : self.count].T

    @property
    def amplitudes(self) -> np.ndarray:
        return self.rows[-1, : self.count]

    def exponents(self, others: Radial) -> np.ndarray:
        """Minus half the squared distances, with a column for each of the others."""
        return self.z @ others.z.T + self.rows[-2, : self.count, None] + others.rows[-2, : others.count]


@dataclass(frozen=True, eq=False)
class Expansion:
    """The mean of a process given its runs, as (points, outputs): a trend, and `weights` on each part's centres."""

    parameters: Parameters
    trend: np.ndarray
    centres: Sequence[Radial]
    weights: Sequence[np.ndarray]

    def __call__(self, table: np.ndarray) -> np.ndarray:
        points = Placed(table, self.parameters)
        values = widened(points.mean + self.trend.T @ points.trend.T)
        for own, centres, weights in zip(points.parts, self.centres, self.weights):
            sum_radial(values, own.rows, centres.rows, own.decay, np.ascontiguousarray(weights))
        return values[:, : len(table)].T


class Placed:
    """Points, from their table in `Inputs`, under given parameters."""

    def __init__(self, table: np.ndarray, parameters: Parameters) -> None:
        self.parameters, self.count = parameters, len(table)
        self._arguments = widened(table.reshape(len(table), -1).T), len(table), parameters.flat, parameters.at
        self._own = own = placed(*self._arguments)
        self.mean, self.trend = own.features[-2, : self.count], own.trend[:, : self.count].T
        decays = np.exp(parameters["decays"]).tolist()
        self.parts = [Radial(rows, self.count, decay) for rows, decay in zip((own.first, own.second), decays)]
        self.noises = (np.exp(parameters["nugget"][-1]) * self.parts[0].amplitudes) ** 2

    def gram(self) -> np.ndarray:
        """Only its upper triangle is right."""
        return self.covariances(self, is_upper=True)

    def covariances(self, points: Placed, is_upper: bool = False) -> np.ndarray:
        """With a row for each of those points."""
        total = wide_rows(points.count, self.count)
        add_products(total, self._own.trend, points._own.trend, is_upper)
        for own, other in zip(self.parts, points.parts):
            add_radial(total, own.rows, other.rows, own.decay, is_upper)
        return total[:, : self.count]

    def expansion(self, dual: np.ndarray) -> Expansion:
        return Expansion(self.parameters, self.trend.T @ dual, self.parts, [dual, dual])

    @property
    def variances(self) -> np.ndarray:
        radial = sum(part.amplitudes**2 * (1 + part.decay) * (1 + part.decay**2) for part in self.parts)
        return np.sum(self.trend**2, axis=1) + radial

    def slopes(self, own: np.ndarray, others: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """As (parameters, points): at each point, as the other points stay where they are.

        They are those of its mean times its pull, plus its covariances times its column of `others.T @ own`.
        """
        factors, by_noise = (widened(own), widened(others)), np.einsum("ij,ij->j", own, others) * self.noises
        by_parts = [radial_slopes(part.rows, self.count, part.decay, *factors) for part in self.parts]
        by_parts[0][-1, : self.count] += by_noise
        slopes = self.pulled_back(by_parts, (others @ self.trend).T @ own, pull)
        slopes[self.parameters.at.nugget[-1]] = by_noise
        return slopes

    def pulled_back(self, by_parts: Sequence[np.ndarray], by_trend: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """From slopes in each part as `radial_slopes` lays them out, in the terms of the trend, and in the mean."""
        by = *by_parts, widened(np.vstack([by_trend, pull]))
        return pulled_back(*self._arguments, self._own, by)[:, : self.count]
