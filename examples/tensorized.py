"""
A jump and a cusp, on digits
============================

Polynomials ring around a singularity. A tensorized basis resolves it.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
import openturns as ot

import otttn

ot.RandomGenerator.SetSeed(0)
distribution = ot.Uniform(0, 1)
model = ot.SymbolicFunction("t", "sqrt(abs(t - 0.3)) + 0.3 * (t > 0.7)")
grid = np.linspace(0, 1, 20_001)[:, None]
truth = np.array(model(grid))


def fitted(size, noise, basis):
    x = distribution.getSample(size)
    algorithm = otttn.TreeTensorAlgorithm(x, model(x) + ot.Normal().getSample(size) * noise, distribution)
    algorithm.setBases(basis)
    algorithm.run()
    return algorithm.getResult().predict(grid)


plt.figure(layout="constrained")
plt.plot(grid, fitted(300, 0.0, otttn.PolynomialBasis(30)), "C1", label="degree 30")
plt.plot(grid, fitted(300, 0.0, otttn.TensorizedBasis()), "C0", label="tensorized")
plt.legend()

# %%
# With noise, no method can beat ``n ** (-s / (2 s + 1))`` over all functions of smoothness ``s``. A
# jump has ``s = 1/2`` for a fixed basis, hence ``n ** (-1/4)``. A basis that adapts sees a
# piecewise smooth function, whose minimax rate nears ``n ** (-1/2)``.
warnings.simplefilter("ignore", otttn.AccuracyWarning)
sizes = np.array([80, 400])
errors = [np.sqrt(np.mean((fitted(size, 0.05, otttn.TensorizedBasis()) - truth) ** 2)) for size in sizes.tolist()]
plt.figure(layout="constrained")
plt.loglog(sizes, errors, "o-", label="tensorized")
plt.loglog(sizes, errors[0] * (sizes / 80) ** -0.25, ":", color="grey", label="minimax rate of a fixed basis, -1/4")
plt.loglog(sizes, errors[0] * (sizes / 80) ** -0.5, "--", color="grey", label="minimax rate, -1/2")
plt.gca().set(xlabel="noisy runs", ylabel="RMS error")
plt.legend()

# %%
# Chosen points close in on both singularities.
algorithm = otttn.HOPCAAlgorithm(model, distribution)
algorithm.setBases(otttn.TensorizedBasis())
algorithm.setTolerance(1e-5)
algorithm.run()
result = algorithm.getResult()
print(result.getInputSample().getSize(), "runs and", result.getResolutions()[0], "digits")
print(f"RMS error {np.sqrt(np.mean((result.predict(grid) - truth) ** 2)):.1e}")
plt.show()
