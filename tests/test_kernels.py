"""Every kernel against a dense einsum, on random trees."""

import time
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import contract, legendre, on_cube, random_tensor

from otttn.kernels import machine
from otttn.kernels.lanes import to_blocks
from otttn.kernels.program import Assembler
from otttn.kernels.threads import in_parallel, in_turns
from otttn.network.environment import Environment
from otttn.network.messages import Linearisation
from otttn.network.tensor import Tensor
from otttn.network.tree import Tree

generators = st.integers(0, 10**6).map(np.random.default_rng)


def features(tensor, x, *differentiated):
    return [legendre(x[:, i], size, differentiated.count(i)) for i, size in enumerate(tensor.sizes)]


def problem(rng, most=300):
    tensor = random_tensor(rng)
    return tensor, rng.uniform(-1, 1, (rng.integers(1, most), tensor.tree.dimension))


@given(generators)
def test_values(rng):
    tensor, x = problem(rng)
    assert_allclose(on_cube(tensor)(x), contract(tensor, features(tensor, x)), atol=1e-10)


@pytest.mark.parametrize("rank", range(1, 15))
def test_every_split_of_a_rank_into_tiles(rank):
    rng = np.random.default_rng(rank)
    tensor, x = Tensor.random(Tree.balanced(range(3)), [4] * 3, [rank] * 4 + [1], rng), rng.uniform(-1, 1, (40, 3))
    assert_allclose(on_cube(tensor)(x), contract(tensor, features(tensor, x)), atol=1e-10)


@given(generators)
def test_gradients(rng):
    tensor, x = problem(rng)
    expected = np.stack([contract(tensor, features(tensor, x, i)) for i in tensor.inputs], axis=1)
    assert_allclose(on_cube(tensor).gradient(x), expected, atol=1e-9)


@given(generators)
def test_hessians(rng):
    tensor, x = problem(rng, most=2)
    expected = [[contract(tensor, features(tensor, x, i, j))[0] for j in tensor.inputs] for i in tensor.inputs]
    assert_allclose(on_cube(tensor).hessian(x[0]), expected, atol=1e-8)


@given(generators)
def test_jacobian(rng):
    tensor, x = problem(rng)
    tables, seed = features(tensor, x), rng.standard_normal((len(x), tensor.outputs))
    model, flat = Linearisation(tensor, list(map(to_blocks, tables)), to_blocks(seed), len(x)), tensor.flat()
    values = (contract(tensor, tables) * seed).sum(axis=1)
    assert_allclose(model.values(flat), values, atol=1e-10)
    model.move_to(flat)
    chosen = rng.integers(len(flat), size=5)
    for index, row in zip(chosen, model.jacobian(chosen, np.full(5, 2.0))):
        moved = tensor.with_flat(flat + 2 * (np.arange(len(flat)) == index))
        assert_allclose(row[: len(x)], (contract(moved, tables) * seed).sum(axis=1) - values, atol=1e-9)


@given(generators)
def test_messages_and_normal_equations_along_a_tour(rng):
    tensor, x = problem(rng, most=700)
    tables, seed = features(tensor, x), rng.standard_normal((len(x), tensor.outputs))
    y, values = rng.standard_normal(len(x)), (contract(tensor, tables) * seed).sum(axis=1)
    environment = Environment(tensor, list(map(to_blocks, tables)), to_blocks(seed), len(x))
    visited = []
    for node in environment.tour():
        visited.append(node)
        design = environment.design()
        gram, moments = environment.normal_equations(to_blocks(y[:, None]))
        assert_allclose(design @ environment.cores[node].ravel(), values, atol=1e-9)
        assert_allclose(environment.values(), values, atol=1e-9)
        assert_allclose(gram, np.einsum("ni,nj->ij", design, design), atol=1e-8)
        assert_allclose(moments, y @ design, atol=1e-9)
        with patch("otttn.network.environment._PART", 64):
            assert_allclose(np.vstack(environment.normal_equations(to_blocks(y[:, None]))), [*gram, moments], atol=1e-8)
    assert sorted(visited) == list(range(len(tensor.cores)))


def test_threaded_batches_match_small_ones_and_nan_stays_in_its_row():
    rng = np.random.default_rng(0)
    function = on_cube(Tensor.random(Tree.balanced(range(4)), [9, 9, 1, 9], [6] * 6 + [1], rng))
    x = rng.uniform(-1, 1, (300_001, 4))
    x[7, 2] = np.nan
    x.setflags(write=False)
    values = function(x)
    assert_array_equal(values, np.vstack([function(part) for part in np.array_split(x, 300)]))
    assert np.flatnonzero(np.isnan(values)).tolist() == [7]


@pytest.mark.parametrize(
    ("kind", "function"),
    [
        (machine.LOGARITHM, lambda u: np.log(np.maximum(u, 1))),
        (machine.ARCSINH, np.arcsinh),
        (machine.SATURATION, lambda u: u / np.hypot(1, u)),
        (machine.ROOT, lambda u: np.maximum(u, 0) ** 0.25),
    ],
)
def test_elementary_functions_match_numpy(kind, function):
    u = np.append(np.outer([-1, 1], np.geomspace(1e-30, 1e100, 2000)), [0, 1, 2**0.5, np.nan])
    assembler = Assembler(1)
    values = assembler.finish([assembler.warp(assembler.column(0), kind, 0.0, 1.0)])(u[:, None])
    np.testing.assert_allclose(values[:, 0], function(u), rtol=1e-15, atol=1e-15)


def test_work_on_threads_keeps_its_order_and_its_errors():
    assert in_parallel(lambda k: in_parallel(abs, [-k, k], 2), range(50), 4) == [[k, k] for k in range(50)]
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda k: 1 / (k - 30), range(50), 4)


def test_streams_that_share_threads_keep_their_order():
    def slow_multiples(step):
        for number in range(100):
            time.sleep(1e-4 * (number % step))
            yield number * step

    streams = [slow_multiples(step) for step in (1, 2, 3)]
    assert in_turns(streams, 20, 2) == [list(range(0, 20 * step, step)) for step in (1, 2, 3)]
    assert list(map(next, streams)) == [20, 40, 60]
