"""Slopes that contradict the values, as a wrong sign, a wrong unit or a transposed table makes them."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular

from otttn.inference import tuning
from otttn.inference.data import Data, rms
from otttn.inference.process import Conditioned
from otttn.inference.readings import Readings
from otttn.linear.factorisations import cholesky
from otttn.linear.precision import FAINT, STEP, TINY


class Discord(ValueError):
    """The slopes along those `inputs` are about `factor` times what the runs show."""

    def __init__(self, inputs: list[int], factor: float) -> None:
        super().__init__(inputs, factor)
        self.inputs, self.factor = inputs, factor


def check_sizes(data: Data) -> None:
    """Slopes that surely keep their sign cannot change an output by many times its range, and no others by far more."""
    if data.slopes is None:
        return
    known, slopes = np.count_nonzero(~np.isnan(data.slopes), axis=0), np.ma.masked_invalid(data.slopes)
    is_signed = np.abs(np.sign(slopes).sum(axis=0)) > tuning.SCREENING_SCORE * np.sqrt(known)
    typical, deviations = (np.ma.median(slopes, axis=0) * is_signed).filled(0), data.y.std(axis=0) + FAINT
    for output in np.flatnonzero(np.std(data.x @ typical, axis=0) > tuning.DOUBT * deviations):
        raise Discord([int(np.argmax(np.abs(typical[:, output]) * data.x.std(axis=0)))], np.inf)
    steep = np.count_nonzero(np.abs(data.slopes) * data.x.std(axis=0)[:, None] > tuning.STEEPEST * deviations, axis=0)
    if (is_absurd := steep > 1 + tuning.INVISIBLE * known).any():
        raise Discord(np.flatnonzero(is_absurd.any(axis=1)).tolist(), np.inf)


def _regression(misses: np.ndarray, feature: np.ndarray) -> tuple[float, float]:
    """The factor on a part of a prediction that the misses ask for, and how sure that is, as a log likelihood."""
    shift = misses @ feature / (feature @ feature + TINY)
    rest = np.sum((misses - shift * feature) ** 2) / (misses @ misses + TINY)
    return 1 + shift, -max(len(misses) - 1, 0) / 2 * np.log(rest + TINY)


def gains(given: Conditioned, latent: np.ndarray, readings: Readings) -> np.ndarray:
    """Factors that the slopes seem to be off by, and how sure each is: as (tests, inputs then all of them, 2).

    A process blames either the slopes or the values for a contradiction, and takes those for noisy. So the
    slopes are regressed on what all else predicts of them, and the values on what the slopes contribute to theirs.
    """
    precision, targets, dimension = given.whitening.T @ given.whitening, given.targets[:, 0], readings.points.shape[1]

    def whitened(rows: np.ndarray, features: np.ndarray) -> np.ndarray:
        """The rows' misses given all others, then the features; empty if the misses are too small to matter."""
        root = cholesky(precision[rows][:, rows])
        white = solve_triangular(root, precision[rows] @ np.column_stack([targets, features]), lower=True)
        misses = solve_triangular(root, white[:, 0], lower=True, trans="T")
        return white[: len(white) * int(rms(misses) > tuning.INVISIBLE)].T

    masks = readings.axes[:, None] == np.arange(dimension)
    parts = masks * latent
    misses, *contributions = whitened(readings.values, -np.column_stack([parts, parts.sum(axis=1)]))
    is_felt = np.append(np.abs(parts).max(axis=0) > FAINT, True)
    by_values = np.array([_regression(misses, each * felt) for each, felt in zip(contributions, is_felt)])
    by_values[:, 0] = 1 / (by_values[:, 0] + TINY)
    pairs = [whitened(rows, own - targets) if rows.any() else np.zeros((2, 0)) for rows, own in zip(masks.T, parts.T)]
    return np.array([by_values, [_regression(*each) for each in [*pairs, np.hstack(pairs)]]])


def check_gains(tests: np.ndarray) -> None:
    """An adjoint may be approximate, but it must be right within a factor of two."""
    factors, surprises = np.moveaxis(tests, -1, 0)
    surprises = surprises * ((factors < 0.5) | (factors > 2))
    test, worst = np.unravel_index(np.argmax(surprises), surprises.shape)
    if surprises[test, worst] > tuning.GROSS_SURPRISE:
        own = surprises[:, :-1].max(axis=0)
        ranked = np.argsort(-own, kind="stable").tolist()
        # Several inputs share the blame where none stands out.
        blamed = ranked[: np.count_nonzero(own >= tuning.MINOR * own.max())]
        is_general = worst == len(own) and own.max() < tuning.FULLEST * surprises.max()
        raise Discord(ranked if is_general else blamed, float(factors[test, worst]))


def check_by_values(data: Data, predict: Callable[[np.ndarray], np.ndarray], error: float) -> None:
    """Against a fit to the values alone, where it has that error and the runs have levels enough to show a slope."""
    readings, pairs = data.readings, []
    predicted = (predict(readings.shifted(STEP)) - predict(readings.shifted(-STEP)))[:, 0] / (2 * STEP)
    for index, column in enumerate(data.x.T):
        rows = (readings.axes == index) & (len(np.unique(column)) >= tuning.FEW)
        misses = (readings.targets - predicted)[rows]
        is_clear = rows.any() and rms(misses) > max(tuning.DOUBT * error, tuning.INVISIBLE)
        pairs.append(np.array([misses, predicted[rows]])[:, : len(misses) * int(is_clear)])
    check_gains(np.array([[_regression(*each) for each in [*pairs, np.hstack(pairs)]]]))
