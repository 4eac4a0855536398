"""Studies as users run them: ask and tell, old runs, failures, stops and trouble with files and workers."""

import copy
import io
import os
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing

import numpy as np
import openturns as ot
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from problems import Problem, cube
from scipy.special import ndtr

import otttn
from otttn import AccuracyWarning, ModelError
from otttn.api.files.journal import Journal, JournalError
from otttn.design.runs import CHOICE, Runs, keys_of

pytestmark = pytest.mark.usefixtures("hasty")


def smooth(x):
    return np.exp(x[:, 0] * x[:, 1] / 2) + np.sin(x[:, 2])


def pointwise(formula, calls, dimension=3):
    def model(x):
        calls.append(tuple(x))
        return formula(np.array([x]))

    return ot.PythonFunction(dimension, 1, model)


def study(model, distribution=None, **settings):
    algorithm = otttn.HOPCAAlgorithm(model, distribution or cube(3))
    for name, value in settings.items():
        getattr(algorithm, f"set{name}")(value)
    return algorithm


def through_csv(table):
    return pd.read_csv(io.StringIO(table.to_csv(index=False, float_format="%.4g")))


def test_new_objects_carry_a_study_on_through_rounded_files(tmp_path):
    law = cube(3)
    law.setDescription(["a", "b", "c"])
    for _ in range(3):
        settings = {"Journal": tmp_path / "runs.db", "MaximumCallsNumber": 60}
        table = through_csv(pd.DataFrame(np.array(study(None, law, **settings).ask(20)), columns=["a", "b", "c"]))
        table = table.assign(stress=smooth(table.to_numpy())).sample(frac=1, random_state=0)
        for part in (table[:7], table):
            study(None, law, **settings).tell(part[["c", "a", "b"]], part["stress"])
    algorithm = study(None, law, **settings)
    assert len(algorithm.ask()) == len(algorithm.getPendingSample()) == 0
    result = algorithm.getResult()
    assert (len(result.getInputSample()), list(result.getOutputSample().getDescription())) == (60, ["stress"])
    assert Problem(law, smooth).error(result.predict) < 1e-3


def test_asking_until_nothing_comes_is_the_same_as_running():
    by_hand, by_itself = study(None), study(Problem(cube(3), smooth).model())
    while len(x := by_hand.ask()):
        by_hand.tell(x, smooth(np.array(x)))
        by_hand = copy.deepcopy(by_hand)
    ot.RandomGenerator.SetSeed(0)
    by_itself.run()
    assert_array_equal(by_hand.getInputSample(), by_itself.getInputSample())
    assert by_hand.getResult().getErrorEstimate() == by_itself.getResult().getErrorEstimate()


@pytest.mark.filterwarnings("ignore:The tolerance")
def test_a_pass_goes_through_ask_and_tell():
    algorithm = study(None, Refinement=False, Tolerance=1e-4)
    while len(x := np.array(algorithm.ask()).round(9)):
        algorithm.tell(x[::-1], smooth(x[::-1]))
    assert algorithm.getResult().getMethod() == "hopca"
    assert Problem(cube(3), smooth).error(algorithm.getResult().predict) < 1e-3


def test_points_under_way_count_and_lost_ones_hold_nobody_up():
    algorithm = study(None, ot.Uniform(0, 1), MaximumCallsNumber=60)
    x = np.linspace(0.02, 0.98, 13)
    algorithm.tell(x, np.sqrt(np.abs(np.sin(9 * x))))
    asked = np.concatenate([np.ravel(algorithm.ask(1)) for _ in range(8)])
    assert len(np.unique(asked)) == len(algorithm.getPendingSample()) == 8
    while len(x := np.ravel(algorithm.ask())):
        algorithm.tell(x, np.sqrt(np.abs(np.sin(9 * x))))
    assert len(algorithm.getInputSample()) == 52


def test_old_runs_are_the_start_and_raise_no_warning():
    calls, (x, y) = [], Problem(cube(3), smooth).sample(40)
    algorithm = study(pointwise(smooth, calls), MaximumCallsNumber=55)
    algorithm.tell(x, y)
    algorithm.run()
    assert len(calls) == 15
    assert_array_equal(algorithm.getResult().getInputSample()[:40], x)


def test_the_first_names_told_fix_the_order(tmp_path):
    x, y = Problem(cube(3), smooth).sample(20)
    table = pd.DataFrame(x, columns=["a", "b", "c"])
    study(None, Journal=tmp_path / "runs.db").tell(table[:10], y[:10])
    algorithm = study(None, Journal=tmp_path / "runs.db")
    algorithm.tell(table[10:][["c", "a", "b"]], y[10:])
    assert_array_equal(algorithm.getInputSample(), x)


def test_a_budget_under_the_old_runs_is_said():
    algorithm = study(pointwise(smooth, []), MaximumCallsNumber=30)
    algorithm.tell(*Problem(cube(3), smooth).sample(40))
    with pytest.warns(AccuracyWarning, match="also counts the 40 runs"):
        algorithm.run()


def test_dependent_levels_are_only_combined_as_the_law_does():
    support = [[a, b, c] for a in range(5) for b in range(a + 1) for c in np.linspace(0, 1, 40)]
    law = ot.FiniteDiscreteDistribution(support, [0.2**a for a, _, _ in support])
    x = np.array(study(None, law).ask(30))
    assert np.all(x[:, 1] <= x[:, 0])
    assert set(x[:, 0]) == set(range(5))


def test_what_cannot_be_told_is_named():
    algorithm = study(None)
    algorithm.tell([0.1, 0.2, 0.3], 1.0)
    for x, y, cause in [
        (np.zeros((2, 2)), [1, 2], "2 columns"),
        (np.zeros((2, 3)), [1, 2, 3], "2 rows"),
        (np.zeros((2, 3)), np.ones((2, 2)), "the study has 1"),
        ([[0, 0, np.nan]], [1], "NaN at row 0"),
        ([[0, 5, 0]], [1], "cannot take"),
    ]:
        with pytest.raises(ValueError, match=cause):
            algorithm.tell(x, y)
    with pytest.raises(RuntimeError, match="no model"):
        algorithm.run()
    with pytest.raises(RuntimeError, match="no result yet"):
        algorithm.getResult()


@given(st.lists(st.lists(st.integers(0, 11), max_size=8), max_size=5), st.integers(3, 12))
def test_a_run_counts_once_however_it_is_told(tellings, digits):
    runs, x = Runs(2), np.random.default_rng(0).random((12, 2))
    runs.ask(keys_of(x[:8]), CHOICE)
    for rows in tellings:
        rounded = x[rows].round(digits)
        runs.tell(runs.matched(rounded, np.full(2, 0.01)), rounded, x[rows, :1])
    told = {row for rows in tellings for row in rows}
    assert sorted(np.ravel(runs.sample()[1])) == sorted(x[list(told), 0])
    assert len(runs.pending) == len(set(range(8)) - told)


def test_a_threshold_study_without_a_model(tmp_path):
    while True:
        algorithm = otttn.TreeTensorReliabilityAlgorithm.BuildFromThreshold(ot.Normal(2), ot.Greater(), 4.0)
        algorithm.setJournal(tmp_path / "runs.db")
        algorithm.setBatchSize(10)
        if not len(x := np.array(algorithm.ask()).round(5)):
            break
        algorithm.tell(x, x.sum(axis=1))
    assert algorithm.getResult().getProbabilityEstimate() == pytest.approx(ndtr(-4 / 2**0.5), rel=0.05)
    assert algorithm.getResult().getCallsNumber() <= 50


def diverging(x):
    """On 10% of the cube."""
    return x[:, 0] + x[:, 1] > 2 - 0.8**0.5


@pytest.mark.parametrize(
    "fault", [lambda: 1 / 0, pytest.param(lambda: np.nan, marks=pytest.mark.slow)], ids=["raises", "nan"]
)
def test_failed_runs_are_counted_avoided_and_never_repeated(fault):
    calls = []
    algorithm = study(pointwise(lambda x: [fault()] if diverging(x) else smooth(x), calls), MaximumCallsNumber=70)
    for _ in range(2):
        with pytest.warns(AccuracyWarning, match=r"fails on about [\d.]+% of the distribution.*assume"):
            algorithm.run()
    failed, result = np.array(algorithm.getFailedSample()), algorithm.getResult()
    assert len(set(calls)) == len(calls) == len(failed) + len(result.getInputSample()) <= 70
    assert diverging(failed).all()
    assert len(failed) < 0.25 * len(calls)
    assert 5 < float(result.getWarnings()[0].split("about ")[1].split("%")[0]) < 20
    x = np.array(cube(3).getSample(2000))
    assert_allclose(result.predict(x[~diverging(x)])[:, 0], smooth(x[~diverging(x)]), atol=3e-3)


def failing_reliability(fails):
    """For the first of two normal inputs being over 3."""
    model = ot.PythonFunction(2, 1, lambda x: [np.nan if fails(*x) else x[0]])
    vector = ot.CompositeRandomVector(model, ot.RandomVector(ot.Normal(2)))
    algorithm = otttn.TreeTensorReliabilityAlgorithm(ot.ThresholdEvent(vector, ot.Greater(), 3.0))
    with pytest.warns(AccuracyWarning, match="interval allows for the event on all of that share"):
        algorithm.run()
    return algorithm


def test_the_interval_of_a_probability_holds_the_share_that_fails():
    result = failing_reliability(lambda u, v: v > 1.555).getResult()
    assert result.getProbabilityEstimate() == pytest.approx(ndtr(-3), rel=0.1)
    assert result.getConfidenceInterval().contains([0.96 * ndtr(-3)])
    assert 0.05 < result.getConfidenceInterval().getUpperBound()[0] < 0.4
    assert result.getCallsNumber() < 100


def test_a_limit_state_where_the_model_fails_is_not_chased():
    algorithm = failing_reliability(lambda u, v: u > 2.5)
    assert len(algorithm.getFailedSample()) < 15
    interval = algorithm.getResult().getConfidenceInterval()
    assert interval.contains([0.5 * ndtr(-3)])
    assert interval.contains([ndtr(-2.5)])


@pytest.mark.parametrize(("working", "most"), [(-1.0, 6), (-0.85, 30)])
def test_a_model_that_mostly_fails_is_given_up_early(working, most):
    calls = []
    algorithm = study(pointwise(lambda x: smooth(x) if x[0, 0] < working else [np.inf], calls))
    with pytest.raises(ModelError, match="NaN or infinity"):
        algorithm.run()
    assert len(calls) <= most


@pytest.mark.slow
def test_a_pass_that_meets_a_failure_gives_way_to_a_fit():
    algorithm = study(pointwise(lambda x: np.where(diverging(x), np.nan, smooth(x)), []), Refinement=False)
    with pytest.warns(AccuracyWarning, match="model failed"):
        algorithm.run()
    assert algorithm.getResult().getErrorEstimate()[0] < 1e-3


@pytest.mark.filterwarnings("ignore:The tolerance")
@pytest.mark.parametrize(
    "problem",
    [
        Problem(cube(3, 0, 1), lambda x: x[:, 0] + x[:, 1] + 10 * np.maximum(x.sum(axis=1) - 2.4, 0)),
        Problem(
            ot.JointDistribution([ot.Bernoulli(0.02), ot.Uniform(), ot.Uniform()]),
            lambda x: x[:, 1] + x[:, 2] ** 2 + 10 * x[:, 0] * x[:, 1],
        ),
    ],
    ids=["corner", "level"],
)
def test_no_early_confidence(problem):
    algorithm = study(problem.model(), problem.distribution, MaximumCallsNumber=90, Tolerance=1e-3)
    algorithm.run()
    result = algorithm.getResult()
    assert problem.error(result.predict) < min(5 * result.getErrorEstimate()[0] + 1e-6, 0.4)


def test_callbacks_and_a_time_limit_stop_with_a_result():
    calls, percents = [], []
    algorithm = study(pointwise(smooth, calls), MaximumCallsNumber=50, ProgressCallback=percents.append)
    algorithm.setStopCallback(lambda: len(calls) >= 25)
    with pytest.warns(AccuracyWarning, match="stopped after 25 runs"):
        algorithm.run()
    assert (len(algorithm.getResult().getInputSample()), percents[-1]) == (25, 50)
    algorithm.setStopCallback(None)
    algorithm.setMaximumTimeDuration(0)
    with pytest.warns(AccuracyWarning, match="stopped after 25 runs"):
        algorithm.run()
    algorithm.setMaximumTimeDuration(None)
    algorithm.run()
    assert (len(set(calls)), len(calls), percents[-1]) == (50, 50, 100)


INTERRUPTED = """
import math, os, signal, subprocess, sys, time, warnings
from concurrent.futures import ThreadPoolExecutor
import openturns as ot, otttn
warnings.simplefilter("ignore")
signal.signal(signal.SIGINT, signal.default_int_handler)
def compute():
    os.kill(os.getpid(), signal.SIGINT)
    while True: math.sin(1)
def sleep():
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(1)
def wait():
    subprocess.run(["sh", "-c", f"kill -INT {os.getpid()}; sleep 1"])
def nested():
    ot.PythonFunction(1, 1, lambda x: compute())([0.0])
def swallow():
    try: sleep()
    except BaseException: pass
actions = [compute, sleep, wait, nested, swallow, sys.exit, sleep]
for action, executor in zip(actions, [None] * 6 + [ThreadPoolExecutor(2)]):
    calls, done = [], []
    def model(x):
        calls.append(x)
        if len(calls) == 10:
            action()
            return [math.nan]
        done.append(x)
        return [x[0] + x[1]]
    algorithm = otttn.HOPCAAlgorithm(ot.PythonFunction(2, 1, model), ot.Normal(2))
    algorithm.setExecutor(executor)
    try:
        algorithm.run()
    except (KeyboardInterrupt, SystemExit) as error:
        executor and executor.shutdown()
        kept = len(algorithm.getResult().getInputSample())
        print(type(error).__name__, kept == len(done) >= 9, len(algorithm.getFailedSample()))
"""


def test_ctrl_c_and_exit_keep_every_finished_run():
    ended = subprocess.run(
        [sys.executable, "-c", INTERRUPTED], stdout=subprocess.PIPE, text=True, timeout=200, check=True
    )
    kinds = [*["KeyboardInterrupt"] * 5, "SystemExit", "KeyboardInterrupt"]
    assert ended.stdout.splitlines() == [f"{kind} True 0" for kind in kinds]


def count_in(journal):
    with closing(sqlite3.connect(journal)) as connection:
        return connection.execute("SELECT count(*) FROM runs").fetchone()[0]


def test_a_reader_does_the_journal_no_harm(tmp_path):
    journal, calls, seen = tmp_path / "runs.db", [], []

    def formula(x):
        if len(calls) == 5:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM runs").fetchone()
        seen.append(count_in(journal))
        return smooth(x)

    with closing(sqlite3.connect(journal)) as reader:
        study(pointwise(formula, calls), Journal=journal, MaximumCallsNumber=30).run()
    assert seen == list(range(30))


def test_a_full_disk_loses_nothing_from_memory(tmp_path, monkeypatch):
    def full(*_):
        raise JournalError("The disk is full.")

    algorithm = study(pointwise(smooth, []), Journal=tmp_path / "runs.db", MaximumCallsNumber=30)
    with monkeypatch.context() as patch, pytest.warns(AccuracyWarning, match=r"disk is full.*lacks 30 points"):
        patch.setattr(Journal, "write", full)
        algorithm.run()
    assert len(algorithm.getResult().getInputSample()) == 30
    algorithm.run()
    assert count_in(tmp_path / "runs.db") == 30


def test_changed_code_under_a_journal_is_noticed(tmp_path):
    def run(source):
        namespace = {"__name__": "simulator"}
        exec(f"count = 0\n{source}\ndef model(x):\n    return [helper(x[0]) + x[1]]", namespace)
        study(ot.PythonFunction(3, 1, namespace["model"]), Journal=tmp_path / "runs.db", MaximumCallsNumber=20).run()

    run("stiffness = 2.0\nhelper = lambda a: stiffness * a")
    run("stiffness = 2.0\n\n# The same.\nhelper = lambda a: stiffness * a")
    for source in (
        "stiffness = 3.0\nhelper = lambda a: stiffness * a",
        "stiffness = 2.0\nhelper = lambda a: stiffness + a",
    ):
        with pytest.warns(AccuracyWarning, match="code has changed"):
            run(source)


def test_runs_that_ctrl_c_left_under_way_are_not_made_again():
    calls, release = [], threading.Event()

    def interrupt():
        if len(calls) == 2:
            raise KeyboardInterrupt

    with ThreadPoolExecutor(2) as executor:
        model = pointwise(lambda x: release.wait(100) * smooth(x), calls)
        algorithm = study(model, Executor=executor, MaximumCallsNumber=30, StopCallback=interrupt)
        with pytest.raises(KeyboardInterrupt):
            algorithm.run()
        algorithm.setStopCallback(release.set)
        algorithm.run()
    assert len(set(calls)) == len(calls) == 30


def test_one_slow_run_holds_nobody_up():
    calls, enough, pause = [], threading.Event(), threading.Event()

    def formula(x):
        if len(calls) >= 35:
            enough.set()
        assert enough.wait(100) if calls[0] == tuple(x[0]) else not pause.wait(0.08)
        return smooth(x)

    with ThreadPoolExecutor(3) as executor:
        algorithm = study(pointwise(formula, calls), Executor=executor, MaximumCallsNumber=40)
        algorithm.run()
    assert len(set(calls)) == len(calls) == len(algorithm.getResult().getInputSample()) == 40


def test_a_dead_worker_is_named_and_only_unfinished_runs_are_redone(tmp_path):
    log = tmp_path / "log"
    log.touch()

    def model(x, log=str(log)):

        with open(log, "a") as stream:
            print(list(x), file=stream)
        with open(log) as stream:
            return os._exit(1) if len(stream.readlines()) == 8 else [x[0] + x[1]]

    algorithm = study(ot.PythonFunction(3, 1, model), MaximumCallsNumber=20)
    with (
        ProcessPoolExecutor(1) as executor,
        pytest.raises(ModelError, match=r"executor lost.*BrokenProcessPool") as caught,
    ):
        algorithm.setExecutor(executor)
        algorithm.run()
    assert (caught.value.point, len(caught.value.inputSample), len(algorithm.getFailedSample())) == (None, 7, 0)
    algorithm.setExecutor(None)
    algorithm.run()
    lines = log.read_text().splitlines()
    assert len(lines) == len(set(lines)) + 1


class Cancelling(Executor):
    """As a scheduler that drops its fifth task."""

    count = 0

    def submit(self, function, *arguments):
        future, self.count = Future(), self.count + 1
        future.cancel() if self.count == 5 else future.set_result(function(*arguments))
        return future


def test_a_cancelled_future_is_named_and_redone():
    calls = []
    algorithm = study(pointwise(smooth, calls), Executor=Cancelling(), MaximumCallsNumber=30)
    with pytest.raises(ModelError, match=r"lost 1 run: .*cancelled"):
        algorithm.run()
    algorithm.run()
    assert len(set(calls)) == len(calls) == 30


def test_what_is_too_large_is_refused_before_any_run():
    calls = []
    with pytest.raises(ValueError, match="number of inputs"):
        otttn.TreeTensorAlgorithm.BuildFromModel(pointwise(smooth, calls, 2001), ot.Normal(2001), 5)
    algorithm = study(pointwise(smooth, calls, 8), cube(8), Tree=otttn.DimensionTree.Tucker(8), Ranks=5)
    with pytest.raises(ValueError, match="limit is 200,000"):
        algorithm.run()
    assert not calls
