"""Inputs that are labels, or take a few values."""

import numpy as np
import openturns as ot
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from problems import finished

import otttn

STIFFNESS = {"steel": 210.0, "oak": 11.0, "<glass>": 70.0}


def table(size=40):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"material": rng.choice(list(STIFFNESS), size), "strain": rng.uniform(0, 1, size)})


def stress(runs):
    return np.array([STIFFNESS[each] for each in runs["material"]]) * runs["strain"].to_numpy()


def law(*chances):
    return ot.JointDistribution(
        [ot.FiniteDiscreteDistribution([[k + 1] for k in range(len(chances))], chances), ot.Uniform(0, 1)]
    )


HOLDERS = {
    "strings": lambda runs: runs,
    "categories": lambda runs: runs.astype({"material": "category"}),
    "lists": lambda runs: runs.to_numpy().tolist(),
    "text": lambda runs: runs.to_numpy().astype(str),
}


@pytest.mark.parametrize("held", HOLDERS.values(), ids=HOLDERS)
def test_labels_however_they_are_held(held):
    result = finished(otttn.TreeTensorAlgorithm(held(table()), stress(table())))
    assert_allclose(result.predict(held(table(7)))[:, 0], stress(table(7)), atol=1e-7)
    assert_allclose(result.predict(["oak", 0.5]), [[5.5]])


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    runs, path = (
        table().astype({"material": pd.CategoricalDtype(STIFFNESS)}),
        tmp_path_factory.mktemp("labels") / "result",
    )
    finished(otttn.TreeTensorAlgorithm(runs, stress(runs), law(0.4, 0.3, 0.3))).save(path)
    return otttn.TreeTensorResult.Load(path)


def test_labels_stand_for_the_distributions_values_in_their_order(result):
    assert result.getLabels() == {"material": {"steel": 1, "oak": 2, "<glass>": 3}}
    assert result.getMean()[0] == pytest.approx((0.4 * 210 + 0.3 * 11 + 0.3 * 70) / 2)
    assert_allclose(result.predict(table(5)[["strain", "material"]])[:, 0], stress(table(5)), atol=1e-7)
    assert_allclose(result.predict(pd.Series({"strain": 1.0, "material": "oak"})), result.predict([2, 1.0]))
    assert result.withDistribution(law(0.0, 1.0)).getMean()[0] == pytest.approx(5.5)


def test_labels_are_shown_as_text(result):
    assert "steel (40%), oak (30%)" in str(result)
    assert "&lt;glass&gt;" in result._repr_html_()
    texts = [
        each
        for each in result.drawMainEffects().getGraph(0, 0).getDrawables()
        if each.getImplementation().getClassName() == "Text"
    ]
    assert list(texts[0].getTextAnnotations()) == list(STIFFNESS)


def test_what_an_input_cannot_take_is_refused(result):
    for predict in (result.predict, result.predictStandardDeviation):
        with pytest.raises(ValueError, match="'brass' for material, whose labels are steel, oak"):
            predict([["steel", 0.5], ["brass", 0.5]])
        with pytest.raises(ValueError, match=r"material cannot be 1\.5"):
            predict([1.5, 0.5])
    assert np.isnan(result.predict([np.nan, 0.5]))
    assert_allclose(result.predict([2 + 1e-7, 0.5]), [[5.5]], rtol=1e-4)


def test_levels_that_were_only_seen_do_not_bind():
    x = np.array([[a, b] for a in range(4) for b in range(4)], dtype=float)
    assert_allclose(finished(otttn.TreeTensorAlgorithm(x, x.sum(axis=1))).predict([0.5, 1.25]), [[1.75]])


def test_faulty_columns_are_not_taken_for_labels():
    runs, y = table().astype(object), stress(table())
    for column, row, cell, message in [
        ("strain", 3, "n/a", "'n/a' among numbers at row 3"),
        ("material", 5, None, "5"),
    ]:
        faulty = runs.copy()
        faulty.loc[row, column] = cell
        with pytest.raises((TypeError, ValueError), match=message):
            otttn.TreeTensorAlgorithm(faulty, y)
    with pytest.raises(TypeError, match="no categories"):
        otttn.TreeTensorAlgorithm(runs.assign(strain=[f"0,{k}" for k in range(40)]), y)
    with pytest.raises(ValueError, match="3 labels, <glass>, oak, steel, so its distribution"):
        otttn.TreeTensorAlgorithm(runs, y, law(0.5, 0.5))
