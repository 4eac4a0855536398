"""Whether a sample could have come from its distribution.

The thresholds let through all but about one honest sample in 100,000, and designs more regular than
random ones pass all the more easily.
"""

from collections.abc import Sequence

import numpy as np
import openturns as ot
from scipy.special import ndtri

from otttn.api.laws.marginals import cdf_of
from otttn.api.pictures.display import listed
from otttn.bases.law import InputLaw
from otttn.bases.measure import Measure
from otttn.inference.preparation import is_flat

_FALSE_ALARMS = 1e-5
_MOST_ROWS = 20_000


def slack(measure: Measure, x: np.ndarray) -> np.ndarray:
    """What rounding to single precision, or to the few digits of a text file, may have moved a value by."""
    return 1e-3 * measure.spread * (measure.lower < measure.upper) + 1e-5 * np.abs(x)


def nearest_atoms(measure: Measure, x: np.ndarray) -> np.ndarray:
    atoms = measure.rule()[0]
    return atoms[np.searchsorted((atoms[1:] + atoms[:-1]) / 2, x)]


def check_support(x: np.ndarray, marginals: Sequence[Measure], names: Sequence[str]) -> None:
    for index, (measure, column) in enumerate(zip(marginals, x.T)):
        # No sample of an unbounded law lies mostly this far out.
        low, high = measure.quantile(np.array([1e-14, 1 - 1e-14]))
        inside = nearest_atoms(measure, column) if measure.is_discrete else column.clip(measure.lower, measure.upper)
        outside = np.abs(column - inside) > slack(measure, column)
        remote = np.abs(column - column.clip(low, high)) > slack(measure, column)
        outside |= remote & (remote.mean() > 0.25)
        if outside.any():
            row = int(np.argmax(outside))
            raise ValueError(
                f"Column {index} ({names[index]}) of the input sample ranges from {column.min():.6g} to "
                f"{column.max():.6g}, but its distribution {'has levels' if measure.is_discrete else 'ranges'} from "
                f"{low:.6g} to {high:.6g}: row {row} holds {column[row]:.6g}, which it cannot take. "
                "Check the distribution and the order of the columns."
            )


def _effective_size(weights: np.ndarray) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def _distinct_rows(x: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Also how many independent draws the rows are worth: copies are not more evidence."""
    step = -(-len(x) // _MOST_ROWS)
    kept = np.random.default_rng(0).permutation(len(x))[::step]
    kept = kept[weights[kept] > 0]
    rows, group = np.unique(x[kept], axis=0, return_inverse=True)
    merged = np.bincount(group.ravel(), weights[kept] / weights.max())
    return rows, merged / merged.sum(), _effective_size(merged)


def _steps(column: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The distinct values, the sample's CDF just under and at each, and each row's place among them."""
    values, places = np.unique(column, return_inverse=True)
    masses = np.bincount(places, weights)
    return values, np.cumsum(masses) - masses, np.cumsum(masses), places


def _follows(
    marginal: ot.Distribution, measure: Measure, column: np.ndarray, weights: np.ndarray, size: float, tests: int
) -> bool:
    values, under, at, _ = _steps(column, weights)
    values = nearest_atoms(measure, values) if measure.is_discrete else values
    true_at = cdf_of(marginal)(values)
    true_under = (
        cdf_of(marginal)(values - 1e-9 * measure.spread - 1e-12 * np.abs(values)) if len(measure.atoms) else true_at
    )
    # The law's CDF passes through every step of a grid or a quadrature rule, so only missing a step counts.
    gap = np.abs(true_at - at).max() if measure.is_discrete else np.maximum(true_under - at, under - true_at).max()
    covered = max(true_at[-1] - true_under[0], 1e-300)
    draws = min(len(values), size) - 2
    unlikely_range = draws > 0 and np.log(draws + 2) + draws * np.log(covered) < np.log(_FALSE_ALARMS / tests)
    return gap < np.sqrt(np.log(2 * tests / _FALSE_ALARMS) / (2 * size)) and not unlikely_range


def _rank_moments(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Covariances of the inputs' ranks and squared ranks, as (2, inputs, 2, inputs); 1 is the most possible."""
    levels = np.array([(under + at)[places] - 1 for _, under, at, places in (_steps(c, weights) for c in x.T)])
    scores = np.vstack([np.sqrt(3) * levels, np.sqrt(5) * (3 * levels**2 - 1) / 2])
    scores -= (scores @ weights)[:, None]
    return ((scores * weights) @ scores.T).clip(-0.999, 0.999).reshape(2, len(levels), 2, len(levels))


def dependent_pair(
    x: np.ndarray, weights: np.ndarray, reference: np.ndarray | None = None, false_alarms: float = _FALSE_ALARMS
) -> tuple[int, int, bool] | None:
    """The pair whose dependence differs most from the reference sample's, or from none, if by more than chance.

    The flag tells whether some dependence is not monotone.
    """
    x, weights, size = _distinct_rows(x, weights)
    dimension, differences = x.shape[1], np.arctanh(_rank_moments(x, weights))
    if reference is not None:
        differences -= np.arctanh(_rank_moments(reference, np.full(len(reference), 1 / len(reference))))
        size = 0.5 / (1 / size + 1 / len(reference))
    scores = np.abs(differences) * np.sqrt(max(size - 3, 0) / 1.1) * (1 - np.eye(dimension))[:, None]
    # Low-discrepancy points show mild patterns of second order that do a fit no harm.
    curved = np.ones((2, 1, 2, 1), dtype=bool)
    curved[0, :, 0] = False
    scores[curved & (np.abs(differences) < 0.7)] = 0.0
    scores[scores < -ndtri(false_alarms / (4 * dimension**2))] = 0.0
    if not scores.any():
        return None
    first, second = sorted(np.unravel_index(np.argmax(scores.max(axis=(0, 2))), (dimension, dimension)))
    return int(first), int(second), bool(np.any((scores * curved).max(axis=(0, 2)) > scores[0, :, 0]))


def mismatches(
    x: np.ndarray, weights: np.ndarray, distribution: ot.Distribution, law: InputLaw, names: Sequence[str]
) -> list[str]:
    rows, masses, size = _distinct_rows(x, weights)
    strays = [
        names[index]
        for index, measure in enumerate(law.marginals)
        if not _follows(distribution.getMarginal(index), measure, rows[:, index], masses, size, law.dimension)
    ]
    consequence = "Errors, moments and indices are taken under the distribution, and may be wrong."
    reasons = []
    if strays:
        reasons.append(f"The sample does not follow the distribution in {listed(strays)}. {consequence}")
    pair = dependent_pair(x, weights, None if law.independent else law.draw(_MOST_ROWS))
    if pair is not None:
        fault = (
            "are dependent in the sample, but independent" if law.independent else "depend on each other otherwise than"
        )
        reasons.append(f"Inputs {names[pair[0]]} and {names[pair[1]]} {fault} in the distribution. {consequence}")
    return reasons


def flat_outputs(y: np.ndarray, names: Sequence[str]) -> list[str]:
    flat = [name for name, is_so in zip(names, is_flat(y)) if is_so]
    return [f"All {len(y)} runs gave the same value of {listed(flat)}; it may still vary where none was made."] * bool(
        flat
    )
