"""The adapter for scikit-learn."""

import numpy as np
import openturns as ot
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from problems import cube
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from otttn.sklearn import TreeTensorRegressor

X = np.random.default_rng(0).uniform(-1, 1, (45, 3))
Y = X[:, 0] + X[:, 1] * X[:, 2]


def test_it_works_in_a_pipeline_and_in_cross_validation():
    pipeline = make_pipeline(StandardScaler(), TreeTensorRegressor())
    assert cross_val_score(pipeline, X, Y, cv=3).min() > 0.999
    means, deviations = pipeline.fit(X, Y).predict([[0.1, 0.2, 0.3]], return_std=True)
    assert_allclose([means, deviations], [[0.16], [0]], atol=1e-7)


def test_names_and_a_distribution_reach_the_result_and_openturns_keeps_its_stream():
    table, before = pd.DataFrame(X, columns=["a", "b", "c"]), ot.RandomGenerator.GetState().getBuffer()
    regressor = TreeTensorRegressor(cube(3)).fit(table, pd.DataFrame({"p": Y, "q": 2 - Y}))
    assert ot.RandomGenerator.GetState().getBuffer() == before
    assert regressor.result_.getMetaModel().getDescription() == ["a", "b", "c", "p", "q"]
    assert_allclose(regressor.result_.getMean(), [0, 2], atol=1e-9)
    assert [each.shape for each in regressor.predict(table, return_std=True)] == [(45, 2)] * 2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::otttn.AccuracyWarning")
@parametrize_with_checks([TreeTensorRegressor()])
def test_the_estimator_checks(estimator, check):
    check(estimator)
