"""Curves and fields from 120 runs, beside principal components with a Matern process or sparse chaos on each.

With `held-back`, the solvers are those that nothing was tuned on. A number is the seed.
"""

import time
import warnings

import numpy as np
import peers
from field_solvers import FIELDS, HELD_BACK_FIELDS
from honesty import pick_and_freeze
from supplements import IS_HELD_BACK, SEED, fitted, summarise
from threadpoolctl import threadpool_limits
from workers import Pool

import otttn

RUNS = 120


def aggregated_error(predictions, truth):
    return np.sqrt(np.mean((predictions - truth) ** 2) / truth.var(axis=0).mean())


def peer_figures(problem, x, y, points, truth):
    start, figures = time.process_time(), {}
    for name in ("Matern", "sparse chaos"):
        predict = peers.on_components(peers.PEERS[name], problem.distribution, x, y)
        figures[name] = aggregated_error(predict(points), truth)
        figures.setdefault("Matern's seconds", time.process_time() - start)
    return figures


def intervals_held(problem, result, varies):
    """The true total indices are the metamodel's, corrected by sampling it and the solver at the same points."""
    (x, y), indices = pick_and_freeze(problem, 2048), otttn.TreeTensorSobolIndices(result)
    tables = [each[..., varies] for each in (y, np.array([result.predict(each) for each in x]))]
    parts = np.array([np.mean((each[2:] - each[0]) ** 2, axis=1) / 2 for each in tables])
    wholes = np.array([each[:2].var(axis=(0, 1)) for each in tables])[:, None]
    each = np.array(indices.getAllTotalOrderIndices())[varies] + np.subtract(*(parts / wholes)).T
    together = indices.getAggregatedTotalOrderIndices() + np.subtract(*(parts.sum(axis=2) / wholes.sum(axis=2)))
    (low, high), interval = (
        np.array(indices.getAllTotalOrderIndicesBounds())[:, varies],
        indices.getAggregatedTotalOrderIndicesInterval(),
    )
    each, together = np.clip(each, 0, 1), np.clip(together, 0, 1)
    return {
        "intervals hold": np.mean((low <= each) & (each <= high)),
        "aggregated ones hold": np.mean(
            (together >= interval.getLowerBound()) & (together <= interval.getUpperBound())
        ),
    }


def own_figures(problem, x, y, points, truth):
    result, seconds = fitted(problem, x, y)
    predictions, varies = result.predict(points), truth.std(axis=0) > 1e-9 * truth.std(axis=0).max()
    error, misses = aggregated_error(predictions, truth), np.abs(predictions - truth)[:, varies]
    errors = np.sqrt(np.mean(misses**2, axis=0)) / truth.std(axis=0)[varies]
    ratios = np.maximum(errors, 1e-8) / np.maximum(np.array(result.getErrorEstimate())[varies], 1e-8)
    return {
        "error": error,
        "over estimate": error / result.getAggregatedErrorEstimate(),
        "estimates hold to 3x": np.mean(np.abs(np.log(ratios)) < np.log(3)),
        "bands hold": np.mean(misses < 1.96 * result.predictStandardDeviation(points)[:, varies]),
        **intervals_held(problem, result, varies),
        "seconds": seconds,
    }


def measure(name):
    problem = (FIELDS | HELD_BACK_FIELDS)[name]()
    case = problem, *problem.sample(RUNS, SEED), *problem.sample(2000, 24_680)
    ours, theirs = own_figures(*case), peer_figures(*case)
    return name, {"gain": min(theirs["Matern"], theirs["sparse chaos"]) / ours["error"]} | ours | theirs


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1), Pool() as pool:
        summarise(pool.imap(measure, HELD_BACK_FIELDS if IS_HELD_BACK else FIELDS))
