"""Every picture renders, shows the right numbers, and keeps names as text."""

import matplotlib
import numpy as np
import openturns as ot
import pytest
from openturns.viewer import View

import otttn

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
    levels, effect = np.array(result.drawMainEffects().getDrawable(0).getData()).T
    assert effect == pytest.approx(3 * (2 * levels - 1), abs=0.01)
