"""The time of what follows a default fit: on two solvers at 400 runs, on 20 inputs and on a field."""

import ctypes
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import openturns as ot
import peers
from field_solvers import diffusion, glucose
from held_back import HELD_BACK
from problems import Problem, fitted

import otttn

POINTS = 20_000


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def per_point(call, count=POINTS):
    return f"{1e6 * min(seconds(call) for _ in range(3)) / count:.2g} us"


def compiled(result, folder, x):
    """A loop in C over the points."""
    result.export(folder / "model.c")
    y, (count, inputs) = np.empty((len(x), len(result.getErrorEstimate()))), x.shape
    body = f"for (int k = 0; k < {count}; k++) model(x + k * {inputs}, y + k * {y.shape[1]});"
    (folder / "loop.c").write_text(f'#include "model.c"\nvoid loop(double *x, double *y) {{ {body} }}')
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "loop.c", "-o", "loop.so", "-lm"], cwd=folder, check=True)
    return lambda: ctypes.CDLL(folder / "loop.so").loop(*(each.ctypes.data_as(ctypes.c_void_p) for each in (x, y)))


def figures(problem, size, folder):
    runs, x = problem.sample(size), problem.sample(POINTS, 1)[0]
    result = fitted(problem, size)
    metamodel, sample = result.getMetaModel(), ot.Sample(x)
    result.export(folder / "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    yield "coefficients", result.getComplexity()
    yield "predict", per_point(lambda: result.predict(x))
    if runs[1].ndim == 1:
        kriging = peers.kriging(problem.distribution, *runs, smoothness=2.5)
        yield "scikit-learn's kriging", per_point(lambda: kriging(x))
    yield "metamodel(sample)", per_point(lambda: metamodel(sample))
    yield "metamodel(point)", per_point(lambda: [metamodel(point) for point in x[:500].tolist()], 500)
    yield "ONNX Runtime", per_point(lambda: session.run(None, {"x": x}))
    yield "C", per_point(compiled(result, folder, x))
    yield "predictStandardDeviation", per_point(lambda: result.predictStandardDeviation(x))
    marginals = map(problem.distribution.getMarginal, range(problem.dimension))
    narrower = ot.JointDistribution([ot.Uniform(*map(each.computeScalarQuantile, (0.2, 0.9))) for each in marginals])
    calls = {
        "withDistribution": lambda: result.withDistribution(narrower),
        "computeQuantileInterval": lambda: result.computeQuantileInterval(0.99),
        "all indices' intervals": lambda: otttn.TreeTensorSobolIndices(result).getAllTotalOrderIndicesBounds(),
        "drawMainEffects": result.drawMainEffects,
        "save and Load": lambda: result.save(folder / "result") or otttn.TreeTensorResult.Load(folder / "result"),
    }
    yield from ((name, f"{seconds(call):.2g} s") for name, call in calls.items())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    rod = diffusion(20)
    cases = {name: (HELD_BACK[name](), 400) for name in ("radiator", "water_network")}
    cases |= {"20 inputs": (Problem(rod.distribution, lambda x: rod.formula(x)[:, 37]), 400), "field": (glucose(), 120)}
    for name, case in cases.items():
        with tempfile.TemporaryDirectory() as scratch:
            print(name, *(f"\n    {key:28}{value}" for key, value in figures(*case, Path(scratch))), flush=True)
