"""Whether more data ever makes the fit worse: `growth.py FIRST STOP` fits those seeds at 40, 120 and 360 points."""

import sys
import warnings

import families
import numpy as np

import otttn


def error(problem, size, seed):
    x, y = problem.sample(360, seed)
    algorithm = otttn.TreeTensorAlgorithm(x[:size], y[:size], problem.distribution)
    algorithm.run()
    return max(problem.error(algorithm.getResult().predict), 1e-8)


if __name__ == "__main__":
    warnings.simplefilter("ignore", otttn.AccuracyWarning)
    seeds = range(int(sys.argv[1]), int(sys.argv[2]))
    errors = np.array([[error(families.draw(seed)[1], size, seed) for size in (40, 120, 360)] for seed in seeds])
    ratios = errors[:, 1:] / errors[:, :-1]
    print(f"{np.sum(ratios > 1.01)} of {ratios.size} steps raise the error, by {ratios.max():.2f} at worst")
    print(f"the largest error is {errors.max():.2f}")
