"""One pass of HOPCA, against the published counts."""

import numpy as np
import pytest
from problems import borehole, henon_heiles

import otttn
from otttn import DimensionTree


def single_pass(problem, **settings):
    model = problem.model()
    algorithm = otttn.HOPCAAlgorithm(model, problem.distribution)
    algorithm.setRefinement(False)
    for name, value in settings.items():
        getattr(algorithm, f"set{name}")(value)
    algorithm.run()
    return algorithm.getResult(), model.getEvaluationCallsNumber()


@pytest.mark.parametrize(
    ("dimension", "storage", "tenfold"),
    [(5, 165, 1515), (10, 390, 3765), (20, 840, 8265), (50, 2190, 21765), (100, 4440, 44265)],
)
def test_henon_heiles_is_recovered_with_the_published_runs(dimension, storage, tenfold):
    problem = henon_heiles(dimension)
    for factor, runs in ((1, storage), (10, tenfold)):
        tree = DimensionTree.TensorTrain(dimension)
        result, calls = single_pass(problem, Tree=tree, Degree=4, Ranks=3, SamplingFactor=factor)
        assert (calls, result.getComplexity()) == (runs, storage)
        assert problem.error(result.predict, size=1000) < 1e-10


@pytest.mark.parametrize("projection", ["interpolation", "least-squares"])
@pytest.mark.parametrize("tree", ["Balanced", "Linear", "TensorTrain", "Tucker", "Random", None])
def test_a_precision_is_reached_on_any_tree(tree, projection):
    problem = borehole()
    tree = tree and getattr(DimensionTree, tree)(8)
    result, calls = single_pass(problem, Tree=tree, Tolerance=1e-4, Projection=projection)
    assert problem.error(result.predict) < 5e-4
    assert tree is None or result.getTree() == tree
    assert calls == len(np.unique(result.getInputSample(), axis=0))
