"""Systems of events, against closed forms."""

import pickle
import sqlite3
from contextlib import closing

import numpy as np
import openturns as ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from scipy.special import ndtr

import otttn
from otttn.api.events import parts_of
from otttn.design.events import branches, complement, deciding

RARE_SWITCH = ot.JointDistribution([ot.Normal(), ot.Bernoulli(0.002)])


def outputs(formula, distribution, calls=None):
    """The random outputs of a Python simulator, which lists its calls."""

    def simulator(x):
        if calls is not None:
            calls.append(tuple(x))
        return np.atleast_1d(formula(*x))

    dimension = distribution.getDimension()
    model = ot.PythonFunction(dimension, np.size(formula(*distribution.getMean())), simulator)
    return ot.CompositeRandomVector(model, ot.RandomVector(distribution))


def over(vector, index, value):
    return ot.ThresholdEvent(vector.getMarginal(index), ot.Greater(), value)


def under(vector, index, value):
    return ot.ThresholdEvent(vector.getMarginal(index), ot.Less(), value)


def estimated(event, **settings):
    algorithm = otttn.TreeTensorReliabilityAlgorithm(event)
    for name, value in settings.items():
        getattr(algorithm, f"set{name}")(value)
    algorithm.run()
    return algorithm.getResult()


def either(*probabilities):
    return 1 - np.prod(1 - np.array(probabilities))


def other_units():
    y = outputs(lambda u, v: [0.02 + 0.002 * u, 2e8 + 2e7 * v], ot.Normal(2))
    return ot.UnionEvent([over(y, 0, 0.028), over(y, 1, 2.6e8)]), either(ndtr(-4), ndtr(-3))


def hidden_mode():
    y = outputs(lambda u, v: min(3.5 - u, 10 * (3.3 + v)), ot.Normal(2))
    return under(y, 0, 0.0), either(ndtr(-3.5), ndtr(-3.3))


def curved_band():
    y = outputs(lambda u, v, w, z: z - u**2 - v**2 - w**2, ot.Normal(4))
    truth = integrate.quad(lambda r: stats.chi2.pdf(r, 3) * (ndtr(-3 - r) - ndtr(-3.03 - r)), 0, 10, epsabs=0)[0]
    return ot.IntersectionEvent([over(y, 0, 3.0), under(y, 0, 3.03)]), truth


def flat_band():
    y = outputs(lambda u, v: u + v, ot.Normal(2))
    return ot.ThresholdEvent(y, ot.Interval(2, 2.02)), ndtr(2.02 / 2**0.5) - ndtr(2 / 2**0.5)


def rare_level():
    y = outputs(lambda u, b: 3.5 - u - 4 * b, RARE_SWITCH)
    return under(y, 0, 0.0), 0.998 * ndtr(-3.5) + 0.002 * ndtr(0.5)


def box():
    y = outputs(lambda u, v: [1e-5 * u, 1e5 * np.exp(v / 4)], ot.Normal(2))
    domain = ot.Interval([2e-5, 1e5], [3e-5, 0], [True, True], [True, False])
    return ot.DomainEvent(y, domain), (ndtr(3) - ndtr(2)) / 2


def nested():
    y = outputs(lambda u, v, w: [1e3 * u, v, 1e-3 * w], ot.Normal(3))
    first = ot.IntersectionEvent([ot.UnionEvent([over(y, 0, 2e3), under(y, 1, -2.0)]), over(y, 2, 2e-3)])
    event = ot.RandomVector(ot.UnionEvent([first, under(y, 2, -3e-3)]))
    return event, either(ndtr(-2), ndtr(-2)) * ndtr(-2) + ndtr(-3)


SYSTEMS = [other_units, hidden_mode, curved_band, flat_band, rare_level, box, nested]


@pytest.mark.filterwarnings("ignore:The tolerance of")
@pytest.mark.parametrize(
    "system", [pytest.param(each, marks=[pytest.mark.slow] * (each is hidden_mode)) for each in SYSTEMS]
)
def test_the_probability_of_a_system(system):
    event, truth = system()
    result = estimated(event, MaximumCallsNumber=80)
    assert result.getProbabilityEstimate() == pytest.approx(truth, rel=0.15)
    # At a kink the errors have heavier tails than the interval's normal ones, so only many seeds can judge it.
    assert system is hidden_mode or result.getConfidenceInterval(0.999).contains([truth])


def test_the_simulator_runs_once_at_a_point_whatever_reads_it():
    calls = []
    y = outputs(lambda u, v: [u, v, u + v], ot.Normal(2), calls)
    gap = ot.CompositeRandomVector(ot.SymbolicFunction(["a", "b", "c"], ["a - b"]), y)
    costly = ot.CompositeRandomVector(ot.PythonFunction(3, 1, lambda y: [-y[2]]), y)
    event = ot.UnionEvent([over(y, 0, 3.0), over(y, 1, 3.0), over(y, 2, 4.0), over(gap, 0, 4.5), over(costly, 0, 4.0)])
    result = estimated(event, MaximumCallsNumber=30)
    assert len(set(calls)) == len(calls) == result.getCallsNumber() <= 30
    u, v = np.random.default_rng(0).standard_normal((2, 2_000_000))
    truth = np.mean((u > 3) | (v > 3) | (np.abs(u + v) > 4) | (u - v > 4.5))
    assert result.getProbabilityEstimate() == pytest.approx(truth, rel=0.1)


class Scaled:
    def __init__(self, factor):
        self.factor = np.array([factor])

    def __call__(self, x):
        return self.factor * x[0]


def test_simulators_that_only_look_alike_stay_apart():
    x = ot.RandomVector(ot.Normal(1))
    codes = [Scaled(1.0), Scaled(-1.0), Scaled(1.0), *(lambda x, k=k: [k * x[0]] for k in (2, 3))]
    parts = [over(ot.CompositeRandomVector(ot.PythonFunction(1, 1, code), x), 0, 3.0) for code in codes]
    assert parts_of(ot.UnionEvent(parts)).simulator(np.ones((1, 1))).tolist() == [[1, -1, 2, 3]]


SIMULATOR = ot.PythonFunction(2, 3, func_sample=lambda x: np.asarray(x) @ [[1, 0, 1], [0, 1, -2]])
INPUTS = ot.RandomVector(ot.Normal(2))
OUTPUTS = ot.CompositeRandomVector(SIMULATOR, INPUTS)
FORMULAS = ["a", "min(a, b - c, (0.5) - c)", "max(a, min(b, 2 * c))", "min(a, b) * min(a, c)", "abs(c) - 1"]
OPERATORS = st.sampled_from([ot.Less(), ot.Greater(), ot.LessOrEqual()])
VECTORS = [ot.CompositeRandomVector(ot.SymbolicFunction(["a", "b", "c"], [text]), OUTPUTS) for text in FORMULAS]
VECTORS += [
    OUTPUTS.getMarginal(2),
    ot.CompositeRandomVector(SIMULATOR.getMarginal(0) - SIMULATOR.getMarginal(1), INPUTS),
]
DOMAINS = [
    ot.Interval([-1] * 3, [1.5] * 3),
    ot.LevelSet(ot.SymbolicFunction(["a", "b", "c"], ["a * b"]), ot.Less(), 0.2),
]
LEAVES = st.builds(ot.ThresholdEvent, st.sampled_from(VECTORS), OPERATORS, st.floats(-1, 1))
LEAVES |= st.sampled_from([ot.DomainEvent(OUTPUTS, domain) for domain in DOMAINS])
LEAVES |= st.just(ot.ThresholdEvent(OUTPUTS, DOMAINS[0]))


def combined(parts):
    lists = st.lists(parts, min_size=1, max_size=3)
    return st.builds(ot.UnionEvent, lists) | st.builds(ot.IntersectionEvent, lists)


@given(st.recursive(LEAVES, combined, max_leaves=5))
def test_the_tree_agrees_with_openturns(event):
    x, parts = np.random.default_rng(0).standard_normal((40, 2)), parts_of(event)
    values = np.array([parts.read(y) for y in parts.simulator(x)])

    def holds(tree):
        return deciding(tree, lambda leaf: leaf.margins(values[:, leaf.output], 1.0))[0] < 0

    expected = np.ravel(event.getFrozenSample(x)) == 1
    assert len(parts.simulator.stages) == 1
    assert np.array_equal(holds(parts.event), expected)
    assert np.array_equal(holds(complement(parts.event)), ~expected)
    assert np.array_equal(np.any([holds(branch) for branch in branches(parts.event)], axis=0), expected)


def test_an_equality_is_refused_at_any_depth():
    equal = ot.ThresholdEvent(OUTPUTS.getMarginal(0), ot.Equal(), 0.0)
    with pytest.raises(ValueError, match="less, or greater"):
        otttn.TreeTensorReliabilityAlgorithm(ot.UnionEvent([over(OUTPUTS, 1, 3.0), equal]))


def test_a_likely_event_is_as_easy_as_its_complement():
    y = outputs(lambda u, v: u + 0.1 * v**2, ot.Normal(2))
    likely, rare = estimated(under(y, 0, 3.7)), estimated(over(y, 0, 3.7))
    assert 1 - likely.getProbabilityEstimate() == pytest.approx(rare.getProbabilityEstimate(), rel=0.05)
    assert likely.getCallsNumber() < 1.5 * rare.getCallsNumber() < 100
    assert "1 - 0.000" in str(likely)


def test_a_certain_event_is_as_doubtful_as_an_impossible_one():
    with pytest.warns(otttn.AccuracyWarning, match=r"All of the 20 runs met the event.* as low as 0.86"):
        result = estimated(under(outputs(lambda u: np.sin(u), ot.Normal(1)), 0, 2.0), MaximumCallsNumber=20)
    assert result.getProbabilityEstimate() == 1


def two_sided(limit, calls):
    y = outputs(lambda u, v: [u + v, u - v], ot.Normal(2), calls)
    return ot.UnionEvent([over(y, 0, limit), over(y, 1, limit)]), y.getFunction()


def test_a_journal_serves_another_threshold_and_a_sensitivity_study(tmp_path):
    calls, journal = [], tmp_path / "runs.db"
    for limit in (2.0, 4.0):
        result = estimated(two_sided(limit, calls)[0], Journal=journal)
        assert result.getProbabilityEstimate() == pytest.approx(either(*[ndtr(-limit / 2**0.5)] * 2), rel=0.1)
        assert len(set(calls)) == len(calls) == result.getCallsNumber()
    algorithm = otttn.HOPCAAlgorithm(two_sided(0.0, calls)[1], ot.Normal(2))
    algorithm.setJournal(journal)
    indices = otttn.TreeTensorSobolIndices(algorithm.getResult())
    assert list(indices.getFirstOrderIndices(1)) == pytest.approx([0.5, 0.5])
    assert len(calls) == result.getCallsNumber()


def test_a_journal_of_outputs_is_not_read_as_a_formula_of_them(tmp_path):
    y = outputs(lambda u: u, ot.Normal(1))
    margin = ot.CompositeRandomVector(ot.SymbolicFunction(["y"], ["3 - y"]), y)
    estimated(under(margin, 0, 0.0), Journal=tmp_path / "runs.db")
    algorithm = otttn.HOPCAAlgorithm(margin.getFunction(), ot.Normal(1))
    algorithm.setJournal(tmp_path / "runs.db")
    with pytest.raises(ValueError, match="other inner functions"):
        algorithm.run()


@pytest.mark.filterwarnings("ignore:The tolerance of")
@pytest.mark.slow
def test_a_minimum_across_units_is_not_swamped_by_its_largest_part():
    y = outputs(lambda u, v: min(1e-3 * (3 - u), 1e3 * (3 + v)), ot.Normal(2))
    result = estimated(under(y, 0, 0.0), MaximumCallsNumber=100)
    assert result.getProbabilityEstimate() == pytest.approx(either(ndtr(-3), ndtr(-3)), rel=0.5)


def test_the_margins_of_a_version_1_journal_are_not_read_as_outputs(fixture_copy):
    """The file is from release 0.2.0, for this union at a limit of 2."""
    journal, y = fixture_copy("margins1.journal"), outputs(lambda u, v: u + v, ot.Normal(2))
    with pytest.warns(otttn.AccuracyWarning, match="kept an event's margin"):
        result = estimated(ot.UnionEvent([over(y, 0, 4.0), under(y, 0, -4.0)]), Journal=journal)
    assert result.getProbabilityEstimate() == pytest.approx(2 * ndtr(-4 / 2**0.5), rel=0.1)
    with closing(sqlite3.connect(journal)) as connection:
        assert connection.execute("SELECT count(*) FROM margins").fetchone() == (20,)


def test_a_version_1_journal_of_one_output_still_serves_it(fixture_copy):
    """The file is from release 0.2.0, for this event at a limit of 2, and holds 15 runs."""
    calls, journal = [], fixture_copy("marginal1.journal")
    for limit in (2.0, 4.0):
        result = estimated(over(outputs(lambda u, v: [u, u + v], ot.Normal(2), calls), 1, limit), Journal=journal)
        assert result.getProbabilityEstimate() == pytest.approx(ndtr(-limit / 2**0.5), rel=0.1)
        assert result.getCallsNumber() == 15 + len(calls)


def test_the_usual_getters():
    event = over(outputs(lambda u, v: 3 * u + 4 * v, ot.Normal(2)), 0, 15.0)
    original = estimated(event)
    assert original.getEvent().getThreshold() == 15
    result = pickle.loads(pickle.dumps(original))
    probability, deviation = result.getProbabilityEstimate(), result.getStandardDeviation()
    assert result.getVarianceEstimate() == pytest.approx((result.getCoefficientOfVariation() * probability) ** 2)
    assert result.getConfidenceLength(0.95) == pytest.approx(2 * 1.96 * deviation, rel=1e-3)
    assert result.getProbabilityDistribution().getStandardDeviation()[0] == deviation
    assert result.getOuterSampling() * result.getBlockSize() == result.getCallsNumber()
    mean_excess = stats.norm.pdf(3) / ndtr(-3)
    assert list(result.getMeanPointInEventDomain()) == pytest.approx([0.6 * mean_excess, 0.8 * mean_excess], abs=0.05)
    assert list(result.getImportanceFactors()) == pytest.approx([0.36, 0.64], abs=0.02)
    assert result.drawImportanceFactors().getDrawables()
    assert result.getTimeDuration() > 0
