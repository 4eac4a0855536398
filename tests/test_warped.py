"""The process that learns its coordinates, its sampler, and the copy of it."""

from dataclasses import replace
from functools import partial
from itertools import islice
from types import SimpleNamespace

import numpy as np
import openturns as ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from problems import Problem, cube, fitted
from scipy.special import factorial, factorial2, ndtri
from scipy.stats import multivariate_normal, qmc

from otttn.api.laws.marginals import law_of, measure_of
from otttn.bases.families import default_basis
from otttn.hopca.algorithm import HopcaOptions
from otttn.hopca.oversampled import OversampledHopca
from otttn.hopca.scheduling import completed
from otttn.inference import tuning
from otttn.inference.data import Data
from otttn.inference.ensemble import fit_ensemble
from otttn.inference.hierarchy import Hierarchy
from otttn.inference.placing import Placed, Radial
from otttn.inference.powers import Inputs, Link
from otttn.inference.sampling import State, chain
from otttn.inference.warped import Member, Warped, prior_for
from otttn.kernels.elementary import bent, cosines
from otttn.kernels.lanes import widened
from otttn.kernels.radial import add_radial, sum_radial
from otttn.linear.designs import decorrelated
from otttn.network.constraints import Constraints
from otttn.network.tree import Tree

MARGINALS = [ot.Uniform(1, 4), ot.Normal(), ot.LogNormal(0, 0.5), ot.Bernoulli(0.4)]
MIXED = Problem(ot.JointDistribution(MARGINALS), lambda x: x[:, 0] * np.exp(np.sin(x[:, 1] + x[:, 2])) + x[:, 3])


def model_of(size, has_slopes=False, outputs=1):
    x, y = MIXED.sample(size)
    data = Data(
        x,
        np.column_stack([y, y**2 - 9 * x[:, 0], -y - x[:, 2]])[:, :outputs],
        np.random.default_rng(0).uniform(0.5, 1.5, size),
    )
    if has_slopes:
        slopes = MIXED.gradients(x)[..., None]
        slopes[:, 3], slopes[::3, 0], slopes[2] = np.nan, np.nan, np.nan
        data = replace(data, slopes=slopes, steps=np.full(x.shape, 0.7))
    inputs, link = Inputs([measure_of(each) for each in MARGINALS]), Link(data.y)
    return Warped(inputs, link, prior_for(inputs, link, data.size, has_slopes), data, np.random.default_rng(0))


@pytest.fixture
def exact_traces(monkeypatch):
    """With a probe for each reading."""
    monkeypatch.setattr(tuning, "TRACE_PROBES", 60)


@given(st.floats(0, 200), st.floats(0, 1))
def test_the_radial_kernel_is_its_four_exponentials(square, decay):
    exponents, centres = np.linspace(-square, 0, 41), Radial.of(np.full((3, 1), 0.5), np.full(3, 2.0), decay)
    points = Radial.of(0.5 + np.sqrt(-2 * exponents[:, None]), np.full(41, 3.0), decay)
    expected = 6 * sum(decay**k * np.exp(4**k * exponents) for k in range(4))
    add_radial(total := widened(np.ones((3, 41))), points.rows, centres.rows, decay, False)
    assert_allclose(total[:, :41], [1 + expected] * 3, rtol=0, atol=1e-13)
    sum_radial(
        sums := widened(np.ones((2, 41))), points.rows, centres.rows, decay, np.array([[2.0, 1], [3, 1], [1, 1]])
    )
    assert_allclose(sums[:, :41], 1 + expected * [[6], [3]], rtol=0, atol=1e-12)


@given(st.floats(-30, 30))
def test_the_quick_elementary_functions_are_numpys(number):
    x = number * np.geomspace(1e-9, 1, 19)
    assert_allclose(bent(x[:, None], np.ones(1))[0][:, 0], np.expm1(x), rtol=1e-6 if number > 5 else 1e-11, atol=1e-300)
    assert_allclose(cosines(10 * x), np.cos(10 * x), atol=1e-12)


@pytest.mark.parametrize("y", [[0.1, 2, 30], [-5, -1, -0.2], [-1, 0, 4]], ids=["positive", "negative", "mixed"])
@pytest.mark.parametrize("bend", [-0.5, 0, 0.8])
def test_the_link_undoes_its_own_bend(y, bend):
    y, bend = np.array(y)[:, None], np.array([float(bend)])
    assert_allclose(Link(y).outputs(bent(Link(y).scores(y), bend)[0], bend), y, atol=1e-9)


def test_the_plain_bend_gives_back_the_input():
    x, inputs = MIXED.sample(20)[0], Inputs([measure_of(each) for each in MARGINALS])
    coordinates = bent(inputs(x)[:, 0], inputs.plain)[0]
    assert_allclose(np.corrcoef(x.T, coordinates.T).diagonal(4), 1)


def test_a_hierarchy_is_its_formula():
    prior = Hierarchy(3, SimpleNamespace)
    prior.define("a", prior.fixed(2.0) + 3 * prior.normal(), prior.normal() / 2)
    assert prior.at(np.array([0.1, -0.4, 1.5]))[0]["a"] == pytest.approx(2.3 + np.exp(-0.2) * 1.5)


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_cost_is_the_posterior_and_the_gradient_is_its_own(outputs, exact_traces):
    model, rng = model_of(25, outputs=outputs), np.random.default_rng(1)
    first, second = rng.standard_normal((2, model.prior.size)) / 2

    def minus_log_posterior(normals):
        member, shifts = Member(model, normals, 0.01), (-1e-6, 1e-6)
        covariance = member.runs.covariances(member.runs) + np.diag(member.runs.noises)
        slopes = np.diff([bent(member.scores + h, member.runs.parameters["link"])[0] for h in shifts], axis=0) / 2e-6
        likelihood = np.log(slopes).sum() + sum(
            multivariate_normal.logpdf(latent, member.runs.mean, amplitude * covariance)
            for latent, amplitude in zip(member.latent.T, member.given.amplitude)
        )
        return normals @ normals / 2 - likelihood * model.voices / outputs

    at = partial(model, blur=0.01, rng=rng)
    expected = minus_log_posterior(first) - minus_log_posterior(second)
    assert at(first).cost - at(second).cost == pytest.approx(expected, abs=1e-4)
    differences = [(at(first + h).cost - at(first - h).cost) / 2e-5 for h in 1e-5 * np.eye(len(first))]
    assert_allclose(at(first).gradient, differences, atol=1e-3)


def test_a_few_probes_give_the_gradient_on_average(monkeypatch):
    model, rng = model_of(45), np.random.default_rng(1)
    place = rng.standard_normal(model.prior.size) / 2
    gradients = np.array([model(place, 0.01, rng).gradient for _ in range(400)])
    monkeypatch.setattr(tuning, "TRACE_PROBES", 45)
    misses = np.abs(gradients.mean(axis=0) - model(place, 0.01, rng).gradient)
    assert gradients.std(axis=0).max() > 0.01
    assert np.all(misses < 5 * gradients.std(axis=0) / 400**0.5 + 1e-9)


def test_slopes_covary_as_differences_of_values_do():
    model = model_of(10, has_slopes=True)
    member, readings = (
        Member(model, np.random.default_rng(1).standard_normal(model.prior.size) / 2),
        model.data.readings,
    )
    inputs, parameters = Inputs([measure_of(each) for each in MARGINALS]), member.runs.parameters
    ends = Placed(inputs(np.vstack([readings.shifted(1e-3), readings.shifted(-1e-3)])), parameters)
    reading = np.hstack([np.diag(np.where(readings.is_slope, side / 2e-3, 0.5)) for side in (1, -1)])
    assert_allclose(member.runs.gram(), reading @ ends.covariances(ends) @ reading.T, atol=1e-3)
    points, dual = inputs(MIXED.sample(20, 1)[0]), np.cos(np.arange(len(readings)))[:, None]
    placed = Placed(points, parameters)
    assert_allclose(member.runs.covariances(placed), ends.covariances(placed) @ reading.T, atol=1e-4)
    assert_allclose(
        member.runs.expansion(dual)(points), placed.mean[:, None] + member.runs.covariances(placed) @ dual, atol=1e-6
    )


def test_the_gradient_of_the_cost_with_slopes(exact_traces):
    at = partial(model := model_of(10, has_slopes=True), blur=0.01, rng=np.random.default_rng(0))
    place = np.random.default_rng(1).standard_normal(model.prior.size) / 2
    differences = [(at(place + h).cost - at(place - h).cost) / 2e-4 for h in 1e-4 * np.eye(len(place))]
    assert_allclose(at(place).gradient, differences, atol=1e-3, rtol=1e-4)


def test_a_run_is_left_out_with_its_slopes():
    model = model_of(10, has_slopes=True)
    member, readings = Member(model, np.zeros(model.prior.size)), model.data.readings
    covariance, targets = member.runs.gram() + np.diag(member.runs.noises), member.given.targets
    for run, (row, miss, variance) in enumerate(zip(readings.values, *member.given.left_out_by_run(readings))):
        others = readings.runs != run
        weights = np.linalg.solve(covariance[np.ix_(others, others)], covariance[others, row])
        assert_allclose(miss, targets[row] - weights @ targets[others], atol=1e-7)
        assert variance == pytest.approx(covariance[row, row] - weights @ covariance[others, row], abs=1e-7)


def test_the_chain_draws_a_narrow_normal_law():
    rng = np.random.default_rng(0)
    root, centre = rng.standard_normal((6, 6)) * [100, 30, 10, 1, 1, 1], np.arange(6.0) / 10
    precision = root @ root.T + np.eye(6)

    def density(x, blur, rng):
        slope = precision @ (x - centre)
        return State(x, (x - centre) @ slope / 2, slope, lambda _: precision, lambda: blur)

    draws = np.array(list(islice(chain(density, np.zeros(6), 0.01, rng), 500, 12_000)))
    white = (draws - centre) @ np.linalg.cholesky(precision)
    assert np.abs(white.mean(axis=0)).max() < 0.2
    assert_allclose(np.cov(white.T), np.eye(6), atol=0.25)


@pytest.mark.slow
def test_the_variances_tell_where_the_errors_are():
    (x, y), (points, truth) = MIXED.sample(60), MIXED.sample(600, 1)
    measures, data = [measure_of(each) for each in MARGINALS], Data(x, y[:, None], np.ones(60))
    ensemble = fit_ensemble(measures, data, Data.at(points), 1.0, np.random.default_rng(0))
    deviations, errors = np.sqrt(ensemble.evidence[0].variances), np.abs(ensemble(points)[:, 0] - truth)
    assert np.mean(errors < 3 * deviations) > 0.8
    low, high = np.split(errors[np.argsort(deviations)], 2)
    assert high.mean() > 3 * low.mean()


def test_the_draws_at_even_levels_average_to_the_ensemble(hasty):
    (x, y), points = MIXED.sample(30), MIXED.sample(5, 1)[0]
    measures, data = [measure_of(each) for each in MARGINALS], Data(x, y[:, None], np.ones(30))
    ensemble = fit_ensemble(measures, data, Data.at(x), 1.0, np.random.default_rng(0))
    levels = np.random.default_rng(0).permutation(2001) / 2001
    draws = ensemble.drawn(np.repeat(points, len(levels), axis=0), np.tile(levels, 5)).reshape(5, -1)
    assert np.ptp(draws, axis=1).min() > 0
    assert np.all(np.abs(draws.mean(axis=1) - ensemble(points)[:, 0]) < 0.01 * np.ptp(draws, axis=1))


def copy_of(problem, degree, rank):
    rng = np.random.default_rng(0)
    law, tree = law_of(problem.distribution, rng), Tree.balanced(range(problem.dimension))
    constraints = Constraints([default_basis(each, degree) for each in law.marginals], 1e-10, tree, False, None, rank)
    copier = OversampledHopca(
        law, constraints, HopcaOptions(3), law.stratified(100, rng), np.ones(100), np.ones(1), rng
    )
    return completed(copier.steps(), lambda x: problem.formula(x)[:, None])


def test_a_copy_of_low_rank_is_exact():
    problem = Problem(MIXED.distribution, lambda x: (x[:, 0] + x[:, 1]) ** 3 * np.log(x[:, 2]) - x[:, 1] * x[:, 3])
    assert problem.error(copy_of(problem, 6, 8)) < 1e-9


def test_a_copy_of_an_oblique_kink_is_near_its_projection():
    """Hermite's series of |t|, cut after degree 6, has rank 7 at every node, and its error is known."""
    kept = sum((factorial2(2 * k - 1) / (2 * k - 1)) ** 2 / factorial(2 * k) for k in (1, 2, 3)) * 2 / np.pi
    problem = Problem(ot.Normal(12), lambda x: np.abs(x.sum(axis=1)))
    assert problem.error(copy_of(problem, 10, 10)) < 2 * np.sqrt(1 - kept / (1 - 2 / np.pi))


@given(st.integers(1, 12), st.integers(1, 60))
def test_decorrelating_keeps_each_column(dimension, count):
    points = np.random.default_rng(0).standard_normal((count, dimension)).round(1)
    assert_allclose(np.sort(decorrelated(points, np.random.default_rng(1)), axis=0), np.sort(points, axis=0))


def test_decorrelated_columns_are_far_closer_to_orthogonal_than_random_ones():
    rng = np.random.default_rng(0)
    points = decorrelated(ndtri(qmc.LatinHypercube(20, seed=0).random(100)), rng)
    assert np.abs(np.corrcoef(points.T) - np.eye(20)).max() < 0.08


def oblique_in_logarithms(x):
    logs = np.log(x)
    return np.exp(np.sin(logs @ [1, -1, 0.5, 0, 0.5, -0.3]) + np.tanh(logs @ [0, 0.5, 0.5, -1, 0.3, 0.4]))


@pytest.mark.parametrize(
    ("problem", "size", "bound"),
    [
        pytest.param(
            Problem(ot.JointDistribution([ot.LogUniform(-0.7, 0.7)] * 6), oblique_in_logarithms),
            100,
            0.01,
            marks=pytest.mark.slow,
        ),
        (Problem(cube(5, 1, 3), lambda x: 1 / np.sqrt(x**2 @ [1, 2, 3, 1, 2] + x[:, 0] * x[:, 1])), 60, 0.005),
        pytest.param(
            Problem(cube(4), lambda x: np.maximum(x @ [1, 0.5, 0, -1], x @ [0, -0.5, 1, 0.3])),
            100,
            0.04,
            marks=pytest.mark.slow,
        ),
        pytest.param(
            Problem(cube(3, 0, 1), lambda x: x[:, 0] + x[:, 1] + 10 * np.maximum(x.sum(axis=1) - 2.2, 0)),
            150,
            0.15,
            marks=[pytest.mark.slow, pytest.mark.filterwarnings("ignore:The metamodel of y0 is poor")],
        ),
    ],
    ids=["oblique", "powers", "maximum", "corner"],
)
def test_coordinates_and_kinks_are_learned(problem, size, bound):
    assert np.median([problem.error(fitted(problem, size, seed).predict) for seed in range(3)]) < bound


@pytest.mark.filterwarnings("ignore::otttn.AccuracyWarning")
@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow), pytest.param(2, marks=pytest.mark.slow)])
def test_an_exact_fit_to_a_plateau_does_not_vouch_for_the_rest(seed):
    problem = Problem(ot.Normal(4), lambda x: np.maximum(x @ [0.2, 0.4, 0.6, 0.8] - 1.2, 0) ** 2)
    result = fitted(problem, 100, seed)
    assert problem.error(result.predict) < 4 * result.getErrorEstimate()[0]


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow), pytest.param(2, marks=pytest.mark.slow)])
def test_many_equal_pair_products_are_recovered_exactly(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.permutation(np.transpose(np.triu_indices(20, 1)))[:18].T
    problem = Problem(cube(20), lambda x: np.sum(x[:, first] * x[:, second], axis=1))
    assert problem.error(fitted(problem, 90, seed).predict) < 1e-9


@pytest.mark.filterwarnings("ignore::otttn.AccuracyWarning")
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_a_polynomial_that_matches_a_few_runs_by_luck_is_not_believed(seed):
    problem = Problem(cube(50), lambda x: np.sin(x @ np.linspace(0, 0.6, 50)) + np.abs(x[:, 0]))
    result = fitted(problem, 30, seed)
    assert problem.error(result.predict) < 2 * result.getErrorEstimate()[0]


@pytest.mark.slow
def test_a_winner_inherits_the_doubt_of_what_lies_far_past_the_runs():
    """Nearly all of the error is in the hundredth of the long tail that no run reaches."""
    problem = Problem(
        ot.JointDistribution([ot.Uniform(1, 2), ot.Gumbel(1, 0)]), lambda x: 5 / x[:, 0] + np.sin(x[:, 1])
    )
    results = [fitted(problem, 50, seed) for seed in range(3)]
    assert np.median([problem.error(each.predict) / each.getErrorEstimate()[0] for each in results]) < 5
