"""What follows a fit to 100 runs of a solver: its estimate under other laws, and its 99% quantile.

`questions.py laws` or `questions.py quantiles`. With `held-back`, the solvers are those that nothing was tuned on.
A number is the seed.
"""

import sys
import time
import warnings

import numpy as np
import openturns as ot
from designs import at_levels
from held_back import HELD_BACK
from problems import Problem
from scipy.stats import binom, qmc
from solvers import SOLVERS
from supplements import IS_HELD_BACK, SEED, fitted, summarise
from threadpoolctl import threadpool_limits
from workers import Pool

REFERENCE_RUNS = 200_000


def stretched(marginal, factor, shift):
    """About the median and by so many quartile ranges; a positive input in its logarithm, so that it stays so."""
    levels, is_positive = (0.25, 0.5, 0.75), marginal.getRange().getLowerBound()[0] >= 0
    low, middle, high = (np.log if is_positive else np.array)([marginal.computeScalarQuantile(p) for p in levels])
    start = middle + shift * (high - low) - factor * middle
    formula = f"exp({start}) * x^{factor}" if is_positive else f"({start}) + {factor} * x"
    return ot.CompositeDistribution(ot.SymbolicFunction("x", formula), marginal)


def other_laws(distribution, rng):
    marginals = [distribution.getMarginal(index) for index in range(distribution.getDimension())]
    signs, places = rng.choice([-1, 1], len(marginals)), np.arange(len(marginals))
    correlations = 0.6 ** np.abs(places[:, None] - places) * np.outer(signs, signs)
    changes = {"narrower": (0.5, 0), "shifted": (0.7, 0.4), "moved out": (1, 0.3), "wider": (1.25, 0), "far": (1.6, 0)}
    laws = {
        name: ot.JointDistribution([stretched(each, factor, shift * sign) for each, sign in zip(marginals, signs)])
        for name, (factor, shift) in changes.items()
    }
    fixed = [ot.Dirac(each.computeScalarQuantile(rng.random())) for each in marginals[1::2]]
    laws["half fixed"] = ot.JointDistribution([fixed[k // 2] if k % 2 else marginals[k] for k in places])
    return laws | {"correlated": ot.JointDistribution(marginals, ot.NormalCopula(ot.CorrelationMatrix(correlations)))}


def laws(problem, result):
    """The true error over the estimate. Both are taken as 1 at most, and a law that breaks the solver is left out."""
    ratios = {}
    for name, law in other_laws(problem.distribution, np.random.default_rng(SEED)).items():
        error = Problem(law, problem.formula).error(result.predict, size=5000)
        if np.isfinite(error):
            ratios[name] = min(error, 1) / min(result.withDistribution(law).getErrorEstimate()[0], 1)
    return ratios | {"estimates hold to 3x": np.mean(np.abs(np.log(list(ratios.values()))) < np.log(3))}


def quantiles(problem, result, runs=None):
    """Order statistics on 1,000 runs are at the ranks that hold 95%, averaged over many such samples.

    Even so many reference runs err by more than a good fit. So they only tell how far the metamodel's quantile is
    from the solver's, and the former comes from a far larger sample.
    """
    x, values = runs or problem.sample(REFERENCE_RUNS, 1)
    levels = [qmc.Sobol(problem.dimension, seed=seed).random(2**18) for seed in range(16)]
    own = np.quantile([result.predict(at_levels(problem.distribution, each)) for each in levels], 0.99)
    # The mean over nearby levels is far steadier than one order statistic.
    near = np.linspace(0.988, 0.992, 101)
    truth = own + np.mean(np.quantile(values, near) - np.quantile(result.predict(x), near))
    start = time.process_time()
    interval, seconds = result.computeQuantileInterval(0.99), time.process_time() - start
    ranks = binom.ppf([0.025, 0.975], 1000, 0.99).astype(int) - [1, 0]
    theirs = np.exp(np.log(np.diff(np.sort(values.reshape(-1, 1000))[:, ranks])).mean())
    return {
        "narrower by": theirs / interval.getVolume(),
        "intervals hold": float(interval.contains([truth])),
        "probabilities hold": float(result.computeExceedanceProbabilityInterval(truth).contains([0.01])),
        "seconds": seconds,
    }


def measure(name):
    problem = (SOLVERS | HELD_BACK)[name]()
    result = fitted(problem, *problem.sample(100, SEED))[0]
    return name, {"laws": laws, "quantiles": quantiles}[sys.argv[1]](problem, result)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1), Pool() as pool:
        summarise(pool.imap(measure, HELD_BACK if IS_HELD_BACK else SOLVERS))
