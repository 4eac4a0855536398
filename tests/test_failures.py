"""The model of where runs fail, against sampling and closed forms."""

import numpy as np
import openturns as ot
import pytest
from scipy.special import ndtr

from otttn.api.laws.marginals import law_of
from otttn.design.exploration import HiddenModes, corners
from otttn.inference.classification import _Sites, fit_classifier


def normal_law(dimension):
    return law_of(ot.Normal(dimension), np.random.default_rng(0))


def test_expectation_propagation_matches_sampling():
    rng = np.random.default_rng(0)
    x, signs = np.linspace(-1, 1, 5), np.array([-1.0, -1, 1, -1, 1])
    prior = 3 * np.exp(-(np.subtract.outer(x, x) ** 2)) + 1
    cost, dual, _ = _Sites(signs).fitted(prior)
    draws = rng.multivariate_normal(np.zeros(5), prior, 400_000)
    likelihoods = ndtr(draws * signs).prod(axis=1)
    assert cost == pytest.approx(-np.log(likelihoods.mean()), abs=0.02)
    assert prior @ dual == pytest.approx(np.average(draws, 0, likelihoods), abs=0.02)


@pytest.mark.slow
def test_a_region_is_told_from_a_coin():
    rng, measures = np.random.default_rng(0), normal_law(4).marginals
    x, fresh = rng.standard_normal((2, 200, 4))
    chances = fit_classifier(measures, x, x[:, 0] + x[:, 1] < 1.5, rng)[0].probabilities(fresh)
    assert np.mean((chances > 0.5) == (fresh[:, 0] + fresh[:, 1] < 1.5)) > 0.95
    chances = fit_classifier(measures, x, rng.random(200) < 0.8, rng)[0].probabilities(fresh)
    assert np.mean(np.abs(chances - 0.8)) < 0.1


@pytest.mark.parametrize("dimension", [3, 4, 9, 30])
def test_any_three_inputs_meet_all_their_corners(dimension):
    signs = corners(normal_law(dimension)) > 0
    for inputs in np.random.default_rng(0).random((50, dimension)).argsort(axis=1)[:, :3]:
        assert len(np.unique(signs[:, inputs], axis=0)) == 8


def test_far_points_enter_nearly_every_half_space_as_likely_as_the_event():
    rng = np.random.default_rng(0)
    points, _ = HiddenModes(normal_law(3), lambda u: u, rng).far_points(ndtr(-3), np.zeros((1, 3)))
    normals = rng.standard_normal((3, 2000))
    assert len(points) < 25
    assert np.mean(np.max(points @ normals / np.linalg.norm(normals, axis=0), axis=0) > 3) > 0.95
