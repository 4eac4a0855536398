"""
A whole study from one fit
==========================

Will the river overflow its dyke? OpenTURNS' flood model, from the fit to a failure probability.
Each figure is printed beside that of the true model, which is cheap enough here to check against.
"""

import openturns as ot
from openturns.usecases import flood_model

import otttn

ot.RandomGenerator.SetSeed(0)
flood = flood_model.FloodModel()
distribution = flood.distribution
overflow = flood.model.getMarginal(1)  # water level minus dyke level, in metres

# Fit, from 200 runs.
algorithm = otttn.TreeTensorAlgorithm.BuildFromModel(overflow, distribution, 200)
algorithm.run()
result = algorithm.getResult()
metamodel = result.getMetaModel()
print(result)

# Validate on fresh points.
points = distribution.getSample(2000)
q2 = ot.MetaModelValidation(overflow(points), metamodel(points)).computeR2Score()[0]
print(f"\nError on 2,000 fresh points: {max(1 - q2, 0) ** 0.5:.1e} (estimated: {result.getErrorEstimate()[0]:.1e})")

# Sobol indices: exact for the metamodel. To compare like with like, both models are also sampled at the same points.
# The water level has no bound as Ks nears zero, so any sample misses a little of that input's share.
indices = otttn.TreeTensorSobolIndices(result)
size = 2**13
design = ot.SobolIndicesExperiment(ot.LowDiscrepancyExperiment(ot.SobolSequence(), distribution, size)).generate()
ours, sampled = (
    ot.JansenSensitivityAlgorithm(design, function(design), size).getTotalOrderIndices()
    for function in (metamodel, overflow)
)
print(f"\n{'Total Sobol index':22}{'metamodel':>12}{'sampled':>12}{'true model, sampled':>22}")
for index, name in enumerate(distribution.getDescription()):
    print(f"{name:22}{indices.getSobolTotalIndex(index):12.3f}{ours[index]:12.3f}{sampled[index]:22.3f}")


def event(function):
    return ot.ThresholdEvent(ot.CompositeRandomVector(function, ot.RandomVector(distribution)), ot.Greater(), 0.0)


def by_form(function):
    solver = ot.Cobyla()
    solver.setStartingPoint(distribution.getMean())
    form = ot.FORM(solver, event(function))
    form.run()
    return form.getResult().getEventProbability()


def by_subset_sampling(function):
    ot.RandomGenerator.SetSeed(1)
    sampling = ot.SubsetSampling(event(function))
    sampling.setBlockSize(1000)
    sampling.setMaximumOuterSampling(10)
    sampling.run()
    return sampling.getResult().getProbabilityEstimate()


print(f"\n{'Overflow probability':22}{'metamodel':>12}{'true model':>12}")
for name, method in [("FORM", by_form), ("subset sampling", by_subset_sampling)]:
    print(f"{name:22}{method(metamodel):12.3e}{method(overflow):12.3e}")
