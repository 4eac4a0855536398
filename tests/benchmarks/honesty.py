"""Whether error estimates, predictive bands and index intervals hold, on solvers crossed with designs.

`honesty.py` takes the solvers that the learner is developed on, and `honesty.py held-back` the others.
Name some designs to run only those. Solvers of more than 12 inputs get only the space-filling designs.
"""

import sys
import warnings
from functools import cache

import numpy as np
import openturns as ot
from designs import DESIGNS, at_levels
from held_back import HELD_BACK
from scipy.stats import qmc
from solvers import SOLVERS
from workers import Pool

import otttn

BASE_POINTS = 4096
SPACE_FILLING = ("random", "latin_hypercube", "sobol")


def pick_and_freeze(problem, count):
    """The points of that scheme as (2 + inputs, points, inputs), and the solver's values there."""
    levels = qmc.Sobol(2 * problem.dimension, seed=0).random(count)
    a, b = (at_levels(problem.distribution, half) for half in np.hsplit(levels, 2))
    x = np.array([a, b, *(np.where(mask, b, a) for mask in np.eye(problem.dimension, dtype=bool))])
    return x, np.array([problem.formula(each) for each in x])


@cache
def reference(name):
    problem = (SOLVERS | HELD_BACK)[name]()
    return problem, *pick_and_freeze(problem, BASE_POINTS)


def sampled_indices(y):
    a, b, mixed = np.split(y - y[:2].mean(), [1, 2])
    return np.array([np.mean(b * (mixed - a), axis=1), np.mean((mixed - a) ** 2, axis=1) / 2]) / y[:2].var()


def true_indices(result, x, y):
    """The metamodel's exact indices, corrected by sampling it and the solver at the same points."""
    indices = otttn.TreeTensorSobolIndices(result)
    own = np.array([indices.getFirstOrderIndices(), indices.getTotalOrderIndices()])
    predicted = np.array([result.predict(each)[:, 0] for each in x])
    if np.std(predicted[0] - y[0]) > 0.5 * y[0].std():
        return own, sampled_indices(y).clip(0, 1)
    return own, (own + sampled_indices(y) - sampled_indices(predicted)).clip(0, 1)


def interval_bounds(result):
    indices = otttn.TreeTensorSobolIndices(result)
    both = indices.getFirstOrderIndicesInterval(), indices.getTotalOrderIndicesInterval()
    return np.array([[each.getLowerBound() for each in both], [each.getUpperBound() for each in both]])


def cases(names, designs):
    dimensions = {name: (SOLVERS | HELD_BACK)[name]().dimension for name in names}
    return [(name, design) for name in names for design in designs if dimensions[name] <= 12 or design in SPACE_FILLING]


def runs_of(name, design):
    seed = sum(map(ord, name + design))
    problem = reference(name)[0]
    x = DESIGNS[design](problem.distribution, np.random.default_rng(seed))
    ot.RandomGenerator.SetSeed(seed)
    return x, problem.formula(x)


def measure(name, design):
    """The error over its estimate, and the shares of predictions and of indices that their 95% intervals hold."""
    problem, x, y = reference(name)
    algorithm = otttn.TreeTensorAlgorithm(*runs_of(name, design), problem.distribution)
    algorithm.run()
    result = algorithm.getResult()
    misses = result.predict(x[0])[:, 0] - y[0]
    error, estimate = np.sqrt(np.mean(misses**2)) / y[0].std(), result.getErrorEstimate()[0]
    band = np.mean(np.abs(misses) < 1.96 * result.predictStandardDeviation(x[0])[:, 0])
    (low, high), truth = interval_bounds(result), true_indices(result, x, y)[1]
    held = np.mean((low <= truth) & (truth <= high))
    print(
        f"{name:16}{design:16} error {error:.1e}  estimate {estimate:.1e}  band {band:.0%}  indices {held:.0%}",
        flush=True,
    )
    return error / estimate, band, held


if __name__ == "__main__":
    warnings.simplefilter("ignore", otttn.AccuracyWarning)
    designs = [name for name in DESIGNS if name in sys.argv] or list(DESIGNS)
    chosen = cases(HELD_BACK if "held-back" in sys.argv else SOLVERS, designs)
    with Pool() as pool:
        rows = np.array(pool.starmap(measure, chosen, len(designs)))
    print("\ndesign           within 3x  worst  bands  worst  indices")
    for design in [*designs, "all"]:
        ratios, bands, held = rows[[design in (own, "all") for _, own in chosen]].T
        within = np.mean(np.abs(np.log(ratios)) < np.log(3))
        print(f"{design:17}{within:9.0%}{ratios.max():7.1f}{bands.mean():7.0%}{bands.min():7.0%}{held.mean():9.0%}")
