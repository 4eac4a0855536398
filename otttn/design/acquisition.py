"""Where to run the model next."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from otttn.bases.law import InputLaw
from otttn.inference.data import Data, Observations
from otttn.learning.judging import tail_heavy_points
from otttn.learning.refinement import Fit
from otttn.linear.designs import most_informative
from otttn.linear.ridge import Ridge

_POOL = 2000
_MOST_CHOSEN = 400


def informative_points(fit: Fit, law: InputLaw, count: int, rng: np.random.Generator) -> np.ndarray:
    """Points of a random pool that most lower the posterior variance of the fit, integrated under the law.

    Each coefficient keeps at least the variance that the runs could just resolve, so that the
    points also serve the terms that the next fit will find.
    """
    pool, weights = tail_heavy_points(law, _POOL, rng)
    own = fit.tangent(fit.data)
    boost = np.clip(3 / (np.linalg.norm(own, axis=1) + 1e-100), 1, 1e6)[:, None]
    tangent = fit.tangent(Observations(Data(pool, np.zeros((_POOL, 1)), np.ones(_POOL)), fit.data.bases))
    whitened = Ridge(own * boost, primal=True).whitened(tangent * boost)
    return pool[most_informative(whitened, weights / _POOL, min(count, _MOST_CHOSEN))]


def design_weights(x: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Chosen points crowd the edges of the law, which the sample stands for; these weights take most of that back."""
    excess = np.zeros(len(x))
    for column, values in zip(np.sort(sample, axis=0).T, x.T):
        levels = (np.searchsorted(column, values) + np.searchsorted(column, values, "right")) / (2 * len(column))
        depths = -np.log(np.maximum(2 * np.minimum(levels, 1 - levels), 1e-4))
        excess += np.maximum(depths - 2, 0) ** 2 / 2
    return 1 / (1 + excess) / np.mean(1 / (1 + excess))


def spread_points(law: InputLaw, count: int, rng: np.random.Generator) -> np.ndarray:
    return law.stratified(count, rng) if law.independent else law.draw(count)


def next_points(
    fits: Sequence[Fit], shares: np.ndarray, law: InputLaw, count: int, rng: np.random.Generator
) -> np.ndarray:
    """Each fit chooses its share of the batch; the rest is spread out, in case they all miss something."""
    chosen = [
        informative_points(fit, law, int(share * count), rng) for fit, share in zip(fits, shares) if share * count >= 1
    ]
    rest = count - sum(map(len, chosen))
    return np.vstack([*chosen, spread_points(law, max(rest, 1), rng)[:rest]])
