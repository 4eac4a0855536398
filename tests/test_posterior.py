"""The one posterior, and what is read from it."""

import copy
import pickle

import numpy as np
import openturns as ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from problems import Problem, cube
from reference import UNIFORM
from test_designs import fitted, grid

import otttn
from otttn.api.result import study_of
from otttn.bases.law import InputLaw
from otttn.inference.between import Between
from otttn.inference.covariances import StationaryCovariance
from otttn.inference.data import Data
from otttn.inference.gauss_newton import solved
from otttn.inference.process import Process
from otttn.inference.visibility import directions_of

pytestmark = pytest.mark.filterwarnings("ignore::otttn.AccuracyWarning")
generators = st.integers(0, 10**6).map(np.random.default_rng)
WAVY = Problem(cube(3), lambda x: np.sin(2 * x[:, 0] + x[:, 1] * x[:, 2]) + np.abs(x[:, 1] - x[:, 2]))


@given(generators)
def test_a_process_against_dense_formulas(rng):
    x, new, y = rng.uniform(-1, 1, (9, 2)), rng.uniform(-1, 1, (4, 2)), rng.standard_normal(9)
    covariance = StationaryCovariance.of([UNIFORM] * 2)
    process = Process(covariance, np.append(covariance.start, -3), Data(x, y[:, None], np.ones(9)))
    whole = covariance.cross(covariance.start, *[np.vstack([x, new])] * 2)[0]
    noisy, cross = whole[:9, :9] + np.exp(-3) * np.eye(9), whole[:9, 9:]
    assert_allclose(process(new), y.mean() + np.linalg.solve(noisy, y - y.mean()) @ cross, atol=1e-9)
    assert_allclose(process.covariances(new), whole[9:, 9:] - cross.T @ np.linalg.solve(noisy, cross), atol=1e-9)
    assert_allclose(process.variances(new), process.covariances(new).diagonal(), atol=1e-9)
    others = np.linalg.solve(noisy[1:, 1:], y[1:] - y.mean()) @ noisy[1:, 0]
    assert process.left_out[0] == pytest.approx(y[0] - y.mean() - others)


@pytest.mark.parametrize("seed", range(3))
def test_the_error_between_runs_follows_the_variance_that_it_is_told(seed):
    rng = np.random.default_rng(seed)
    x, probes, new = (rng.uniform(-1, 1, (count, 2)) for count in (9, 250, 50))
    covariance = StationaryCovariance.of([UNIFORM] * 2)
    plain = Between(Process(covariance, np.append(covariance.start, -3), Data(x, x[:, :1], np.ones(9))), 0.0)
    told = Data(probes, (7 * plain.variances(probes) * np.exp(2 * probes[:, 1]))[:, None], np.ones(250))
    factors = plain.following(told).variances(new) / plain.variances(new) / np.exp(2 * new[:, 1])
    assert_allclose(factors, factors.mean(), rtol=0.15)


def test_gauss_newton_finds_a_decay_and_the_noise():
    rng = np.random.default_rng(0)
    t = rng.random(400)

    class Decay:
        def values(self, c):
            return c[0] * np.exp(-c[1] * t)

        def jacobian(self, c, live):
            return np.array([np.exp(-c[1] * t), -t * self.values(c)])

    class BroadPrior:
        frozen = np.zeros(2, dtype=bool)

        def first_variances(self, values, resolution):
            return np.full(2, 100.0)

        def shrinkage(self, live, variances, means, spreads):
            return variances, variances / (variances + spreads)

        def live(self, significant):
            return ~self.frozen

        def frontier(self, significant, live):
            return []

    data = Data(t[:, None], (3 * np.exp(-2 * t) + 0.01 * rng.standard_normal(400))[:, None], np.ones(400))
    solution = solved(Decay(), BroadPrior(), data, np.ones(2), 1.0)
    assert solution.coefficients == pytest.approx([3, 2], abs=0.01)
    assert solution.noise == pytest.approx(1e-4, rel=0.25)


@given(st.integers(1, 6))
def test_a_gauss_grid_hides_exactly_the_next_legendre_polynomial(count):
    x = np.tile(grid(np.polynomial.legendre.leggauss(count)[0], 2), (64, 1))
    found = directions_of(Data.at(x), InputLaw([UNIFORM] * 2, None), [0, 1])[1][0]
    assert np.all(found.visibility[:count] > 0.5)
    assert np.all(found.visibility[count:] == 0)
    assert_allclose(np.abs(found.coefficients[:, count]), np.eye(len(found.degrees))[count], atol=1e-3)


@pytest.fixture(scope="module", params=["random", "grid", pytest.param("many outputs", marks=pytest.mark.slow)])
def result(request):
    ot.RandomGenerator.SetSeed(0)
    x = grid([-0.8, 0.1, 0.7]) if request.param == "grid" else WAVY.sample(50)[0]
    y = WAVY.formula(x)
    return fitted(WAVY, x, np.outer(y, range(12)) + x[:, :1] if request.param == "many outputs" else y)


def test_the_deviation_integrates_to_the_error_estimate(result):
    x = cube(3).getSample(20_000)
    squares = np.mean(result.predictStandardDeviation(x) ** 2, axis=0)
    assert_allclose(np.sqrt(squares / (result.predict(x).var(axis=0) + squares)), result.getErrorEstimate(), rtol=0.15)


def test_draws_have_the_posteriors_covariance(result):
    posterior, x = study_of(result).posterior, np.array(cube(3).getSample(30))
    draws = np.hstack([posterior.draws(200, np.random.default_rng(seed))(x) for seed in range(10)])
    sampled, exact = np.einsum("ido,jdo->ij", draws, draws) / 2000, posterior.covariances(x)
    assert np.linalg.norm(sampled - exact) < 0.3 * np.linalg.norm(exact)
    assert_allclose(exact.diagonal(), posterior.variances(x).sum(axis=1), rtol=1e-6)


def test_posterior_metamodels_agree_at_the_runs_and_part_elsewhere(result):
    functions, runs, x = result.getPosteriorMetaModels(30), result.getInputSample(), cube(3).getSample(200)
    at_runs, elsewhere = (np.std([np.array(f(each)) - result.predict(each) for f in functions]) for each in (runs, x))
    misfit = np.std(result.predict(runs) - np.array(result.getOutputSample()))
    assert at_runs < max(0.6 * elsewhere, misfit) < elsewhere
    assert elsewhere == pytest.approx(np.sqrt(np.mean(result.predictStandardDeviation(x) ** 2)), rel=0.5)
    assert functions[0].getOutputDescription() == result.getMetaModel().getOutputDescription()
    for twin in (pickle.loads(pickle.dumps(functions[0])), copy.deepcopy(functions[0])):
        assert_allclose(twin(x[0]), functions[0](x)[0], atol=1e-8)


def test_the_posterior_is_saved(result, tmp_path):
    result.save(tmp_path / "result")
    loaded, x = otttn.TreeTensorResult.Load(tmp_path / "result"), np.array(cube(3, -1.5, 1.5).getSample(20))
    assert_array_equal(loaded.predict(x), result.predict(x))
    assert_allclose(loaded.predictStandardDeviation(x), result.predictStandardDeviation(x), rtol=1e-9)
    intervals = [otttn.TreeTensorSobolIndices(each).getTotalOrderIndicesInterval() for each in (loaded, result)]
    assert_allclose(*(interval.getUpperBound() for interval in intervals), rtol=1e-6)
    assert_allclose(result.getMarginal(0).predictStandardDeviation(x), result.predictStandardDeviation(x)[:, :1])


@pytest.mark.parametrize(
    ("settings", "method"),
    [
        ({}, "automatic"),
        ({"Method": "alternating"}, "alternating"),
        ({"Regularisation": "ridge", "Method": "automatic"}, "alternating"),
        ({"ComplexityMeasure": "non-zero"}, "alternating"),
        ({"Tree": otttn.DimensionTree.Tucker(4)}, "alternating"),
        ({"Bases": otttn.TensorizedBasis(1, 1), "Ranks": 2}, "alternating"),
    ],
    ids=str,
)
def test_the_method_that_is_announced_is_the_one_that_runs(settings, method):
    algorithm = otttn.TreeTensorAlgorithm(*Problem(cube(4), lambda x: x.sum(axis=1)).sample(60), cube(4))
    for name, value in settings.items():
        getattr(algorithm, f"set{name}")(value)
    algorithm.run()
    origins = {record.origin for record in study_of(algorithm.getResult()).history}
    assert algorithm.getMethod() == algorithm.getResult().getMethod() == method
    assert ("sweeps" in origins) == (method == "alternating")


@pytest.mark.parametrize(
    ("bases", "formula"),
    [(None, lambda t: 1 + 2 * t), (None, lambda t: np.exp(2 * t)), (otttn.TensorizedBasis(), lambda t: np.sign(t))],
)
def test_a_pass_reports_its_own_error_and_not_its_tolerance(bases, formula):
    problem = Problem(cube(1), lambda x: formula(x[:, 0]))
    algorithm = otttn.HOPCAAlgorithm(problem.model(), cube(1))
    algorithm.setBases(bases)
    algorithm.setRefinement(False)
    algorithm.setTolerance(0.01)
    algorithm.run()
    result = algorithm.getResult()
    assert result.getMethod() == "hopca"
    assert 0.2 < (result.getErrorEstimate()[0] + 1e-10) / (problem.error(result.predict) + 1e-10) < 5
