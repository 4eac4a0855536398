"""Failure probabilities against closed forms."""

import pickle

import numpy as np
import openturns as ot
import pytest
from scipy.special import ndtr

import otttn
from otttn.analysis.rare import subset_simulation


def event(formula, distribution, operator, threshold):
    model = ot.SymbolicFunction([f"x{index}" for index in range(distribution.getDimension())], [formula])
    return ot.ThresholdEvent(ot.CompositeRandomVector(model, ot.RandomVector(distribution)), operator, threshold)


def estimated(event, budget=60):
    algorithm = otttn.TreeTensorReliabilityAlgorithm(event)
    algorithm.setMaximumCallsNumber(budget)
    algorithm.run()
    return algorithm.getResult()


def test_subset_simulation_knows_its_own_scatter():
    populations = [
        subset_simulation(lambda u: 4 - u.sum(axis=1) / 2, 4, 0.0, 4000, np.random.default_rng(seed))
        for seed in range(40)
    ]
    ratios = np.array([population.probability() for population in populations]) / ndtr(-4)
    assert ratios.mean() == pytest.approx(1, abs=0.06)
    assert ratios.std() == pytest.approx(np.mean([population.variation for population in populations]), rel=0.4)
    assert populations[0].weights.sum() == pytest.approx(1)


CORRELATED = ot.Normal([0, 0], ot.CorrelationMatrix([[1, 0.6], [0.6, 1]]))
CLAYTON = ot.JointDistribution([ot.Normal()] * 2, ot.ClaytonCopula(2.0))
CASES = {
    "one in a million": (event("x0 + x1 + x2 + x3", ot.Normal(4), ot.Greater(), 9.5), ndtr(-4.75)),
    "product": (
        event("x0 / x1", ot.JointDistribution([ot.LogNormal(0, 0.3)] * 2), ot.Less(), 0.3),
        ndtr(np.log(0.3) / 0.18**0.5),
    ),
    "two sides": (event("x0^2 + 0 * x1", ot.Normal(2), ot.GreaterOrEqual(), 9.0), 2 * ndtr(-3)),
    "correlated": (event("x0 + x1", CORRELATED, ot.Less(), -6.0), ndtr(-6 / 3.2**0.5)),
    "another copula": (event("x1 + 0 * x0", CLAYTON, ot.Less(), -2.5), ndtr(-2.5)),
    "likely": (event("x0", ot.Normal(1), ot.Less(), 1.0), ndtr(1)),
    "ties count": (event("x0 + x1", ot.JointDistribution([ot.Binomial(5, 0.5)] * 2), ot.LessOrEqual(), 2.0), 56 / 1024),
    "ties do not": (event("x0 + x1", ot.JointDistribution([ot.Binomial(5, 0.5)] * 2), ot.Less(), 2.0), 11 / 1024),
}


@pytest.mark.parametrize("name", CASES)
def test_the_probability_is_that_of_the_closed_form(name):
    case, truth = CASES[name]
    result = estimated(case)
    assert result.getProbabilityEstimate() == pytest.approx(truth, rel=0.1)
    assert result.getConfidenceInterval(0.999).contains([truth])
    assert result.getCallsNumber() == result.getMetaModelResult().getInputSample().getSize() <= 60


def test_a_union_of_four_branches_is_found_whole():
    vector = ot.RandomVector(ot.Normal(2))
    branches = [ot.CompositeRandomVector(ot.SymbolicFunction(["a", "b"], [f]), vector) for f in ("a", "-a", "b", "-b")]
    result = estimated(ot.UnionEvent([ot.ThresholdEvent(branch, ot.Greater(), 3.0) for branch in branches]), 150)
    assert result.getProbabilityEstimate() == pytest.approx(1 - (1 - 2 * ndtr(-3)) ** 2, rel=0.1)


def test_the_metamodel_has_the_moments_of_the_law_and_survives_a_pickle():
    result = pickle.loads(pickle.dumps(estimated(event("x0 + x1^2", ot.Normal(2), ot.Greater(), 10.0))))
    metamodel = result.getMetaModelResult()
    assert (metamodel.getMean()[0], metamodel.getStandardDeviation()[0]) == pytest.approx((1, 3**0.5), rel=1e-5)
    assert f"{result.getProbabilityEstimate():.4g}" in str(result)


@pytest.mark.parametrize("formula", ["0 * x0", "sin(x0) + cos(x1)"])
def test_a_zero_is_never_confident(formula):
    with pytest.warns(otttn.AccuracyWarning, match="None of the 20 runs"):
        result = estimated(event(formula, ot.Normal(2), ot.Greater(), 5.0), 20)
    assert result.getConfidenceInterval(0.95).getUpperBound()[0] > 0.1


def test_a_journal_resumes_after_a_failure(tmp_path):
    calls, limit = [], [11]

    def simulator(x):
        if len(calls) >= limit[0]:
            raise OSError("the node went down")
        calls.append(tuple(x))
        return [3 - x[0] - 0.1 * x[1] ** 2]

    def study():
        vector = ot.CompositeRandomVector(ot.PythonFunction(2, 1, simulator), ot.RandomVector(ot.Normal(2)))
        algorithm = otttn.TreeTensorReliabilityAlgorithm(ot.ThresholdEvent(vector, ot.Less(), 0.0))
        algorithm.setJournal(tmp_path / "runs.sqlite")
        algorithm.run()
        return algorithm.getResult()

    with pytest.raises(otttn.ModelError) as failure:
        study()
    assert failure.value.inputSample.getSize() == 11
    limit[0] = 1000
    assert study().getCallsNumber() == len(calls) == len(set(calls))


def test_what_is_no_threshold_event_is_refused():
    with pytest.raises(TypeError, match="ThresholdEvent"):
        otttn.TreeTensorReliabilityAlgorithm(ot.Normal())
    with pytest.raises(ValueError, match="less, or greater"):
        otttn.TreeTensorReliabilityAlgorithm(event("x0", ot.Normal(1), ot.Equal(), 0.0))
