"""Digits: their encoding, both algorithms on them, and sparse networks."""

import pickle

import numpy as np
import openturns as ot
import problems
import pytest
from hypothesis import given
from hypothesis import strategies as st
from problems import finished

import otttn
from otttn.api.laws.marginals import measure_of
from otttn.bases.digits import Digits, Encoding, Levels

pytestmark = pytest.mark.usefixtures("hasty")
LAWS = [ot.Uniform(2, 5), ot.Normal(1, 2), ot.LogNormal(0, 1), ot.Beta(0.7, 2, 0, 1), ot.Triangular(0, 1, 3)]


def unit(dimension, formula, noise=0.0):
    return problems.Problem(problems.cube(dimension, 0, 1), lambda x: formula(*x.T), noise)


def passive(problem, size, **settings):
    return finished(otttn.TreeTensorAlgorithm(*problem.sample(size), problem.distribution), **settings)


def active(problem, **settings):
    return finished(otttn.HOPCAAlgorithm(problem.model(), problem.distribution), **settings)


@pytest.mark.parametrize("law", LAWS, ids=str)
def test_levels_are_the_cdf(law):
    levels, x = Levels.of(measure_of(ot.Distribution(law))), np.ravel(law.getSample(500))
    assert levels(x) == pytest.approx(np.ravel(law.computeCDF(x[:, None])), abs=1e-6)
    assert levels.quantile(levels(x)) == pytest.approx(x, rel=1e-9)


@given(st.floats(0, 1, exclude_max=True), st.sampled_from([(2, 40), (2, 50), (3, 20), (10, 3)]))
def test_digits_spell_the_level(level, layout):
    encoding = Encoding([Digits(Levels.of(measure_of(ot.Distribution(ot.Uniform(0, 1)))), *layout)])
    (modes,), (base, resolution) = encoding.encode(np.array([[level]])), layout
    assert set(modes[:-1]) <= set(range(base))
    assert modes @ float(base) ** -np.minimum(np.arange(1, resolution + 2), resolution) == pytest.approx(
        level, abs=1e-15
    )
    assert encoding.decode(modes[None])[0, 0] == pytest.approx(level, abs=1e-15)


@pytest.mark.parametrize("modes", [1, 40, 41])
def test_one_pass_on_forty_digits_beats_the_published_row(modes):
    problem, tree = unit(1, np.sqrt), otttn.DimensionTree.TensorTrain(modes)
    result = active(problem, Bases=otttn.TensorizedBasis(40, 0), Tree=tree, Refinement=False, Tolerance=1e-6)
    assert problem.error(result.predict, centred=False) < 1.3e-6
    assert result.getInputSample().getSize() < 1900
    assert list(result.getResolutions()) == [40]
    assert result.getMean()[0] == pytest.approx(2 / 3, abs=1e-6)


def test_chosen_points_close_in_on_a_jump():
    problem = unit(1, lambda t: np.sin(3 * t) + (t > 1 / 3))
    result = active(problem, Bases=otttn.TensorizedBasis(), Tolerance=1e-5)
    assert result.predict([1 / 3 - 1e-9, 1 / 3 + 1e-9])[:, 0] == pytest.approx(np.sin(1) + np.arange(2), abs=0.05)
    assert problem.error(result.predict) < 1e-5
    assert result.getMetaModel().gradient([0.7])[0, 0] == pytest.approx(3 * np.cos(2.1), rel=0.01)
    assert result.getMetaModel().hessian([0.7])[0, 0, 0] == pytest.approx(-9 * np.sin(2.1), rel=0.1)


@pytest.mark.slow
def test_a_budget_is_kept():
    model = unit(1, lambda t: np.sin(300 * t) + np.log(t)).model()
    finished(otttn.HOPCAAlgorithm(model, ot.Uniform(0, 1)), Bases=otttn.TensorizedBasis(), MaximumCallsNumber=700)
    assert 300 < model.getEvaluationCallsNumber() <= 700


def test_interleaved_digits_follow_a_diagonal_and_keep_the_users_indices():
    result = active(unit(2, lambda x, y: 1.0 * (x > y)), Bases=otttn.TensorizedBasis(interleaved=True))
    indices = otttn.TreeTensorSobolIndices(result)
    assert max(result.getRanks()) <= 3
    assert list(indices.getFirstOrderIndices()) == pytest.approx([1 / 3] * 2, abs=1e-3)
    assert list(indices.getTotalOrderIndices()) == pytest.approx([2 / 3] * 2, abs=1e-3)
    assert result.getConditionalExpectation([1]).predict([0.3])[0, 0] == pytest.approx(0.7, abs=1e-3)


@pytest.fixture(scope="module")
def mixed():
    distribution = ot.JointDistribution([ot.Normal(), ot.Uniform(-1, 1), ot.Bernoulli(0.5)])
    problem = problems.Problem(distribution, lambda x: np.abs(x[:, 0]) ** 0.5 + x[:, 1] * x[:, 2])
    return problem, passive(problem, 400, Bases=[otttn.TensorizedBasis(base=3), None, otttn.TensorizedBasis()])


def test_a_cusp_beside_ordinary_inputs(mixed):
    problem, result = mixed
    assert problem.error(result.predict) < 1e-3
    assert result.getResolutions()[0] > 0 == result.getResolutions()[1] == result.getResolutions()[2]
    cusp = np.sqrt(2 / np.pi) - 0.822178958662459**2
    total = np.array([cusp, 1 / 6, 1 / 12]) / (cusp + 1 / 6)
    assert list(otttn.TreeTensorSobolIndices(result).getTotalOrderIndices()) == pytest.approx(total, abs=1e-3)
    assert sum(otttn.TreeTensorShapleyEffects(result).getShapleyEffects()) == pytest.approx(1)
    assert np.ravel(result.getMetaModel().gradient([1, 0.3, 1]))[:2] == pytest.approx([0.5, 1], rel=1e-2)
    assert np.isnan(result.predict([[np.nan, 0, 0], [0, 0, 0]])[:, 0]).tolist() == [True, False]


def test_digits_are_saved_whole(mixed, tmp_path):
    (problem, result), path = mixed, tmp_path / "result"
    x = problem.sample(50, seed=3)[0]
    result.save(path)
    assert np.array_equal(otttn.TreeTensorResult.Load(path).predict(x), result.predict(x))
    assert np.array_equal(pickle.loads(pickle.dumps(result.getMetaModel()))(x), result.predict(x))


@pytest.mark.slow
def test_sweeps_find_what_repeats_from_cell_to_cell():
    problem = unit(1, lambda t: (16 * t) % 1 + (t > 0.5))
    assert problem.error(passive(problem, 600, Bases=otttn.TensorizedBasis()).predict) < 1e-8


@pytest.mark.parametrize("method", ["automatic", "alternating"])
def test_a_set_resolution_and_degree_are_kept_and_their_cost_is_told(method):
    problem = unit(1, lambda t: t)
    result = passive(problem, 300, Bases=otttn.TensorizedBasis(3, 0), Method=method)
    assert list(result.getResolutions()) == [3]
    assert problem.error(result.predict) == pytest.approx(1 / 8, rel=0.1)
    assert result.getErrorEstimate()[0] == pytest.approx(1 / 8, rel=0.4)


def test_several_outputs_and_set_ranks():
    problem = problems.Problem(ot.Uniform(0, 1), lambda x: np.hstack([np.exp(x), np.abs(x - 0.5)]))
    assert problem.error(passive(problem, 200, Bases=otttn.TensorizedBasis()).predict) < 1e-3
    result = passive(problem, 300, Bases=otttn.TensorizedBasis(3, 3), Ranks=3)
    assert max(result.getRanks()) == 3
    assert problem.error(result.predict) < 1e-3


@pytest.mark.parametrize(("arguments", "words"), [((51,), "resolution"), ((4, 2, 1), "base"), ((4, -1), "degree")])
def test_impossible_digits_are_refused(arguments, words):
    with pytest.raises(ValueError, match=words):
        otttn.TensorizedBasis(*arguments)


def test_a_tree_of_the_wrong_modes_is_refused():
    with pytest.raises(ValueError, match="7 inputs, but the problem has 1, or 5 modes"):
        passive(unit(1, np.sqrt), 30, Bases=otttn.TensorizedBasis(4, 1), Tree=otttn.DimensionTree.Linear(7))


@pytest.mark.parametrize("selection", ["cross-validation", "slope-heuristics"])
def test_charging_for_non_zeros_gives_sparse_cores(selection):
    problem = problems.Problem(problems.cube(4), lambda x: x[:, 0] * x[:, 1] + x[:, 2] ** 3 + x[:, 3], 0.01)
    result = passive(problem, 600, Degree=6, ComplexityMeasure="non-zero", ModelSelection=selection)
    assert result.getNonZeroComplexity() < 0.6 * result.getComplexity()
    assert problem.error(result.predict) < 0.005
