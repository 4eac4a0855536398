"""Gradients, in both algorithms."""

import numpy as np
import openturns as ot
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from problems import Problem, borehole, cube, finished

import otttn
from otttn.api.laws.marginals import measure_of
from otttn.bases.families import default_basis
from otttn.inference.data import Data
from otttn.inference.observations import Observations
from otttn.learning.starts.stepwise import fit_sparse
from otttn.network.function import TensorFunction
from otttn.network.tensor import Tensor
from otttn.network.tree import Tree

RIDGE = Problem(cube(4), lambda x: np.sin(x @ [1, 0.7, -0.5, 0.3]) + np.exp(x[:, 1] * x[:, 2] / 2))
CUBIC = Problem(cube(5), lambda x: x[:, 0] * x[:, 1] + x[:, 2] ** 3 - 2 * x[:, 3] * x[:, 4] ** 2 + x[:, 1])
FORMULA = ot.SymbolicFunction([f"x{k}" for k in range(5)], ["x0 * x1 + x2^3 - 2 * x3 * x4^2 + x1"])


def algorithm_for(problem, size, change=lambda gradients: gradients):
    x, y = problem.sample(size)
    algorithm = otttn.TreeTensorAlgorithm(x, y, problem.distribution)
    algorithm.setGradients(change(problem.gradients(x)))
    return algorithm


def test_a_networks_readings_are_its_values_and_slopes():
    rng = np.random.default_rng(0)
    bases = [default_basis(measure_of(law), 3) for law in (ot.Uniform(1, 2), ot.LogNormal(0, 1), ot.Normal())]
    tensor = Tensor.random(Tree.balanced(range(3)), [4] * 3, [2, 2, 2, 2, 2], rng)
    function, x = TensorFunction.of(tensor, bases), rng.uniform(1, 2, (9, 3))
    slopes = np.where(rng.random((9, 3, 2)) < 0.3, np.nan, function.gradient(x))
    data = Data(x, function(x), rng.uniform(0.5, 1.5, 9), slopes=slopes, steps=rng.random((9, 3)), slope_noise=4.0)
    observations = Observations(data, bases)
    assert observations.count == 18 + np.isfinite(slopes).sum()
    assert_allclose(observations.residuals(tensor), 0, atol=1e-10)


def test_a_polynomial_leaves_a_run_out_with_its_slopes():
    x, y = CUBIC.sample(12)
    y, basis = y + 0.01 * np.cos(np.arange(12)), default_basis(measure_of(ot.Uniform(-1, 1)), 4)
    data = Data(x, y[:, None], np.ones(12), slopes=CUBIC.gradients(x)[..., None])
    fit = fit_sparse(features := [data.readings.table(index, basis) for index in range(5)], data)
    design, others = fit.terms.products(features), data.readings.runs != 0
    weights = np.linalg.lstsq(design[others], data.readings.targets[others], rcond=None)[0]
    assert fit.left_out[0] == pytest.approx(y[0] - design[0] @ weights)


def test_gradients_cut_the_error_and_the_estimate_follows():
    plain, result = (finished(algorithm_for(RIDGE, 16, change)) for change in (lambda _: None, np.asarray))
    error = RIDGE.error(result.predict)
    assert error < RIDGE.error(plain.predict) / 4
    assert 0.1 < error / result.getErrorEstimate()[0] < 4
    assert "16 with gradients" in str(result)


def test_some_components_at_some_runs_of_two_outputs(tmp_path):
    both = Problem(CUBIC.distribution, lambda x: np.column_stack([CUBIC.formula(x), 1e3 * x[:, 0] * x[:, 4]]))
    x, y = both.sample(24)
    gradients = np.stack([np.array(FORMULA.gradient(point))[:, 0] for point in x])[..., None] * [1, np.nan]
    gradients[::4], gradients[:, 1] = np.nan, np.nan
    result = finished(otttn.TreeTensorAlgorithm(x, y, both.distribution), Gradients=gradients)
    assert both.error(result.predict) < 1e-9
    result.getMarginal(0).save(tmp_path / "result")
    assert "18 with gradients" in str(loaded := otttn.TreeTensorResult.Load(tmp_path / "result"))
    assert otttn.TreeTensorValidation(loaded, 6).getErrorEstimate()[0] < 1e-6


@pytest.mark.usefixtures("hasty")
def test_a_rough_adjoint_does_not_spoil_exact_values():
    noise = 1 + 0.2 * np.random.default_rng(0).standard_normal((30, 5))
    assert CUBIC.error(finished(algorithm_for(CUBIC, 30, lambda gradients: gradients * noise)).predict) < 1e-3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda g: g * [1, 1, 1, -1, 1, 1, 1, 1], "in X3 are at odds .* wrong sign"),
        (lambda g: g * [1, 1, 1, 1, 1, 1, 1, 10], "in X7 are at odds .* times what"),
        (lambda g: g * [1000, 1, 1, 1, 1, 1, 1, 1], "in X0 are at odds .* far too large"),
        (lambda g: -g, "X0.* wrong sign"),
        (lambda g: g.T.reshape(g.shape), "X2.* far too large"),
        (lambda g: g.T, r"shape \(8, 24\).* X0, X1.* transposed"),
        (lambda g: g * [1, 1, np.inf, 1, 1, 1, 1, 1], "in X2 is infinite"),
    ],
)
def test_gradients_at_odds_with_the_values_name_the_input(change, message):
    with pytest.raises(ValueError, match=message):
        algorithm_for(borehole(), 24, change).run()


def test_a_table_of_gradients_is_matched_by_names_and_labels():
    x = pd.DataFrame(CUBIC.sample(6)[0], columns=list("abcde"))
    algorithm = otttn.TreeTensorAlgorithm(x, x["a"])
    algorithm.setGradients(x[["d", "b"]][::-1])
    assert_allclose(algorithm.getGradients()[..., 0], x * [np.nan, 1, np.nan, 1, np.nan])


def test_the_models_own_gradient_is_used_once_a_run_and_journaled(tmp_path):
    calls = []

    def adjoint(x):
        calls.append(x)
        if len(calls) == 3:
            raise RuntimeError("the adjoint diverged")
        return np.array(FORMULA.gradient(x))

    def study():
        algorithm = otttn.HOPCAAlgorithm(model, CUBIC.distribution)
        return finished(algorithm, UseGradient=True, MaximumCallsNumber=14, Journal=tmp_path / "journal")

    runs = []
    model = ot.PythonFunction(5, 1, lambda x: runs.append(x) or FORMULA(x), gradient=adjoint)
    first, second = study(), study()
    assert len(runs) == len(calls) == len(first.getInputSample()) <= 14
    assert f"{len(runs) - 1} with gradients" in str(second)
    assert max(CUBIC.error(first.predict), CUBIC.error(second.predict)) < 1e-9


@pytest.mark.parametrize(
    "wrapped", [ot.Function, ot.MemoizeFunction, lambda f: ot.ComposedFunction(ot.SymbolicFunction("y", "2 * y"), f)]
)
def test_finite_differences_are_not_taken_for_an_adjoint(wrapped):
    with pytest.raises(ValueError, match="finite differences"):
        otttn.HOPCAAlgorithm(wrapped(CUBIC.model()), CUBIC.distribution).setUseGradient(True)


@pytest.mark.parametrize("version", [2, 3])
def test_a_journal_of_each_version_takes_gradients(fixture_copy, version):
    def opened():
        algorithm = otttn.HOPCAAlgorithm(None, CUBIC.distribution)
        algorithm.setJournal(path)
        return algorithm

    path = fixture_copy(f"version{version}.journal")
    x = opened().getInputSample()
    assert len(x) == 14
    assert_allclose(opened().getOutputSample(), FORMULA(x))
    if version == 2:
        opened().tell(x, opened().getOutputSample(), [FORMULA.gradient(point) for point in x])
    assert CUBIC.error(opened().getResult().predict) < 1e-9


def test_unnamed_gradients_follow_the_columns_of_the_tables_told():
    model = ot.SymbolicFunction(list("abc"), ["a + 2 * b + 3 * c", "a * b"])
    model.setOutputDescription(["sum", "product"])
    algorithm, x = otttn.HOPCAAlgorithm(model, cube(3)), np.array(cube(3).getSample(12))
    gradients = np.array([model.gradient(point) for point in x])
    inputs, outputs = pd.DataFrame(x, columns=list("abc")), pd.DataFrame(np.array(model(x)), columns=["sum", "product"])
    algorithm.tell(inputs[["c", "a", "b"]], outputs[["product", "sum"]], gradients[:, [2, 0, 1], ::-1])
    assert_allclose(algorithm.getResult()._study.supplements.gradients, gradients)


def test_telling_a_run_again_only_adds_to_its_gradient(tmp_path):
    def opened():
        algorithm = otttn.HOPCAAlgorithm(None, CUBIC.distribution)
        algorithm.setJournal(tmp_path / "journal")
        return algorithm

    first, x = opened(), CUBIC.sample(14)[0]
    gradients = np.array([FORMULA.gradient(point) for point in x])
    for algorithm, known in [(first, []), (first, [0, 1]), (opened(), [2, 3, 4]), (opened(), [])]:
        algorithm.tell(x, FORMULA(x), np.where(np.isin(range(5), known)[:, None], gradients, np.nan))
    assert_allclose(first.getResult()._study.supplements.gradients, gradients)


def test_gradients_can_be_told_with_their_runs_or_later():
    algorithm, x = otttn.HOPCAAlgorithm(None, CUBIC.distribution), CUBIC.sample(14)[0]
    gradients = [FORMULA.gradient(point) for point in x]
    algorithm.tell(x[:7], FORMULA(x[:7]))
    algorithm.tell(x[1:], FORMULA(x[1:]), gradients[1:])
    algorithm.tell(x[0], FORMULA(x[0]), gradients[0])
    assert "14, 14 with gradients" in str(algorithm.getResult())
    assert CUBIC.error(algorithm.getResult().predict) < 1e-9
