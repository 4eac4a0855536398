"""Cheaper models, in both algorithms."""

import numpy as np
import openturns as ot
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import Problem, cube, finished

import otttn

pytestmark = pytest.mark.filterwarnings("ignore::otttn.AccuracyWarning")
COARSE = Problem(cube(3), lambda x: (x[:, 0] + x[:, 1] / 2) ** 3 - x[:, 1] ** 2 * x[:, 2] + x[:, 2] * (x[:, 0] + 1))
FINE = Problem(cube(3), lambda x: 5 + 2 * COARSE.formula(x) + 0.1 * np.sin(x[:, 0] + x[:, 2]))


def fused(fine, *cheaper, size=14, seed=1):
    runs = fine.sample(size, seed)
    algorithm = otttn.TreeTensorAlgorithm(*runs, fine.distribution)
    for each in cheaper:
        algorithm.addLowFidelitySample(*each)
    ot.RandomGenerator.SetSeed(0)
    return finished(algorithm)


@pytest.fixture(scope="module")
def alone():
    return fused(FINE)


def test_coarse_runs_at_other_points_cut_the_error(alone, tmp_path):
    result, *others = (fused(FINE, COARSE.sample(50), seed=seed) for seed in (1, 2, 3))
    assert FINE.error(result.predict) < FINE.error(alone.predict) / 8
    assert 0.2 < np.median([FINE.error(each.predict) / each.getErrorEstimate()[0] for each in (result, *others)]) < 4
    assert len(result.getInputSample()) == 14
    result.save(tmp_path / "result")
    assert "50 of low fidelity" in str(otttn.TreeTensorResult.Load(tmp_path / "result"))


def test_the_models_need_not_be_linearly_related():
    fine = Problem(cube(3), lambda x: np.tanh(COARSE.formula(x)) + 0.1 * COARSE.formula(x) ** 2)
    assert fine.error(fused(fine, COARSE.sample(50), size=20).predict) < 0.15


def ridge(x, stretch, shift):
    return np.tanh(stretch * x @ [1, -0.8, 0.6, 0.9, -0.5, 0.7] + shift)


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1, -40])
def test_a_coarse_model_teaches_its_direction_where_its_values_say_little(unit):
    """It saturates where the fine model still varies, and has a wave that the fine one lacks."""
    fine = Problem(cube(6), lambda x: ridge(x, 0.9, 0.8))
    coarse = Problem(cube(6), lambda x: unit * (3 + ridge(x, 2.5, 0) + 0.2 * np.sin(3 * x[:, 0])))
    fits = [(fused(fine, size=14, seed=seed), fused(fine, coarse.sample(120), seed=seed)) for seed in (1, 2, 3)]
    assert np.median([fine.error(alone.predict) / fine.error(both.predict) for alone, both in fits]) > 2


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 8))])
def test_a_useless_model_does_no_harm(seed):
    x, alone = COARSE.sample(30)[0], FINE.error(fused(FINE, seed=seed).predict)
    assert FINE.error(fused(FINE, (x, np.ones(30)), (x, x[:, 0] ** 4), seed=seed).predict) < 1.1 * alone


def test_a_study_spends_its_budget_on_both_models():
    fine, coarse = FINE.model(), COARSE.model()
    algorithm = otttn.HOPCAAlgorithm(fine, FINE.distribution)
    algorithm.addLowFidelityModel(coarse, 0.05)
    result = finished(algorithm, MaximumCallsNumber=14)
    counts = len(algorithm.getInputSample()), len(algorithm.getLowFidelitySample()[0])
    assert 13 < counts[0] + 0.05 * counts[1] <= 14 + 1e-9
    assert_allclose(np.ravel(result.getOutputSample()), FINE.formula(np.array(result.getInputSample())))
    assert FINE.error(result.predict) < 0.05


def test_ask_and_tell_name_the_model_and_a_journal_keeps_it(tmp_path):
    def opened(has_coarse=True):
        algorithm = otttn.HOPCAAlgorithm(None, FINE.distribution)
        algorithm.setJournal(tmp_path / "journal")
        if has_coarse:
            algorithm.addLowFidelityModel(None, 0.1)
        return algorithm

    opened(has_coarse=False).tell(*FINE.sample(2))
    asked = opened().ask()
    assert asked.getDescription()[-1] == "fidelity"
    x, levels = np.hsplit(np.array(asked).round(5), [3])
    y = np.where(levels[:, 0], COARSE.formula(x), FINE.formula(x))
    with pytest.raises(ValueError, match="needs the column 'fidelity'"):
        opened().tell(x, y)
    with pytest.raises(ValueError, match="fidelity must be from 0 to 1"):
        opened().tell(np.hstack([x, 2 * levels]), y)
    y[-1] = np.nan
    opened().tell(np.hstack([x, levels]), y)
    assert not len(opened().getPendingSample())
    assert opened().getFailedSample()[0, 3] == 1
    assert_array_equal(np.ravel(opened().getLowFidelitySample()[1]), y[levels[:, 0] == 1][:-1])
    assert_array_equal(np.ravel(opened(has_coarse=False).getOutputSample())[2:], y[levels[:, 0] == 0])


@pytest.mark.usefixtures("hasty")
def test_a_cheaper_model_that_has_changed_or_fails_is_reported(tmp_path):
    def reasons(coarse):
        algorithm = otttn.HOPCAAlgorithm(FINE.model(), FINE.distribution)
        algorithm.addLowFidelityModel(ot.PythonFunction(3, 1, coarse), 0.1)
        algorithm.setJournal(tmp_path / "journal")
        x, levels = FINE.sample(12)[0], np.arange(12) % 2
        algorithm.tell(np.column_stack([x, levels]), np.where(np.arange(12) == 1, np.nan, x[:, 0]))
        return " ".join(algorithm.getResult().getWarnings())

    assert "fidelity 1 failed in 1 of 6 runs" in (first := reasons(lambda x: [x[0]]))
    assert "code has changed" not in first
    assert "code has changed" in reasons(lambda x: [2 * x[1]])


def test_what_cannot_work_is_refused_before_any_run():
    algorithm = otttn.HOPCAAlgorithm(FINE.model(), FINE.distribution)
    for model, cost, message in [
        (COARSE.model(), 1, "under 1"),
        (None, 0.1, "must be None if"),
        (ot.IdentityFunction(3), 0.1, "has 3 outputs"),
    ]:
        with pytest.raises(ValueError, match=message):
            algorithm.addLowFidelityModel(model, cost)
    algorithm = otttn.TreeTensorAlgorithm(*FINE.sample(10), FINE.distribution)
    with pytest.raises(ValueError, match="low-fidelity sample has 2 inputs"):
        algorithm.addLowFidelitySample(np.eye(2), [1, 2])
    algorithm.addLowFidelitySample(*COARSE.sample(20))
    with pytest.raises(ValueError, match="need the automatic method"):
        finished(algorithm, Method="alternating")
