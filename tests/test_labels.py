"""Named columns and labelled rows are matched by name and label."""

import numpy as np
import openturns as ot
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import finished

import otttn

LAW = ot.JointDistribution([ot.Uniform(0, 1), ot.Uniform(2, 3), ot.Uniform(4, 5)])
NAMES = ["load", "span", "depth"]


def table(size, seed=0):
    frame = pd.DataFrame(np.random.default_rng(seed).random((size, 3)) + np.array([0, 2, 4]), columns=NAMES)
    return frame.assign(sag=frame.load * frame.span + frame.depth**2, mass=frame.span - frame.depth)


@pytest.fixture(scope="module")
def result():
    return finished(otttn.TreeTensorAlgorithm(table(40)[NAMES], table(40).sag, LAW))


def as_sample(frame):
    sample = ot.Sample(frame.to_numpy().copy())
    sample.setDescription(list(frame.columns))
    return sample


@pytest.mark.parametrize("holder", [lambda frame: frame, as_sample, lambda frame: frame.iloc[0]])
@pytest.mark.parametrize("method", ["predict", "predictStandardDeviation"])
def test_columns_are_matched_by_name(result, method, holder):
    frame, predict = table(1, seed=1), getattr(result, method)
    assert_array_equal(predict(holder(frame[["depth", "load", "span"]])), predict(frame[NAMES].to_numpy()))
    with pytest.raises(ValueError, match=r"named .*'mass'.* fitted are .*'depth'"):
        predict(holder(frame[["load", "span", "mass"]]))


def test_unnamed_columns_go_by_position(result):
    x = LAW.getSample(3)
    for points in (x, ot.Sample(np.array(x)), pd.DataFrame(np.array(x))):
        assert_array_equal(result.predict(points), result.predict(np.array(x)))


def test_placeholders_in_another_order_are_matched_too():
    x = LAW.getSample(30)
    result = finished(otttn.TreeTensorAlgorithm(x, np.array(x) @ [1, 2, 3], LAW))
    assert_array_equal(result.predict(x.getMarginal([2, 0, 1])), result.predict(x))


def test_a_validation_sample_is_matched_by_name_and_label():
    frame, other = table(40), table(20, seed=1)
    algorithm = otttn.TreeTensorAlgorithm(frame[NAMES], frame[["sag", "mass"]], LAW)
    algorithm.setValidationSample(other[NAMES[::-1]], other[["mass", "sag"]].sort_values("sag"))
    assert max(finished(algorithm).getErrorEstimate()) < 1e-9
    with pytest.raises(ValueError, match="validation input sample are named"):
        algorithm.setValidationSample(other[["load", "span", "mass"]], other[["sag", "mass"]])


def test_rows_are_paired_by_label():
    frame = table(40).set_axis([f"run {k}" for k in range(40)])
    algorithm = otttn.TreeTensorAlgorithm(frame[NAMES], frame.sag.sort_values(), LAW)
    algorithm.setWeights(frame.span.sort_values())
    assert_array_equal(np.ravel(algorithm.getOutputSample()), frame.sag)
    assert_allclose(algorithm.getWeights(), frame.span)
    repeated = frame.set_axis(np.arange(40) // 2)
    with pytest.raises(ValueError, match="cannot be paired"):
        otttn.TreeTensorAlgorithm(repeated[NAMES], repeated.sag[::-1], LAW)
