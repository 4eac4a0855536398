"""Error against runs on the solvers, for the default fit and each peer, and the runs that the best peer needs.

`curves.py chosen` gives `HOPCAAlgorithm` a budget of 100 instead, beside fits to 100 random points.
"""

import sys
import warnings
from itertools import product

import numpy as np
import openturns as ot
from peers import PEERS
from problems import fitted
from solvers import SOLVERS
from threadpoolctl import threadpool_limits
from workers import Pool

import otttn

SIZES, LARGER, BUDGET, TESTS = (50, 100, 200, 400), (1600,), 100, 4000


def error(method, size, name, seed=0):
    problem = SOLVERS[name]()
    if method == "chosen":
        ot.RandomGenerator.SetSeed(seed)
        algorithm = otttn.HOPCAAlgorithm(problem.model(), problem.distribution)
        algorithm.setMaximumCallsNumber(size)
        algorithm.run()
        return problem.error(algorithm.getResult().predict, size=TESTS)
    if method == "otttn":
        return problem.error(fitted(problem, size, seed).predict, size=TESTS)
    return problem.error(PEERS[method](problem.distribution, *problem.sample(size, seed)), size=TESTS)


def logs(pool, *choices):
    """Of the errors, with an axis for each argument of `error`."""
    return np.log(pool.starmap(error, product(*choices), 1)).reshape([len(each) for each in choices])


def show(label, values, form):
    print(f"{label:28}" + "".join(f"{value:9{form}}" for value in values), flush=True)


def against_runs(pool):
    show("runs", SIZES + LARGER, "d")
    curves = {}
    for method in ["otttn", *PEERS]:
        # Chaos takes minutes a fit on the larger samples, so it stops before them.
        sizes = SIZES if method in ("otttn", "sparse chaos") else SIZES + LARGER
        curves[method] = logs(pool, [method], sizes, SOLVERS)[0]
        show(method, np.exp(curves[method].mean(axis=1)), ".4f")
    ours, best = curves.pop("otttn"), np.full((len(SIZES + LARGER), len(SOLVERS)), np.inf)
    for rows in curves.values():
        best[: len(rows)] = np.minimum(best[: len(rows)], rows)
    best = np.minimum.accumulate(best)
    show("the best peer", np.exp(best.mean(axis=1)), ".4f")
    needs = [np.interp(-own, -peer, np.log(SIZES + LARGER), right=np.inf) for own, peer in zip(ours.T, best.T)]
    show("median runs to match otttn", np.exp(np.median(needs, axis=0)), ".0f")
    show("solvers never matched", np.isinf(needs).sum(axis=0), "d")


def chosen(pool):
    own, random, *theirs = logs(pool, ["chosen", "otttn", *PEERS], [BUDGET], SOLVERS, range(2))
    gains = np.exp([np.mean(np.min(theirs, axis=0) - own), np.mean(random - own)])
    print(f"gain over the best peer {gains[0]:.2f}, and over the default fit on random points {gains[1]:.2f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1), Pool() as pool:
        (chosen if "chosen" in sys.argv else against_runs)(pool)
