"""Failure probabilities of systems. Name the parts to run, and add `FIRST STOP` for other seeds than 0 to 9.

closed: the systems of tests/test_events.py. random: unions and intersections of 2 to 6 modes in units up to
a million apart, ten a seed. folded: those unions as the minimum in one output. published: otbenchmark's problems
on the first seed, with a budget of 150, and RP63 with 500. For that, `pip install --no-deps otbenchmark==0.2.1`.
"""

import sys
import time
import warnings
from functools import cache

import numpy as np
import openturns as ot
import test_events
from scipy.special import logsumexp, ndtri
from threadpoolctl import threadpool_limits
from workers import Pool

import otttn

DRAWS = 2_000_000


def random_mode(rng, dimension):
    """A margin of standard normal variables, with a point near where it first fails."""
    normal = rng.standard_normal(dimension) * (rng.permutation(dimension) < rng.integers(1, dimension + 1))
    normal, other = normal / np.linalg.norm(normal), rng.standard_normal(dimension) / dimension**0.5
    index, bend, rate = -ndtri(10 ** rng.uniform(-4.5, -2.5)), rng.uniform(-0.05, 0.2), rng.uniform(0.1, 0.4)
    margins = [
        lambda u: index - u @ normal,
        lambda u: index - u @ normal + bend * (u @ other) ** 2,
        lambda u: np.exp(rate * index) - np.exp(rate * (u @ normal)) * (1 + 0.1 * np.tanh(u @ other)),
        lambda u: index - u @ normal + 0.3 * np.sin(1.5 * u @ other),
    ]
    margin, scale = margins[rng.integers(len(margins))], 10 ** rng.uniform(-3, 3)
    return (lambda u: scale * margin(u)), index * normal


def random_system(seed, is_folded):
    """The event, and its probability by importance sampling around the modes."""
    rng = np.random.default_rng(seed)
    dimension, count = int(rng.integers(2, 9)), int(rng.integers(2, 7))
    margins, centres = zip(*(random_mode(rng, dimension) for _ in range(count)))
    # In some, the first mode fails only together with a likely condition.
    is_guarded, guard = not is_folded and count > 2 and rng.random() < 0.4, rng.standard_normal(dimension)
    margins = [*margins[:-1], lambda u: 1e4 * (u @ guard)] if is_guarded else margins

    def values(u):
        table = np.column_stack([margin(np.asarray(u)) for margin in margins])
        return table.min(axis=1, keepdims=True) if is_folded else table

    centres = np.vstack([centres, np.zeros(dimension)])
    u = centres[rng.integers(len(centres), size=DRAWS)] + rng.standard_normal((DRAWS, dimension))
    weights = len(centres) * np.exp(-logsumexp(u @ centres.T - np.sum(centres**2, axis=1) / 2, axis=1))
    fails = values(u) < 0
    model = ot.PythonFunction(dimension, fails.shape[1], func_sample=values)
    vector = ot.CompositeRandomVector(model, ot.RandomVector(ot.Normal(dimension)))
    parts = [test_events.under(vector, k, 0.0) for k in range(fails.shape[1])]
    if is_guarded:
        parts = [ot.IntersectionEvent([parts[0], parts[-1]]), *parts[1:-1]]
        fails = np.column_stack([fails[:, 0] & fails[:, -1], fails[:, 1:-1]])
    return f"{count} modes in {dimension} inputs", ot.UnionEvent(parts), np.mean(weights * fails.any(axis=1)), None


@cache
def published():
    """Without the two whose formulas OpenTURNS no longer parses."""
    ot.ComposedDistribution = ot.JointDistribution
    import otbenchmark

    return [each for each in otbenchmark.ReliabilityBenchmarkProblemList() if each.getName() not in ("RP77", "RP110")]


def case(part, number):
    if part == "closed":
        system = test_events.SYSTEMS[number % len(test_events.SYSTEMS)]
        return system.__name__, *system(), None
    if part == "published":
        problem = published()[number % len(published())]
        return (
            problem.getName(),
            problem.getEvent(),
            problem.getProbability(),
            500 if "63" in problem.getName() else 150,
        )
    return random_system(number, part == "folded")


def measure(part, number):
    name, event, truth, budget = case(part, number)
    ot.RandomGenerator.SetSeed(number)
    algorithm, start = otttn.TreeTensorReliabilityAlgorithm(event), time.process_time()
    algorithm.setMaximumCallsNumber(budget)
    algorithm.run()
    result = algorithm.getResult()
    ratio, bounds = result.getProbabilityEstimate() / truth, np.array(result.getHistory())[-1, 2:] / truth
    runs, warned = result.getCallsNumber(), bool(result.getWarnings())
    figures = f"{ratio:6.3f} of {truth:.1e} [{bounds[0]:.2f}, {bounds[1]:.2f}] {runs:4} runs"
    print(f"{number:4} {name:26}{figures} {time.process_time() - start:4.0f} s{' warned' * warned}", flush=True)
    return ratio, bounds[0] <= 1 <= bounds[1], runs, warned


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    ot.Log.Show(ot.Log.NONE)
    seeds = [int(each) for each in sys.argv[1:] if each.isdigit()]
    for part in [each for each in sys.argv[1:] if not each.isdigit()]:
        size = len(published()) if part == "published" else len(test_events.SYSTEMS) if part == "closed" else 10
        first, stop = seeds or (0, 1 if part == "published" else 10)
        with threadpool_limits(1), Pool() as pool:
            rows = pool.starmap(measure, [(part, number) for number in range(first * size, stop * size)], 1)
        ratios, held, runs, warned = np.array(rows).T
        misses, silent = np.abs(ratios - 1), np.sum(((ratios > 3) | (ratios < 1 / 3)) & (warned == 0))
        print(f"{part}: {np.sum(misses < 0.1)} of {len(rows)} within 10%, {np.sum(misses < 0.15)} within 15%")
        print(f"{held.mean():.0%} of intervals hold; {silent} miss by 3x unwarned; median runs {np.median(runs):.0f}")
