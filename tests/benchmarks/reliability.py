"""Failure probabilities beside OpenTURNS' active learning with kriging. Name some problems to run only those.

With the argument `kriging` it runs OpenTURNS' algorithm, which is slower, on fewer seeds.
"""

import sys
import time
import warnings

import numpy as np
import openturns as ot
from openturns import experimental
from openturns.usecases import flood_model
from published import from_package

import otttn

SEEDS = range(3 if "kriging" in sys.argv else 10)


def event_of(model, distribution, operator):
    return ot.ThresholdEvent(ot.CompositeRandomVector(model, ot.RandomVector(distribution)), operator, 0.0)


def case(name):
    """The event, and its probability from ten million draws."""
    if name == "flood":
        flood = flood_model.FloodModel()
        model, distribution, sign = flood.model.getMarginal(1), flood.distribution, -1
    else:
        problem = from_package(name)
        model, distribution, sign = problem.model(), problem.distribution, 1
    ot.RandomGenerator.SetSeed(1000)
    probability = np.mean([np.mean(sign * np.array(model(distribution.getSample(10**6))) < 0) for _ in range(10)])
    return event_of(model, distribution, ot.Less() if sign > 0 else ot.Greater()), probability


def ours(event, budget):
    algorithm = otttn.TreeTensorReliabilityAlgorithm(event)
    algorithm.setMaximumCallsNumber(budget)
    algorithm.run()
    result = algorithm.getResult()
    return result.getProbabilityEstimate(), result.getCallsNumber(), result.getConfidenceInterval(0.95)


def kriging(event, budget):
    """The U criterion with subset sampling, until its own 10% band or the budget.

    From a plain Latin hypercube it mostly ends at a probability of zero, so it gets one as wide as ours.
    """
    distribution, model = event.getAntecedent().getDistribution(), event.getFunction()
    dimension = distribution.getDimension()
    scores = ot.LHSExperiment(ot.Normal(dimension), max(12, 2 * dimension + 6)).generate()
    x = distribution.getInverseIsoProbabilisticTransformation()(scores * (1 + 7 / dimension) ** 0.5)
    deviations = np.array(distribution.getStandardDeviation())
    covariance = ot.MaternModel(3 * deviations, [1.0], 2.5)
    fitter = ot.GaussianProcessFitter(x, model(x), covariance, ot.ConstantBasisFactory(dimension).build())
    fitter.setOptimizationBounds(ot.Interval(0.1 * deviations, 100 * deviations))
    sampling = ot.SubsetSampling(event)
    sampling.setBlockSize(5000)
    sampling.setMaximumOuterSampling(2)
    algorithm = experimental.ActiveLearningReliabilityAlgorithm(
        fitter, sampling, experimental.ActiveLearningUFunction()
    )
    algorithm.setMaximumIterations(budget - len(x))
    algorithm.setConvergenceCriterion(algorithm.PROBABILITY_UNCERTAINTY)
    algorithm.setConvergenceCriterionThreshold(0.2)
    before = model.getEvaluationCallsNumber()
    try:
        algorithm.run()
        estimate = algorithm.getResult().getProbabilityEstimate()
    except RuntimeError:
        estimate = 0.0  # its subset sampling gives up where the metamodel never fails
    return estimate, len(x) + model.getEvaluationCallsNumber() - before, None


BUDGETS = {"FourBranch": 120, "CantileverBeam2D": 30, "RSDampedOscillator": 400, "flood": 80}

if __name__ == "__main__":
    warnings.simplefilter("ignore", otttn.AccuracyWarning)
    ot.Log.Show(ot.Log.NONE)
    method = kriging if "kriging" in sys.argv else ours
    for name in [name for name in sys.argv[1:] if name != "kriging"] or BUDGETS:
        (event, truth), rows, start = case(name), [], time.process_time()
        for seed in SEEDS:
            ot.RandomGenerator.SetSeed(seed)
            estimate, runs, interval = method(event, BUDGETS.get(name, 300))
            rows.append((estimate / truth - 1, runs, interval is not None and interval.contains([truth])))
        errors, runs, covered = np.array(rows).T
        held = f"{covered.sum():.0f} intervals hold it; " if method is ours else ""
        print(
            f"{name}: {truth:.2e}; {np.sum(np.abs(errors) < 0.1)} of {len(SEEDS)} within 10%, worst "
            f"{np.abs(errors).max():.1%}; runs {np.median(runs):.0f} (median), {runs.max():.0f} at most; "
            f"{held}{(time.process_time() - start) / len(SEEDS):.0f} s each",
            flush=True,
        )
