"""How often the 95% intervals hold the true indices, over 100 replicates. A first argument sets another number."""

import sys
import warnings

import numpy as np
import problems

import otttn


def product_indices(variances):
    total = np.prod(1 + variances) - 1
    return variances / total, variances / (1 + variances) * (total + 1) / total


def cases():
    ishigami, a = problems.ishigami(), np.array([0, 1, 4.5, 9])
    sobol_g = problems.Problem(problems.cube(4), lambda x: np.prod((2 * np.abs(x) + a) / (1 + a), axis=1))
    noisy = problems.Problem(ishigami.distribution, ishigami.formula, 1.0)
    return {
        "Ishigami": (ishigami, problems.ishigami_indices(), (40, 80)),
        "Ishigami, noise 1": (noisy, problems.ishigami_indices(), (80, 320)),
        "Sobol g": (sobol_g, product_indices(1 / 3 / (1 + a) ** 2), (40, 80)),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", otttn.AccuracyWarning)
    for name, (problem, truth, sizes) in cases().items():
        for size in sizes:
            bounds, estimates = [], []
            for seed in range(int(sys.argv[1]) if sys.argv[1:] else 100):
                algorithm = otttn.TreeTensorAlgorithm(*problem.sample(size, seed), problem.distribution)
                algorithm.run()
                indices = otttn.TreeTensorSobolIndices(algorithm.getResult())
                both = indices.getFirstOrderIndicesInterval(), indices.getTotalOrderIndicesInterval()
                bounds.append([[each.getLowerBound() for each in both], [each.getUpperBound() for each in both]])
                estimates.append([indices.getFirstOrderIndices(), indices.getTotalOrderIndices()])
            low, high = np.array(bounds).transpose(1, 0, 2, 3)
            coverage = np.mean((low <= truth) & (truth <= high), axis=0)
            error = np.median(np.abs(np.subtract(estimates, truth)))
            print(
                f"{name}, {size} runs: coverage {coverage.mean():.0%}, {coverage.min():.0%} for the worst index; "
                f"median width {np.median(high - low):.1e}, median error {error:.1e}",
                flush=True,
            )
