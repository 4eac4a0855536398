"""Noise that varies, bad runs, and outputs that are 0 or 1."""

import pickle

import numpy as np
import openturns as ot
import pytest
from numpy.testing import assert_allclose
from problems import Problem, cube, finished
from scipy.special import ndtr

import otttn

pytestmark = pytest.mark.filterwarnings("ignore::otttn.AccuracyWarning")
SMOOTH = Problem(cube(2), lambda x: x[:, 0] + x[:, 0] * x[:, 1] + x[:, 1] ** 2)


def deviations(x):
    return 0.01 * 20 ** ((x[:, 0] + 1) / 2)


def noisy(x, seed=0):
    return SMOOTH.formula(x) + deviations(x) * np.random.default_rng(seed).standard_normal(len(x))


@pytest.mark.parametrize("source", ["residuals", "replicates", "stated"])
def test_bands_follow_noise_that_varies_twentyfold(source):
    x = np.tile(SMOOTH.sample(30)[0], (10, 1)) if source == "replicates" else SMOOTH.sample(300)[0]
    settings = {"Noise": deviations(x) ** 2} if source == "stated" else {}
    # The sweeps are quick, and the noise is found in the same way after any method.
    settings |= {} if source == "replicates" else {"Method": "alternating"}
    result = finished(otttn.TreeTensorAlgorithm(x, noisy(x), SMOOTH.distribution), **settings)
    fresh = SMOOTH.sample(5000, 1)[0]
    bands = 1.96 * result.predictStandardDeviation(fresh)
    held = np.abs(result.predict(fresh)[:, 0] - noisy(fresh, 1)) < bands[:, 0]
    assert all(0.85 < part.mean() <= 0.999 for part in np.split(held[np.argsort(fresh[:, 0])], 5))
    assert_allclose(1.96 * pickle.loads(pickle.dumps(result)).predictStandardDeviation(fresh), bands, rtol=1e-6)


def test_even_noise_is_given_no_shape():
    x, y = SMOOTH.sample(200)
    y = y + 0.1 * np.random.default_rng(0).standard_normal(200)
    result = finished(otttn.TreeTensorAlgorithm(x, y, SMOOTH.distribution), Method="alternating")
    assert_allclose(result.predictStandardDeviation(x), 0.1, rtol=0.3)


def test_runs_stated_to_be_noisy_count_for_little():
    (x, y), variances = SMOOTH.sample(40), np.resize([1e-6, 1], 40)
    y = y + np.sqrt(variances) * np.random.default_rng(0).standard_normal(40)
    result = finished(otttn.TreeTensorAlgorithm(x, y, SMOOTH.distribution), Noise=variances)
    assert SMOOTH.error(result.predict) < 0.02


@pytest.mark.parametrize(("variances", "message"), [([1, 2], "shape"), (-1, "row 0 has -1"), (np.nan, "finite")])
def test_bad_variances_are_refused(variances, message):
    with pytest.raises(ValueError, match=message):
        otttn.TreeTensorAlgorithm(*SMOOTH.sample(5)).setNoise(variances)


def test_a_robust_fit_leaves_out_the_bad_runs_and_no_others():
    x, y = SMOOTH.sample(60)
    y[:6] += [1, -2, 5, 0.5, -9999, 1e30]
    algorithm = otttn.TreeTensorAlgorithm(np.vstack([x, x[[0, 9]]]), np.append(y, y[[0, 9]]), SMOOTH.distribution)
    result = finished(algorithm, Loss="robust")
    assert list(algorithm.getOutlierIndices()) == [0, 1, 2, 3, 4, 5, 60]
    assert SMOOTH.error(result.predict) < 1e-9
    assert not result.getWarnings()


def test_a_sharp_boundary_gives_a_probability_with_its_indices(tmp_path):
    passes = Problem(ot.Normal(3), lambda x: x[:, 0] + x[:, 1] ** 2 / 2 > 0.7)
    result = finished(otttn.TreeTensorAlgorithm(*passes.sample(150), passes.distribution), Loss="logistic")
    result.save(tmp_path / "result")
    loaded, (x, y) = otttn.TreeTensorResult.Load(tmp_path / "result"), passes.sample(4000, 1)
    for chances in (loaded.predict(3 * x), loaded.getMetaModel()(3 * x), loaded.getPosteriorMetaModels(1)[0](x)):
        assert 0 <= np.min(chances) < 0.01 and 0.99 < np.max(chances) <= 1
    assert np.mean((loaded.predict(x)[:, 0] > 0.5) != y) < 0.06
    assert result.getMean()[0] == pytest.approx(y.mean(), abs=0.05)
    assert 0.5 < passes.error(result.predict) / result.getErrorEstimate()[0] < 2
    total = otttn.TreeTensorSobolIndices(result).getTotalOrderIndices()
    assert total[0] > total[1] > 0.1 > total[2]
    flat = x[result.predict(x)[:, 0] == 0][0]
    assert not np.any(result.getMetaModel().gradient(flat))


def test_random_answers_give_their_chance():
    chance = Problem(cube(2), lambda x: ndtr(1.5 * x[:, 0] - 0.3))
    x, chances = chance.sample(700)
    answers = np.random.default_rng(0).random(700) < chances
    result = finished(otttn.TreeTensorAlgorithm(x, answers, chance.distribution), Loss="logistic")
    assert chance.error(result.predict) < 0.2


def test_the_logistic_loss_needs_zeros_and_ones():
    with pytest.raises(ValueError, match="0 or 1, but y0 is 2 at row 1"):
        otttn.TreeTensorAlgorithm([0, 1, 2], [1, 2, 0]).setLoss("logistic")
