"""How often the 95% intervals hold the true indices, over 100 replicates. A first argument sets another number."""

import sys
import warnings

import numpy as np
import problems
from honesty import interval_bounds
from workers import Pool

import otttn


def product_indices(variances):
    total = np.prod(1 + variances) - 1
    return variances / total, variances / (1 + variances) * (total + 1) / total


def cases():
    ishigami, a = problems.ishigami(), np.array([0, 1, 4.5, 9])
    sobol_g = problems.Problem(problems.cube(4), lambda x: np.prod((2 * np.abs(x) + a) / (1 + a), axis=1))
    noisy = problems.Problem(ishigami.distribution, ishigami.formula, 1.0)
    product = problems.Problem(problems.cube(4), lambda x: np.prod(1 + 1.5 * x / (1 + a), axis=1), 0.3)
    return {
        "Ishigami": (ishigami, problems.ishigami_indices(), (40, 80)),
        "Ishigami, noise 1": (noisy, problems.ishigami_indices(), (80, 320)),
        "product, noise 0.3": (product, product_indices(0.75 / (1 + a) ** 2), (100,)),
        "Sobol g": (sobol_g, product_indices(1 / 3 / (1 + a) ** 2), (40, 80)),
    }


def replicate(name, size, seed):
    problem = cases()[name][0]
    algorithm = otttn.TreeTensorAlgorithm(*problem.sample(size, seed), problem.distribution)
    algorithm.run()
    indices = otttn.TreeTensorSobolIndices(algorithm.getResult())
    own = [indices.getFirstOrderIndices(), indices.getTotalOrderIndices()]
    return np.array([own, *interval_bounds(algorithm.getResult())])


if __name__ == "__main__":
    warnings.simplefilter("ignore", otttn.AccuracyWarning)
    for name, (_, truth, sizes) in cases().items():
        for size in sizes:
            with Pool() as pool:
                jobs = [(name, size, seed) for seed in range(int(sys.argv[1]) if sys.argv[1:] else 100)]
                own, low, high = np.swapaxes(pool.starmap(replicate, jobs), 0, 1)
            coverage = np.mean((low <= truth) & (truth <= high), axis=0)
            # What is needed is the one width for each index that would have held it in 95% of the replicates.
            needed = np.quantile(np.abs(own - truth), 0.95, axis=0)
            needed = np.minimum(own + needed, 1) - np.maximum(own - needed, 0)
            print(
                f"{name}, {size} runs: coverage {coverage.mean():.0%}, {coverage.min():.0%} for the worst index; "
                f"median width {np.median(high - low):.1e}, {np.mean(high - low) / needed.mean():.2f} times the need",
                flush=True,
            )
