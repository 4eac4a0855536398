"""Every number that the runs gave, one to a row: each run's values, then its known slopes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from otttn.bases.basis import Basis

VALUE = -1


@dataclass(frozen=True, eq=False)
class Readings:
    """`axes` are the inputs that slopes are taken along, or `VALUE`. A slope is read as the change over its step."""

    points: np.ndarray
    runs: np.ndarray
    axes: np.ndarray
    outputs: np.ndarray
    steps: np.ndarray
    targets: np.ndarray

    @staticmethod
    def of(x: np.ndarray, y: np.ndarray, slopes: np.ndarray | None, steps: np.ndarray | float) -> Readings:
        table = y[:, None] if slopes is None else np.concatenate([y[:, None], slopes], axis=1)
        runs, places, outputs = np.nonzero(~np.isnan(table))
        steps = np.where(places > 0, np.broadcast_to(steps, x.shape)[runs, places - 1], 1.0)
        return Readings(x, runs, places - 1, outputs, steps, table[runs, places, outputs] * steps)

    def __len__(self) -> int:
        return len(self.runs)

    @cached_property
    def is_slope(self) -> np.ndarray:
        return self.axes != VALUE

    @cached_property
    def values(self) -> np.ndarray:
        """Their rows. For one output, each is the first of its run."""
        return np.flatnonzero(~self.is_slope)

    def table(self, index: int, basis: Basis) -> np.ndarray:
        """A network is linear in each input's functions, so a slope is its value with their slopes in their place."""
        table, rows = basis.values(self.points[self.runs, index]), self.axes == index
        if rows.any():
            table[rows] = basis.derivatives(self.points[self.runs[rows], index])[0] * self.steps[rows, None]
        return table

    def shifted(self, share: float) -> np.ndarray:
        """Each row's point, moved by a share of its step if it is a slope."""
        x = self.points[self.runs]
        x[np.arange(len(x)), self.axes] += share * self.steps * self.is_slope
        return x

    def left_out(
        self, duals: np.ndarray, diagonal: np.ndarray, block: Callable[[slice], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each value's residual and variance when its run is left out, slopes and all. The rows are of one output.

        It takes the inverse of the rows' covariance: times their targets, its diagonal, and its blocks.
        """
        starts, stops = self.values, np.append(self.values[1:], len(self))
        residuals, variances = (duals.T / diagonal).T[starts], 1 / diagonal[starts]
        for run in np.flatnonzero(stops > starts + 1):
            rows = slice(starts[run], stops[run])
            column = np.linalg.solve(block(rows), np.eye(rows.stop - rows.start, 1))[:, 0]
            residuals[run], variances[run] = column @ duals[rows], abs(column[0])
        return residuals, variances
