"""Outputs that no simulator computed, such as the -9999 or 1e30 that a failed run leaves."""

import numpy as np

from otttn.bases.law import InputLaw
from otttn.inference import tuning
from otttn.inference.covariances import StationaryCovariance
from otttn.inference.data import Data, rms
from otttn.inference.preparation import prepared
from otttn.inference.process import fit_process
from otttn.linear.precision import FAINT, TINY


def _gap(excess: np.ndarray) -> tuple[float, float]:
    """How many times further out the largest value is than the next, in logarithms; and that in units of the tail.

    In a power-law tail, the j-th such gap is exponential with a mean that falls as 1 / j (Renyi).
    """
    logs = np.log(np.unique(excess[excess > 0])[::-1][: 2 * tuning.FEW])
    if len(logs) <= tuning.FEW // 2:
        return 0.0, 0.0
    gaps = -np.diff(logs) * np.arange(1, len(logs))
    return gaps[0], gaps[0] * np.log(2) / (np.median(gaps[1:]) + TINY)


def _has_rare_level(law: InputLaw, x: np.ndarray, rows: np.ndarray) -> bool:
    """Such a level can do anything to the output, and no other run would know."""
    return any(
        np.count_nonzero(np.isin(column[~rows], column[rows])) < tuning.TRIES
        for measure, column in zip(law.marginals, x.T)
        if measure.is_discrete
    )


def _is_ruled_out(others: Data, x: np.ndarray, value: float, law: InputLaw, rng: np.random.Generator) -> bool:
    """Whether the other runs surround the points, are well explained, and expect nothing extreme there."""
    if np.any((x.min(axis=0) < others.x.min(axis=0)) | (x.max(axis=0) > others.x.max(axis=0))):
        return False
    runs = prepared(others.shuffled(rng).rows(slice(tuning.SMALL_MATRIX)), law)
    process = fit_process(StationaryCovariance.of(law.marginals), runs.data)
    expected, misses = process(x), (value - runs.units.offset) / runs.units.scale - process(x)
    deviations = np.sqrt(process.given.amplitude * (process.variances(x) + process.nugget))
    beyond = np.mean(np.sign(misses[0]) * (runs.data.y - expected) > 0, axis=0)
    is_explained = rms(process.left_out) < tuning.MINOR
    return is_explained and bool(
        np.all((np.abs(misses) > tuning.FAR_BEHIND * deviations) & (beyond > tuning.INVISIBLE * 2))
    )


def _suspects(data: Data, output: int, law: InputLaw, rng: np.random.Generator) -> np.ndarray | None:
    y = data.y[:, output] / 2
    for excess in (y - np.median(y), np.median(y) - y):
        (gap, surprise), rows = _gap(excess), excess == excess.max()
        if gap < 1 or surprise < tuning.DOUBT or np.count_nonzero(rows) > max(tuning.NEGLIGIBLE * len(y), 1):
            continue
        if gap < -np.log(FAINT) and _has_rare_level(law, data.x, rows):
            continue
        if gap > tuning.GROSS_GAP and surprise > tuning.GROSS_SURPRISE:
            return rows
        if _is_ruled_out(data.column(output).rows(~rows), data.x[rows], data.y[rows, output][0], law, rng):
            return rows
    return None


def outliers(raw: Data, law: InputLaw, rng: np.random.Generator) -> dict[int, int]:
    """Rows, each with the output that is too far from all others to be a heavy tail."""
    found: dict[int, int] = {}
    kept = np.flatnonzero(raw.weights > 0)
    data = raw.rows(kept)
    for output in range(raw.y.shape[1]):
        while (rows := _suspects(data, output, law, rng)) is not None:
            found.update(dict.fromkeys(kept[rows].tolist(), output))
            kept, data = kept[~rows], data.rows(~rows)
    return found
