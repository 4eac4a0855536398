"""
A distribution from observations
================================

Six variables that fall into three independent pairs, which the estimate is not told.
"""

import matplotlib.pyplot as plt
import numpy as np
import openturns as ot
from openturns.viewer import View

import otttn

ot.RandomGenerator.SetSeed(0)
pairs = [
    ot.Mixture([ot.Normal([-1.5, -1], [0.7, 0.7]), ot.Normal([1.5, 1], [1, 0.5])]),
    ot.JointDistribution([ot.Gumbel(1, 0), ot.LogNormal(0, 0.4)], ot.ClaytonCopula(2)),
    ot.JointDistribution([ot.Uniform(0, 1)] * 2, ot.FrankCopula(-5)),
]
observations = ot.BlockIndependentDistribution(pairs).getSample(4000)[:, [0, 2, 4, 1, 3, 5]]
observations.setDescription(["a1", "b1", "c1", "a2", "b2", "c2"])

distribution = otttn.TreeTensorDensityFactory().build(observations)
print(distribution)

# %%
# The observations above, and draws from the estimate below.
figure, axes = plt.subplots(2, 3, figsize=(9, 5.5), sharex="col", sharey="col", layout="constrained")
for row, sample, colour in zip(axes, (observations, distribution.getSample(4000)), ("grey", "C0")):
    for first, axis in enumerate(row):
        axis.plot(*np.array(sample)[:, [first, first + 3]].T, ".", color=colour, markersize=1)
        axis.set(xlabel=sample.getDescription()[first], ylabel=sample.getDescription()[first + 3])

# %%
# Each pair hangs from an edge of rank one.
view = View(distribution.drawTree())
View.ShowAll()
