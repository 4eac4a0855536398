"""Where to run the model next."""

from __future__ import annotations

import numpy as np

from otttn.bases.law import InputLaw
from otttn.inference.posterior import Posterior
from otttn.inference.probes import probes_of
from otttn.linear.designs import most_informative

_POOL = 1200
_MOST_CHOSEN = 400


def informative_points(posterior: Posterior, pool: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """The points of the pool that most lower the posterior variance, summed over the pool with these weights."""
    return pool[most_informative(posterior.covariances(pool), float(posterior.noise.sum()), weights, count)]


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


def next_points(posterior: Posterior, law: InputLaw, count: int, rng: np.random.Generator) -> np.ndarray:
    """A part of the batch is spread out, in case the posterior misses something: more, the poorer the fit."""
    share = 0.8 * np.clip(1.2 - 2 * posterior.errors.max(), 0, 1)
    pool = probes_of(law, _POOL, rng)
    chosen = informative_points(posterior, pool.x, pool.weights, min(int(share * count), _MOST_CHOSEN))
    rest = count - len(chosen)
    return np.vstack([chosen, spread_points(law, max(rest, 1), rng)[:rest]])
