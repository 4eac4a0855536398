"""Indices, effects and their uncertainty, against closed forms and enumeration."""

import itertools
import math

import numpy as np
import openturns as ot
import problems
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openturns.usecases import viscous_free_fall
from problems import fitted
from reference import dense

import otttn
from otttn.analysis.interactions import largest_interactions
from otttn.analysis.shapley import exact_effects
from otttn.analysis.sobol import VarianceShares
from otttn.network.tensor import Tensor
from otttn.network.tree import Tree

pytestmark = pytest.mark.usefixtures("hasty")


def shares_by_set(tensor):
    squares, shares = dense(tensor)[..., 0] ** 2, {}
    for degrees in np.ndindex(squares.shape):
        inputs = tuple(np.flatnonzero(degrees).tolist())
        shares[inputs] = shares.get(inputs, 0) + squares[degrees]
    del shares[()]
    return {inputs: share / sum(shares.values()) for inputs, share in shares.items()}


@st.composite
def tensors(draw):
    rng, dimension = np.random.default_rng(draw(st.integers(0, 10**6))), draw(st.integers(1, 6))
    trees = [Tree.random(dimension, rng), Tree.linear(range(dimension), False), Tree.from_nested(range(dimension))]
    tree = draw(st.sampled_from(trees))
    return Tensor.random(tree, [3] * dimension, [2] * tree.root + [1], rng)


@given(tensors())
def test_shapley_effects_split_each_term_equally(tensor):
    shares = shares_by_set(tensor)
    expected = [sum(share / len(inputs) for inputs, share in shares.items() if i in inputs) for i in tensor.inputs]
    assert exact_effects(VarianceShares(tensor).tensor) == pytest.approx(expected)


@given(tensors(), st.integers(1, 3))
def test_the_largest_interactions_are_those_of_an_enumeration(tensor, order):
    shares = shares_by_set(tensor)
    expected = sorted((inputs for inputs in shares if len(inputs) >= order), key=shares.get, reverse=True)[:4]
    found, certain = largest_interactions(VarianceShares(tensor).tensor, 4, order)
    assert certain
    assert dict(found) == pytest.approx({inputs: shares[inputs] for inputs in expected})


def test_a_product_of_a_hundred_inputs_needs_no_enumeration():
    variances = 0.3 / np.arange(1, 101)
    tensor = Tensor.rank_one(Tree.balanced(range(100)), [np.array([1, v**0.5]) for v in variances], np.ones(1))
    found, certain = largest_interactions(VarianceShares(tensor).tensor, 2, 2)
    total = np.prod(1 + variances) - 1
    assert certain
    assert dict(found) == pytest.approx({(0, 1): 0.09 / 2 / total, (0, 2): 0.09 / 3 / total})


@pytest.fixture(scope="module")
def ishigami():
    return fitted(problems.ishigami(), 150)


def test_ishigami_has_its_closed_forms(ishigami):
    first, total = problems.ishigami_indices()
    indices = otttn.TreeTensorSobolIndices(ishigami)
    assert indices.getMeanDimension() == pytest.approx(total.sum(), abs=1e-5)
    assert indices.getLargestInteractions(1) == [((0, 2), pytest.approx(total[2], abs=1e-5))]
    effects = otttn.TreeTensorShapleyEffects(ishigami)
    assert list(effects.getShapleyEffects()) == pytest.approx((first + total) / 2, abs=1e-5)
    assert list(effects.getStandardErrors()) == [0, 0, 0]
    slopes = [(1 + 0.2 * np.pi**4 / 5 + 0.01 * np.pi**8 / 9) / 2, 49 / 2, 0.08 * np.pi**6 / 7]
    assert list(ishigami.getDerivativeMeasures()) == pytest.approx(slopes, rel=1e-4)


@pytest.mark.parametrize(
    ("marginal", "factor", "variances"),
    [
        (ot.Uniform(0, 1), lambda x, a: (np.abs(4 * x - 2) + a) / (1 + a), lambda a: 1 / 3 / (1 + a) ** 2),
        (ot.Normal(), lambda x, a: 1 + x / (1 + a), lambda a: 1 / (1 + a) ** 2),
    ],
    ids=["Sobol g", "normals"],
)
def test_products_have_their_closed_forms(marginal, factor, variances):
    a = np.array([0, 1, 4.5, 9])
    result = fitted(problems.Problem(ot.JointDistribution([marginal] * 4), lambda x: factor(x, a).prod(axis=1)), 200)
    parts, indices = variances(a), otttn.TreeTensorSobolIndices(result)
    total, accuracy = np.prod(1 + parts) - 1, result.getErrorEstimate()[0] + 1e-9
    assert accuracy < 1e-2
    assert list(indices.getFirstOrderIndices()) == pytest.approx(parts / total, abs=accuracy)
    assert list(indices.getTotalOrderIndices()) == pytest.approx(
        parts / (1 + parts) * (total + 1) / total, abs=accuracy
    )


def linear_effects(slopes, covariance):
    def explained(group):
        group = list(group)
        shared = covariance[group] @ slopes
        return shared @ np.linalg.solve(covariance[np.ix_(group, group)], shared) if group else 0.0

    effects = np.zeros(len(slopes))
    for order in itertools.permutations(range(len(slopes))):
        effects[list(order)] += np.diff([explained(order[:k]) for k in range(len(order) + 1)])
    return effects / math.factorial(len(slopes)) / (slopes @ covariance @ slopes)


CORRELATION = np.array([[1, 0.7, 0.1], [0.7, 1, -0.4], [0.1, -0.4, 1]])


@pytest.mark.parametrize(
    "distribution",
    [
        ot.Normal([0] * 3, ot.CorrelationMatrix(CORRELATION)),
        # Conditional means are linear under a Student law too, so the same formula holds.
        ot.Student(9, [0] * 3, [1] * 3, ot.CorrelationMatrix(CORRELATION)),
        ot.Mixture([ot.Normal([0] * 3, ot.CorrelationMatrix(CORRELATION))] * 2),
    ],
    ids=["normal copula", "Student copula", "no copula of its own"],
)
def test_dependent_effects_match_the_linear_closed_form(distribution):
    slopes = np.array([1.0, 2.0, 1.5])
    effects = otttn.TreeTensorShapleyEffects(fitted(problems.Problem(distribution, lambda x: x @ slopes), 60))
    effects.setSampleSize(60_000)
    errors = np.array(effects.getStandardErrors())
    assert np.all((errors > 0) & (errors < 0.01))
    assert np.all(np.abs(np.array(effects.getShapleyEffects()) - linear_effects(slopes, CORRELATION)) < 4 * errors)


def test_correlated_twins_share_equally():
    distribution = ot.Normal([0, 0], ot.CorrelationMatrix([[1, 0.8], [0.8, 1]]))
    effects = otttn.TreeTensorShapleyEffects(fitted(problems.Problem(distribution, lambda x: x.sum(axis=1)), 30))
    assert list(effects.getShapleyEffects()) == pytest.approx([0.5, 0.5], abs=0.003)


@pytest.mark.filterwarnings("ignore::otttn.AccuracyWarning")
def test_a_constant_has_no_effects():
    with pytest.raises(ValueError, match="constant"):
        otttn.TreeTensorShapleyEffects(fitted(problems.Problem(problems.cube(2), lambda x: 0 * x[:, 0]), 20)).draw()


@pytest.mark.slow
def test_intervals_hold_the_truth_and_shrink():
    problem, widths = problems.Problem(problems.cube(3), lambda x: x[:, 0] + x[:, 0] * x[:, 1] + 2 * x[:, 2], 0.2), []
    for size in (80, 640):
        indices = otttn.TreeTensorSobolIndices(fitted(problem, size))
        first, total = indices.getFirstOrderIndicesInterval(), indices.getTotalOrderIndicesInterval()
        assert first.contains(np.array([3, 0, 12]) / 16)
        assert total.contains(np.array([4, 1, 12]) / 16)
        widths.append(np.sum(total.getUpperBound() - total.getLowerBound()))
    assert widths[1] < 0.5 * widths[0]
    indices.setConfidenceLevel(0.5)
    assert indices.getTotalOrderIndicesInterval().getVolume() < total.getVolume()


@pytest.mark.parametrize("noise", [0.0, 0.05])
@pytest.mark.slow
def test_the_predictive_deviation_covers_new_runs(noise):
    problem = problems.Problem(problems.cube(3), lambda x: np.sin(2 * x[:, 0] + x[:, 1] * x[:, 2]) + x[:, 1], noise)
    (x, y), ratios = problem.sample(2000, seed=99), []
    for seed in range(8):
        result = fitted(problem, 70, seed)
        deviations, errors = result.predictStandardDeviation(x)[:, 0], result.predict(x)[:, 0] - y
        assert np.mean(np.abs(errors) < 2 * deviations) > 0.85
        ratios.append(np.sqrt(np.mean(errors**2) / np.mean(deviations**2)))
    assert 0.3 < np.mean(ratios) < 3
    assert result.predictStandardDeviation([1, 1, 1]) > result.predictStandardDeviation([0, 0, 0])


def test_validation_refits_with_the_same_settings(tmp_path):
    problem = problems.Problem(problems.cube(2), lambda x: x[:, 0] + 0.2 * x[:, 1] ** 2)
    algorithm = otttn.TreeTensorAlgorithm(*problem.sample(100), problem.distribution)
    algorithm.setBases([otttn.PolynomialBasis(1), None])
    algorithm.setDegree(1)
    algorithm.setTree((0, 1))
    algorithm.run()
    algorithm.getResult().save(tmp_path / "result")
    validation = otttn.TreeTensorValidation(otttn.TreeTensorResult.Load(tmp_path / "result"), 4)
    # The square is out of reach at degree one.
    expected = np.sqrt(0.04 * 4 / 45 / (1 / 3 + 0.04 * 4 / 45))
    assert validation.getErrorEstimate()[0] == pytest.approx(expected, rel=0.3)
    plain = ot.MetaModelValidation(validation.getOutputSample(), validation.getMetamodelPredictions())
    assert validation.computeR2Score()[0] == pytest.approx(plain.computeR2Score()[0])
    assert validation.computeMeanSquaredError()[0] == pytest.approx(plain.computeMeanSquaredError()[0])
    with pytest.raises(ValueError, match="too few for 101 folds"):
        otttn.TreeTensorValidation(algorithm.getResult(), 101)


@pytest.mark.filterwarnings("ignore::otttn.AccuracyWarning")
def test_validation_holds_copies_out_together():
    x, y = problems.Problem(problems.cube(3), lambda x: 0 * x[:, 0], 1.0).sample(20)
    algorithm = otttn.TreeTensorAlgorithm(np.tile(x, (5, 1)), np.tile(y, 5), problems.cube(3))
    algorithm.run()
    assert otttn.TreeTensorValidation(algorithm.getResult()).computeR2Score()[0] < 0.3


def test_a_long_output_keeps_its_indices_and_derivatives():
    times = np.linspace(0, 1, 400)

    def formula(x):
        return np.outer(x[:, 0], times) + np.outer(x[:, 0] * x[:, 1], times**2) + 2 * x[:, 2:]

    result = fitted(problems.Problem(problems.cube(3), formula), 40)
    indices = otttn.TreeTensorSobolIndices(result)
    own, joint, last = np.sum(times**2) / 3, np.sum(times**4) / 9, 400 * 4 / 3
    assert list(indices.getAggregatedFirstOrderIndices()) == pytest.approx(
        np.array([own, 0, last]) / (own + joint + last), abs=1e-8
    )
    assert indices.getAggregatedTotalOrderIndices()[1] == pytest.approx(joint / (own + joint + last))
    assert np.array(result.getMetaModel().gradient([0.5, 0.2, 0]))[1] == pytest.approx(0.5 * times**2, abs=1e-8)
    assert np.array(result.getStandardDeviation()) ** 2 == pytest.approx(times**2 / 3 + times**4 / 9 + 4 / 3)
    assert "all 400, aggregated" in str(indices)


@pytest.mark.slow
def test_the_free_fall_is_learned_through_few_components():
    fall = viscous_free_fall.ViscousFreeFall()
    problem = problems.Problem(fall.distribution, lambda x: np.array([np.ravel(fall.model(row)) for row in x]))
    results, (x, y) = [fitted(problem, 60, seed) for seed in (0, 2, 3, 4, 5)], problem.sample(200, seed=1)
    errors = np.array([np.linalg.norm(each.predict(x) - y) for each in results])
    estimates = [np.linalg.norm(np.multiply(each.getErrorEstimate(), each.getStandardDeviation())) for each in results]
    assert np.median(errors) < 0.05 * np.linalg.norm(y - y.mean(axis=0))
    assert 1 / 3 < np.median(errors / np.sqrt(len(y)) / estimates) < 3
