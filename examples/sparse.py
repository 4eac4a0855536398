"""
A sparse network, by the slope heuristics
=========================================

Candidates are charged for their non-zero coefficients, at a price read from the candidates themselves.
"""

import openturns as ot
from openturns.viewer import View

import otttn

ot.RandomGenerator.SetSeed(0)
distribution = ot.JointDistribution([ot.Uniform(-1, 1)] * 5)
model = ot.SymbolicFunction(list("abcde"), ["exp(a * b) + sin(2 * c) * d + e^3"])
x = distribution.getSample(1500)

algorithm = otttn.TreeTensorAlgorithm(x, model(x) + ot.Normal(0, 0.05).getSample(1500), distribution)
algorithm.setDegree(7)
algorithm.setComplexityMeasure("non-zero")
algorithm.setModelSelection("slope-heuristics")
algorithm.run()
result = algorithm.getResult()
print(f"{result.getNonZeroComplexity()} of {result.getComplexity()} coefficients are not zero")

# %%
# Left of the jump, coefficients are cheap enough to be spent on noise.
view = View(result.drawSlopeHeuristics())

# %%
# The candidates themselves.
view = View(result.drawErrorHistory())
View.ShowAll()
