"""
An output that is a time series
===============================

OpenTURNS' viscous free fall gives an altitude at each of many times. One fit gives its indices over
time, and answers a question about other inputs without a further run.
"""

import openturns as ot
from openturns.usecases import viscous_free_fall
from openturns.viewer import View

import otttn

ot.RandomGenerator.SetSeed(0)
fall = viscous_free_fall.ViscousFreeFall()

x = fall.distribution.getSample(40)
algorithm = otttn.TreeTensorAlgorithm(x, fall.model(x), fall.distribution)
algorithm.run()
result = algorithm.getResult()
print(result)

# %%
# The metamodel returns fields, as the model does.
View(result.getFieldMetaModel()(fall.distribution.getSample(6)).drawMarginal())

# %%
# The starting height decides at first; later the starting speed and the drag do.
indices = otttn.TreeTensorSobolIndices(result)
print(indices)
View(indices.drawAll())

# %%
# What if the starting height were known? The scatter over time, and the altitude that 99% of falls end under.
known = result.withDistribution(ot.JointDistribution([ot.Dirac(125), fall.distV0, fall.distM, fall.distC]))
View(known.getStandardDeviationField().drawMarginal())
for each in (result, known):
    print(each.getMarginal(99).computeQuantileInterval(0.99))
View.ShowAll()
