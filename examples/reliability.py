"""
A failure probability in few runs
=================================

A system that can fail in four ways. The runs gather along its limit state.
"""

import openturns as ot
from openturns.viewer import View

import otttn

ot.RandomGenerator.SetSeed(0)
branches = "min(3 + 0.1 * (a - b)^2 - abs(a + b) / sqrt(2), 6 / sqrt(2) - abs(a - b))"
margin = ot.SymbolicFunction(["a", "b"], [branches])
event = ot.ThresholdEvent(ot.CompositeRandomVector(margin, ot.RandomVector(ot.Normal(2))), ot.Less(), 0.0)

algorithm = otttn.TreeTensorReliabilityAlgorithm(event)
algorithm.setMaximumCallsNumber(120)
algorithm.run()
result = algorithm.getResult()
print(result)

# %%
# The metamodel's limit state, and the runs.
metamodel = result.getMetaModelResult()
graph = metamodel.getMetaModel().draw([-5, -5], [5, 5], [120, 120])
contour = graph.getDrawable(0)
contour.setLevels([0.0])
contour.setLegend("")
graph.setDrawables([contour, ot.Cloud(metamodel.getInputSample())])
graph.setTitle("Limit state and runs")
view = View(graph)

# %%
# Ten million draws of the formula give 4.45e-3.
view = View(result.draw())
View.ShowAll()
