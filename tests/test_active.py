"""Budgets, tolerances and the safety of model runs."""

import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing

import numpy as np
import openturns as ot
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import Problem, borehole, cube, henon_heiles

import otttn
from otttn import AccuracyWarning, ModelError
from otttn.linear.designs import most_informative

pytestmark = pytest.mark.usefixtures("hasty")
SMOOTH = ot.SymbolicFunction(["a", "b", "c"], ["exp(a * b / 2) + sin(c)"])


def study(model, distribution, seed=0, **settings):
    ot.RandomGenerator.SetSeed(seed)
    algorithm = otttn.HOPCAAlgorithm(model, distribution)
    for name, value in settings.items():
        getattr(algorithm, f"set{name}")(value)
    return algorithm


def finished(*arguments, **settings):
    algorithm = study(*arguments, **settings)
    algorithm.run()
    return algorithm.getResult()


def logged(function, batches):
    def run(points):
        batches.append(np.array(points))
        return function(np.array(points))

    return ot.PythonFunction(3, 1, func_sample=run)


def test_a_tolerance_is_met_with_few_batches_and_no_repeats():
    batches = []
    result = finished(logged(SMOOTH, batches), cube(3), Tolerance=1e-5)
    points = np.vstack(batches)
    assert Problem(cube(3), lambda x: np.array(SMOOTH(x))).error(result.predict) < 2e-5
    assert len(np.unique(points, axis=0)) == len(points) == result.getInputSample().getSize()
    assert len(batches) <= 10


@pytest.mark.slow
def test_borehole_on_a_third_of_the_published_runs():
    problem = borehole()
    assert problem.error(finished(problem.model(), problem.distribution, MaximumCallsNumber=53).predict, False) < 8e-4


@pytest.mark.filterwarnings("ignore:The metamodel of .* is poor")
@pytest.mark.parametrize("refine", [True, False])
@pytest.mark.parametrize("budget", [2, 5, 13, 40])
def test_the_budget_is_hard_and_a_missed_tolerance_is_said(budget, refine):
    problem = borehole()
    model = problem.model()
    with pytest.warns(AccuracyWarning, match="tolerance of 1e-09 was missed"):
        result = finished(model, problem.distribution, MaximumCallsNumber=budget, Tolerance=1e-9, Refinement=refine)
    assert model.getEvaluationCallsNumber() <= budget
    assert problem.error(result.predict) < (0.5 if budget > 10 else 2.5)


@pytest.mark.parametrize("settings", [{}, pytest.param({"Tolerance": 1e-3}, marks=pytest.mark.slow)])
def test_pure_noise_does_not_run_away(settings):
    rng = np.random.default_rng(0)
    model = ot.PythonFunction(3, 1, func_sample=lambda x: rng.standard_normal((len(x), 1)))
    with pytest.warns(AccuracyWarning):
        result = finished(model, cube(3), **settings)
    assert model.getEvaluationCallsNumber() < 400
    assert result.getErrorEstimate()[0] > 0.8


@pytest.mark.parametrize("seed", range(4))
def test_least_squares_copes_with_noise(seed):
    ot.RandomGenerator.SetSeed(seed)
    problem, rng = henon_heiles(4), np.random.default_rng(seed)
    noisy = Problem(problem.distribution, lambda x: problem.formula(x) + 0.003 * rng.standard_normal(len(x)))
    with pytest.warns(AccuracyWarning, match="tolerance"):
        result = finished(noisy.model(), cube(4), Projection="least-squares", Refinement=False, Tolerance=1e-6)
    assert problem.error(result.predict) < 0.05
    assert result.getInputSample().getSize() < 1500


def test_a_small_discrete_law_is_simply_exhausted():
    law = ot.JointDistribution([ot.Bernoulli(0.5)] * 3)
    result = finished(SMOOTH, law)
    assert result.getInputSample().getSize() == 8
    assert_allclose(result.predict(law.getSupport()), SMOOTH(law.getSupport()), atol=1e-9)


def test_greedy_design_matches_brute_force():
    rng = np.random.default_rng(0)
    features, probabilities = rng.standard_normal((5, 30)), rng.dirichlet(np.ones(30))

    def integrated_variance(chosen):
        covariance = np.linalg.inv(np.eye(5) + features[:, chosen] @ features[:, chosen].T)
        return probabilities @ np.sum(features * (covariance @ features), axis=0)

    expected = []
    for _ in range(8):
        expected.append(min(set(range(30)) - set(expected), key=lambda k: integrated_variance([*expected, k])))
    assert most_informative(features.T @ features, 1.0, probabilities, 8).tolist() == expected


@pytest.mark.parametrize("block", [None, 1])
@pytest.mark.parametrize("fault", ["raises", "nan"])
def test_a_failing_model_names_the_point_and_keeps_the_runs(fault, block):
    state, good = {"broken": True, "at": None}, []

    def model(point):
        if state["broken"] and (len(good) == 20 or state["at"] == list(point)) and state["at"] in (None, list(point)):
            state["at"] = list(point)
            return [np.nan] if fault == "nan" else [1 / 0]
        good.append(tuple(point))
        return SMOOTH(point)

    algorithm = study(ot.PythonFunction(3, 1, model), cube(3), BlockSize=block, MaximumFailureRatio=0)
    with pytest.raises(ModelError) as caught:
        algorithm.run()
    assert list(caught.value.point) == state["at"]
    assert repr(state["at"][0]) in str(caught.value)
    kept = {tuple(point) for point in algorithm.getInputSample()}
    assert kept == set(good) == {tuple(point) for point in caught.value.inputSample}
    state["broken"] = False
    good.clear()
    algorithm.run()
    assert kept.isdisjoint(good)
    assert algorithm.getResult().getErrorEstimate()[0] < 1e-3


def test_a_failure_while_building_a_design_keeps_the_other_runs():
    model = ot.PythonFunction(1, 1, lambda x: [np.nan if x[0] > 0.5 else x[0]])
    with pytest.raises(ModelError, match="NaN") as caught:
        otttn.TreeTensorAlgorithm.BuildFromModel(model, ot.Uniform(), 40)
    assert caught.value.inputSample.getSize() > 20
    assert_array_equal(caught.value.inputSample, caught.value.outputSample)


def test_executors_give_the_same_result():
    from distributed import Client, LocalCluster

    model = ot.PythonFunction(3, 1, lambda x: [np.exp(x[0] * x[1] / 2) + np.sin(x[2])])
    x = cube(3).getSample(5)
    expected = finished(model, cube(3), MaximumCallsNumber=30).predict(x)
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )
    with cluster, Client(cluster) as client, ProcessPoolExecutor(2) as processes, ThreadPoolExecutor(2) as threads:
        # A worker that is slow to start would count as a slow run, and the others would go on without it.
        client.run(lambda: bool(__import__("otttn")))
        for executor in (processes, threads, client.get_executor()):
            assert_array_equal(finished(model, cube(3), MaximumCallsNumber=30, Executor=executor).predict(x), expected)


KILLABLE = """
import math, os, signal, sys
import openturns as ot, otttn
otttn.inference.tuning.CHAIN_STEPS = 40
journal, log, fatal, seed = sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4])
calls = []
def model(x):
    calls.append(x)
    if len(calls) == fatal:
        os.kill(os.getpid(), signal.SIGKILL)
    with open(log, "a") as stream:
        print(list(x), file=stream)
    return [math.exp(x[0] * x[1]) + x[2]]
ot.RandomGenerator.SetSeed(seed)
algorithm = otttn.HOPCAAlgorithm(ot.PythonFunction(3, 1, model), ot.JointDistribution([ot.Uniform()] * 3))
algorithm.setMaximumCallsNumber(45)
algorithm.setJournal(journal)
algorithm.run()
print(algorithm.getResult().predict([[0.1, 0.2, 0.3]]).tobytes().hex())
"""


def test_a_killed_study_resumes_to_the_same_result(tmp_path):
    def run(name, fatal, seed):
        arguments = [tmp_path / f"{name}.db", tmp_path / f"{name}.log", fatal, seed]
        return subprocess.run(
            [sys.executable, "-c", KILLABLE, *map(str, arguments)], stdout=subprocess.PIPE, check=False
        )

    whole = run("whole", 0, 1)
    assert run("cut", 26, 1).returncode == -signal.SIGKILL
    assert run("cut", 0, 2).stdout == whole.stdout != b""
    assert (tmp_path / "cut.log").read_text() == (tmp_path / "whole.log").read_text()


def test_a_journal_is_only_for_its_own_problem(tmp_path):
    path = tmp_path / "runs.db"
    finished(SMOOTH, cube(3), Journal=path, MaximumCallsNumber=30)
    other = ot.SymbolicFunction(["a", "b", "c"], ["a + b"])
    for model, distribution, aspect in [(SMOOTH, cube(3, -1, 1.01), "marginals"), (other, cube(3), "formulas")]:
        with pytest.raises(ValueError, match=f"different problem.* {aspect}"):
            finished(model, distribution, Journal=path)
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 4")
    with pytest.raises(ValueError, match="newer"):
        finished(SMOOTH, cube(3), Journal=path)
    path.write_text("not a database, but long enough to be read as one")
    with pytest.raises(ValueError, match="cannot be used"):
        finished(SMOOTH, cube(3), Journal=path)


def test_a_version_1_journal_still_serves(fixture_copy):
    path = fixture_copy("version1.journal")
    model = ot.SymbolicFunction(["a", "b", "c"], ["exp(a * b / 2) + sin(c)"])
    result = finished(model, cube(3), Journal=path, MaximumCallsNumber=30)
    assert (result.getInputSample().getSize(), model.getEvaluationCallsNumber()) == (30, 0)
    assert_allclose(result.getOutputSample(), model(result.getInputSample()))


@pytest.mark.slow
def test_a_larger_budget_builds_on_the_journal(tmp_path):
    first, second = [], []
    finished(logged(SMOOTH, first), cube(3), Journal=tmp_path / "runs.db", MaximumCallsNumber=30)
    result = finished(logged(SMOOTH, second), cube(3), Journal=tmp_path / "runs.db", MaximumCallsNumber=50)
    points = np.vstack(first + second)
    assert len(np.unique(points, axis=0)) == len(points) == result.getInputSample().getSize() <= 50


def test_progress_shows_runs_budget_and_estimate_only_when_wanted(capsys):
    finished(SMOOTH, cube(3), MaximumCallsNumber=30)
    assert capsys.readouterr() == ("", "")
    finished(SMOOTH, cube(3), MaximumCallsNumber=30, Verbose=True)
    shown = capsys.readouterr().err
    assert "30/30" in shown
    assert "estimated error" in shown
