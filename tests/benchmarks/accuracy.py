"""The default fit beside sparse chaos and kriging on the same samples.

`accuracy.py solvers`, `more-solvers`, `held-back`, `heavy` and `published` fit 100 and 400 points, and
`accuracy.py tables FOLDER` the tables in a folder at 70 and 200. `accuracy.py FIRST STOP` draws those seeds
from the random families; with `large` after them, at 1,000 and 3,000 points. A last argument `alone` leaves
the peers out. Judge a change on problems that it was not developed on.
"""

import sys
import time
import warnings
from functools import cache

import families
import numpy as np
import peers
from heavy import heavy
from held_back import HELD_BACK
from more_solvers import MORE_SOLVERS
from published import published
from solvers import SOLVERS
from tables import Table, tables
from threadpoolctl import threadpool_limits
from workers import Pool

import otttn

# No user can tell errors apart below the floor, and no single case may decide the mean.
FLOOR, CAP = 1e-8, 100


@cache
def cases(kind, *more):
    if kind.isdigit():
        sizes = families.LARGE if "large" in more else families.SMALL
        return [(*families.draw(seed, sizes), seed) for seed in range(int(kind), int(more[0]))]
    if kind == "tables":
        return [(name, problem, size, 0) for name, problem in tables(more[0]).items() for size in (70, 200)]
    solvers = {"solvers": SOLVERS, "more-solvers": MORE_SOLVERS, "held-back": HELD_BACK}.get(kind, {})
    problems = {name: build() for name, build in solvers.items()} or {"published": published, "heavy": heavy}[kind]()
    return [(name, problem, size, 0) for name, problem in problems.items() for size in (100, 400)]


def measure(arguments, number):
    name, problem, size, seed = cases(*arguments)[number]
    fresh = problem.tests()[0] if isinstance(problem, Table) else problem.sample(10_000, 24_680)[0]
    truth = problem.tests()[1] if isinstance(problem, Table) else problem.formula(fresh)
    x, y = problem.sample(size, seed)

    def error_of(predict):
        return max(np.sqrt(np.mean((np.ravel(predict(fresh)) - truth) ** 2)) / truth.std(), FLOOR)

    algorithm, start = otttn.TreeTensorAlgorithm(x, y, problem.distribution), time.process_time()
    algorithm.run()
    seconds, result = time.process_time() - start, algorithm.getResult()
    error, rivals = error_of(result.predict), () if "alone" in arguments else peers.PEERS.values()
    gain = min(min((error_of(peer(problem.distribution, x, y)) for peer in rivals), default=np.nan) / error, CAP)
    # The estimate and the bands are for new runs, their noise included.
    noise = problem.noise / truth.std()
    optimism = np.hypot(error, noise) / np.hypot(1, noise) / max(result.getErrorEstimate()[0], FLOOR)
    runs = truth + problem.noise * np.random.default_rng(seed).standard_normal(len(truth))
    band = np.mean(np.abs(result.predict(fresh)[:, 0] - runs) < 1.96 * result.predictStandardDeviation(fresh)[:, 0])
    figures = f"error {error:.1e}  gain {gain:5.1f}  over estimate {optimism:5.2f}  band {band:4.0%}  {seconds:4.1f} s"
    print(f"{name:42}{size:5}  {figures}", flush=True)
    return gain, optimism, band, seconds


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    jobs = [(sys.argv[1:], number) for number in range(len(cases(*sys.argv[1:])))]
    with threadpool_limits(1), Pool() as pool:
        gains, optimisms, bands, seconds = np.array(pool.starmap(measure, jobs, 1)).T
    print(f"gain: geometric mean {np.exp(np.log(gains).mean()):.2f}, worst {gains.min():.2f}")
    print(f"estimates within 3x: {np.mean(np.abs(np.log(optimisms)) < np.log(3)):.0%}")
    print(f"worst error over estimate: {optimisms.max():.1f}; {seconds.mean():.1f} s a fit")
    print(f"95% bands hold {bands.mean():.1%} on average, and {bands.min():.1%} at worst")
