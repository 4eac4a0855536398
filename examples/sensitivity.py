"""
Sensitivity with error bars
===========================

Which of ten inputs decide the weight of a wing? Sixty noisy runs are enough to tell.
"""

import openturns as ot
from openturns.usecases import wingweight_function
from openturns.viewer import View

import otttn

ot.RandomGenerator.SetSeed(0)
wing = wingweight_function.WingWeightModel()
x = wing.distribution.getSample(60)
y = wing.model(x) + ot.Normal(0, 2).getSample(60)
y.setDescription(["weight"])

algorithm = otttn.TreeTensorAlgorithm(x, y, wing.distribution)
algorithm.run()
result = algorithm.getResult()
print(result)

# %%
# The intervals allow for the noise and for the small sample.
indices = otttn.TreeTensorSobolIndices(result)
view = View(indices.draw())

# %%
# How each of the main inputs moves the mean weight.
view = View(result.drawMainEffects())

# %%
# The network that was found.
view = View(result.drawTree())

# %%
# Three whole refits check the result's own estimate of its error.
validation = otttn.TreeTensorValidation(result, folds=3)
print(validation)
view = View(validation.draw())
View.ShowAll()
