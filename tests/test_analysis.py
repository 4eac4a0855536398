"""Moments and variance shares against sums over the dense coefficients."""

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import dense, on_cube, random_tensor

from otttn.analysis.moments import conditional_expectation, exact_moments
from otttn.analysis.sobol import VarianceShares

generators = st.integers(0, 10**6).map(np.random.default_rng)


@given(generators)
def test_mean_and_covariance(rng):
    tensor = random_tensor(rng)
    coefficients = dense(tensor).reshape(-1, tensor.outputs)
    mean, factor = exact_moments(on_cube(tensor))
    assert_allclose(mean, coefficients[0], atol=1e-12)
    assert_allclose(factor.T @ factor, coefficients[1:].T @ coefficients[1:], atol=1e-12)


@given(generators)
def test_variance_shares(rng):
    tensor = random_tensor(rng, outputs=1)
    assume(max(tensor.sizes) > 1)
    squares = dense(tensor).ravel()[1:] ** 2
    squares /= squares.sum()
    varies = np.indices(tensor.sizes).reshape(tensor.tree.dimension, -1)[:, 1:] > 0
    shares, order = VarianceShares(tensor), varies.sum(axis=0)
    assert_allclose(shares.total_order, varies @ squares, atol=1e-12)
    assert_allclose(shares.first_order, varies @ (squares * (order == 1)), atol=1e-12)
    pairs = (varies * squares * (order == 2)) @ varies.T
    assert_allclose(shares.second_order, pairs - np.diag(pairs.diagonal()), atol=1e-12)
    role = rng.integers(3, size=tensor.tree.dimension)
    expected = squares[varies[role == 0].all(axis=0) & ~varies[role == 1].any(axis=0)].sum()
    assert_allclose(shares.share(np.flatnonzero(role == 0), np.flatnonzero(role == 1)), expected, atol=1e-12)


@given(generators)
def test_conditional_expectation(rng):
    tensor = random_tensor(rng)
    kept = rng.permutation(tensor.tree.dimension)[: rng.integers(1, tensor.tree.dimension + 1)].tolist()
    moved = np.moveaxis(dense(tensor), kept, range(len(kept)))
    expected = moved.reshape(*moved.shape[: len(kept)], -1, tensor.outputs)[..., 0, :]
    assert_allclose(dense(conditional_expectation(on_cube(tensor), kept).tensor), expected, atol=1e-12)
