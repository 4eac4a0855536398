"""The metamodel and its result inside OpenTURNS' own algorithms."""

import numpy as np
import openturns as ot
import pytest
from numpy.testing import assert_allclose
from problems import cube, ishigami, ishigami_indices

import otttn

LAW = ot.JointDistribution([ot.Normal(5, 1), ot.Normal(2, 1), *[ot.Uniform()] * 6])
LAW.setDescription(["R", "S", *"abcdef"])
MODEL = ot.SymbolicFunction(LAW.getDescription(), ["R - S", "R * S^2"])
MODEL.setOutputDescription(["margin", "other"])
FAILURE = ot.Normal().computeCDF(-3 / 2**0.5)


def fitted(*arguments):
    algorithm = otttn.TreeTensorAlgorithm(*arguments)
    algorithm.run()
    return algorithm.getResult()


@pytest.fixture(scope="module", params=["sample", "model"])
def result(request):
    ot.RandomGenerator.SetSeed(1)
    if request.param == "sample":
        algorithm = otttn.TreeTensorAlgorithm.BuildFromModel(MODEL, LAW, 100)
    else:
        algorithm = otttn.HOPCAAlgorithm(MODEL, LAW)
        algorithm.setTolerance(1e-8)
    algorithm.run()
    return algorithm.getResult()


@pytest.fixture
def event(result):
    margin = ot.CompositeRandomVector(result.getMetaModel().getMarginal(0), ot.RandomVector(LAW))
    return ot.ThresholdEvent(margin, ot.Less(), 0.0)


def test_names_values_and_derivatives(result):
    metamodel, point = result.getMetaModel(), LAW.getRealization()
    assert metamodel.getInputDescription() == LAW.getDescription()
    assert list(metamodel(LAW.getSample(2)).getDescription()) == ["margin", "other"]
    assert_allclose(metamodel(point), MODEL(point), atol=1e-6)
    assert_allclose(metamodel.gradient(point), MODEL.gradient(point), atol=1e-6)
    assert_allclose(metamodel.hessian(point), MODEL.hessian(point), atol=1e-6)
    assert "FiniteDifference" not in repr(metamodel)


def test_moments(result):
    assert_allclose(result.getMean(), [3, 25], rtol=1e-6)
    assert_allclose(result.getCovariance(), [[2, -15], [-15, 26 * 43 - 625]], rtol=1e-6)
    assert result.getMarginal(1).getMean()[0] == pytest.approx(25)
    assert result.getConditionalExpectation([1]).predict([[3.0]])[0] == pytest.approx([2, 45])


def test_form_and_sorm(event):
    solver = ot.AbdoRackwitz()
    solver.setStartingPoint(LAW.getMean())
    form, sorm = ot.FORM(solver, event), ot.SORM(solver, event)
    form.run()
    sorm.run()
    assert form.getResult().getEventProbability() == pytest.approx(FAILURE, rel=1e-4)
    assert sorm.getResult().getEventProbabilityBreitung() == pytest.approx(FAILURE, rel=1e-4)


@pytest.mark.parametrize(
    "method", [lambda e: ot.ProbabilitySimulationAlgorithm(e, ot.MonteCarloExperiment()), ot.SubsetSampling]
)
def test_simulation(event, method):
    algorithm = method(event)
    algorithm.setMaximumOuterSampling(200)
    algorithm.setBlockSize(100)
    algorithm.setMaximumCoefficientOfVariation(0.01)
    algorithm.run()
    assert algorithm.getResult().getProbabilityEstimate() == pytest.approx(FAILURE, rel=0.2)


def test_validation_saltelli_and_frozen_parameters(result):
    metamodel, points = result.getMetaModel(), LAW.getSample(100)
    assert_allclose(ot.MetaModelValidation(MODEL(points), metamodel(points)).computeR2Score(), 1)
    saltelli = ot.SaltelliSensitivityAlgorithm(LAW, 5000, metamodel)
    assert_allclose(saltelli.getFirstOrderIndices(0), [0.5, 0.5, *[0] * 6], atol=0.06)
    frozen = ot.ParametricFunction(metamodel, [0], [4.0])
    assert_allclose(frozen([3.0, *[0] * 6]), [1, 36], atol=1e-6)
    assert frozen.gradient([3.0, *[0] * 6])[0, 1] == pytest.approx(24)


@pytest.mark.slow
def test_ishigami_indices_from_500_points():
    problem = ishigami()
    indices = otttn.TreeTensorSobolIndices(fitted(*problem.sample(500), problem.distribution))
    first, total = ishigami_indices()
    assert_allclose([indices.getSobolIndex(i) for i in range(3)], first, atol=1e-3)
    assert_allclose([indices.getSobolTotalIndex(i) for i in range(3)], total, atol=1e-3)
    assert indices.getSecondOrderIndices()[0, 2] == pytest.approx(total[2], abs=1e-3)


def test_group_getters_mean_what_those_of_chaos_do():
    x = cube(3).getSample(100)
    y = ot.SymbolicFunction(["a", "b", "c"], ["a + a * b + 3 * a * b * c + c"])(x)
    basis = ot.OrthogonalProductPolynomialFactory([ot.LegendreFactory()] * 3)
    chaos = ot.FunctionalChaosAlgorithm(x, y, cube(3), ot.FixedStrategy(basis, 20), ot.LeastSquaresStrategy())
    chaos.run()
    ours, theirs = (
        otttn.TreeTensorSobolIndices(fitted(x, y, cube(3))),
        ot.FunctionalChaosSobolIndices(chaos.getResult()),
    )
    for getter in ("getSobolIndex", "getSobolTotalIndex", "getSobolGroupedIndex", "getSobolGroupedTotalIndex"):
        for group in ([0], [2], [0, 1], [1, 2], [0, 1, 2]):
            assert getattr(ours, getter)(group) == pytest.approx(getattr(theirs, getter)(group), abs=1e-8)


def test_names_stay_text_in_notebooks():
    x = cube(2).getSample(30)
    x.setDescription(["<script>", "b & c"])
    result = fitted(x, np.array(x).sum(axis=1), cube(2))
    for shown in (result, otttn.TreeTensorSobolIndices(result)):
        assert "<script>" in str(shown)
        assert "<script>" not in shown._repr_html_()
        assert "b &amp; c" in shown._repr_html_()


def test_a_direct_call_is_the_call_that_openturns_would_make():
    distribution, model = ot.Normal(2), ot.SymbolicFunction(["a", "b"], ["a * b", "a + 1"])
    algorithm = otttn.TreeTensorAlgorithm.BuildFromModel(model, distribution, 20)
    algorithm.run()
    metamodel, x = algorithm.getResult().getMetaModel(), distribution.getSample(70)
    plain = ot.Function(algorithm.getResult().getMetaModel())
    for table in (x, np.array(x), np.asfortranarray(x), np.array(x).astype(int)):
        assert metamodel(table) == plain(table)
    assert metamodel(x).getDescription() == plain(x).getDescription()
    assert metamodel.getEvaluationCallsNumber() == plain.getEvaluationCallsNumber() == 350
    with pytest.raises((RuntimeError, ValueError), match="dimension"):
        metamodel(ot.Sample(3, 5))
    metamodel.setEvaluation(ot.SymbolicEvaluation(["a", "b"], ["u", "v"], ["1", "2"]))
    assert list(metamodel(x)[0]) == [1, 2]


def test_every_setting_is_given_back():
    event = ot.ThresholdEvent(ot.CompositeRandomVector(MODEL.getMarginal(0), ot.RandomVector(LAW)), ot.Less(), 0.0)
    shared = {"Tolerance": 0.01, "Degree": 3, "Ranks": 2, "MaximumRank": 4, "Bases": otttn.TensorizedBasis()}
    running = {"MaximumCallsNumber": 50, "Journal": "runs", "BlockSize": 3, "Verbose": True}
    choices = {"Method": "alternating", "Regularisation": "ridge", "ComplexityMeasure": "non-zero"}
    for algorithm, settings in [
        (otttn.TreeTensorAlgorithm.BuildFromModel(MODEL, LAW, 5), {**shared, **choices}),
        (otttn.HOPCAAlgorithm(MODEL, LAW), {**shared, **running, "SamplingFactor": 2, "Refinement": False}),
        (otttn.TreeTensorReliabilityAlgorithm(event), {**running, "BatchSize": 7, "Tolerance": 0.2}),
        (otttn.TreeTensorDensityFactory(), {"MaximumDegree": 5, "Tree": otttn.DimensionTree.Linear(3)}),
    ]:
        for name, value in settings.items():
            getattr(algorithm, f"set{name}")(value)
        assert {name: getattr(algorithm, f"get{name}")() for name in settings} == settings
