"""Published runs of real simulators, from a folder of NumPy archives that each hold a table `x` and a column `y`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import openturns as ot

import otttn

LEARNED = 220


@dataclass(frozen=True)
class Table:
    """The first rows are there to learn from, and the others to test on."""

    x: np.ndarray
    y: np.ndarray
    distribution: ot.Distribution
    noise = 0.0

    def sample(self, size, seed):
        rows = np.random.default_rng(seed).permutation(LEARNED)[:size]
        return self.x[rows], self.y[rows]

    def tests(self):
        return self.x[LEARNED:], self.y[LEARNED:]


def table(path):
    """Each input gets the simplest law that its column follows."""
    with np.load(path) as archive:
        order = np.random.default_rng(0).permutation(len(archive["y"]))
        x, y = archive["x"][order], archive["y"][order]
    empirical, marginals = otttn.TreeTensorAlgorithm(x, y).getDistribution(), []
    for index, column in enumerate(map(ot.Sample, x.T.copy()[..., None])):
        laws = [factory.build(column) for factory in (ot.UniformFactory(), ot.NormalFactory())]
        passed = [law for law in laws if ot.FittingTest.ComputeKolmogorovStatistics(column, law) < 2 / len(x) ** 0.5]
        marginals.append([*passed, empirical.getMarginal(index)][0])
    return Table(x, y, ot.JointDistribution(marginals))


def tables(folder):
    return {path.stem: table(path) for path in sorted(Path(folder).glob("*.npz"))}
