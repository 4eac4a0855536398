"""The runs that a robust fit gives no weight: those likelier to be bad than to come from the model.

A good run's residual follows Student's law, with the deviation that a process predicts for it when it is left
out. A bad run may lie anywhere.
"""

import numpy as np
import scipy

from otttn.bases.law import InputLaw
from otttn.inference import tuning
from otttn.inference.covariances import StationaryCovariance
from otttn.inference.data import Data
from otttn.inference.ensemble import fit_ensemble
from otttn.inference.kinship import spaced
from otttn.inference.preparation import Units, normal_scores, twins
from otttn.inference.process import fit_process
from otttn.linear.precision import EPSILON, FAINT, TINY


def _spread(y: np.ndarray) -> float:
    """About the deviation of the good values."""
    distances = np.abs(y - np.median(y))
    return float(np.quantile(distances[distances > 0], tuning.FULLEST)) if distances.any() else 1.0


def _roughly(fitted: Data, others: Data, law: InputLaw, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """By a plain process, on a scale that tames absurd values.

    Like `_finely`, it gives the residuals of the fitted runs and then of the others, and their variances.
    """
    centre, width = np.median(fitted.y), 2 * _spread(fitted.y)
    own, rest = (2 * np.arcsinh((each.y - centre) / width) for each in (fitted, others))
    process = fit_process(StationaryCovariance.of(law.marginals), Data(fitted.x, own, fitted.weights))
    means, variances = process.moments(others.x)
    variances = np.append(process.given.left_out_variances, variances + process.nugget)
    return np.append(process.left_out, rest[:, 0] - means), variances * process.given.amplitude


def _finely(fitted: Data, others: Data, law: InputLaw, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    units = Units.of(fitted.y)
    probes = Data.at(np.vstack([others.x, law.draw(tuning.SMALL_MATRIX)]))
    means, variances = fit_ensemble(law.marginals, units.reduced(fitted), probes, tuning.MINOR, rng).moments[..., 0]
    y, width = np.append(fitted.y, others.y), _spread(fitted.y) / units.scale
    return ((y - units.offset) / units.scale - means[: len(y)]) / width, variances[: len(y)] / width**2


def _odds(misses: np.ndarray, variances: np.ndarray, fitted: int) -> np.ndarray:
    """Of being bad, in logarithms. Bad runs inflate the variances, so those are scaled to the median residual."""
    good, deviations = scipy.stats.t(tuning.FEW / 2), np.sqrt(variances) + TINY
    misses = np.clip(misses, -1 / EPSILON, 1 / EPSILON)
    scale = np.median(np.abs(misses / deviations)[:fitted]) / good.isf(1 / 2**2)
    deviations = deviations * max(scale, tuning.MINOR) + FAINT
    as_bad = np.log(tuning.NEGLIGIBLE) + scipy.stats.cauchy.logpdf(misses)
    return as_bad - good.logpdf(misses / deviations) + np.log(deviations)


def _bad_in(x: np.ndarray, y: np.ndarray, law: InputLaw, rng: np.random.Generator) -> np.ndarray:
    """Each round judges every run afresh, so one that was blamed for a bad neighbour comes back."""
    data, first, odds = Data(x, y[:, None], np.ones(len(y))), twins(normal_scores(law, x)), np.zeros(len(y))
    original = np.where(np.abs(y - y[first]) < tuning.QUIET * _spread(y), first, np.arange(len(y)))
    for judge in (_roughly, _finely)[: 1 + (law.dimension <= tuning.MOST_PROCESS_INPUTS)]:
        # A process can bend to a bad run that it is tuned on, so the next judge starts without all that look odd.
        is_out = odds > min(np.quantile(odds, tuning.PROGRESS), 0)
        for _ in range(tuning.TRIES + 1):
            kept = np.flatnonzero(~is_out)
            # A twin would vouch for its run.
            rows = kept[np.sort(np.unique(first[kept], return_index=True)[1])][: 2 * tuning.SMALL_MATRIX]
            if len(rows) < tuning.FEW or not np.ptp(y[rows]):
                return odds > 0
            others = np.append(np.setdiff1d(np.arange(len(y)), rows), rows[0])
            judged = _odds(*judge(data.rows(rows), data.rows(others), law, rng), len(rows))
            odds[np.append(rows, others[:-1])] = judged[:-1]
            odds = odds[original]
            before, is_out = is_out, odds > 0
            if np.count_nonzero(is_out != before) <= tuning.QUIET * len(y):
                break
    return odds > 0


def bad_runs(raw: Data, law: InputLaw, rng: np.random.Generator) -> list[int]:
    """A run is bad if any output is. Of many outputs, a few are looked at, spread among them."""
    rows, outputs = rng.permutation(np.flatnonzero(raw.weights > 0)), raw.y.shape[1]
    for output in spaced(outputs, tuning.FEW):
        rows = rows[~_bad_in(raw.x[rows], raw.y[rows, output], law, rng)]
    return np.setdiff1d(np.flatnonzero(raw.weights > 0), rows).tolist()
