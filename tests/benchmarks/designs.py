"""The designs that users' old runs come in. Each takes a distribution and a generator, and returns points."""

from itertools import combinations, product

import numpy as np
import openturns as ot
from scipy.stats import qmc

SIZE = 100


def at_levels(distribution, levels):
    return np.hstack([distribution.getMarginal(i).computeQuantile(ot.Point(u)) for i, u in enumerate(levels.T.copy())])


def _grid(dimension):
    """Level numbers and their count: a full grid of at most 260 runs, or else a regular fraction on two levels."""
    count = int(260 ** (1 / dimension))
    if count > 1:
        return np.array(list(product(range(count), repeat=dimension))), count
    base = _grid(7)[0]
    words = [base[:, list(word)].sum(axis=1) % 2 for size in (5, 3) for word in list(combinations(range(7), size))[::4]]
    return np.column_stack([base, *words])[:, :dimension], 2


def random(distribution, rng):
    return at_levels(distribution, rng.random((SIZE, distribution.getDimension())))


def latin_hypercube(distribution, rng):
    return at_levels(distribution, qmc.LatinHypercube(distribution.getDimension(), seed=rng).random(SIZE))


def sobol(distribution, rng):
    return at_levels(distribution, qmc.Sobol(distribution.getDimension(), seed=rng).random(128))


def factorial(distribution, rng):
    numbers, count = _grid(distribution.getDimension())
    margin = rng.uniform(0.02, 0.2)
    return at_levels(distribution, np.linspace(margin, 1 - margin, count)[numbers])


def gauss(distribution, rng):
    numbers, count = _grid(distribution.getDimension())
    rules = [ot.GaussProductExperiment(distribution.getMarginal(i), [count]) for i in range(numbers.shape[1])]
    return np.column_stack([np.ravel(rule.generate())[column] for rule, column in zip(rules, numbers.T)])


def smolyak(distribution, rng):
    rules = [ot.GaussProductExperiment(distribution.getMarginal(i)) for i in range(distribution.getDimension())]
    return np.array(ot.SmolyakExperiment(rules, 3).generate())


def one_at_a_time(distribution, rng):
    dimension, steps = distribution.getDimension(), np.linspace(-0.47, 0.47, 2 * rng.integers(2, 6))
    return at_levels(distribution, 0.5 + np.vstack([np.zeros(dimension), np.kron(np.eye(dimension), steps[:, None])]))


def morris(distribution, rng):
    dimension, rows = distribution.getDimension(), []
    for _ in range(SIZE // (dimension + 1)):
        rows.append(rng.integers(4, size=dimension))
        for index in rng.permutation(dimension):
            rows.append((rows[-1] + 2 * (np.arange(dimension) == index)) % 4)
    return at_levels(distribution, (np.array(rows) + 0.5) / 4)


def clustered(distribution, rng):
    """Small studies around a few nominal points."""
    dimension, count = distribution.getDimension(), rng.integers(4, 13)
    centres = rng.uniform(0.1, 0.9, (count, dimension))[np.arange(SIZE) % count]
    return at_levels(distribution, centres + rng.uniform(0.02, 0.09) * rng.uniform(-1, 1, centres.shape))


def partial_cover(distribution, rng):
    """Half of the inputs keep to a part of their law."""
    dimension = distribution.getDimension()
    widths = np.where(rng.permutation(dimension) % 2, 1.0, rng.uniform(0.3, 0.7, dimension))
    return at_levels(
        distribution, (1 - widths) * rng.integers(2, size=dimension) + widths * rng.random((SIZE, dimension))
    )


DESIGNS = {
    build.__name__: build
    for build in (
        *(random, latin_hypercube, sobol, factorial, gauss),
        *(smolyak, one_at_a_time, morris, clustered, partial_cover),
    )
}
