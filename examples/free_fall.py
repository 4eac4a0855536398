"""
An output that is a time series
===============================

OpenTURNS' viscous free fall gives an altitude at each of many times. The fit goes through the
few principal components of those curves.
"""

import matplotlib.pyplot as plt
import numpy as np
import openturns as ot
from openturns.usecases import viscous_free_fall

import otttn

ot.RandomGenerator.SetSeed(0)
fall = viscous_free_fall.ViscousFreeFall()
times = np.ravel(fall.mesh.getVertices())


def altitudes(points):
    return np.array([np.ravel(fall.model(point)) for point in points])


x = fall.distribution.getSample(100)
algorithm = otttn.TreeTensorAlgorithm(x, altitudes(x), fall.distribution)
algorithm.run()
result = algorithm.getResult()

# %%
# New trajectories, and their predictions.
points = fall.distribution.getSample(6)
plt.figure()
model_lines = plt.plot(times, altitudes(points).T, color="silver", linewidth=4)
fit_lines = plt.plot(times, result.predict(points).T, color="C0", linewidth=1)
plt.legend([model_lines[0], fit_lines[0]], ["model", "metamodel"])
plt.gca().set(xlabel="time (s)", ylabel="altitude (m)")

# %%
# The starting height decides at first; later the starting speed and the drag do.
indices = otttn.TreeTensorSobolIndices(result)
print("Aggregated total indices:", indices.getAggregatedTotalOrderIndices())
plt.figure()
plt.plot(times, [indices.getTotalOrderIndices(step) for step in range(len(times))])
plt.legend(list(fall.distribution.getDescription()))
plt.gca().set(xlabel="time (s)", ylabel="total Sobol index")
plt.show()
