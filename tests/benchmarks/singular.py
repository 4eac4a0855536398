"""Cusps and jumps from 2,000 random points: `TensorizedBasis()` beside the best polynomial degree, with hindsight.

A first argument seeds the places and exponents of the singularities.
"""

import sys
import time
import warnings

import numpy as np
from problems import Problem, cube

import otttn

DEGREES = {1: (8, 16, 32, 64, 100), 2: (8, 16, 32, 64), 3: (8, 16, 32, 64)}


def cases(seed):
    rng = np.random.default_rng(seed)
    (a, b, c), power = rng.uniform(0.2, 0.8, 3), rng.uniform(0.3, 0.7)
    formulas = {
        "cusp": (1, lambda x: np.abs(x - a) ** power),
        "root at the end": (1, lambda x: x**power),
        "jump": (1, lambda x: np.sin(4 * x) + (x > b)),
        "cusp and jump": (1, lambda x: np.sqrt(np.abs(x - a)) - 0.3 * (x > c)),
        "cusp times a curve": (2, lambda x, y: np.sqrt(np.abs(x - c)) * np.exp(y)),
        "jump times a curve": (2, lambda x, y: (x > a) * np.cos(2 * y) + x * y),
        "cusp on a diagonal": (2, lambda x, y: np.abs(x - y + a - 0.5) ** power),
        "two cusps": (3, lambda x, y, z: np.abs(x - a) ** power + z * np.sqrt(np.abs(y - b))),
        "jump and kink": (3, lambda x, y, z: (z > c) * (1 + x) + np.abs(y - a) * x),
    }
    return {name: Problem(cube(d, 0, 1), lambda x, f=f: f(*x.T)) for name, (d, f) in formulas.items()}


def fitted(problem, seed, size=2000, **settings):
    algorithm = otttn.TreeTensorAlgorithm(*problem.sample(size, seed), problem.distribution)
    for name, value in settings.items():
        getattr(algorithm, f"set{name}")(value)
    algorithm.run()
    return problem.error(algorithm.getResult().predict, size=200_000), algorithm.getResult()


if __name__ == "__main__":
    warnings.simplefilter("ignore", otttn.AccuracyWarning)
    seed, gains = int(sys.argv[1]) if sys.argv[1:] else 0, []
    for name, problem in cases(seed).items():
        start = time.process_time()
        error, result = fitted(problem, seed, Bases=otttn.TensorizedBasis())
        seconds = time.process_time() - start
        best = min(fitted(problem, seed, Degree=degree)[0] for degree in DEGREES[problem.dimension])
        gains.append(min(best / error, 100))
        print(
            f"{name:20} error {error:.1e}, estimated {result.getErrorEstimate()[0]:.1e}, gain {gains[-1]:5.1f}, "
            f"digits {result.getResolutions()}, storage {result.getComplexity()}, {seconds:.0f} s",
            flush=True,
        )
    print(f"gain, capped at 100: geometric mean {np.exp(np.log(gains).mean()):.1f}")
