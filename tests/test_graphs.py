"""Every picture renders, shows the right numbers, and keeps names as text."""

import re

import matplotlib
import numpy as np
import openturns as ot
import pytest
from openturns.viewer import View
from problems import Problem, cube, finished

import otttn

pytestmark = pytest.mark.usefixtures("hasty")
matplotlib.use("Agg")
NAMES = [r"$\nonsense$", "_hidden", "<b>"]


@pytest.fixture(scope="module")
def result():
    distribution = ot.JointDistribution([ot.Uniform()] * 3)
    distribution.setDescription(NAMES)
    model = ot.SymbolicFunction(list("abc"), ["3 * a + 2 * b + a * c"])
    model.setOutputDescription(["$y^$"])
    algorithm = otttn.TreeTensorAlgorithm.BuildFromModel(model, distribution, 40)
    algorithm.run()
    return algorithm.getResult()


PICTURES = {
    **{name: getattr(otttn.TreeTensorResult, name) for name in dir(otttn.TreeTensorResult) if name.startswith("draw")},
    "Sobol": lambda result: otttn.TreeTensorSobolIndices(result).draw(),
    "Shapley": lambda result: otttn.TreeTensorShapleyEffects(result).draw(),
    "validation": lambda result: otttn.TreeTensorValidation(result).draw(),
}


@pytest.mark.parametrize("name", PICTURES)
def test_a_picture_renders_whatever_the_names(result, name, tmp_path):
    view = View(PICTURES[name](result))
    view.save(tmp_path / "picture.png")
    view.close()
    assert np.ptp(matplotlib.image.imread(tmp_path / "picture.png")) > 0.5


def test_the_pictures_hold_the_numbers(result):
    drawables = otttn.TreeTensorSobolIndices(result).draw().getDrawables()
    (total,) = (np.array(each.getData())[:, 0] for each in drawables if each.getLegend() == "total")
    assert total == pytest.approx(np.array([28, 12, 1]) / 40)
    x, effect = np.array(result.drawMainEffects().getGraph(0, 0).getDrawable(0).getData()).T
    assert effect == pytest.approx(3 * x)


def test_indices_have_no_negative_axis_and_curves_have_names(result):
    assert otttn.TreeTensorSobolIndices(result).draw().getBoundingBox().getLowerBound()[0] == 0
    assert "<b>" in result.drawSingularValues().getLegends()
    assert not any(result.drawSlopeHeuristics().getLegends())


@pytest.mark.filterwarnings("ignore::otttn.AccuracyWarning")
@pytest.mark.parametrize("method", ["automatic", "alternating"])
def test_predictions_are_drawn_for_runs_left_out(method, tmp_path):
    problem = Problem(cube(4), lambda x: 1e3 + 10 * np.sin(4 * x[:, 0] * x[:, 1]) + 5 * np.cos(3 * x[:, 2] + x[:, 3]))
    x, y = problem.sample(40)
    finished(otttn.TreeTensorAlgorithm(x, y, cube(4)), Method=method).save(tmp_path / "result")
    result = otttn.TreeTensorResult.Load(tmp_path / "result")
    graph = result.drawPredictions()
    observed, predicted = np.array(graph.getDrawable(1).getData()).T
    error = np.sqrt(np.mean((observed - predicted) ** 2)) / y.std()
    assert observed == pytest.approx(y)
    assert error > problem.error(result.predict) / 3
    assert float(re.search(r"Q2: (\S+)", graph.getTitle())[1]) == pytest.approx(1 - error**2, abs=0.01)


def test_printouts_say_what_they_are(result):
    assert all(name in str(result).split("tree:")[1].splitlines()[0] for name in NAMES)
    assert "Q2" in str(result)
    assert str(result.getMetaModel()).startswith("Tree tensor network metamodel from $")
    assert "<b>" not in result.getMetaModel()._repr_html_()
    copula = ot.NormalCopula(ot.CorrelationMatrix([[1, 0, 0.5], [0, 1, 0], [0.5, 0, 1]]))
    moved = result.withDistribution(ot.JointDistribution([ot.Uniform()] * 3, copula))
    assert float(str(moved).split()[-2]) == pytest.approx(2 / np.pi * np.arcsin(0.25), rel=1e-3)
