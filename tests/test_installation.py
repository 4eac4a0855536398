"""The kernels' cache, and what a fit leaves behind in its process."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest
from numba.core import caching
from test_storage import python
from threadpoolctl import threadpool_info

import otttn
from otttn.kernels import compilation
from otttn.linear.factorisations import one_blas_thread


def doubled(x):
    return 2 * x


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(caching.config, "CACHE_DIR", str(tmp_path))
    assert compilation.kernel(doubled)(1.0) == 2
    return tmp_path


def is_loaded():
    compiled = compilation.kernel(doubled)
    assert compiled(2.0) == 4
    return bool(compiled.stats.cache_hits)


def test_the_cache_follows_every_file_of_the_kernels(cache, tmp_path, monkeypatch):
    assert is_loaded()
    shutil.copytree(Path(otttn.__file__).parent, tmp_path / "otttn", ignore=shutil.ignore_patterns("__pycache__"))
    with (tmp_path / "otttn/kernels/elementary.py").open("a") as stream:
        stream.write("# An upgrade.\n")
    digest = python("from otttn.kernels.compilation import _SOURCES; print(_SOURCES, end='')", cwd=tmp_path)
    monkeypatch.setattr(compilation, "_SOURCES", digest)
    assert not is_loaded()


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_an_empty_file_in_the_cache_is_replaced(cache, suffix):
    for path in cache.rglob(f"*.{suffix}"):
        path.write_bytes(b"")
    assert [is_loaded(), is_loaded()] == [False, True]


def test_a_full_disk_does_not_stop_a_kernel(cache, monkeypatch):
    def full(*_):
        raise OSError(122, "Disk quota exceeded")

    monkeypatch.setattr(os, "replace", full)
    assert compilation.kernel(doubled)(3) == 6


def test_fits_that_overlap_in_threads_give_blas_its_threads_back():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    def work(is_first):
        """The first to come is the first to leave."""
        if not is_first:
            barrier.wait()
        with one_blas_thread():
            barrier.wait()
            barrier.wait()
            inside = threads()
        if is_first:
            barrier.wait()
        return inside

    barrier = Barrier(2, timeout=30)
    with ThreadPoolExecutor(2) as pool:
        before = threads()
        assert list(pool.map(work, [True, False])) == [{1}, {1}]
        assert threads() == before


def test_a_fit_in_a_notebook_without_widgets_leaves_no_trace():
    code = """
import multiprocessing, sys, threading, types, warnings
import openturns as ot, otttn
kernel = types.SimpleNamespace(config={"IPKernelApp": {}})
sys.modules.update(ipykernel=types.ModuleType("ipykernel"), ipywidgets=None)
sys.modules["IPython"] = types.SimpleNamespace(get_ipython=lambda: kernel)
warnings.filterwarnings("error", "IProgress")
otttn.TreeTensorAlgorithm.BuildFromModel(ot.SymbolicFunction("x", "1 + x"), ot.Uniform(), 20).run()
multiprocessing.set_start_method("spawn")
print(threading.active_count(), "sklearn" in sys.modules, "onnx" in sys.modules)
"""
    assert python(code).split() == ["1", "False", "False"]
