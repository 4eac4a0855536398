"""The forward-backward kernel, against sums over every path."""

from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from otttn.kernels.lanes import widened
from otttn.kernels.smoothing import both_ways, smoothed


def over_all_paths(emissions, first, transitions):
    """The evidence, and each place's chances given all the emissions."""
    marginals, evidence = np.zeros_like(emissions), 0.0
    for path in map(np.array, product(range(len(first)), repeat=len(emissions))):
        places = np.arange(len(path)), path
        weight = first[path[0]] * transitions[path[:-1], path[1:]].prod() * emissions[places].prod()
        marginals[places] += weight
        evidence += weight
    return evidence, marginals / evidence


@given(st.sampled_from([(3, [4, 0, 1, 2]), (35, [2, 1])]), st.integers(0, 3))
def test_chains_are_smoothed_as_their_paths_add_up(shape, seed):
    (levels, lengths), rng = shape, np.random.default_rng(seed)
    first, transitions = rng.dirichlet(np.ones(levels)), rng.dirichlet(np.ones(levels), (2, levels))
    emissions, ends = rng.random((sum(lengths), levels)), np.cumsum(lengths)
    chances, evidence = smoothed(widened(emissions), ends, first, *both_ways(transitions))
    for kind, chain in product(range(2), np.flatnonzero(lengths)):
        rows = slice(ends[chain] - lengths[chain], ends[chain])
        expected, marginals = over_all_paths(emissions[rows], first, transitions[kind])
        assert_allclose(evidence[kind, chain], np.log(expected), atol=1e-12)
        assert_allclose(chances[kind, rows] * emissions[rows], marginals)
