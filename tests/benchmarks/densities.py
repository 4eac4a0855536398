"""Densities from 5,000 points beside `ot.KernelSmoothing`. The variables are shuffled; a first argument is the seed."""

import sys
import time

import numpy as np
import openturns as ot

import otttn


def chain(dimension, correlation):
    return ot.CorrelationMatrix(correlation ** np.abs(np.subtract.outer(*[np.arange(dimension)] * 2)))


def block(dimension, correlation):
    return ot.CorrelationMatrix(correlation + (1 - correlation) * np.eye(dimension))


def normal(matrix):
    return ot.Normal([0] * matrix.getDimension(), matrix)


def cases():
    """Each is a list of independent blocks."""
    uniform, skewed = ot.Uniform(0, 1), [ot.Gumbel(1, 0), ot.LogNormal(0, 0.4), ot.Beta(2, 4, 0, 1)]
    modes = ot.Mixture([ot.Normal([-1.5, -1], [0.7, 1]), ot.Normal([1.5, 1], [1, 0.6], block(2, -0.5))])
    return {
        "normal pairs, 6": [normal(block(2, r)) for r in (0.8, -0.6, 0.7)],
        "normal blocks, 10": [normal(block(3, 0.7)), normal(block(4, 0.5)), normal(chain(3, 0.8))],
        "normal chain, 6": [normal(chain(6, 0.5))],
        "normal chain, 8": [normal(chain(8, 0.7))],
        "skewed chain, 9": [ot.JointDistribution(skewed * 3, ot.NormalCopula(chain(9, 0.6)))],
        "bounded pairs, 8": [ot.JointDistribution([uniform] * 2, ot.FrankCopula(t)) for t in (3, -5, 8, 2)],
        "bounded chain, 6": [ot.JointDistribution([uniform] * 6, ot.NormalCopula(chain(6, 0.4)))],
        "mixed blocks, 7": [modes, ot.Dirichlet([3, 2, 4, 3]), ot.JointDistribution(skewed[:2], ot.ClaytonCopula(1.5))],
        "tight pair, 2": [normal(block(2, 0.99))],
        "tight chain, 6": [normal(chain(6, 0.9))],
        "tight Clayton, 2": [ot.JointDistribution(skewed[:2], ot.ClaytonCopula(15))],
        "tight Student, 5": [ot.JointDistribution([ot.Normal()] * 5, ot.StudentCopula(4, chain(5, 0.9)))],
    }


if __name__ == "__main__":
    seed = int(sys.argv[1]) if sys.argv[1:] else 0
    for name, blocks in cases().items():
        ot.RandomGenerator.SetSeed(seed)
        truth = ot.BlockIndependentDistribution(blocks)
        order = np.random.default_rng(seed).permutation(truth.getDimension())
        sample, points = np.array(truth.getSample(5000))[:, order], truth.getSample(10_000)
        start = time.process_time()
        ours = otttn.TreeTensorDensityFactory().build(sample)
        seconds, errors = time.process_time() - start, []
        for estimate in (ours, ot.KernelSmoothing().build(ot.Sample(sample.copy()))):
            # Drawn half from each law, so that neither's peaks are missed.
            x = np.vstack([np.array(points), np.array(estimate.getSample(10_000))[:, np.argsort(order)]])
            p, q = np.ravel(truth.computePDF(x)), np.ravel(estimate.computePDF(ot.Sample(x[:, order].copy())))
            errors.append(np.sqrt(np.mean((p - q) ** 2 / (p + q)) / np.mean(p**2 / (p + q))))
        stops = np.cumsum([each.getDimension() for each in blocks])
        groups = [tuple(sorted(group)) for group in np.split(np.argsort(order), stops[:-1])]
        found = sum(group in ours.getTree().getSubsets() for group in groups)
        ranks = np.subtract(ours.getSpearmanCorrelation(), ot.Sample(sample.copy()).computeSpearmanCorrelation())
        print(
            f"{name:18} relative L2 error {errors[0]:.3f}, kernel smoothing {errors[1]:.3f}, ratio "
            f"{errors[0] / errors[1]:.2f}; Spearman off by {np.abs(ranks).max():.3f}; "
            f"{found} of {len(groups)} blocks; {seconds:.0f} s",
            flush=True,
        )
