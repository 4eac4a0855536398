"""
Gradients from an adjoint
=========================

The second frequency of a four-storey frame, from ten runs. Its mode shape gives all eight derivatives for free.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import openturns as ot

import otttn

DRIFT = np.eye(4) - np.eye(4, k=-1)


def frame(point):
    """The frequency, and its derivatives in the stiffnesses and the masses by Rayleigh's quotient."""
    stiffnesses, masses = np.split(np.array(point), 2)
    scaled = DRIFT / np.sqrt(masses)
    squares, modes = np.linalg.eigh(scaled.T * stiffnesses @ scaled)
    frequency, shape = np.sqrt(squares[1]), modes[:, 1] / np.sqrt(masses)
    return frequency, np.append((DRIFT @ shape) ** 2, -squares[1] * shape**2) / (2 * frequency)


ot.RandomGenerator.SetSeed(0)
distribution = ot.JointDistribution([ot.LogNormal(9, 0.2)] * 4 + [ot.LogNormal(3, 0.1)] * 4)
x, fresh = distribution.getSample(10), distribution.getSample(300)
frequencies, gradients = zip(*map(frame, x))
truth = np.array([frame(point)[0] for point in fresh])

# %%
# The same runs, without and with their gradients.
warnings.simplefilter("ignore", otttn.AccuracyWarning)
algorithm = otttn.TreeTensorAlgorithm(x, frequencies, distribution)
for label, known in [("values", None), ("values and gradients", gradients)]:
    algorithm.setGradients(known)
    algorithm.run()
    result = algorithm.getResult()
    predicted = result.predict(fresh)[:, 0]
    error = np.sqrt(np.mean((predicted - truth) ** 2)) / truth.std()
    print(f"{label}: error {error:.2g}, estimated {result.getErrorEstimate()[0]:.2g}")
    plt.plot(truth, predicted, ".", label=label)
plt.gca().set(xlabel="frequency (rad/s)", ylabel="predicted")
plt.legend()
plt.show()
