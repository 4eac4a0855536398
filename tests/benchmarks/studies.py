"""Studies as they go in practice, on the held-back solvers. Name the parts to run; add `development` for the others.

failures: 100 runs of a solver that fails on 10% of the law, beside 100 where it never does.
files: 100 runs in batches of 20, each batch by a new process through a rounded CSV file, beside `run()`.
old: 80 random runs and 70 chosen ones, beside 150 random ones.
cluster: how busy 8 workers of a local Dask cluster are, on runs of 2 to 20 seconds.
"""

import multiprocessing
import sys
import tempfile
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import openturns as ot
from held_back import HELD_BACK
from scipy.special import ndtri
from solvers import SOLVERS
from threadpoolctl import threadpool_limits
from workers import Pool

import otttn

PROBLEMS = SOLVERS if "development" in sys.argv else HELD_BACK
WORKERS = 8


@cache
def problem_and_tests(name):
    problem = PROBLEMS[name]()
    return problem, *problem.sample(3000, 24_680)


def error_of(result, name, kept=slice(None)):
    _, x, y = problem_and_tests(name)
    return np.sqrt(np.mean((result.predict(x[kept])[:, 0] - y[kept]) ** 2)) / y[kept].std()


def study(model, name, budget):
    ot.RandomGenerator.SetSeed(0)
    algorithm = otttn.HOPCAAlgorithm(model, problem_and_tests(name)[0].distribution)
    algorithm.setMaximumCallsNumber(budget)
    return algorithm


def finished(algorithm):
    algorithm.run()
    return algorithm.getResult()


def failing_region(name):
    """In turn the end of one input, a corner of two, an oblique half-space, and where the output is largest."""
    (problem, x, _), number = problem_and_tests(name), list(PROBLEMS).index(name)
    rng = np.random.default_rng(number)
    inputs, normal = rng.permutation(problem.dimension), rng.standard_normal(problem.dimension)

    def scores(points):
        ranks = [np.searchsorted(np.sort(known), own) for known, own in zip(x.T, points.T)]
        return ndtri((np.transpose(ranks) + 0.5) / (len(x) + 1))

    measure = [
        lambda points: scores(points)[:, inputs[0]],
        lambda points: scores(points)[:, inputs[:2]].min(axis=1),
        lambda points: scores(points) @ normal,
        problem.formula,
    ][number % 4]
    level = np.quantile(measure(x), 0.9)
    return lambda points: measure(points) > level


def failures(name):
    (problem, x, y), fails = problem_and_tests(name), failing_region(name)

    def formula(points):
        return np.where(fails(np.asarray(points)), np.nan, problem.formula(np.asarray(points)))[:, None]

    algorithm, works = study(ot.PythonFunction(problem.dimension, 1, func_sample=formula), name, 100), ~fails(x)
    result = finished(algorithm)
    error = error_of(result, name, works)
    return {
        "share of runs failed": len(algorithm.getFailedSample()) / 100,
        "error over that with no failures": error / error_of(finished(study(problem.model(), name, 100)), name, works),
        "error over its estimate": error / result.getErrorEstimate()[0],
        "share reported, in %": float(result.getWarnings()[0].split("about ")[1].split("%")[0]),
        "deviation over the true one": result.getStandardDeviation()[0] / y.std(),
    }


def exchange(name, folder):
    """Tells the last batch, if any, and asks for the next."""
    algorithm, table = study(None, name, 100), folder / "runs.csv"
    algorithm.setJournal(folder / "journal.db")
    if table.exists():
        runs = np.loadtxt(table, delimiter=",")
        algorithm.tell(runs[:, :-1], runs[:, -1])
    np.savetxt(folder / "points.csv", algorithm.ask(20), "%.5g", ",")


def files(name):
    problem = problem_and_tests(name)[0]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for batch in range(6):
            process = multiprocessing.Process(target=exchange, args=(name, folder))
            process.start()
            process.join()
            if batch < 5:
                x = np.loadtxt(folder / "points.csv", delimiter=",")[::-1]
                np.savetxt(folder / "runs.csv", np.column_stack([x, problem.formula(x)]), "%.6g", ",")
        algorithm = study(None, name, 100)
        algorithm.setJournal(folder / "journal.db")
        result = algorithm.getResult()
    own = error_of(finished(study(problem.model(), name, 100)), name)
    return {"runs": len(result.getInputSample()), "error over that of run()": error_of(result, name) / own}


def old(name):
    problem = problem_and_tests(name)[0]
    (x, y), algorithm = problem.sample(150, 1), study(problem.model(), name, 150)
    algorithm.tell(x[:80], y[:80])
    result = finished(algorithm)
    error, random = (
        error_of(result, name),
        error_of(finished(otttn.TreeTensorAlgorithm(x, y, problem.distribution)), name),
    )
    return {
        "error over that of random runs": error / random,
        "error over its estimate": error / result.getErrorEstimate()[0],
    }


def cluster():
    """From the start of the first run to the return of `run()`, so the last runs and the last fit count."""
    from distributed import Client, LocalCluster

    def slow(x):
        import math
        import time

        seconds = 2 * 10 ** (x[0] * 1e4 % 1)
        with open(log, "a") as stream:
            print(time.time(), seconds, file=stream)
        time.sleep(seconds)
        return [math.exp(x[0] * x[1]) / (2 + math.sin(3 * x[2] + x[3] * x[4]))]

    addresses = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        tempfile.TemporaryDirectory() as scratch,
        LocalCluster(n_workers=WORKERS, threads_per_worker=1, **addresses) as own,
        Client(own) as client,
    ):
        log = f"{scratch}/log"
        algorithm = otttn.HOPCAAlgorithm(ot.PythonFunction(5, 1, slow), ot.JointDistribution([ot.Uniform()] * 5))
        algorithm.setMaximumCallsNumber(150)
        algorithm.setExecutor(client.get_executor())
        algorithm.setJournal(f"{scratch}/journal.db")
        algorithm.run()
        starts, seconds = np.loadtxt(log).T
        busy = seconds.sum() / WORKERS / (time.time() - starts.min())
    fits = len(algorithm.getResult().getErrorHistory())
    print(f"cluster: {len(seconds)} runs and {fits} fits; the workers were {busy:.0%} busy")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in [each for each in (failures, files, old) if each.__name__ in sys.argv]:
        with threadpool_limits(1), Pool() as pool:
            rows = pool.map(part, PROBLEMS, 1)
        for label in rows[0]:
            values = np.array([row[label] for row in rows])
            mean = values.mean() if "share" in label else np.exp(np.log(values).mean())
            print(f"{part.__name__}, {label}: mean {mean:.3g}; {' '.join(f'{each:.2g}' for each in values)}")
    if "cluster" in sys.argv:
        cluster()
