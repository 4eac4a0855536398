"""Inputs on which metamodels commonly go silently wrong, through both algorithms wherever they apply."""

import warnings

import numpy as np
import openturns as ot
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import Problem, cube, finished

import otttn
from otttn import AccuracyWarning, TreeTensorSobolIndices

pytestmark = [pytest.mark.usefixtures("hasty"), pytest.mark.filterwarnings("ignore:All .* runs gave the same value")]


def from_sample(x, y, distribution=None, **settings):
    return finished(otttn.TreeTensorAlgorithm(x, y, distribution), **settings)


@pytest.fixture(params=["sample", "model"])
def fit(request):
    def run(distribution, formula, size=80, **settings):
        distribution = ot.JointDistribution(distribution) if isinstance(distribution, list) else distribution
        problem = Problem(distribution, formula)
        if request.param == "sample":
            return from_sample(*problem.sample(size), distribution, **settings)
        return finished(otttn.HOPCAAlgorithm(problem.model(), distribution), **settings)

    return run


def first_order(result, output=0):
    return TreeTensorSobolIndices(result).getFirstOrderIndices(output)


@pytest.mark.filterwarnings("ignore:The metamodel of .* is poor", "ignore:The tolerance of .* was missed")
@pytest.mark.parametrize(("value", "error"), [(192.53, 0), (0.0, 1)])
def test_constant_output(fit, value, error):
    """Zeros are what a model with a threshold gives wherever the runs have missed it."""
    result = fit(cube(3), lambda x: np.full(len(x), value))
    assert_array_equal(result.predict(np.eye(3)), value)
    assert (result.getMean()[0], result.getCovariance()[0, 0], result.getErrorEstimate()[0]) == (value, 0, error)
    assert "gave the same value" in result.getWarnings()[0]
    with pytest.raises(ValueError, match=r"y0.* constant"):
        first_order(result)


def test_only_the_constant_output_has_no_indices(fit):
    result = fit(cube(2), lambda x: np.column_stack([x[:, 0], np.full(len(x), 7.0)]))
    assert_allclose(first_order(result), [1, 0], atol=1e-12)
    assert np.isnan(first_order(result, 1)).all()


def test_a_huge_mean_hides_nothing(fit):
    result = fit(cube(2), lambda x: 1e9 + x[:, 0] + 2 * x[:, 1])
    assert_allclose(first_order(result), [0.2, 0.8], atol=1e-6)
    assert result.getErrorEstimate()[0] < 1e-6


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_scales(fit, scale):
    def formula(x):
        return np.exp(x[:, 0]) + x[:, 0] * x[:, 1]

    plain, scaled = fit(cube(2), formula), fit(cube(2), lambda x: scale * formula(x))
    assert_allclose(first_order(scaled), first_order(plain), atol=1e-3)
    assert Problem(cube(2), formula).error(lambda x: scaled.predict(x) / scale) < 1e-3
    assert scaled.getStandardDeviation()[0] / scale == pytest.approx(plain.getStandardDeviation()[0], rel=1e-3)


def test_each_output_is_accurate_relative_to_itself(fit):
    def formula(x):
        return np.column_stack([1e8 * np.sin(x[:, 0] + x[:, 1]), np.exp(x[:, 2]) * x[:, 0]])

    assert Problem(cube(3), formula).error(fit(cube(3), formula, 150, Tolerance=1e-6).predict) < 3e-6


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_values_that_are_not_finite_are_located(value):
    x, y = np.zeros((9, 3)), np.zeros((9, 2))
    x[4, 2] = y[6, 1] = value
    with pytest.raises(ValueError, match=r"input sample.* row 4, column 2"):
        otttn.TreeTensorAlgorithm(x, np.zeros(9), cube(3))
    with pytest.raises(ValueError, match=r"output sample.* row 6, column 1"):
        otttn.TreeTensorAlgorithm(np.zeros((9, 3)), y, cube(3))


@pytest.mark.parametrize(
    ("shape", "rows", "message"), [((9, 2), 8, "9 rows.* 8"), ((9, 3), 9, "3 columns.* 2"), ((1, 2), 1, "1 row.* 2")]
)
def test_mismatched_sizes_name_both_numbers(shape, rows, message):
    with pytest.raises(ValueError, match=message):
        otttn.TreeTensorAlgorithm(np.zeros(shape), np.zeros(rows), cube(2))


def test_any_container_gives_the_same_result(tmp_path):
    law = cube(2, 0, 100)
    x = np.array(law.getSample(40)).round()
    y = x[:, 0] * x[:, 1] + np.round(30 * np.sin(x[:, 0] / 30))
    frame, path = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "out": y}), str(tmp_path / "runs.csv")
    frame.to_csv(path, index=False)
    read = ot.Sample.ImportFromCSVFile(path, ",")

    def result(inputs, outputs):
        ot.RandomGenerator.SetSeed(3)
        return from_sample(inputs, outputs, law)

    expected = result(ot.Sample(x), ot.Sample(y[:, None])).predict(x)
    plain = [
        (x.tolist(), y.tolist()),
        (x.astype("f4"), y.astype("f4")),
        (x.astype(int), y.astype(int)),
        (np.asfortranarray(x), y),
    ]
    for inputs, outputs in plain:
        assert_array_equal(result(inputs, outputs).predict(x), expected)
    for inputs, outputs in [(pd.read_csv(path)[["a", "b"]], frame["out"]), (read[:, :2], read[:, 2])]:
        metamodel = result(inputs, outputs).getMetaModel()
        assert_array_equal(metamodel(x), expected)
        assert list(metamodel.getDescription()) == ["a", "b", "out"]


def test_a_frozen_input(fit):
    result = fit([ot.Uniform(), ot.Dirac(1.5)], lambda x: x.sum(axis=1))
    assert result.getMean()[0] == pytest.approx(1.5)
    assert_allclose(first_order(result), [1, 0], atol=1e-12)


def test_a_switch_with_too_high_a_degree(fit):
    result = fit([ot.Uniform(), ot.Bernoulli(0.5)], lambda x: x.sum(axis=1), Degree=5)
    assert_allclose(first_order(result), [4 / 7, 3 / 7])


def test_the_inverse_of_a_lognormal(fit):
    result = fit(ot.LogNormal(0, 1), lambda x: 1 / x[:, 0])
    assert result.getMean()[0] == pytest.approx(np.exp(0.5), rel=1e-3)
    assert result.getCovariance()[0, 0] == pytest.approx(np.e * (np.e - 1), rel=2e-3)


def test_a_narrow_normal_at_high_degree(fit):
    assert fit(ot.Normal(10, 0.1), lambda x: x[:, 0], Degree=10).getStandardDeviation()[0] == pytest.approx(0.1)


@pytest.mark.parametrize(
    "law",
    [
        ot.Histogram(0, [1, 2, 1], [1, 0.2, 2]),
        ot.Mixture([ot.Normal(-3, 0.5), ot.Gamma(2, 1)], [0.4, 0.6]),
        ot.Mixture([ot.Dirac(0.0), ot.Uniform(1, 2)], [0.3, 0.7]),
        ot.KernelSmoothing().build(ot.Sample(np.linspace(0, 3, 40)[:, None] ** 2)),
        ot.Beta(0.3, 0.5, 0, 2),
        ot.Student(5),
        ot.Poisson(3),
    ],
    ids=lambda law: str(law)[:16],
)
def test_the_identity_has_the_moments_of_its_law(fit, law):
    result = fit(law, lambda x: x[:, 0])
    assert result.getMean()[0] == pytest.approx(law.getMean()[0], abs=1e-7)
    assert result.getCovariance()[0, 0] == pytest.approx(law.getCovariance()[0, 0], rel=1e-7)


def test_derivatives_at_physical_scales(fit):
    metamodel = fit([ot.Normal(2e11, 1e10), ot.Uniform(1e-9, 3e-9)], lambda x: x.prod(axis=1)).getMetaModel()
    assert_allclose(np.ravel(metamodel.gradient([2.1e11, 2e-9])), [2e-9, 2.1e11], rtol=1e-8)
    assert metamodel.hessian([2.1e11, 2e-9])[0, 1, 0] == pytest.approx(1)


def test_predictions_at_the_bounds_past_them_and_at_nan(fit):
    def formula(x):
        return np.exp(x[:, 0]) * np.cos(x[:, 1])

    x = np.array([[-1, 1], [1.02, -1.02], [np.nan, 0], [0, 0]])
    assert_allclose(fit(cube(2), formula).predict(x)[:, 0], formula(x), atol=1e-2)


def test_data_outside_the_support_is_refused():
    x = np.array(cube(2, -np.pi, np.pi).getSample(30))
    with pytest.raises(ValueError, match=r"Column 0 .* ranges from 1 to 2"):
        from_sample(x, x[:, 0], cube(2, 1, 2))
    law = ot.JointDistribution([ot.Normal(1e5, 1e3), ot.Normal(0.1, 0.01)])
    with pytest.raises(ValueError, match=r"Column 0 .* order of the columns"):
        from_sample(np.array(law.getSample(30))[:, ::-1], x[:, 0], law)


def test_a_sample_of_one_octant_is_reported():
    x = np.array(cube(3, 0, 1).getSample(40))
    with pytest.warns(AccuracyWarning, match="does not follow the distribution"):
        result = from_sample(x, x.sum(axis=1), cube(3))
    assert "does not follow" in str(result)


def correlated(dimension=2):
    correlation = ot.CorrelationMatrix(dimension)
    correlation[0, dimension - 1] = 0.8
    return ot.Normal([0.0] * dimension, [1.0] * dimension, correlation)


def test_undeclared_dependence_is_reported():
    x = np.array(correlated(3).getSample(60))
    with pytest.warns(AccuracyWarning, match="X0 and X2 are dependent"):
        from_sample(x, x.sum(axis=1), ot.Normal(3))


def test_a_copula_is_taken_into_account(fit):
    result = fit(correlated(), lambda x: x.sum(axis=1))
    assert result.predict([[1.0, -2.0]])[0, 0] == pytest.approx(-1)
    assert result.getCovariance()[0, 0] == pytest.approx(3.6)
    with pytest.raises(ValueError, match="Shapley"):
        TreeTensorSobolIndices(result)


@pytest.mark.parametrize(
    "law",
    [
        ot.Dirichlet([2, 3, 4, 1]),
        ot.JointDistribution([ot.Gumbel(), ot.Uniform()], ot.ClaytonCopula(3)),
        ot.Student(9, [0, 0, 0], [1, 2, 1], ot.CorrelationMatrix(3)),
        correlated(6),
    ],
    ids=lambda law: law.getClassName(),
)
def test_multivariate_laws(fit, law):
    result = fit(law, lambda x: x.sum(axis=1) + x[:, 0] * x[:, 1], Tolerance=1e-9)
    x = np.array(law.getSample(400_000))
    y = x.sum(axis=1) + x[:, 0] * x[:, 1]
    assert_allclose(result.predict(x[:100])[:, 0], y[:100], atol=1e-8)
    assert result.getMean()[0] == pytest.approx(y.mean(), abs=0.01 * y.std())
    assert result.getStandardDeviation()[0] == pytest.approx(y.std(), rel=0.02)


def test_without_a_distribution_dependence_is_detected_not_assumed():
    law = ot.JointDistribution([ot.Uniform(), ot.Normal(), ot.Bernoulli(0.5)])
    x = np.array(law.getSample(400))
    assert_allclose(first_order(from_sample(x, x.sum(axis=1))), x.var(axis=0) / x.var(axis=0).sum(), atol=0.02)
    curved = np.column_stack([x[:, 0], x[:, 0] ** 2 + 0.05 * x[:, 1]])
    for x in (np.array(correlated().getSample(400)), curved):
        result = from_sample(x, x.prod(axis=1))
        assert not result.getDistribution().hasIndependentCopula()
        assert result.getStandardDeviation()[0] == pytest.approx(x.prod(axis=1).std(), rel=0.15)


@pytest.mark.parametrize(
    "design",
    [
        lambda law: ot.LHSExperiment(law, 50),
        lambda law: ot.LowDiscrepancyExperiment(ot.SobolSequence(), law, 100),
        lambda law: ot.LowDiscrepancyExperiment(ot.HaltonSequence(), law, 100),
        lambda law: ot.GaussProductExperiment(law, [4] * 4),
        lambda law: ot.ImportanceSamplingExperiment(
            law, ot.JointDistribution([ot.Normal(0, 1.5), ot.Uniform(), ot.Uniform(), ot.Gamma(2, 1)]), 300
        ),
    ],
)
def test_honest_designs_raise_no_alarm(design):
    law = ot.JointDistribution([ot.Normal(), ot.Uniform(), ot.Triangular(), ot.Gamma(2, 1)])
    model = Problem(law, lambda x: x.sum(axis=1)).model()
    result = finished(otttn.TreeTensorAlgorithm.BuildFromModel(model, law, design(law)))
    assert result.getWarnings() == []
    assert result.getMean()[0] == pytest.approx(2)


def test_pure_noise_is_called_noise():
    x, y = np.array(cube(8).getSample(100)), np.random.default_rng(0).standard_normal(100)
    with pytest.warns(AccuracyWarning, match="poor"):
        result = from_sample(x, y, cube(8))
    assert 0.85 < result.getErrorEstimate()[0] < 1.2
    assert np.sqrt(1 + np.mean(result.predict(cube(8).getSample(2000)) ** 2)) < 1.07


@pytest.mark.parametrize("method", ["automatic", "alternating"])
def test_repeated_rows_are_not_more_evidence(method):
    problem = Problem(cube(3), lambda x: x[:, 0] + np.sin(2 * x[:, 1]), noise=0.4)
    x, y = problem.sample(20)
    with pytest.warns(AccuracyWarning, match="poor"):
        result = from_sample(np.tile(x, (5, 1)), np.tile(y, 5), cube(3), Method=method)
    assert result.getErrorEstimate()[0] > 0.5 * problem.error(result.predict)


@pytest.mark.parametrize("size", [2, 3, 5])
def test_a_few_rows_give_a_poor_fit_that_says_so(size):
    x, y = Problem(cube(4), lambda x: np.sin(3 * x).sum(axis=1)).sample(size)
    with pytest.warns(AccuracyWarning, match="poor"):
        assert "poor" in str(from_sample(x, y, cube(4)))


@pytest.mark.parametrize("dimension", [1, 50, pytest.param(200, marks=pytest.mark.slow)])
def test_long_sums(fit, dimension):
    result = fit(cube(dimension), lambda x: x.sum(axis=1), size=3 * dimension + 20)
    assert_allclose(first_order(result), 1 / dimension, rtol=1e-8)
    assert len(str(result)) < 1500


@pytest.mark.parametrize("refine", [pytest.param(True, marks=pytest.mark.slow), False])
def test_a_function_that_is_mostly_zero_is_never_a_confident_zero(refine):
    problem = Problem(cube(3), lambda x: np.maximum(x.sum(axis=1) - 2, 0))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = finished(otttn.HOPCAAlgorithm(problem.model(), cube(3)), Refinement=refine)
    assert result.getMean()[0] == pytest.approx(1 / 192, rel=0.2) or AccuracyWarning in [w.category for w in caught]


@pytest.mark.parametrize("refine", [True, False])
def test_more_rank_than_the_function_has(refine):
    problem = Problem(cube(3), lambda x: x.prod(axis=1))
    result = finished(otttn.HOPCAAlgorithm(problem.model(), cube(3)), Ranks=5, Refinement=refine)
    assert problem.error(result.predict) < 1e-12


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"Tree": otttn.DimensionTree.Tucker(50)}, "limit"),
        ({"Tree": otttn.DimensionTree.Tucker(50), "Ranks": 2}, "limit"),
        ({"Degree": 10_000}, "between 0 and 100"),
        ({"Degree": [1, 2]}, "2 degrees .* 50 inputs"),
        ({"Ranks": [1, 2]}, "2 ranks .* 98 edges"),
        ({"Tolerance": -1}, "positive"),
        ({"Tree": otttn.DimensionTree.Balanced(3)}, "3 inputs.* 50"),
    ],
)
def test_impossible_settings_are_refused_before_any_run(fit, settings, message):
    calls = []

    def formula(x):
        calls.append(len(x))
        return x.sum(axis=1)

    with pytest.raises(ValueError, match=message):
        fit(cube(50), formula, **settings)
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("bases", "formula"),
    [
        (otttn.HaarWaveletBasis(2), lambda x: np.floor(2 * x[:, 0]) * (1 + (x[:, 1] >= 0))),
        (ot.HaarWaveletFactory(), lambda x: np.sign(x[:, 0]) + np.floor(2 * x[:, 1])),
        (otttn.TrigonometricBasis(3), lambda x: np.sin(3 * np.pi * x[:, 0]) * np.cos(np.pi * x[:, 1])),
        (ot.FourierSeriesFactory(), lambda x: np.sin(2 * np.pi * x[:, 0]) + np.cos(np.pi * x[:, 1])),
        (
            [otttn.PiecewisePolynomialBasis([0.3], 2), None],
            lambda x: np.abs(x[:, 0] - 0.3) * x[:, 1] + (x[:, 0] >= 0.3),
        ),
        ([ot.LegendreFactory(), ot.HermiteFactory()], lambda x: x[:, 0] ** 3 * x[:, 1]),
    ],
)
def test_chosen_bases_hold_their_own_functions_exactly(fit, bases, formula):
    assert Problem(cube(2), formula).error(fit(cube(2), formula, 250, Bases=bases, Tolerance=1e-8).predict) < 1e-7
