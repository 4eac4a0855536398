"""What is asked of a fit: other laws, quantiles and exceedances."""

import pickle

import numpy as np
import openturns as ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from problems import Problem, cube, fitted
from scipy.stats import chi2, norm

import otttn

pytestmark = pytest.mark.usefixtures("hasty")
POLYNOMIAL = Problem(cube(3), lambda x: x[:, 0] + x[:, 0] * x[:, 1] + x[:, 2] ** 2)
WAVY = Problem(cube(3), lambda x: np.sin(2 * x[:, 0] + x[:, 1]) + np.abs(x @ [-0.5, 0, 1] - 0.2) * np.exp(x[:, 1]))
SQUARES = Problem(ot.Normal(3), lambda x: np.column_stack([np.sum(x**2, axis=1), 5 - x[:, 0], 0 * x[:, 0] + 7]))


@pytest.fixture(scope="module")
def polynomial():
    return fitted(POLYNOMIAL, 40)


@pytest.fixture(scope="module")
def wavy():
    return fitted(WAVY, 50)


@pytest.fixture(scope="module")
def squares():
    return fitted(SQUARES, 40)


@given(st.floats(-2, 2), st.floats(0.001, 2), st.floats(-1, 1))
def test_moments_and_indices_under_another_law(polynomial, mean, deviation, fixed):
    moved = polynomial.withDistribution(
        ot.JointDistribution([ot.Normal(mean, deviation), ot.Uniform(0, 1), ot.Dirac(fixed)])
    )
    parts = np.array([2.25 * deviation**2, mean**2 / 12, deviation**2 / 12])
    assert moved.getMean()[0] == pytest.approx(1.5 * mean + fixed**2, abs=1e-9)
    assert moved.getStandardDeviation()[0] ** 2 == pytest.approx(parts.sum(), rel=1e-7)
    first = otttn.TreeTensorSobolIndices(moved).getFirstOrderIndices()
    assert_allclose(first, [*parts[:2] / parts.sum(), 0], atol=1e-7)


def test_a_correlated_law(polynomial):
    moved = polynomial.withDistribution(ot.Normal([0] * 3, ot.CorrelationMatrix([[1, 0.6, 0], [0.6, 1, 0], [0, 0, 1]])))
    assert moved.getMean()[0] == pytest.approx(1.6)
    assert sum(otttn.TreeTensorShapleyEffects(moved).getShapleyEffects()) == pytest.approx(1)


@pytest.mark.filterwarnings("ignore::otttn.AccuracyWarning")
@pytest.mark.parametrize("ends", [(-0.3, 0.3), (0.5, 1), (-1.3, 1.3), (0.8, 2)])
def test_the_estimate_follows_the_law(wavy, ends):
    law = ot.JointDistribution([ot.Uniform(*ends)] * 3)
    moved, x = wavy.withDistribution(law), np.array(law.getSample(20_000))
    assert 0.2 < moved.getErrorEstimate()[0] / Problem(law, WAVY.formula).error(moved.predict) < 5
    assert moved.getMean()[0] == pytest.approx(moved.predict(x).mean(), abs=0.03 * moved.getStandardDeviation()[0])
    assert_array_equal(moved.predict(x), wavy.predict(x))
    assert_allclose(moved.predictStandardDeviation(x[:9]), wavy.predictStandardDeviation(x[:9]))


def test_a_law_far_from_the_runs_warns_and_the_way_back_is_free(wavy, tmp_path):
    with pytest.warns(otttn.AccuracyWarning, match="poor"):
        far = wavy.withDistribution(ot.JointDistribution([ot.Uniform(2, 4)] * 3))
    far.save(tmp_path / "far.otttn")
    for copy in (otttn.TreeTensorResult.Load(tmp_path / "far.otttn"), pickle.loads(pickle.dumps(far))):
        assert_allclose(copy.getStandardDeviation(), far.getStandardDeviation())
        back = copy.withDistribution(WAVY.distribution)
        assert_allclose(back.getMean(), wavy.getMean())
        assert not back.getWarnings()
    assert_allclose(wavy.withDistribution(WAVY.distribution).getErrorEstimate(), wavy.getErrorEstimate())
    with pytest.raises(ValueError, match="Validate the result that it came from"):
        otttn.TreeTensorValidation(far)


def test_laws_that_cannot_serve_are_refused(polynomial):
    with pytest.raises(ValueError, match="3 inputs, but the distribution has dimension 2"):
        polynomial.withDistribution(cube(2))
    swapped = cube(3)
    swapped.setDescription(["X1", "X0", "X2"])
    with pytest.raises(ValueError, match="not in the fitted order"):
        polynomial.withDistribution(swapped)
    switch = fitted(Problem(ot.JointDistribution([ot.Bernoulli(0.5), ot.Uniform()]), lambda x: x.sum(axis=1)), 30)
    assert switch.withDistribution(ot.JointDistribution([ot.Bernoulli(0.9), ot.Uniform()])).getMean()[
        0
    ] == pytest.approx(0.9)
    with pytest.raises(ValueError, match="fitted as discrete"):
        switch.withDistribution(cube(2))


@pytest.mark.parametrize("probability", [0.001, 0.5, 0.99, 1 - 1e-6])
def test_quantiles_of_closed_forms(squares, probability):
    truth = [chi2.ppf(probability, 3), norm.ppf(probability, 5), 7]
    # One output alone has all the points in its own tail.
    assert_allclose(squares.getMarginal(0).computeQuantile(probability), truth[0], rtol=0.03)
    interval = squares.computeQuantileInterval(probability, 0.9999)
    assert interval.contains(truth)
    assert_allclose([interval.getLowerBound()[1:], interval.getUpperBound()[1:]], [truth[1:]] * 2, rtol=0.2)


@pytest.mark.parametrize("threshold", [0.1, 4.0, pytest.param(30.0, marks=pytest.mark.slow)])
def test_exceedances_of_closed_forms(squares, threshold):
    truth = [chi2.sf(threshold, 3), norm.sf(threshold, 5), threshold < 7]
    assert squares.getMarginal(0).computeExceedanceProbability(threshold)[0] == pytest.approx(truth[0], rel=0.1)
    assert squares.computeExceedanceProbabilityInterval(threshold, 0.9999).contains(np.array(truth, dtype=float))


def test_intervals_hold_the_metamodels_error(wavy):
    values = WAVY.sample(400_000, 3)[1]
    quantile, interval = np.quantile(values, 0.99), wavy.computeQuantileInterval(0.99, 0.99)
    assert interval.contains([quantile])
    assert 0.005 < interval.getVolume() / values.std() < 1
    assert wavy.computeExceedanceProbabilityInterval(quantile, 0.99).contains([0.01])
    with pytest.raises(ValueError, match="probability of a quantile"):
        wavy.computeQuantile(99)
    with pytest.raises(ValueError, match="threshold must be one finite number"):
        wavy.computeExceedanceProbability([1, 2])


@pytest.mark.filterwarnings("ignore::otttn.AccuracyWarning")
def test_a_quantile_is_that_of_a_run_with_its_noise():
    result = fitted(Problem(ot.Normal(1), lambda x: x[:, 0], noise=1.0), 300)
    assert result.computeQuantile(0.95)[0] == pytest.approx(norm.ppf(0.95) * 2**0.5, rel=0.12)
