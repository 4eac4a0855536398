"""
A fine and a coarse time step
=============================

The angle of a pendulum after three seconds. A solver with long steps costs 2% of an accurate one, and the study
shares a budget of twelve accurate runs between them.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import openturns as ot

import otttn


def pendulum(steps):
    def solver(x):
        length, damping, angle = np.array(x).T
        speed = 0.0
        for _ in range(steps):
            speed = speed - 3 / steps * (9.81 / length * np.sin(angle) + damping * speed)
            angle = angle + 3 / steps * speed
        return angle[:, None]

    return ot.PythonFunction(3, 1, func_sample=solver)


ot.RandomGenerator.SetSeed(0)
warnings.simplefilter("ignore", otttn.AccuracyWarning)
distribution = ot.JointDistribution([ot.Uniform(0.7, 1.6), ot.Uniform(0.1, 0.6), ot.Uniform(0.5, 2)])
fine, coarse = pendulum(3000), pendulum(60)

algorithm = otttn.HOPCAAlgorithm(fine, distribution)
algorithm.addLowFidelityModel(coarse, 0.02)
algorithm.setMaximumCallsNumber(12)
algorithm.run()
result = algorithm.getResult()
print(result)

# %%
# The metamodel follows the fine solver, from few of its runs.
fresh = distribution.getSample(300)
truth = np.array(fine(fresh))
plt.plot(truth, np.array(coarse(fresh)) - truth, ".", color="silver", label="coarse solver")
plt.plot(truth, result.predict(fresh) - truth, ".", label="metamodel")
plt.gca().set(xlabel="angle (rad)", ylabel="distance from the fine solver (rad)")
plt.legend()
plt.show()
