"""From the score that won a search to the error to expect."""

from typing import Any

import numpy as np

from otttn.inference import tuning
from otttn.inference.data import rms
from otttn.inference.evidence import Evidence
from otttn.linear.precision import TINY


def expected_error(score: float, evidence: Evidence, are_chosen: bool) -> float:
    """Noise and a copy's gap are known. The rest of the score was selected for being low.

    The more accurate a fit to random runs, the more of its error lies past the outermost ones, where
    only its rivals can show it. Runs that `are_chosen` reach there.
    """
    known = min(evidence.noise + evidence.gap**2, score**2)
    power = tuning.OPTIMISM * min(1.0, tuning.MINOR + evidence.spent / tuning.MINOR)
    # Where a few residuals make up the mean square, larger ones are yet to be met.
    peaking = max(tuning.NEGLIGIBLE * rms(evidence.left_out) / (evidence.scale + TINY), 1) ** tuning.PEAKING_POWER
    level = np.clip(score, TINY, 1)
    # Only an accurate fit has room to be many times worse than it seems.
    factor = 1.0 if are_chosen else min(tuning.OWN_FACTOR * peaking * level**-power, level ** (-2 * tuning.OPTIMISM))
    return float(np.sqrt(known + (score**2 - known) * factor**2 + (tuning.RIVAL_FACTOR * evidence.rivalry) ** 2))


def white_part(error: Any, miss: Any, gap: Any) -> Any:
    """The variance of the noise, from the error on new runs, that on the fitted ones and what copying lost.

    A linear smoother shrinks the noise at a run as much as it magnifies it when that run is left out.
    """
    return error * np.sqrt(np.maximum(miss**2 - gap**2, 0))


def score_for(tolerance: float) -> float:
    """A score whose expected error is within the tolerance."""
    return min(tolerance, tuning.MINOR) ** (1 / (1 - tuning.OPTIMISM))
