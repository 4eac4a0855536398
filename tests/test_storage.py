"""Results that keep: files, pickles and studies, in other processes too."""

import copy
import json
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import openturns as ot
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from problems import finished
from test_marginals import listed

import otttn
from otttn import TreeTensorResult
from otttn.api.files.recipes import from_recipe, recipe_of

pytestmark = pytest.mark.usefixtures("hasty")
FIXTURES = Path(__file__).with_name("fixtures")
LAW = ot.JointDistribution([ot.TruncatedDistribution(ot.Gumbel(1, 3), ot.Interval(1, 9)), ot.Uniform(), ot.Poisson(2)])
MODEL = ot.SymbolicFunction(["a", "b", "c"], ["log(a) * abs(b)", "a + c"])


def python(code, *arguments, **options):
    return subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], check=True, text=True, stdout=subprocess.PIPE, **options
    ).stdout


@pytest.fixture(scope="module")
def result():
    ot.RandomGenerator.SetSeed(0)
    algorithm = otttn.TreeTensorAlgorithm.BuildFromModel(MODEL, LAW, 90)
    algorithm.run()
    return algorithm.getResult()


def test_everything_comes_back(result, tmp_path):
    result.save(tmp_path / "model.otttn")
    assert os.listdir(tmp_path) == ["model.otttn"]
    x = result.getInputSample()
    for other in (
        TreeTensorResult.Load(tmp_path / "model.otttn"),
        pickle.loads(pickle.dumps(result)),
        copy.deepcopy(result),
    ):
        assert_array_equal(other.predict(x), result.predict(x))
        assert str(other) == str(result)
        for getter in (
            "getInputSample",
            "getOutputSample",
            "getErrorEstimate",
            "getErrorHistory",
            "getMean",
            "getTree",
        ):
            assert getattr(other, getter)() == getattr(result, getter)()
        assert_allclose(other.getDistribution().computePDF(x), LAW.computePDF(x), rtol=1e-13)


RELOAD = """
import pickle, sys, numpy as np, openturns as ot
folder = sys.argv[1]
x, found = np.load(folder + "/x.npy"), []
for manager in (ot.XMLStorageManager(folder + "/a.xml"), ot.XMLH5StorageManager(folder + "/b.xml")):
    study, function = ot.Study(), ot.Function()
    study.setStorageManager(manager)
    study.load()
    study.fillObject("metamodel", function)
    found.append(function)
import otttn
found.append(pickle.load(open(folder + "/function.pickle", "rb")))
found.append(pickle.load(open(folder + "/result.pickle", "rb")).getMetaModel())
found.append(otttn.TreeTensorResult.Load(folder + "/model.otttn").getMetaModel())
np.save(folder + "/y.npy", [np.vstack([function(x), function.gradient(x[0])]) for function in found])
"""


def test_a_new_process_predicts_the_same_bits(result, tmp_path):
    x, metamodel = np.array(LAW.getSample(50)), result.getMetaModel()
    np.save(tmp_path / "x.npy", x)
    result.save(tmp_path / "model.otttn")
    (tmp_path / "result.pickle").write_bytes(pickle.dumps(result))
    (tmp_path / "function.pickle").write_bytes(pickle.dumps(metamodel))
    for manager in (ot.XMLStorageManager(str(tmp_path / "a.xml")), ot.XMLH5StorageManager(str(tmp_path / "b.xml"))):
        study = ot.Study()
        study.setStorageManager(manager)
        study.add("metamodel", metamodel)
        study.save()
    python(RELOAD, tmp_path)
    assert_array_equal(np.load(tmp_path / "y.npy"), [np.vstack([metamodel(x), metamodel.gradient(x[0])])] * 5)


def test_a_version_1_file_still_opens():
    old = TreeTensorResult.Load(FIXTURES / "version1.otttn")
    assert_allclose(old.predict([[np.e, -0.5, 2]]), [[0.5, np.e + 2]], atol=1e-5)
    assert old.getMean()[1] == pytest.approx(LAW.getMean()[0] + 2)
    assert old.getInputSample().getSize() == 90
    assert old.getDistribution().computePDF([2, 0, 1]) == pytest.approx(LAW.computePDF([2, 0, 1]))


def test_a_version_2_file_still_opens():
    old = TreeTensorResult.Load(FIXTURES / "version2.otttn")
    assert_allclose(old.predict([[0.25, 0.5]]), [[1.0]], atol=1e-4)
    assert old.getResolutions()[0] > 0
    assert old.getDistribution().getMarginal(1).computeCDF([0.0]) == pytest.approx(0.5, abs=0.05)


def test_a_version_1_file_keeps_its_covariance_and_gains_the_new_analyses():
    old = TreeTensorResult.Load(FIXTURES / "version1.otttn")
    with np.load(FIXTURES / "version1.otttn") as archive:
        assert_allclose(
            old.getCovariance(), archive["covariance"] * np.outer(archive["scale"], archive["scale"]), atol=1e-12
        )
    assert 0 <= old.predictStandardDeviation([np.e, -0.5, 2]).max() < 1e-3


def test_a_version_2_file_gains_a_posterior_that_keeps_its_estimate(tmp_path):
    old = TreeTensorResult.Load(FIXTURES / "version2.otttn")
    old.save(tmp_path / "new")
    new, x = TreeTensorResult.Load(tmp_path / "new"), old.getDistribution().getSample(5)
    with np.load(FIXTURES / "version2.otttn") as archive:
        assert_array_equal([old.getErrorEstimate(), new.getErrorEstimate()], [archive["errors"]] * 2)
    assert_allclose(new.predictStandardDeviation(x), old.predictStandardDeviation(x))
    assert_allclose(old.getPosteriorMetaModels(1)[0](x), old.predict(x), atol=20 * old.getErrorEstimate()[0])


def test_version_2_pickles_and_studies_still_open():
    old = pickle.loads((FIXTURES / "version2.pickle").read_bytes())
    study, function = ot.Study(), ot.Function()
    study.setStorageManager(ot.XMLStorageManager(str(FIXTURES / "version2.xml")))
    study.load()
    study.fillObject("metamodel", function)
    for metamodel in (function, old["metamodel"], old["result"].getMetaModel()):
        assert metamodel([0.5, 2.0])[0] == pytest.approx(2.5)
    assert old["result"].getMethod() == "automatic"
    assert otttn.TreeTensorSobolIndices(old["result"]).getTotalOrderIndicesInterval().getVolume() < 1e-12
    assert old["validation"].computeR2Score()[0] > 0.9
    assert old["reliability"].getProbabilityEstimate() == pytest.approx(0.02, rel=0.05)
    assert old["reliability"].getMetaModelResult().predictStandardDeviation([0.9, 0.9])[0, 0] < 1e-3


def test_a_version_3_file_still_opens():
    old = TreeTensorResult.Load(FIXTURES / "version3.otttn")
    assert_allclose(old.predict([[0.3, 0.7]]), [[0.447]], atol=1e-3)
    assert_allclose(old.predictStandardDeviation([[0.3, 0.7], [0.3, 1.2]]), [[0.0221398], [0.159449]], rtol=1e-4)
    assert "under-samples" in old.getWarnings()[0]


def test_a_version_4_file_still_opens():
    old = TreeTensorResult.Load(FIXTURES / "version4.otttn")
    assert_allclose(old.predict([0.1, 0.9]), [[0.010957], [0.810957]], rtol=1e-4)
    assert_allclose(old.predictStandardDeviation([0.1, 0.9]), [[0.013673], [0.149213]], rtol=1e-4)
    assert "120 with gradients, and 10 of low fidelity" in str(old)


def test_a_version_5_file_still_opens():
    old = TreeTensorResult.Load(FIXTURES / "version5.otttn")
    assert_allclose(old.getFieldMetaModel()([0.5, 1]), np.exp(0.5) * np.arange(12)[:, None] + 2, atol=1e-3)
    assert_allclose(old.getMeanField().getValues()[11], 11 * np.exp(0.25) + 1, atol=1e-3)
    assert old.getLabels() == {"wood": {"oak": 0, "pine": 1}}
    assert "24 left-out runs" in old.drawPredictions().getTitle()


def test_a_version_6_file_still_opens():
    old, x = TreeTensorResult.Load(FIXTURES / "version6.otttn"), [[0.3, 0.3], [-0.8, 0.9]]
    assert_allclose(old.predict(x), [[0.663533], [0.667697]], rtol=1e-5)
    assert_allclose(old.predictStandardDeviation(x), [[0.0203018], [0.0622178]], rtol=1e-4)


@pytest.mark.parametrize("probes", [0, 9999, "all"])
def test_a_damaged_relief_gets_a_clear_error(tmp_path, probes):
    def change(header, arrays):
        header["sources"][0]["relief"]["probes"] = probes

    with pytest.raises(ValueError, match="damaged"):
        TreeTensorResult.Load(rewritten(tmp_path / "bad.otttn", change, "version6.otttn"))


@pytest.mark.parametrize(
    "change",
    [
        lambda header, arrays: arrays.update(posterior_loadings=np.ones((9, 1))),
        lambda header, arrays: arrays.update(source0=np.ones((5, 3))),
        lambda header, arrays: header["sources"][0].update(kind="eval"),
        lambda header, arrays: header["sources"][1]["terms"][0][1].append([99]),
        lambda header, arrays: header["limits"].pop(),
    ],
)
def test_a_damaged_posterior_gets_a_clear_error(tmp_path, change):
    with pytest.raises(ValueError, match="damaged"):
        TreeTensorResult.Load(rewritten(tmp_path / "bad.otttn", change, "version3.otttn"))


def replaced(name, change):
    return lambda header, arrays: arrays.update({name: change(arrays[name])})


@pytest.mark.parametrize(
    "change",
    [
        replaced("core0", np.float32),
        replaced("core0", lambda core: core * np.nan),
        replaced("scale", lambda scale: scale * np.inf),
        replaced("mean", lambda mean: mean[:-1]),
        replaced("weights", lambda weights: weights[1:]),
        lambda header, arrays: header["bases"][0][0].update(height=np.inf),
        lambda header, arrays: header["tree"][0].append(np.inf),
        lambda header, arrays: header["sources"][0].update(slope=np.nan),
    ],
)
def test_numbers_that_no_release_wrote_get_a_clear_error(tmp_path, change):
    with pytest.raises(ValueError, match="damaged"):
        TreeTensorResult.Load(rewritten(tmp_path / "bad.otttn", change, "version4.otttn"))


def test_a_file_that_unpacks_to_far_more_is_refused(tmp_path):
    with np.load(FIXTURES / "version4.otttn") as archive:
        np.savez_compressed(tmp_path / "small", **archive)
        np.savez_compressed(tmp_path / "large", **{**archive, "x": np.zeros(2_000_000)})
    assert TreeTensorResult.Load(tmp_path / "small.npz").getInputSample().getSize() == 120
    with pytest.raises(ValueError, match="unpacks"):
        TreeTensorResult.Load(tmp_path / "large.npz")


@pytest.mark.skipif(os.name != "posix", reason="modes are POSIX's")
def test_saving_over_a_file_keeps_its_mode(result, tmp_path):
    (tmp_path / "model").touch(0o600)
    result.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    "law",
    [
        ot.JointDistribution([ot.Normal(), ot.Gumbel()], ot.Dirichlet([2, 3, 4])),
        ot.JointDistribution([ot.Normal(), ot.Gumbel()], ot.MarshallOlkinCopula(0.3, 0.6)),
        ot.JointDistribution([ot.ParametrizedDistribution(ot.LogNormalMuSigma(3, 1, 0)), ot.Uniform()]),
    ],
    ids=["core", "Marshall-Olkin", "parametrized"],
)
def test_unusual_laws_are_saved_exactly(law, tmp_path):
    x = np.array(law.getSample(25))
    finished(otttn.TreeTensorAlgorithm(x, x.sum(axis=1), law)).save(tmp_path / "model")
    loaded = TreeTensorResult.Load(tmp_path / "model").getDistribution()
    assert_allclose(loaded.computeCDF(x[:3]), law.computeCDF(x[:3]), rtol=1e-9)


def rewritten(path, change, fixture="version1.otttn"):
    with np.load(FIXTURES / fixture) as archive:
        arrays = dict(archive)
    header = json.loads(arrays["header"].tobytes())
    change(header, arrays)
    with open(path, "wb") as stream:
        np.savez(stream, **{**arrays, "header": np.frombuffer(json.dumps(header).encode(), np.uint8)})
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, arrays: header.update(version=7), "version 7, newer"),
        (lambda header, arrays: arrays.pop("core1"), "damaged"),
        (lambda header, arrays: arrays.update(core0=np.ones((999, 1))), "damaged"),
        (lambda header, arrays: header["tree"][0].append(77), "damaged"),
        (lambda header, arrays: arrays.update(x=np.array([print], dtype=object)), "damaged"),
        (lambda header, arrays: header["distribution"].update({"class": "Study"}), "damaged"),
    ],
)
def test_bad_files_get_a_clear_error(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        TreeTensorResult.Load(rewritten(tmp_path / "bad.otttn", change))


def test_cut_or_corrupted_files_get_a_clear_error(tmp_path):
    data = (FIXTURES / "version1.otttn").read_bytes()
    for content in (b"", b"hello", data[: len(data) // 2], data[:300] + b"\0\1\2\3" + data[304:]):
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            TreeTensorResult.Load(tmp_path / "bad")


def test_a_failed_save_leaves_the_old_file(result, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        result.save(tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def dependent():
    correlation = ot.CorrelationMatrix([[1, 0.5], [0.5, 1]])
    copulas = [ot.NormalCopula(correlation), ot.StudentCopula(4, correlation), ot.GumbelCopula(2)]
    copulas.append(ot.EmpiricalBernsteinCopula(ot.Sample(np.random.default_rng(0).random((20, 2))), 20))
    yield from (ot.JointDistribution([ot.Gumbel(), ot.Uniform()], copula) for copula in copulas)
    yield ot.JointDistribution([ot.Normal()] * 4, ot.BlockIndependentCopula(copulas[1:3]))
    yield ot.BlockIndependentDistribution([ot.Dirichlet([1, 2, 3]), ot.Normal([0, 1], [1, 2], correlation)])
    yield ot.Student(5, [0, 1], [1, 2], correlation)


@pytest.mark.parametrize("law", [*dependent()], ids=lambda law: str(law)[:20])
def test_dependent_laws_are_written_exactly(law):
    x = law.getSample(10)
    assert_allclose(from_recipe(json.loads(json.dumps(recipe_of(law)))).computePDF(x), law.computePDF(x), rtol=1e-12)


@pytest.mark.filterwarnings("ignore:The law of .* cannot be written")
@pytest.mark.parametrize("law", [*listed()])
def test_every_marginal_can_be_written(law):
    x = law.getSample(10)
    assert_allclose(from_recipe(json.loads(json.dumps(recipe_of(law)))).computeCDF(x), law.computeCDF(x), atol=1e-5)


def test_a_law_made_of_code_is_saved_as_a_table():
    law = ot.Distribution(ot.SciPyDistribution(scipy.stats.gamma(3.0)))
    with pytest.warns(otttn.AccuracyWarning, match="table"):
        assert from_recipe(recipe_of(law)).getMean()[0] == pytest.approx(3, rel=1e-5)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_forked_processes_and_threads_predict_the_same(result):
    x = np.array(LAW.getSample(1000)).repeat(300, axis=0)
    expected = result.predict(x)
    with multiprocessing.get_context("fork").Pool(2) as processes, ThreadPoolExecutor(4) as threads:
        assert_array_equal(
            [*processes.map(result.predict, [x] * 2), *threads.map(result.predict, [x] * 4)], [expected] * 6
        )


def test_nothing_is_compiled_on_import_and_nothing_needs_to_be_writable(tmp_path):
    shutil.copytree(Path(otttn.__file__).parent, tmp_path / "otttn", ignore=shutil.ignore_patterns("__pycache__"))
    # Permissions do not stop an administrator, but a file where a folder is wanted stops anyone.
    for blocked in (tmp_path / "otttn/kernels/__pycache__", tmp_path / "home"):
        blocked.touch()
    environment = {**os.environ, "HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home")}
    environment.pop("NUMBA_CACHE_DIR", None)
    code = """
import openturns as ot, otttn
from otttn.kernels import machine
print(otttn.__file__, len(machine.run_on_points.signatures), machine.run_on_points.stats.cache_path)
algorithm = otttn.TreeTensorAlgorithm.BuildFromModel(ot.SymbolicFunction("x", "1 + x"), ot.Uniform(), 20)
algorithm.run()
print(round(algorithm.getResult().getMean()[0], 9))
"""
    assert python(code, cwd=tmp_path, env=environment).split() == [
        str(tmp_path / "otttn/__init__.py"),
        "0",
        "None",
        "1.0",
    ]
