"""Estimates and intervals stay honest where the runs cannot show something."""

import itertools

import numpy as np
import openturns as ot
import pytest
from problems import Problem, borehole, cube, ishigami, ishigami_indices

import otttn
from otttn.api.laws.marginals import law_of
from otttn.inference.data import Data
from otttn.inference.outliers import outliers

pytestmark = pytest.mark.filterwarnings("ignore::otttn.AccuracyWarning")
ISHIGAMI = ishigami()


def fitted(problem, x, y=None, **settings):
    algorithm = otttn.TreeTensorAlgorithm(x, problem.formula(x) if y is None else y, problem.distribution)
    for name, value in settings.items():
        getattr(algorithm, f"set{name}")(value)
    algorithm.run()
    return algorithm.getResult()


def assert_honest(problem, result):
    assert result.getErrorEstimate()[0] > min(problem.error(result.predict), 1) / 5


def misses(result, first, total):
    """How far the true indices lie outside their intervals."""
    indices = otttn.TreeTensorSobolIndices(result)
    both = (indices.getFirstOrderIndicesInterval(), first), (indices.getTotalOrderIndicesInterval(), total)
    return max(np.max([np.subtract(own.getLowerBound(), s), np.subtract(s, own.getUpperBound())]) for own, s in both)


def blamed(result):
    (warning,) = [warning for warning in result.getWarnings() if "under-samples" in warning]
    return warning.split("under-samples ")[1].split(":")[0].split(", ")


def grid(levels, dimension=3):
    return np.array(list(itertools.product(levels, repeat=dimension)))


def morris(rng):
    rows = []
    for _ in range(20):
        rows.append(rng.integers(4, size=3))
        rows += [(rows[-1] + 2 * moved) % 4 for moved in np.cumsum(np.eye(3)[rng.permutation(3)], axis=0)]
    return np.pi * (np.array(rows) / 1.5 - 1)


def smolyak(level):
    return np.array(ot.SmolyakExperiment([ot.GaussProductExperiment(ot.Uniform(-np.pi, np.pi))] * 3, level).generate())


DESIGNS = {
    **{f"{count} levels": lambda count=count: grid(np.linspace(-np.pi, np.pi, count)) for count in (2, 3, 4, 5)},
    **{
        f"{count} centres": lambda count=count: grid(np.pi * (2 * np.arange(count) + 1) / count - np.pi)
        for count in (3, 5)
    },
    "Gauss": lambda: np.array(ot.GaussProductExperiment(ISHIGAMI.distribution, [6] * 3).generate()),
    "Smolyak": lambda: smolyak(4),
    "one at a time": lambda: np.kron(np.eye(3), np.linspace(-3, 3, 15)[:, None]),
    "Morris": lambda: morris(np.random.default_rng(0)),
}


@pytest.mark.parametrize("name", DESIGNS)
def test_ishigami_on_a_regular_design(name):
    result = fitted(ISHIGAMI, DESIGNS[name]())
    assert_honest(ISHIGAMI, result)
    assert set(blamed(result)) <= {"X0", "X1", "X2"}
    assert misses(result, *ishigami_indices()) < 0.02


@pytest.mark.parametrize("method", [pytest.param("automatic", marks=pytest.mark.slow), "alternating"])
def test_borehole_on_two_levels(method):
    problem = borehole()
    ends = [np.ravel(problem.distribution.getMarginal(i).computeQuantile([0.001, 0.999])) for i in range(8)]
    result = fitted(problem, np.array(list(itertools.product(*ends))), Method=method)
    assert_honest(problem, result)
    assert "X0" in blamed(result)


def test_validation_holds_whole_levels_out_of_a_grid():
    result = fitted(ISHIGAMI, DESIGNS["Gauss"]())
    validation = otttn.TreeTensorValidation(result)
    assert "levels of X" in str(validation)
    residuals = np.array(validation.getResidualSample())
    assert np.sqrt(np.mean(residuals**2)) > ISHIGAMI.error(result.predict) * result.getStandardDeviation()[0] / 5


@pytest.mark.parametrize("column", range(3))
@pytest.mark.parametrize("levels", [[0.7], [-1.0, 2.0]], ids=str)
def test_an_input_that_was_hardly_varied(column, levels):
    x = ISHIGAMI.sample(100)[0]
    x[:, column] = np.resize(levels, 100)
    result = fitted(ISHIGAMI, x)
    assert_honest(ISHIGAMI, result)
    assert blamed(result)[0] == f"X{column}"
    assert misses(result, *ishigami_indices()) < 0.02


@pytest.mark.parametrize("seen", [0, 1, 2])
def test_a_rare_level(seen):
    law = ot.JointDistribution([ot.Bernoulli(0.02), ot.Uniform(), ot.Uniform()])
    problem = Problem(law, lambda x: x[:, 1] + x[:, 2] ** 2 + 10 * x[:, 0] * x[:, 1])
    x = problem.sample(50)[0]
    x[:, 0] = np.arange(50) < seen
    result = fitted(problem, x)
    assert_honest(problem, result)
    assert "X0" in blamed(result)


@pytest.mark.parametrize("rounded", [lambda x: x.round(6), lambda x: x.astype("f4"), lambda x: x.round(3)])
@pytest.mark.slow
def test_rounded_copies_are_no_more_evidence(rounded):
    x = ISHIGAMI.sample(20)[0]
    alone, doubled = ([fitted(ISHIGAMI, each) for _ in range(5)] for each in (x, np.vstack([x, rounded(x)])))
    first, second = (np.median([result.getErrorEstimate()[0] for result in each]) for each in (alone, doubled))
    assert second == pytest.approx(first, rel=0.2)
    assert otttn.TreeTensorValidation(doubled[0], 3).computeR2Score()[0] < 0.9


def test_noisy_twins_are_averaged():
    problem = Problem(cube(2), lambda x: x[:, 0] + x[:, 1])
    x, noise = problem.sample(30)[0], 0.1 * np.random.default_rng(0).standard_normal(30)
    result = fitted(problem, np.vstack([x, x.round(7)]), np.tile(x.sum(axis=1), 2) + np.append(noise, -noise))
    assert problem.error(result.predict) < 1e-6
    assert result.getErrorEstimate()[0] == pytest.approx(noise.std() / np.sqrt(2 / 3), rel=0.2)


@pytest.mark.parametrize(
    "size",
    [
        5,
        9,
        pytest.param(6, marks=pytest.mark.slow),
        pytest.param(7, marks=pytest.mark.slow),
        pytest.param(8, marks=pytest.mark.slow),
        pytest.param(10, marks=pytest.mark.slow),
    ],
)
def test_a_handful_of_runs_is_never_trusted(size):
    for seed in range(4):
        assert_honest(ISHIGAMI, fitted(ISHIGAMI, ISHIGAMI.sample(size, seed)[0]))


@pytest.mark.slow
def test_nor_is_a_budget_of_eight():
    for seed in range(4):
        ot.RandomGenerator.SetSeed(seed)
        algorithm = otttn.HOPCAAlgorithm(ISHIGAMI.model(), ISHIGAMI.distribution)
        algorithm.setMaximumCallsNumber(8)
        algorithm.run()
        assert_honest(ISHIGAMI, algorithm.getResult())


@pytest.mark.parametrize("floor", [0.0, 300.0])
def test_nor_are_a_few_runs_that_all_miss_a_threshold(floor):
    problem = Problem(cube(3), lambda x: floor + np.maximum(x.sum(axis=1) - 2.5, 0))
    x, y = problem.sample(10)
    assert np.all(y == floor)
    assert_honest(problem, fitted(problem, x))


@pytest.mark.parametrize(
    "marginal", [ot.Uniform(), ot.Normal(), ot.Gumbel(), ot.Poisson(3), ot.Bernoulli(0.3)], ids=str
)
def test_a_polynomial_on_ample_random_runs_is_exact_and_says_so(marginal):
    problem = Problem(ot.JointDistribution([marginal, ot.Uniform()] * 2), lambda x: x[:, 0] * x[:, 1] + x[:, 2] ** 2)
    result = fitted(problem, problem.sample(80)[0])
    assert max(problem.error(result.predict), result.getErrorEstimate()[0]) < 1e-9
    assert result.getWarnings() == []


@pytest.mark.slow
def test_intervals_hold_on_a_clipped_hinge():
    problem = Problem(cube(3, 0, 1), lambda x: np.clip(x[:, 0] + 0.7 * x[:, 1] + 0.3 * x[:, 2] - 1.4, 0, 0.3))
    nodes = problem.formula(grid((np.arange(100) + 0.5) / 100)).reshape(100, 100, 100)
    first = [nodes.mean(axis=tuple({0, 1, 2} - {axis})).var() / nodes.var() for axis in range(3)]
    total = [nodes.var(axis=axis).mean() / nodes.var() for axis in range(3)]
    results = [fitted(problem, problem.sample(80, seed)[0]) for seed in range(3)]
    assert sum(misses(result, first, total) > 0.01 for result in results) == 0


@pytest.mark.parametrize("value", [-9999.0, 1e30, 1e300, 150.0])
def test_a_gross_outlier_is_named_and_left_out(value):
    problem = Problem(cube(3), lambda x: 2 + x[:, 0] + np.sin(x[:, 1] * x[:, 2]))
    x, y = problem.sample(81)
    row = int(np.argmin(np.abs(x).max(axis=1)))
    y[row] = value
    result = fitted(problem, x, y, Tolerance=1e-3)
    assert result.getMean()[0] == pytest.approx(2, abs=1e-3)
    assert f"row {row} (y0 = {value:.6g})" in result.getWarnings()[0]
    assert result.getInputSample().getSize() == 81
    assert fitted(problem, x, y, OutlierRemoval=False).getErrorEstimate()[0] > 0.1


@pytest.mark.parametrize(
    "formula",
    [lambda x: np.exp(2 * x.sum(axis=1)), lambda x: 1 / (x[:, 0] - x[:, 1]), lambda x: np.maximum(x[:, 0] - 2, 0) ** 3],
    ids=["exponential", "pole", "hinge"],
)
def test_a_heavy_tail_is_kept(formula):
    problem, rng = Problem(ot.Normal(3), formula), np.random.default_rng(0)
    law, samples = law_of(problem.distribution, rng), [problem.sample(80, seed) for seed in range(200)]
    assert sum(bool(outliers(Data(x, y[:, None], np.ones(80)), law, rng)) for x, y in samples) <= 2


def past_the_bounds(seed):
    problem = Problem(cube(2, 0.3, 0.7), lambda x: 0.5 * np.exp(-x[:, 1]) * np.cos(30 / (1 + x[:, 0])) + 0.5, 1e-4)
    result = fitted(problem, *problem.sample(150, seed))
    x = np.column_stack([[0.71, 0.75, 0.8, 0.25, 2.0], np.full(5, 0.5)])
    return result, x, np.abs(result.predict(x)[:, 0] - problem.formula(x)), result.predictStandardDeviation(x)[:, 0]


@pytest.mark.slow
def test_past_a_bound_the_deviation_covers_the_error():
    ratios = [errors / deviations for *_, errors, deviations in map(past_the_bounds, range(7))]
    assert np.all(np.median(ratios, axis=0) < 3)


def test_past_a_bound_a_fit_goes_on_mildly_and_says_how_little_it_knows():
    result, x, errors, deviations = past_the_bounds(0)
    assert np.all(errors < 3)
    assert deviations[0] < deviations[1] < deviations[2] < deviations[4]
    metamodel, step = result.getMetaModel(), np.array([1e-6, 0])
    for point in x:
        slope = (metamodel(point + step)[0] - metamodel(point - step)[0]) / 2e-6
        assert metamodel.gradient(point)[0, 0] == pytest.approx(slope, abs=1e-5)


def test_an_exact_polynomial_goes_on_exactly():
    problem = Problem(cube(2), lambda x: x[:, 0] ** 3 + x[:, 0] * x[:, 1])
    assert fitted(problem, problem.sample(40)[0]).predict([3.0, -2.0])[0, 0] == pytest.approx(21)


def test_more_wavelets_than_runs():
    problem = Problem(cube(1, 0, 1), lambda x: np.sin(3 * x[:, 0]))
    result = fitted(problem, problem.sample(40)[0], Bases=otttn.HaarWaveletBasis(8))
    assert problem.error(result.predict) < 0.3
    assert_honest(problem, result)


@pytest.mark.slow
def test_far_more_inputs_than_runs():
    x = np.array(cube(300).getSample(30))
    sparse, dense = Problem(cube(300), lambda x: np.exp(x[:, 41])), Problem(cube(300), lambda x: x.sum(axis=1))
    found = fitted(sparse, x)
    assert sparse.error(found.predict, size=500) < 1e-3
    assert otttn.TreeTensorSobolIndices(found).getTotalOrderIndices()[41] == pytest.approx(1)
    assert fitted(dense, x).getErrorEstimate()[0] > 0.8


def test_a_density_of_negative_values_is_the_mirror_image():
    values = 10 ** np.random.default_rng(0).uniform(0, 28, (200, 1))
    positive, negative = (otttn.TreeTensorDensityFactory().build(sign * values) for sign in (1, -1))
    for point in (0.0, 1e3, 1e14, 1e25):
        assert negative.computeCDF([-point]) == pytest.approx(1 - positive.computeCDF([point]), abs=0.01)
