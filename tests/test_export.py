"""Exports, run by ONNX Runtime and by a C compiler."""

import ctypes
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import openturns as ot
import pytest
from numpy.testing import assert_allclose
from problems import Problem, cube, finished, fitted

import otttn
from otttn.api.laws.marginals import measure_of
from otttn.api.result import study_of
from otttn.bases.basis import polynomials
from otttn.bases.coordinate import IDENTITY
from otttn.kernels.machine import ARCSINH, COSINE, LOGARITHM, ROOT, SATURATION
from otttn.network.function import TensorFunction
from otttn.network.tensor import Tensor
from otttn.network.tree import Tree

pytestmark = pytest.mark.filterwarnings("ignore::otttn.AccuracyWarning")
needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
MIXED = ot.JointDistribution([ot.LogNormal(0, 0.5), ot.Uniform(0, 1), ot.Student(5), ot.Poisson(2)])


def by_onnx(result, x, folder):
    result.export(folder / "model.onnx")
    onnx.checker.check_model(folder / "model.onnx", full_check=True)
    return pytest.importorskip("onnxruntime").InferenceSession(folder / "model.onnx").run(None, {"x": x})[0]


def by_c(result, x, folder):
    result.export(folder / "model.c")
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["cc", *flags, "model.c", "-o", "model.so", "-lm"], cwd=folder, check=True)
    function, y = ctypes.CDLL(str(folder / "model.so")).model, np.empty((len(x), len(result.getErrorEstimate())))
    for point, row in zip(x, y):
        function(*(each.ctypes.data_as(ctypes.c_void_p) for each in (point, row)))
    return y


RUNNERS = pytest.mark.parametrize("run", [by_onnx, pytest.param(by_c, marks=needs_compiler)])


def assert_agrees(run, result, folder):
    """Inside the law, far past it, at its ends and at NaN."""
    x = np.array(result.getDistribution().getSample(300))
    x = np.vstack([x, 4 * x[:50] - 3 * x.mean(axis=0), np.zeros_like(x[0]), np.ones_like(x[0]), np.nan * x[0]])
    y = study_of(result).function(x)
    assert_allclose(run(result, x, folder), y, rtol=1e-10, atol=1e-10 * y[:300].std())


def with_bases(law, bases, tree=None):
    problem = Problem(law, lambda x: np.column_stack([np.abs(x[:, 0] - 0.6) * np.cos(x[:, 1]), x.sum(axis=1)]))
    algorithm = otttn.TreeTensorAlgorithm(*problem.sample(150), law)
    return finished(algorithm, Bases=bases, Tree=tree, Method="alternating", MaximumRank=2)


def with_every_warp():
    result, measure = fitted(Problem(cube(5), lambda x: x[:, 0]), 12), measure_of(ot.Uniform())
    kinds = [(LOGARITHM, -2, 1), (ARCSINH, 0.1, 3), (SATURATION, 0, 2), (COSINE, -1, 1.5), (ROOT, 0.2, 1)]
    bases = [polynomials(measure, 4, IDENTITY.then(*each)) for each in kinds]
    bases[1] = replace(bases[1], limits=(-1.2, np.inf))
    tree = Tree.from_nested(((0, 1, 2), 3, (4,)), False)
    function = TensorFunction.of(Tensor.random(tree, [5] * 5, [3] * len(tree), np.random.default_rng(0)), bases)
    return otttn.TreeTensorResult(replace(study_of(result), function=function.marginal([0])))


def with_chances():
    x = np.array(cube(2).getSample(60))
    return finished(otttn.TreeTensorAlgorithm(x, x[:, 0] > x[:, 1] ** 2, cube(2)), Loss="logistic")


FAMILIES = [otttn.PiecewisePolynomialBasis(3, 1), otttn.TrigonometricBasis(3), otttn.HaarWaveletBasis(2), None]
DIGITS = [otttn.TensorizedBasis(resolution=3, degree=1, base=3), otttn.TensorizedBasis(resolution=4, degree=0)]
CASES = {
    "warps": with_every_warp,
    "families": lambda: with_bases(MIXED, FAMILIES, otttn.DimensionTree.Tucker(4)),
    "digits": lambda: with_bases(MIXED.getMarginal([0, 1, 2]), [*DIGITS, None]),
    "chances": with_chances,
    "constant": lambda: fitted(Problem(cube(1), lambda x: 0 * x + 3), 10),
    "curve": lambda: fitted(Problem(cube(2), lambda x: 1e3 + x[:, :1] * x[:, 1:] * np.arange(40) + x[:, 1:] ** 2), 20),
    "learned": lambda: otttn.TreeTensorResult.Load(Path(__file__).with_name("fixtures") / "version1.otttn"),
}


@pytest.fixture(scope="module", params=CASES)
def result(request):
    ot.RandomGenerator.SetSeed(0)
    return CASES[request.param]()


@RUNNERS
def test_an_export_agrees_with_predict(run, result, tmp_path):
    assert_agrees(run, result, tmp_path)


@RUNNERS
def test_names_stay_text(run, tmp_path):
    names = ['*/ int x = "', "é\n#error ??/"]
    x = np.array([[a, label] for a in np.linspace(0, 1, 8) for label in ("/* oak\\", "pine")], dtype=object)
    law = ot.JointDistribution([ot.Uniform(0, 1), ot.Bernoulli()])
    law.setDescription(names)
    result = finished(otttn.TreeTensorAlgorithm(x, x[:, 0] * (x[:, 1] == "pine"), law))
    assert_allclose(run(result, np.array([[0.3, 0], [0.3, 1]]), tmp_path), [[0], [0.3]], atol=1e-9)
    if run is by_onnx:
        facts = {each.key: json.loads(each.value) for each in onnx.load(tmp_path / "model.onnx").metadata_props}
        assert facts == {"inputs": names, "outputs": ["y0"], "labels": result.getLabels()}


@pytest.mark.parametrize("name", ["model.txt", "my-model.c", "2d.c", "int.c", "sqrt.c", "y1.c"])
def test_a_name_that_cannot_serve_is_refused(name, tmp_path):
    with pytest.raises(ValueError, match=r"must end in|names the C function"):
        CASES["learned"]().export(tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_onnx_is_asked_for_by_name(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "otttn.export.onnx_model", raising=False)
    with pytest.raises(ImportError, match=r"otttn\[onnx\]"):
        CASES["learned"]().export(tmp_path / "model.onnx")
