"""Large problems, each in its own process: time, peak memory and error. Name some to run only those."""

import multiprocessing
import resource
import sys
import time

import numpy as np
import openturns as ot
from field_solvers import diffusion
from problems import Problem, cube, henon_heiles
from solvers import field_modes

import otttn


def smooth(noise=0.0):
    def formula(x):
        return np.exp(x[:, :4].sum(axis=1) / 3) / (2 + x[:, 4] * x[:, 5]) + np.sin(x[:, 6:] @ [1, 0.7, 0.5, 0.3])

    return Problem(cube(10), formula, noise)


def rod():
    s = (np.arange(100) + 0.5) / 100
    modes = field_modes(s[:, None], 0.1, 50)

    def solver(x):
        compliance = np.exp(-0.5 * x @ modes)
        return (compliance * ((compliance @ s / compliance.sum(axis=1))[:, None] - s))[:, :37].sum(axis=1) / 100

    return Problem(ot.Normal(50), solver)


CASES = {
    "200 x 50, gradients": (rod(), 200, None),
    "300 x 50, one node": (Problem(ot.Normal(50), lambda x: diffusion().formula(x)[:, 37]), 300, None),
    "300 x 50, 101 nodes": (diffusion(), 300, None),
    "300 x 50, 10,000 nodes": (diffusion(nodes=10_000), 300, None),
    "10,000 x 10": (smooth(), 10_000, None),
    "100,000 x 10": (smooth(), 100_000, None),
    "100,000 x 10, noisy": (smooth(0.05), 100_000, None),
    "5,000 x 100": (henon_heiles(100), 5000, None),
    "100,000 x 10, rank 4": (smooth(0.05), 100_000, 4),
    "1,000,000 x 10, rank 4": (smooth(0.05), 1_000_000, 4),
}


def measure(name):
    problem, size, rank = CASES[name]
    algorithm = otttn.TreeTensorAlgorithm(*problem.sample(size), problem.distribution)
    if "gradients" in name:
        algorithm.setGradients(problem.gradients(np.array(algorithm.getInputSample())))
    if rank:
        algorithm.setRanks(rank)
    start = time.perf_counter()
    algorithm.run()
    seconds, result = time.perf_counter() - start, algorithm.getResult()
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    x = problem.sample(2000, 1)[0]
    y = problem.formula(x).reshape(len(x), -1)
    error = np.sqrt(np.mean((result.predict(x) - y) ** 2) / y.var(axis=0).mean())
    print(f"{name:24}{seconds:6.1f} s {memory:5.2f} GB  error {error:.1e}", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or CASES:
        process = multiprocessing.Process(target=measure, args=(name,))
        process.start()
        process.join()
