"""Both learners, and the linear algebra under them."""

import numba
import numpy as np
import openturns as ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from openturns.usecases import cantilever_beam
from problems import Problem, anisotropic, bivariate_sum, cube, fitted, henon_heiles, ishigami
from reference import UNIFORM
from scipy.optimize import approx_fprime

import otttn
from otttn import DimensionTree
from otttn.bases.law import InputLaw
from otttn.inference import tuning
from otttn.inference.covariances import StationaryCovariance
from otttn.inference.data import Data
from otttn.learning.alternating import algorithm as alternating
from otttn.learning.alternating.selection import by_slope_heuristics
from otttn.learning.records import Record, ignore
from otttn.linear.least_squares import lasso_order
from otttn.linear.ridge import Ridge
from otttn.network.constraints import Constraints

generators = st.integers(0, 10**6).map(np.random.default_rng)
SMOOTH = Problem(cube(4), lambda x: np.exp(x[:, 0] * x[:, 2] / 2) + np.sin(x[:, 1] + x[:, 3]))


@given(generators)
def test_the_gaussian_posterior_against_dense_formulas(rng):
    features = rng.standard_normal(rng.integers(2, 12, 2))
    y, pull, new = (rng.standard_normal(shape) for shape in (features.shape[1], len(features), (len(features), 3)))
    ridge, covariance = Ridge(features), np.linalg.inv(np.eye(len(features)) + features @ features.T)
    assert_allclose(ridge.step(y, pull), covariance @ (features @ y - pull), atol=1e-10)
    assert_allclose(ridge.coefficient_variances(), covariance.diagonal(), atol=1e-10)
    assert_allclose(ridge.prediction_variances(new), np.diag(new.T @ covariance @ new), atol=1e-10)
    assert_allclose(ridge.responses(np.array([1]), new)[0], covariance[1] @ new / covariance[1, 1], atol=1e-9)
    left_out = y[0] - Ridge(features[:, 1:]).step(y[1:]) @ features[:, 0]
    assert (y - ridge.step(y) @ features)[0] / ridge.sample_freedoms()[0] == pytest.approx(left_out)


def test_the_posterior_keeps_directions_that_its_gram_matrix_loses():
    rng = np.random.default_rng(0)
    left, right = np.linalg.qr(rng.standard_normal((3, 3)))[0], np.linalg.qr(rng.standard_normal((9, 3)))[0]
    ridge = Ridge(left * [1e10, 1e9, 1.0] @ right.T)
    assert ridge.prediction_variances(left[:, 2:])[0] == pytest.approx(0.5, rel=1e-4)
    assert_allclose(ridge.step(right[:, 2]), left[:, 2] / 2, atol=1e-4)


@pytest.mark.parametrize("kind", ["stationary", "oblique"])
def test_kernel_gradients(kind):
    rng, kernel = np.random.default_rng(0), StationaryCovariance.of([UNIFORM] * 3)
    kernel = kernel.with_directions(rng.standard_normal((24, 3))) if kind == "oblique" else kernel
    x, slope, parameters = rng.uniform(-1, 1, (8, 3)), rng.standard_normal((8, 8)), kernel.start + 0.1
    pullback = kernel.gram(parameters, kernel.features(x))[1]
    expected = approx_fprime(parameters, lambda p: np.sum(slope * kernel.gram(p, kernel.features(x))[0]))
    assert_allclose(pullback(slope.copy()), expected, atol=1e-5)


def test_the_lasso_path_finds_a_sparse_support():
    design = np.random.default_rng(0).standard_normal((40, 60))
    targets = design[:, [7, 21, 50]] @ [3, -2, 1]
    assert {7, 21, 50} <= set(lasso_order(design.T @ design, targets @ design, 39)[:6])


def test_slope_heuristics_stop_where_only_noise_is_fitted():
    sizes = np.arange(10, 400, 10)
    risks = 0.01 * (1 - sizes / 1000) + np.where(sizes < 60, 0.002 * (60 - sizes), 0)
    records = [Record("", size, risk**0.5, np.nan, 1000) for size, risk in zip(sizes, risks)]
    assert sizes[by_slope_heuristics(records)] == 60


@pytest.mark.parametrize(
    ("problem", "size", "bound"),
    [
        (anisotropic(), 100, 2e-5),
        (ishigami(), 120, 1e-4),
        (Problem(cube(3), lambda x: np.abs(x[:, 0] - 0.23) * np.exp(x[:, 1]) + x[:, 2]), 120, 1e-3),
        pytest.param(
            Problem(cube(12), lambda x: np.tanh(x @ np.linspace(0.1, 0.6, 12))), 150, 1e-3, marks=pytest.mark.slow
        ),
        pytest.param(
            Problem(cube(6, 1, 9), lambda x: 4 + np.prod(x ** np.linspace(-0.5, 0.7, 6), axis=1)),
            100,
            1e-3,
            marks=pytest.mark.slow,
        ),
        (Problem(cube(20), lambda x: x[:, 3] * x[:, 17] + x[:, 5] ** 3 - x[:, 1] * x[:, 2] * x[:, 9]), 100, 1e-10),
    ],
    ids=["anisotropic", "Ishigami", "kink", "ridge", "power law", "sparse"],
)
def test_the_default_exploits_each_kind_of_structure(problem, size, bound):
    result = fitted(problem, size)
    error = problem.error(result.predict)
    assert error < bound
    assert max(error, 1e-8) < 10 * max(result.getErrorEstimate()[0], 1e-8)


def test_the_sum_of_pairs_is_recovered_on_its_best_tree():
    problem = bivariate_sum().shuffled(1)[0]
    result = fitted(problem, 500, Degree=5)
    assert problem.error(result.predict) < 1e-10
    assert result.getComplexity() == 428


@pytest.mark.usefixtures("hasty")
def test_with_noise_the_estimate_includes_it_and_the_fit_sees_through_it():
    problem = Problem(SMOOTH.distribution, SMOOTH.formula, noise=0.06)
    result = fitted(problem, 400)
    noise = 0.06 / result.getStandardDeviation()[0]
    assert result.getErrorEstimate()[0] == pytest.approx(noise, rel=0.35)
    assert problem.error(result.predict) < 0.5 * noise


@pytest.mark.parametrize(
    "settings",
    [
        {"Method": "alternating"},
        {"Regularisation": "ridge"},
        pytest.param({"Regularisation": "lasso"}, marks=pytest.mark.slow),
        {"Regularisation": "working-sets"},
        {"ModelSelection": "slope-heuristics"},
    ],
    ids=str,
)
def test_the_alternating_method_adapts_ranks_and_tree(settings):
    result = fitted(SMOOTH, 600, **settings)
    error, history = SMOOTH.error(result.predict), np.array(result.getCandidateHistory())
    assert error < 1e-3
    assert error < 10 * result.getErrorEstimate()[0]
    assert {(0, 2), (1, 3)} & set(result.getTree().getSubsets())
    assert history[0, 0] < history[-1, 0]


@pytest.mark.parametrize("method", ["automatic", "alternating"])
@pytest.mark.parametrize("tree", ["Balanced", "Linear", "TensorTrain", "Tucker"])
def test_a_set_structure_is_kept(tree, method):
    problem = Problem(cube(4), lambda x: np.column_stack([x.sum(axis=1), 1 + x.sum(axis=1) ** 2]))
    tree = getattr(DimensionTree, tree)(4)
    result = fitted(problem, 400, Tree=tree, Ranks=3, Degree=3, Method=method)
    assert result.getTree().getSubsets() == tree.getSubsets()
    assert set(result.getRanks()) == {3}
    assert list(result.getBasisSizes()) == [4] * 4
    assert problem.error(result.predict) < 1e-6


@pytest.mark.parametrize("method", ["automatic", "alternating"])
@pytest.mark.parametrize(
    "settings", [{"MaximumRank": 2}, {"Ranks": 2}, {"Tree": DimensionTree.TensorTrain(4), "MaximumRank": 2}], ids=str
)
@pytest.mark.filterwarnings("ignore:The metamodel of .* is poor")
@pytest.mark.usefixtures("hasty")
def test_ranks_too_low_are_obeyed_and_the_estimate_says_what_they_cost(settings, method):
    result = fitted(SMOOTH, 300, Method=method, **settings)
    assert max(result.getRanks()) == 2
    assert 1 / 3 < SMOOTH.error(result.predict) / result.getErrorEstimate()[0] < 3


@pytest.mark.parametrize("method", ["automatic", "alternating"])
def test_a_validation_sample_gives_the_estimate(method):
    x, y = SMOOTH.sample(200, seed=9)
    result = fitted(SMOOTH, 100, Method=method, ValidationSample=(x, y))
    measured = np.sqrt(np.mean((result.predict(x)[:, 0] - y) ** 2)) / np.std(result.getOutputSample())
    assert result.getErrorEstimate()[0] == pytest.approx(measured, rel=0.1)


@pytest.mark.parametrize("method", ["automatic", "alternating"])
def test_weights_decide_which_runs_count(method):
    x, y = Problem(cube(2), lambda x: x[:, 0] * x[:, 1] + 1).sample(80)
    algorithm = otttn.TreeTensorAlgorithm(x, y + 5 * (np.arange(80) < 10), cube(2))
    algorithm.setMethod(method)
    algorithm.setWeights(np.where(np.arange(80) < 10, 1e-16, np.linspace(1, 2, 80)))
    algorithm.run()
    assert_allclose(algorithm.getResult().predict(x)[:, 0], y, atol=1e-5)


@pytest.mark.usefixtures("hasty")
def test_the_seed_reproduces_a_fit():
    x = SMOOTH.sample(5)[0]
    assert_array_equal(fitted(SMOOTH, 50).predict(x), fitted(SMOOTH, 50).predict(x))


def test_many_outputs_of_low_rank_meet_a_tolerance():
    times = np.linspace(0, 1, 60)
    problem = Problem(cube(2), lambda x: 3 + x[:, :1] * times + np.sin(x[:, 1:]) * np.cos(times))
    result = fitted(problem, 80, Tolerance=1e-6)
    assert problem.error(result.predict) < 1e-5
    assert len(result.getErrorEstimate()) == 60


def test_a_sparse_polynomial_in_many_inputs_is_screened_out():
    problem = henon_heiles(30)
    assert problem.error(fitted(problem, 1500).predict) < 1e-10


@pytest.mark.filterwarnings("ignore::otttn.AccuracyWarning")
@pytest.mark.slow
def test_a_few_runs_off_a_plateau_are_not_interpolated():
    problem = Problem(cube(6), lambda x: np.all(x[:, :4] < -0.45, axis=1) * np.exp(x.sum(axis=1)))
    assert problem.error(fitted(problem, 400).predict) < 1.2


@pytest.mark.slow
def test_a_sample_fitted_in_parts_is_as_good_as_one_fitted_whole(monkeypatch):
    problem, settings = (
        Problem(SMOOTH.distribution, SMOOTH.formula, noise=0.1),
        {"Method": "alternating", "Ranks": 3, "Degree": 5},
    )
    whole = problem.error(fitted(problem, 20_000, **settings).predict)
    monkeypatch.setattr(alternating, "_MOST_FEATURES", 1)
    monkeypatch.setattr(alternating, "_FEWEST_AT_ONCE", 4000)
    assert problem.error(fitted(problem, 20_000, **settings).predict) < 1.2 * whole


@pytest.mark.slow
def test_large_samples_hand_over_to_refinement_and_then_to_sweeps(monkeypatch):
    for name, value in {"LARGEST_MATRIX": 60, "MOST_REFINED_RUNS": 150}.items():
        monkeypatch.setattr(tuning, name, value)
    problem = Problem(SMOOTH.distribution, SMOOTH.formula, noise=0.01)
    result = fitted(problem, 6000)
    assert set(np.array(result.getCandidateHistory())[:, 3]) == {60, 150, 4800}
    assert problem.error(result.predict) < 0.004


def test_sweeps_stop_growing_ranks_at_their_limit_on_work():
    x, y = SMOOTH.sample(300)
    runs, law = Data(x, y[:, None] / y.std(), np.ones(300)), InputLaw([UNIFORM] * 4, None)

    def candidates(most_work):
        options, rng = alternating.LearningOptions(most_work=most_work), np.random.default_rng(0)
        return len(alternating.learn_by_sweeps(runs, law, Constraints([None] * 4), options, rng, ignore).history)

    assert candidates(1) == 2 < candidates(1e7) < candidates(np.inf)


@pytest.mark.slow
def test_the_cantilever_beam_with_its_copula_beats_chaos():
    beam = cantilever_beam.CantileverBeam()
    x = beam.distribution.getSample(60)
    problem = Problem(beam.distribution, lambda x: np.array(beam.model(x)))
    algorithms = [
        kind(x, beam.model(x), beam.distribution) for kind in (otttn.TreeTensorAlgorithm, ot.FunctionalChaosAlgorithm)
    ]
    for algorithm in algorithms:
        algorithm.run()
    ours, theirs = (problem.error(algorithm.getResult().getMetaModel(), size=2000) for algorithm in algorithms)
    assert ours < min(theirs / 10, 1e-4)


@pytest.mark.usefixtures("hasty")
def test_a_fit_is_the_same_on_any_number_of_threads(monkeypatch):
    problem, predictions = Problem(cube(3), lambda x: np.abs(x[:, 0] + x[:, 1] * x[:, 2]), 0.01), []
    x = problem.sample(4000, 1)[0]
    for threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        result = fitted(problem, 150)
        predictions.append([result.predict(x), result.predictStandardDeviation(x)])
    assert_array_equal(*predictions)
