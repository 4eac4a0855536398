"""Noise that varies with the inputs: its shape, and the weights that it asks of a fit."""

from dataclasses import dataclass

import numpy as np
import scipy

from otttn.bases.coordinate import IDENTITY, Coordinate
from otttn.bases.law import InputLaw
from otttn.inference import tuning
from otttn.inference.covariances import StationaryCovariance
from otttn.inference.data import Data
from otttn.inference.process import Process, fit_process
from otttn.kernels.machine import AFFINE, LOGARITHM
from otttn.linear.precision import ROUNDING, TINY


@dataclass(frozen=True, eq=False)
class NoiseShape:
    """The noise's variance over its mean. Its logarithm is a process in the inputs and the prediction, less `level`."""

    process: Process
    level: float

    def __call__(self, x: np.ndarray, predictions: np.ndarray) -> np.ndarray:
        return np.exp(self.process(np.column_stack([x, predictions])) - self.level)


def _height(predictions: np.ndarray) -> Coordinate:
    """The logarithm of an output that keeps its sign, since noise is often a share of it."""
    nearest, inner = predictions[np.argmin(np.abs(predictions))], IDENTITY
    if np.all(predictions * np.sign(nearest) > 0):
        inner = IDENTITY.then(LOGARITHM, 0.0, tuning.DOUBT / nearest)
    low, middle, high = np.quantile(inner(predictions), [tuning.NEGLIGIBLE, 0.5, 1 - tuning.NEGLIGIBLE])
    return inner.then(AFFINE, middle, 2 / ((high - low) or 1.0))


def _cost(squares: np.ndarray, variances: np.ndarray | float) -> float:
    """Minus the log likelihood of residuals."""
    return float(np.sum(np.log(variances) + squares / variances) / 2)


def with_misfit(stated: np.ndarray, squares: np.ndarray) -> float:
    """The variance that residuals have beyond what was stated: what the fit cannot follow."""
    highest = np.log(squares.max() + ROUNDING**2)
    ends = highest + np.log(ROUNDING), highest
    return np.exp(scipy.optimize.minimize_scalar(lambda log: _cost(squares, stated + np.exp(log)), bounds=ends).x)


def shape_covariance(law: InputLaw, predictions: np.ndarray) -> StationaryCovariance:
    """In the inputs, then in the prediction."""
    return StationaryCovariance([*StationaryCovariance.of(law.marginals).coordinates, _height(predictions)])


def learned_shape(
    covariance: StationaryCovariance, x: np.ndarray, squares: np.ndarray, doubts: np.ndarray
) -> Process | None:
    """By Fisher scoring, from squared residuals that hold those variances beside the noise.

    None unless it foretells the size of a residual left out clearly better than an even noise.
    """
    squares, doubts = (each / (squares.mean() + TINY) + ROUNDING for each in (squares, doubts))

    def scaled(shape: np.ndarray | float) -> np.ndarray:
        ends = -tuning.DOUBT, tuning.DOUBT
        best = scipy.optimize.minimize_scalar(lambda log: _cost(squares, shape * np.exp(log) + doubts), bounds=ends)
        return shape * np.exp(best.x)

    logs, weights = np.log(squares + tuning.NEGLIGIBLE * np.median(squares)), np.ones(len(x))
    even = _cost(squares, scaled(1.0) + doubts)
    for turn in range(tuning.TRIES + 1):
        process = fit_process(covariance, Data(x, logs[:, None], weights / weights.mean()))
        totals = (noises := scaled(np.exp(logs - process.left_out))) + doubts
        if even - _cost(squares, totals) < (tuning.FEW if turn else 0):
            return None
        shares = np.maximum(noises / totals, tuning.NEGLIGIBLE)
        logs, weights = np.log(noises) + (np.minimum(squares / totals, tuning.FEW) - 1) / shares, shares**2
    return process


def stated_shape(covariance: StationaryCovariance, x: np.ndarray, variances: np.ndarray) -> Process | None:
    if np.ptp(np.log(variances)) < tuning.NEGLIGIBLE:
        return None
    return fit_process(covariance, Data(x, np.log(variances)[:, None], np.ones(len(x))))
