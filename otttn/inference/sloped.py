"""Values and slopes as a warped process sees them.

Coordinates and amplitudes are differenced between two points on either side of each slope. The radial
functions are differentiated exactly, since differences of those would drown a small nugget in rounding.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from otttn.inference import tuning
from otttn.inference.hierarchy import Parameters
from otttn.inference.placing import Expansion, Placed, Radial
from otttn.inference.readings import Readings
from otttn.kernels.lanes import widened
from otttn.kernels.radial import radial_derivatives
from otttn.linear.precision import STEP, TINY


@dataclass(frozen=True, eq=False)
class _Tangents:
    """Of one radial function f, a reading is its `level` times f, plus the slope of f along its `heading`.

    Matrices have a row for each run or other point, and a column for each reading.
    """

    runs: Radial
    owners: np.ndarray
    levels: np.ndarray
    headings: np.ndarray

    def derivatives(self, points: Radial) -> np.ndarray:
        """Of the function in its exponent, from order 0 to 3; then orders 0 to 2 of its slope in the log decay."""
        return np.take(radial_derivatives(points.exponents(self.runs), self.runs.decay), self.owners, axis=2)

    def leads(self, points: Radial) -> np.ndarray:
        """The slopes of the exponents along the headings."""
        return points.z @ self.headings.T - np.einsum("ij,ij->i", self.runs.z[self.owners], self.headings)

    @cached_property
    def _own(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        leads = self.leads(self.runs)
        return self.derivatives(self.runs), leads, leads.T[:, self.owners], self.headings @ self.headings.T

    def covariances(self, points: Radial) -> np.ndarray:
        value, slope, *_ = self.derivatives(points)
        return (value * self.levels + slope * self.leads(points)) * points.amplitudes[:, None]

    def gram(self) -> np.ndarray:
        (value, slope, bend, *_), leads, others, products = self._own
        total = (value * self.levels + slope * leads)[self.owners] * self.levels[:, None]
        total += (slope * self.levels + bend * leads)[self.owners] * others
        total += slope[self.owners] * products
        return total

    def slopes(self, weights: np.ndarray, firsts: np.ndarray) -> tuple[np.ndarray, ...]:
        """Of each column of the covariances times the weights: in its reading's z, level, heading and log decay."""
        derivatives, leads, others, products = self._own
        plain, led, paired = (
            np.add.reduceat(weights * each, firsts) for each in (self.levels[:, None], others, products)
        )

        def summed(value: np.ndarray, slope: np.ndarray, bend: np.ndarray) -> np.ndarray:
            return (plain * value + led * slope) * self.levels + (plain * slope + led * bend) * leads + paired * slope

        def towards_runs(shares: np.ndarray) -> np.ndarray:
            return shares.T @ self.runs.z - shares.sum(axis=0)[:, None] * self.runs.z[self.owners]

        value, slope, bend, third, *by_decay = derivatives
        by_leads = plain * slope + led * bend
        by_z = towards_runs(summed(slope, bend, third)) - by_leads.sum(axis=0)[:, None] * self.headings
        by_z += (weights * (slope * self.levels + bend * leads)[self.owners]).T @ self.headings
        by_headings = towards_runs(by_leads) + (weights * slope[self.owners]).T @ self.headings
        return by_z, np.sum(plain * value + led * slope, axis=0), by_headings, summed(*by_decay).sum(axis=0)

    def centres(self, dual: np.ndarray, firsts: np.ndarray) -> tuple[Radial, np.ndarray]:
        """With their weights. A run's slopes add up to one slope, which a pair of close centres stands for."""
        pulls, z = np.add.reduceat(dual * self.headings, firsts), self.runs.z
        rows, gap = pulls.any(axis=1), STEP / tuning.NEGLIGIBLE
        sizes = np.linalg.norm(pulls[rows], axis=1, keepdims=True) + TINY
        z = np.vstack([z, *(z[rows] + side * gap * pulls[rows] / sizes for side in (1, -1))])
        weights = [np.add.reduceat(dual * self.levels[:, None], firsts), sizes / (2 * gap), sizes / (-2 * gap)]
        return Radial.of(z, np.ones(len(z)), self.runs.decay), np.vstack(weights)


def end_points(readings: Readings) -> np.ndarray:
    """Just after each reading, then just before each."""
    return np.vstack([readings.shifted(STEP), readings.shifted(-STEP)])


class Sloped:
    """It stands in for `Placed`, with a row for each reading. The table is that of their `end_points`."""

    def __init__(self, table: np.ndarray, parameters: Parameters, readings: Readings) -> None:
        self.parameters, self._readings, self._ends = parameters, readings, Placed(table, parameters)
        self._shares = np.where(readings.is_slope, np.array([[0.5], [-0.5]]) / STEP, 0.5)
        self.mean, self._trend, self._parts = self._read(self._ends.mean), self._read(self._ends.trend), []
        for part in self._ends.parts:
            runs = Radial.of(part.z[readings.values], part.amplitudes[readings.values], part.decay)
            headings = self._read(part.z) * (runs.amplitudes[readings.runs] * readings.is_slope)[:, None]
            self._parts.append(_Tangents(runs, readings.runs, self._read(part.amplitudes), headings))
        self.noises = (np.exp(parameters["nugget"])[readings.axes] * self._parts[0].runs.amplitudes[readings.runs]) ** 2

    def _read(self, at_ends: np.ndarray) -> np.ndarray:
        after, before = np.split(at_ends, 2)
        return (after.T * self._shares[0] + before.T * self._shares[1]).T

    def gram(self) -> np.ndarray:
        return sum((part.gram() for part in self._parts), self._trend @ self._trend.T)

    def covariances(self, points: Placed) -> np.ndarray:
        radial = (own.covariances(other) for own, other in zip(self._parts, points.parts))
        return sum(radial, points.trend @ self._trend.T)

    def expansion(self, dual: np.ndarray) -> Expansion:
        centres, weights = zip(*(part.centres(dual, self._readings.values) for part in self._parts))
        return Expansion(self.parameters, self._trend.T @ dual, centres, weights)

    def slopes(self, own: np.ndarray, others: np.ndarray, pull: np.ndarray) -> np.ndarray:
        weights, readings, shares = others.T @ own, self._readings, self._shares[..., None]
        by_noise, by_parts = weights.diagonal() * self.noises, []
        for part, ends, noise in zip(self._parts, self._ends.parts, (by_noise, 0)):
            own_z, by_level, by_heading, by_decay = part.slopes(weights, readings.values)
            by_shift = by_heading * (part.runs.amplitudes[readings.runs] * readings.is_slope)[:, None]
            by_amplitude = np.einsum("ij,ij->i", by_heading, part.headings) + noise
            by_level = (self._shares * by_level).ravel() * ends.amplitudes + np.tile(by_amplitude / 2, 2)
            by_z = np.vstack(own_z / 2 + shares * by_shift).T
            by_parts.append(widened(np.vstack([by_z, np.tile(by_decay / 2, 2), by_level])))
        by_trend, pull = np.vstack(shares * (own.T @ (others @ self._trend))).T, (self._shares * pull).ravel()
        slopes = np.add(*np.hsplit(self._ends.pulled_back(by_parts, by_trend, pull), 2))
        slopes[self.parameters.at.nugget[readings.axes], np.arange(len(readings))] = by_noise
        return slopes
