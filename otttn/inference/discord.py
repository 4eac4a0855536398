"""Slopes that contradict the values, as a wrong sign, a wrong unit or a transposed table makes them."""

from __future__ import annotations

import numpy as np
from scipy.linalg import solve_triangular

from otttn.inference import tuning
from otttn.inference.data import Data
from otttn.inference.process import Conditioned
from otttn.inference.readings import Readings
from otttn.linear.factorisations import cholesky
from otttn.linear.precision import TINY


class Discord(ValueError):
    """The slopes along those `inputs` are about `factor` times what the runs show."""

    def __init__(self, inputs: list[int], factor: float) -> None:
        super().__init__(inputs, factor)
        self.inputs, self.factor = inputs, factor


def check_sizes(data: Data) -> None:
    """Slopes that surely keep their sign cannot change an output by many times its range."""
    if data.slopes is None:
        return
    known, slopes = np.count_nonzero(~np.isnan(data.slopes), axis=0), np.ma.masked_invalid(data.slopes)
    is_signed = np.abs(np.sign(slopes).sum(axis=0)) > tuning.SCREENING_SCORE * np.sqrt(known)
    typical = (np.ma.median(slopes, axis=0) * is_signed).filled(0)
    for output in np.flatnonzero(np.std(data.x @ typical, axis=0) > tuning.DOUBT * data.y.std(axis=0)):
        effects = np.abs(typical[:, output]) * data.x.std(axis=0) / (data.y[:, output].std() + TINY)
        raise Discord([int(np.argmax(effects))], np.inf)


def _regression(misses: np.ndarray, feature: np.ndarray) -> tuple[float, float]:
    """The factor on a part of a prediction that the misses ask for, and how sure that is, as a log likelihood."""
    shift = misses @ feature / (feature @ feature + TINY)
    rest = np.sum((misses - shift * feature) ** 2) / (misses @ misses + TINY)
    return 1 + shift, (1 - len(misses)) / 2 * np.log(rest + TINY)


def gains(given: Conditioned, latent: np.ndarray, readings: Readings) -> np.ndarray:
    """Factors that the slopes seem to be off by, and how sure each is: as (tests, inputs then all of them, 2).

    A process blames either the slopes or the values for a contradiction, and takes those for noisy. So the
    slopes are regressed on what all else predicts of them, and the values on what the slopes contribute to theirs.
    """
    whitening, dimension = given.whitening, readings.points.shape[1]

    def whitened(rows: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        own = whitening[:, rows]
        return solve_triangular(cholesky(own.T @ own), own.T @ (whitening @ vectors), lower=True)

    targets, masks = given.targets, readings.axes[:, None] == np.arange(dimension)
    parts = masks * latent[:, None]
    misses, *contributions = whitened(readings.values, np.column_stack([targets, -parts, -parts.sum(axis=1)])).T
    by_values = np.array([_regression(misses, each) for each in contributions])
    by_values[:, 0] = 1 / (by_values[:, 0] + TINY)
    pairs = [
        whitened(rows, np.column_stack([targets, own - targets])) if rows.any() else np.zeros((0, 2))
        for rows, own in zip(masks.T, parts.T)
    ]
    return np.array([by_values, [_regression(*each.T) if len(each) else (1, 0) for each in [*pairs, np.vstack(pairs)]]])


def check_gains(draws: list[np.ndarray]) -> None:
    """An adjoint may be approximate, but most draws of a process must find it right within a factor of two."""
    factors, surprises = np.moveaxis(np.median(draws, axis=0), -1, 0)
    surprises = surprises * ((factors < 0.5) | (factors > 2))
    test, worst = np.unravel_index(np.argmax(surprises), surprises.shape)
    if surprises[test, worst] > tuning.GROSS_SURPRISE:
        ranked = np.argsort(-surprises[:, :-1].max(axis=0), kind="stable").tolist()
        is_general = worst == len(ranked) and surprises[:, :-1].max() < tuning.FULLEST * surprises.max()
        raise Discord(ranked if is_general else ranked[:1], float(factors[test, worst if is_general else ranked[0]]))
