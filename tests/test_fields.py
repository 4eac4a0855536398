"""Many outputs, and fields as OpenTURNS holds them."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import numpy as np
import openturns as ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from openturns.viewer import View
from problems import Problem, cube, finished, fitted
from reference import dense

import otttn
from otttn.analysis.sobol import group_shares
from otttn.learning.automatic import Learner
from otttn.network.tensor import Tensor
from otttn.network.tree import Tree

pytestmark = pytest.mark.usefixtures("hasty")
matplotlib.use("Agg")
TIMES = np.linspace(0, 2, 21)
GRID = ot.RegularGrid(0, 0.1, 21)


def motion(x):
    """Position and speed from a fixed start, as (runs, times, 2)."""
    a, b, c = np.array(x, ndmin=2).T[..., None]
    return np.stack([1 + a * TIMES + b * c * TIMES**2, a + 2 * b * c * TIMES], axis=-1)


def motion_model():
    model = ot.PythonPointToFieldFunction(3, GRID, 2, lambda x: motion(x)[0])
    model.setOutputDescription(["$z^$", "speed"])
    return model


def fields(values, mesh=GRID):
    return ot.ProcessSample(mesh, [ot.Sample(each.reshape(mesh.getVerticesNumber(), -1)) for each in values])


def errors_of(result, problem):
    x, y = problem.sample(2000, 1)
    return np.sqrt(np.mean((result.predict(x) - y) ** 2, axis=0)) / np.maximum(y.std(axis=0), 1e-9)


def rendered(graph, folder):
    view = View(graph)
    view.save(folder / "picture.png")
    view.close()
    return np.ptp(matplotlib.image.imread(folder / "picture.png")) > 0.5


@pytest.fixture(scope="module")
def result():
    ot.RandomGenerator.SetSeed(0)
    x = cube(3).getSample(40)
    return finished(otttn.TreeTensorAlgorithm(x, motion_model()(x), cube(3)))


def eight(x):
    return np.column_stack([x[:, k % 4] ** (1 + k // 4) + x[:, (k + 1) % 4] * x[:, (k + 2) % 4] for k in range(8)])


NINTHS = {
    "round-off": lambda x: (300.1 + x[:, 0] * 7) - x[:, 0] * 7 + (x[:, 1] + 300) - 300 - x[:, 1],
    "noise": lambda x: np.sin(1e9 * x[:, 0]),
    "forty of noise": lambda x: np.sin(1e9 * x[:, :1] * np.sqrt(np.arange(2, 42))),
}


@pytest.mark.filterwarnings("ignore:The metamodel of .* is poor")
@pytest.mark.parametrize("kind", NINTHS)
def test_eight_smooth_outputs_are_unharmed_by_others(kind):
    problem = Problem(cube(4), lambda x: np.column_stack([eight(x), NINTHS[kind](x)]))
    result = fitted(problem, 60)
    assert errors_of(result, problem)[:8].max() < 1e-10
    assert max(result.getErrorEstimate()[:8]) < 1e-9
    assert result.getErrorEstimate()[8] == pytest.approx(float(kind != "round-off"), abs=0.25)


def test_twenty_unrelated_outputs_are_each_exact():
    pairs = [(i, j) for i in range(6) for j in range(i + 1)][:20]
    problem = Problem(cube(6), lambda x: np.column_stack([x[:, i] * x[:, j] for i, j in pairs]))
    assert errors_of(fitted(problem, 50), problem).max() < 1e-10


def oscillation(x):
    pace, damping, speed = 1.2 + 0.4 * x[:, :1], 0.2 + 0.1 * x[:, 1:2], 0.5 * x[:, 2:]
    t = np.linspace(0, 10, 51)
    return np.exp(-damping * t) * (np.cos(pace * t) + (speed + damping) / pace * np.sin(pace * t))


@pytest.mark.slow
def test_no_step_of_an_oscillator_is_worse_than_by_chaos():
    problem = Problem(cube(3), oscillation)
    (x, y), result = problem.sample(120), fitted(problem, 120)
    chaos = ot.FunctionalChaosAlgorithm(x, y[:, 1:], problem.distribution)
    chaos.run()
    points, truth = problem.sample(2000, 1)
    theirs = np.std(np.array(chaos.getResult().getMetaModel()(points)) - truth[:, 1:], axis=0) / truth[:, 1:].std(
        axis=0
    )
    errors = errors_of(result, problem)[1:]
    assert np.all(errors < np.maximum(theirs, 1e-8))
    assert errors[4] < 1e-4
    assert np.mean(errors < 5 * np.array(result.getErrorEstimate())[1:]) > 0.9


def test_a_field_shares_one_process_and_tells_each_vertex_its_own_error(monkeypatch):
    alone, fit = [], Learner._one_output
    monkeypatch.setattr(Learner, "_one_output", lambda *given: alone.append(given[1]) or fit(*given))
    places = np.linspace(0, 1, 2001)
    problem = Problem(cube(3), lambda x: np.tanh(3 * places * (x[:, :1] + x[:, 1:2] / 2) + x[:, 2:] / 2 + 0.3))
    result = fitted(problem, 70)
    errors, estimates = errors_of(result, problem), np.array(result.getErrorEstimate())
    assert len(alone) <= 8
    assert errors.max() < 0.1
    assert errors.min() < errors.max() / 10
    assert np.mean(np.abs(np.log(errors / estimates)) < np.log(4)) > 0.9
    points, truth = problem.sample(300, 2)
    assert np.mean(np.abs(result.predict(points) - truth) < 2 * result.predictStandardDeviation(points)) > 0.8
    assert result.getComplexity() < 60 * len(places)
    done = [record.done for record in result._study.history]
    assert done[0] == 0 < done[-1] < 1


@pytest.mark.slow
def test_a_field_on_fifty_inputs_takes_a_few_fits(monkeypatch):
    alone, fit = [], Learner._one_output
    monkeypatch.setattr(Learner, "_one_output", lambda *given: alone.append(given[1]) or fit(*given))
    s, orders = (np.arange(100) + 0.5) / 100, np.arange(1, 51)[:, None]

    def heads(x):
        resistance = np.exp(x @ (np.cos(np.pi * orders * s) / orders**1.5))
        return np.pad(np.cumsum(resistance, axis=1), [(0, 0), (1, 0)]) / resistance.sum(axis=1, keepdims=True)

    problem = Problem(cube(50), heads)
    assert np.median(errors_of(fitted(problem, 300), problem)) < 0.01
    assert len(alone) <= 7


def test_a_process_sample_comes_back_as_fields(result):
    x = cube(3).getSample(5)
    assert_allclose(result.predict(x), motion(x).reshape(5, -1), atol=1e-9)
    metamodel = result.getFieldMetaModel()
    assert_allclose(metamodel(x), motion(x), atol=1e-9)
    assert metamodel.getOutputDescription() == ["$z^$", "speed"]
    assert metamodel.getOutputMesh().getVertices() == GRID.getVertices() == result.getMesh().getVertices()
    assert_allclose(result.getMeanField().getValues(), np.tile([1, 0], (21, 1)), atol=1e-9)
    deviations = np.sqrt([TIMES**2 / 3 + TIMES**4 / 9, 1 / 3 + 4 * TIMES**2 / 9]).T
    assert_allclose(result.getStandardDeviationField().getValues(), deviations, atol=1e-9)
    assert result.getAggregatedErrorEstimate() < 1e-9
    assert "21 vertices in t" in str(result)
    assert_allclose(result.getMetaModel().gradient([0, 0, 0])[0, 2], 0.1)
    with pytest.raises(ValueError, match="no mesh"):
        result.getMarginal(3).getFieldMetaModel()


def test_the_mesh_is_saved(result, tmp_path):
    result.save(tmp_path / "field.otttn")
    point = [0.1, 0.2, 0.3]
    for copy in (otttn.TreeTensorResult.Load(tmp_path / "field.otttn"), pickle.loads(pickle.dumps(result))):
        assert_array_equal(copy.getFieldMetaModel()(point), result.getFieldMetaModel()(point))
        assert copy.getMesh().getSimplices() == GRID.getSimplices()
    assert_allclose(pickle.loads(pickle.dumps(result.getFieldMetaModel()))(point), motion(point)[0], atol=1e-9)


def test_both_algorithms_run_a_field_model(tmp_path):
    chooser = otttn.HOPCAAlgorithm(motion_model(), cube(3))
    with ThreadPoolExecutor(2) as executor:
        chosen = finished(chooser, MaximumCallsNumber=50, Executor=executor, Journal=tmp_path / "journal")
    for result in (chosen, finished(otttn.TreeTensorAlgorithm.BuildFromModel(motion_model(), cube(3), 40))):
        assert_allclose(result.getFieldMetaModel()([0.1, 0.2, 0.3]), motion([0.1, 0.2, 0.3])[0], atol=1e-8)


def test_round_off_on_a_boundary_is_a_constant_in_both_algorithms():
    def sagging(x):
        return (np.sin(np.pi * TIMES) * (2 + x[0] * x[1]) + 1e-16 * np.sin(1e9 * x[2]))[:, None]

    model = ot.PythonPointToFieldFunction(3, GRID, 1, sagging)
    chosen = finished(otttn.HOPCAAlgorithm(model, cube(3)))
    assert len(chosen.getInputSample()) < 80
    for result in (chosen, finished(otttn.TreeTensorAlgorithm.BuildFromModel(model, cube(3), 30))):
        assert max(result.getErrorEstimate()) < 1e-3
        assert np.isnan(otttn.TreeTensorSobolIndices(result).getTotalOrderIndices(20)).all()


def test_fields_can_be_told_and_a_journal_keeps_their_mesh(tmp_path):
    def opened():
        algorithm = otttn.HOPCAAlgorithm(None, cube(3))
        algorithm.setJournal(tmp_path / "journal")
        return algorithm

    x = cube(3).getSample(40)
    opened().tell(x[3:], fields(motion(x[3:])))
    opened().tell(x[0], fields(motion(x[0])).getField(0))
    opened().tell(x[1], motion(x[1])[0])
    opened().tell(x[2], motion(x[2]).ravel())
    with pytest.raises(ValueError, match="another mesh"):
        opened().tell(x[:2], fields(motion(x[:2]), ot.RegularGrid(5, 0.1, 21)))
    assert len(opened().getInputSample()) == 40
    assert_allclose(opened().getResult().getFieldMetaModel()(x), motion(x), atol=1e-8)


def test_a_fixed_start_has_no_indices_and_the_other_steps_have_theirs(result, tmp_path):
    indices = otttn.TreeTensorSobolIndices(result)
    shares = np.array([3 / (3 + TIMES**2), 3 / (3 + 4 * TIMES**2)]).T.ravel()
    shares[0] = np.nan
    assert_allclose(indices.getAllFirstOrderIndices(), np.outer(shares, [1, 0, 0]), atol=1e-9)
    assert_allclose(indices.getAllTotalOrderIndices(), np.transpose([shares, 1 - shares, 1 - shares]), atol=1e-9)
    for bound in indices.getAllTotalOrderIndicesBounds():
        assert_allclose(bound, indices.getAllTotalOrderIndices(), atol=1e-7)
    aggregated = np.average(shares[1:], weights=np.square(result.getStandardDeviation())[1:])
    assert indices.getAggregatedFirstOrderIndices()[0] == pytest.approx(aggregated)
    assert indices.getAggregatedFirstOrderIndicesInterval().getUpperBound()[0] == pytest.approx(aggregated)
    unknown = [indices.getSobolIndex(0), indices.getSobolGroupedIndex([0, 1]), indices.getMeanDimension()]
    unknown += [indices.getTotalOrderIndices()[0], indices.getFirstOrderIndicesInterval().getLowerBound()[0]]
    unknown += [indices.getSecondOrderIndices()[0, 1], otttn.TreeTensorShapleyEffects(result).getShapleyEffects()[0]]
    assert np.isnan(unknown).all()
    assert "aggregated" in str(indices)
    pictures = [indices.draw(), indices.drawAll(), indices.drawAll("first", 1), indices.drawAggregated()]
    pictures += [result.drawMainEffects(), result.drawSingularValues(), result.drawTree(), result.drawPredictions()]
    assert all(rendered(graph, tmp_path) for graph in pictures)


def test_indices_are_mapped_on_a_plane_mesh(tmp_path):
    mesh = ot.IntervalMesher([4, 3]).build(ot.Interval(2))
    x = np.array(cube(2).getSample(20))
    result = finished(otttn.TreeTensorAlgorithm(x, fields(x @ np.transpose(mesh.getVertices()), mesh), cube(2)))
    grid = otttn.TreeTensorSobolIndices(result).drawAll()
    assert len(grid.getGraph(0, 0).getDrawable(0).getPalette()) == mesh.getSimplicesNumber()
    assert rendered(grid, tmp_path)


def test_named_groups(result):
    indices = otttn.TreeTensorSobolIndices(result, {"force": ["X1", 2]})
    assert indices.getDescription() == ["force", "X0"]
    assert_allclose(indices.getFirstOrderIndices(21), [4 / 7, 3 / 7], atol=1e-9)
    assert_allclose(indices.getTotalOrderIndicesInterval(21).getLowerBound(), [4 / 7, 3 / 7], atol=1e-7)
    with pytest.raises(ValueError, match="'mass', but the inputs are X0"):
        otttn.TreeTensorSobolIndices(result, {"force": ["mass"]})


@given(st.integers(0, 10**6), st.sets(st.integers(0, 3), min_size=1))
def test_group_shares_are_sums_of_squared_coefficients(seed, group):
    rng = np.random.default_rng(seed)
    tree, mixing = Tree.random(4, rng), rng.standard_normal((2, 5))
    tensor = Tensor.random(tree, [3, 2, 4, 3], [2] * len(tree), rng)
    squares, varies = (dense(tensor) @ mixing) ** 2, np.indices([3, 2, 4, 3]) > 0
    inside, outside = varies[list(group)].any(axis=0), np.delete(varies, list(group), axis=0).any(axis=0)
    expected = [squares[inside & ~outside].sum(axis=0), squares[inside].sum(axis=0)] / squares[inside | outside].sum(0)
    assert_allclose(group_shares(tensor, mixing, [group])[:, 0], expected, atol=1e-10)


def test_a_process_sample_as_input_goes_through_its_modes(tmp_path):
    shapes = np.array([np.ones(21), np.sin(TIMES), TIMES**2])
    old, new = (fields(np.array(ot.Normal(3).getSample(size)) @ shapes) for size in (50, 5))

    def model(loads):
        values = np.array(loads)[..., 0]
        return values.mean(axis=1) + values[:, 4] ** 2

    finished(otttn.TreeTensorAlgorithm(old, model(old))).save(tmp_path / "modes.otttn")
    result = otttn.TreeTensorResult.Load(tmp_path / "modes.otttn")
    assert result.projectFields(new).getDimension() == 3
    assert_allclose(result.predict(new)[:, 0], model(new), atol=1e-6)
    with pytest.raises(ValueError, match="estimated from them"):
        otttn.TreeTensorAlgorithm(old, model(old), ot.Normal(3))
