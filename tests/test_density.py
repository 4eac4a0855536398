"""Estimated distributions: against the truth, and each method against sums of the others."""

import copy
import pickle

import numpy as np
import openturns as ot
import pytest
from scipy.integrate import cumulative_simpson, simpson
from scipy.stats import kstest, multivariate_normal

import otttn
from otttn.bases.of_scores import ScoreBasis
from otttn.learning.density.normal import normal_root
from otttn.network.gauge import norm, orthogonalised
from otttn.network.squared import SquaredNetwork
from otttn.network.tree import Tree

PAIR = ot.Normal([1, -2], [1, 3], ot.CorrelationMatrix([[1, 0.7], [0.7, 1]]))
BOUNDED = ot.JointDistribution([ot.Uniform(0, 1), ot.Uniform(2, 4)], ot.FrankCopula(-4))
TRUTH = ot.BlockIndependentDistribution([PAIR, ot.Exponential(2.0), BOUNDED])


def built(distribution, size=3000):
    ot.RandomGenerator.SetSeed(0)
    return otttn.TreeTensorDensityFactory().build(np.array(distribution.getSample(size)))


@pytest.fixture(scope="module")
def estimate():
    return built(TRUTH)


def test_the_blocks_and_the_density_are_recovered(estimate):
    assert isinstance(estimate, ot.Distribution)
    assert {(0, 1), (3, 4)} <= set(estimate.getTree().getSubsets())
    x = TRUTH.getSample(3000)
    true, found = np.ravel(TRUTH.computePDF(x)), np.ravel(estimate.computePDF(x))
    assert np.mean(np.abs(found / true - 1)) < 0.2
    assert estimate.getMarginal([0, 2]).hasIndependentCopula()
    assert not estimate.hasIndependentCopula()


@pytest.mark.parametrize("pair", [[1, 0], [3, 4]])
def test_pdf_cdf_marginals_and_conditionals_agree(estimate, pair):
    joint = estimate.getMarginal(pair)
    a, b = (np.linspace(*np.ravel(joint.getMarginal(k).computeQuantile([1e-9, 1 - 1e-9])), 201) for k in range(2))
    table = np.reshape(joint.computePDF([[s, t] for s in a for t in b]), (201, 201))
    first = simpson(table, x=b)
    assert table.min() >= 0
    assert simpson(first, x=a) == pytest.approx(1, abs=2e-3)
    assert first[5:-5] == pytest.approx(np.ravel(joint.getMarginal(0).computePDF(a[5:-5, None])), abs=2e-3)
    assert joint.computeCDF([a[120], b[90]]) == pytest.approx(
        simpson(simpson(table[:121, :91], x=b[:91]), x=a[:121]), abs=2e-3
    )
    assert joint.computeConditionalPDF(b[90], [a[120]]) == pytest.approx(table[120, 90] / first[120], rel=5e-3)
    level = joint.computeConditionalCDF(b[90], [a[120]])
    assert level == pytest.approx(cumulative_simpson(table[120], x=b, initial=0)[90] / first[120], abs=2e-3)
    assert joint.computeConditionalQuantile(level, [a[120]]) == pytest.approx(b[90])
    box = ot.Interval([a[80], b[60]], [a[120], b[90]])
    assert joint.computeProbability(box) == pytest.approx(
        simpson(simpson(table[80:121, 60:91], x=b[60:91]), x=a[80:121]), abs=1e-4
    )


def test_draws_follow_the_density_and_its_moments(estimate):
    x = np.array(estimate.getSample(40_000))
    for place in range(5):
        levels = estimate.computeConditionalCDF(x[:3000, place], x[:3000, :place])
        assert kstest(levels, "uniform").pvalue > 1e-3
    deviations = np.array(estimate.getStandardDeviation())
    assert np.abs((x.mean(axis=0) - estimate.getMean()) / deviations).max() < 0.02
    assert np.abs((np.cov(x.T) - np.array(estimate.getCovariance())) / np.outer(deviations, deviations)).max() < 0.05
    assert list(estimate.getSkewness()) == pytest.approx([0, 0, 2, 0, 0], abs=0.4)
    assert estimate.getRange().contains(x.max(axis=0))
    assert estimate.computePDF([0, 0, 1, -1, 3]) == 0


def test_ranks_tails_and_the_rosenblatt_transform(estimate):
    sample, point = estimate.getSample(20_000), [1, -2, 0.3, 0.5, 3]
    assert np.array(estimate.getSpearmanCorrelation()) == pytest.approx(
        np.array(sample.computeSpearmanCorrelation()), abs=0.03
    )
    assert estimate.computeSurvivalFunction(point) == pytest.approx(
        np.all(np.array(sample) > point, axis=1).mean(), abs=0.01
    )
    assert np.prod(estimate.computeSequentialConditionalPDF(point)) == pytest.approx(estimate.computePDF(point))
    levels = estimate.computeSequentialConditionalCDF(point)
    assert list(estimate.computeSequentialConditionalQuantile(levels)) == pytest.approx(point)


def test_a_set_tree_is_kept():
    factory = otttn.TreeTensorDensityFactory()
    factory.setTree(((0, 2), (1, 3), 4))
    assert {(0, 2), (1, 3)} <= set(factory.build(TRUTH.getSample(500)).getTree().getSubsets())


def test_openturns_takes_it_for_any_distribution(estimate):
    plain, point = ot.Distribution(estimate), [1, -2, 0.3, 0.5, 3]
    assert plain.computePDF(point) == estimate.computePDF(point)
    assert plain.getMarginal(1).computeQuantile(0.5)[0] == pytest.approx(-2, abs=0.2)
    assert plain.getSample(7).getSize() == 7
    total = ot.CompositeRandomVector(ot.SymbolicFunction(list("abcde"), ["a + b"]), ot.RandomVector(estimate))
    assert total.getSample(2000).computeStandardDeviation()[0] == pytest.approx(14.2**0.5, rel=0.08)


@pytest.mark.slow
def test_it_serves_as_the_law_of_a_study_and_is_saved_exactly(tmp_path):
    estimate, model = built(PAIR), ot.SymbolicFunction(["a", "b"], ["a + b / 3"])
    algorithm = otttn.HOPCAAlgorithm(model, estimate)
    algorithm.setJournal(tmp_path / "journal")
    algorithm.run()
    assert algorithm.getResult().getStandardDeviation()[0] == pytest.approx(3.4**0.5, rel=0.05)
    algorithm.getResult().save(tmp_path / "result")
    result = otttn.TreeTensorResult.Load(tmp_path / "result")
    for other in (result.getDistribution(), pickle.loads(pickle.dumps(estimate)), copy.deepcopy(estimate)):
        assert other.computePDF([1, 0]) == estimate.computePDF([1, 0])
    effects = otttn.TreeTensorShapleyEffects(result)
    effects.setSampleSize(20_000)
    assert list(effects.getShapleyEffects()) == pytest.approx([0.5, 0.5], abs=0.04)


@pytest.mark.slow
def test_three_variables_that_are_independent_two_by_two():
    x = np.random.default_rng(0).uniform(-1, 1, (8000, 5))
    x = x[np.random.default_rng(1).uniform(0, 2, 8000) < 1 + x[:, 0] * x[:, 2] * x[:, 4]]
    estimate = otttn.TreeTensorDensityFactory().build(x)
    assert (0, 2, 4) in estimate.getTree().getSubsets()
    assert estimate.computePDF([0.7] * 5) / estimate.computePDF([-0.7] + [0.7] * 4) == pytest.approx(
        1.343 / 0.657, rel=0.3
    )


@pytest.mark.parametrize(
    "law",
    [ot.Mixture([ot.Normal(-4, 0.3), ot.Normal(3, 1)]), ot.Student(3), ot.LogNormal(20, 1), ot.Normal(1e9, 1e-3)],
    ids=["two modes", "heavy tails", "huge", "far from zero"],
)
def test_one_variable(law):
    levels = [0.01, 0.2, 0.6, 0.99]
    assert np.ravel(built(law, 2000).computeCDF(law.computeQuantile(levels))) == pytest.approx(levels, abs=0.03)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: x[:5], "number of points"),
        (lambda x: x * [1, 0], r"Column 1 \(X1\) has no density"),
        (lambda x: x[:, [0, 0]] ** [1, 3], "determine each other"),
        (lambda x: np.where(x > 2, np.nan, x), "NaN at row"),
    ],
)
def test_a_sample_without_a_density_is_refused(change, words):
    with pytest.raises(ValueError, match=words):
        otttn.TreeTensorDensityFactory().build(change(np.array(ot.Normal(2).getSample(300))))


def chain(dimension, correlation):
    return ot.CorrelationMatrix(correlation ** np.abs(np.subtract.outer(*[np.arange(dimension)] * 2)))


@pytest.mark.parametrize(
    "law",
    [
        ot.Normal([0, 0], chain(2, 0.99)),
        ot.Normal([0] * 6, chain(6, 0.9)),
        ot.JointDistribution([ot.Uniform(), ot.Gumbel(1, 0)], ot.ClaytonCopula(15)),
    ],
    ids=["pair", "chain", "clayton"],
)
def test_tight_dependence_is_kept(law):
    x = law.getSample(4000)
    estimate = otttn.TreeTensorDensityFactory().build(x)
    for ranks in (estimate.getSpearmanCorrelation(), estimate.getSample(20_000).computeSpearmanCorrelation()):
        assert np.abs(np.subtract(ranks, x.computeSpearmanCorrelation())).max() < 0.03


def test_the_root_of_a_normal_law_squares_to_its_density():
    covariance, tree = np.array(chain(4, 0.5)) * np.outer(*[[1, -1, 0.8, 1.2]] * 2), Tree.from_nested([[0, 2], [1, 3]])
    root = orthogonalised(normal_root(np.linalg.inv(covariance), tree, 25, 1e-6, 80))
    x = np.random.default_rng(0).multivariate_normal(np.zeros(4), covariance, 20)
    squares = SquaredNetwork(root.scaled(1 / norm(root)), [False] * 4).amplitudes(x) ** 2
    expected = multivariate_normal.pdf(x, cov=covariance) / multivariate_normal.pdf(x, cov=np.eye(4))
    assert squares == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("in_levels", [False, True])
def test_products_of_the_highest_degrees_are_integrated_exactly(in_levels):
    basis, scores = ScoreBasis(in_levels, 32), np.linspace(-16, 0.7, 20_001)
    values = basis.values(scores) * np.exp(-(scores**2) / 4)[:, None] / (2 * np.pi) ** 0.25
    expected = simpson(values[:, -2:, None] * values[:, None], x=scores, axis=0)
    assert np.abs(basis.partial_grams(scores[-1:])[0, -2:] - expected).max() < 1e-8


def test_a_dependence_that_is_too_tight_is_told():
    x = np.array(ot.Normal(2).getSample(2000)) @ [[1, 1], [0, 0.01]]
    with pytest.warns(otttn.AccuracyWarning, match="blurs the dependence of X0 and X1"):
        otttn.TreeTensorDensityFactory().build(x)


def test_a_failure_probability_under_an_estimate():
    estimate = built(PAIR)
    vector = ot.CompositeRandomVector(ot.SymbolicFunction(["a", "b"], ["b"]), ot.RandomVector(estimate))
    algorithm = otttn.TreeTensorReliabilityAlgorithm(ot.ThresholdEvent(vector, ot.Less(), -8.0))
    algorithm.run()
    assert algorithm.getResult().getProbabilityEstimate() == pytest.approx(
        estimate.getMarginal(1).computeCDF([-8]), rel=0.1
    )
