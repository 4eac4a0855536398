"""Gauges, algebra and tree changes against dense arrays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import dense, legendre, on_cube, random_tensor

from otttn import DimensionTree
from otttn.analysis.sobol import VarianceShares
from otttn.network import algebra, gauge
from otttn.network.canonical import Canonical
from otttn.network.rearranging import binarised, on_tree, with_lighter_tree
from otttn.network.tensor import Tensor
from otttn.network.tree import Tree

generators = st.integers(0, 10**6).map(np.random.default_rng)


@given(generators)
def test_gauges_keep_the_tensor(rng):
    tensor = random_tensor(rng)
    for changed in (gauge.orthogonalised(tensor), gauge.anchored(tensor)):
        assert_allclose(dense(changed), dense(tensor), atol=1e-12)
        for core in changed.cores[:-1]:
            matrix = core.reshape(-1, core.shape[-1])
            assert_allclose(matrix.T @ matrix, np.eye(core.shape[-1]), atol=1e-12)
    assert_allclose(dense(gauge.singular_gauge(gauge.anchored(tensor), fixed=1)[0]), dense(tensor), atol=1e-12)
    assert_allclose(dense(binarised(tensor)), dense(tensor), atol=1e-12)


@given(generators)
def test_singular_values_are_those_of_the_matricisations(rng):
    tensor = random_tensor(rng)
    full, tree = dense(tensor), tensor.tree
    for subset, values in zip(tree.subsets[tree.dimension :], gauge.singular_values(tensor)):
        matrix = np.moveaxis(full, subset, range(len(subset))).reshape(np.prod([full.shape[i] for i in subset]), -1)
        expected = np.linalg.svd(matrix, compute_uv=False)
        assert_allclose(np.pad(values, (0, 999))[:999], np.pad(expected, (0, 999))[:999], atol=1e-12)


@given(generators, st.floats(0.01, 0.7))
def test_rounding_keeps_its_promise(rng, tolerance):
    tensor = random_tensor(rng)
    error = tolerance * gauge.norm(tensor)
    assert np.linalg.norm(dense(gauge.rounded(tensor, error)) - dense(tensor)) <= error + 1e-12
    assert max(gauge.rounded_to_ranks(tensor, [2] * len(tensor.cores)).ranks[:-1], default=1) <= 2
    doubled = gauge.rounded(algebra.added(tensor, tensor), 1e-12)
    assert all(new <= old for new, old in zip(doubled.ranks, tensor.ranks))


@given(generators)
def test_sum_and_inner_product(rng):
    left = random_tensor(rng, dimension=rng.integers(1, 4))
    right = random_tensor(rng, like=left)
    assert_allclose(dense(algebra.added(left, right)), dense(left) + dense(right), atol=1e-12)
    flat = [dense(tensor).reshape(-1, left.outputs) for tensor in (left, right)]
    assert_allclose(algebra.inner(left, right), flat[0].T @ flat[1], atol=1e-12)


@given(generators)
def test_changing_the_tree_keeps_the_tensor(rng):
    tensor = random_tensor(rng, dimension=rng.integers(2, 7))
    tree = Tree.random(tensor.tree.dimension, rng)
    moved = on_tree(binarised(tensor), tree, 1e-13)
    assert moved.tree == tree
    assert_allclose(dense(moved), dense(tensor), atol=1e-10)
    assert_allclose(dense(with_lighter_tree(tensor, 1e-13, rng)), dense(tensor), atol=1e-10)


@pytest.mark.parametrize("seed", range(5))
def test_the_search_finds_a_hidden_tree(seed):
    rng = np.random.default_rng(seed)
    tensor = Tensor.random(Tree.random(8, rng), [3] * 8, [2] * 14 + [1], rng)
    scrambled = on_tree(tensor, Tree.random(8, rng), 1e-13)
    assert scrambled.storage > tensor.storage
    assert with_lighter_tree(scrambled, 1e-12, rng).storage == tensor.storage


@given(generators)
def test_a_sum_of_products_becomes_a_network_on_any_tree(rng):
    like = random_tensor(rng)
    terms = Canonical(rng.standard_normal(3), [rng.standard_normal((size, 3)) for size in like.sizes])
    probes = [legendre(rng.uniform(-1, 1, 50), size) for size in like.sizes]
    expected = np.einsum(*[x for i, f in enumerate(terms.factors) for x in (f, [i, 9])], terms.weights, [9])
    for tree in (like.tree, terms.tree(probes, 1e-8)):
        assert_allclose(dense(terms.tensor(tree, probes, 1e-13, 10))[..., 0], expected, atol=1e-9)


@pytest.mark.parametrize("leaf_cores", [True, False])
def test_nothing_recurses_on_a_deep_tree(leaf_cores):
    tree = Tree.linear(range(1200), leaf_cores)
    factors = [np.array([1.0, 0.01])] * 1200
    tensor = Tensor.rank_one(tree, factors, np.ones(1))
    tensor = gauge.rounded(algebra.added(tensor, tensor), 1e-10)
    x = np.full((1, 1200), 0.1)
    value = 2 * (1 + 0.001 * 3**0.5) ** 1200
    assert on_cube(tensor)(x)[0, 0] == pytest.approx(value)
    assert on_cube(tensor).gradient(x)[0, 7, 0] == pytest.approx(value * 0.01 * 3**0.5 / (1 + 0.001 * 3**0.5))
    assert_allclose(VarianceShares(tensor).first_order, 1e-4 / (1.0001**1200 - 1))
    assert repr(DimensionTree(tree)).count("(") >= 1200


def test_named_trees():
    assert DimensionTree.Balanced(4) == DimensionTree(((0, 1), (2, 3)))
    assert DimensionTree.Linear(3).getSubsets() == [(0,), (1,), (0, 1), (2,), (0, 1, 2)]
    assert DimensionTree.TensorTrain(3).getSubsets() == [(0,), (0, 1), (0, 1, 2)]
    assert DimensionTree.Tucker(3).getSubsets() == [(0,), (1,), (2,), (0, 1, 2)]
    assert len(DimensionTree.Random(7).getSubsets()) == 13
    for tree in (DimensionTree.Random(6), DimensionTree.TensorTrain(4), DimensionTree.Balanced(1)):
        assert eval(repr(tree)) == tree


@pytest.mark.parametrize(
    ("nested", "message"),
    [
        ((0, 2), "input 1 is missing"),
        ((0, (0, 1)), "input 0 appears twice"),
        ((0, ()), "empty"),
        ((0, "a"), "integers"),
    ],
)
def test_bad_trees_are_refused(nested, message):
    with pytest.raises((ValueError, TypeError), match=message):
        DimensionTree(nested)
