"""Score tests for the dependence that an estimated density still lacks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations

import numpy as np
import scipy
from scipy.special import chdtri, logsumexp

from otttn.bases.of_scores import ScoreBasis
from otttn.linear.products import row_kronecker
from otttn.network.tree import Tree

TESTED = ScoreBasis(True, 5)
_MOST_FOR_TRIPLES = 25


@dataclass(frozen=True, eq=False)
class Interaction:
    """A factor exp(sum of coefficients times products of `TESTED` functions), and the log likelihood that it gains."""

    inputs: tuple[int, ...]
    coefficients: np.ndarray
    gain: float


def _tested(inputs: tuple[int, ...], seen: np.ndarray, drawn: np.ndarray, tests: int) -> Interaction | None:
    """A score test of the sample's moments against draws from the estimate; both are (inputs, points, functions)."""
    size = TESTED.size if len(inputs) == 2 else 3
    observed, expected = (reduce(row_kronecker, table[list(inputs), :, :size]) for table in (seen, drawn))
    centre = expected.mean(axis=0)
    gaps, count = observed.mean(axis=0) - centre, 1 / (1 / len(observed) + 1 / len(expected))
    covariance = expected.T @ expected / len(expected) - np.outer(centre, centre)
    degrees = np.indices([size] * len(inputs)).reshape(len(inputs), -1)
    best = None
    # Low degrees alone show a smooth dependence far sooner.
    for highest in range(1, size):
        used = np.flatnonzero(degrees.max(axis=0) <= highest)[1:]
        solved = np.linalg.solve(covariance[np.ix_(used, used)] + 0.01 * np.eye(len(used)), gaps[used])
        excess = count * solved @ gaps[used] - chdtri(len(used), 0.3 / tests)
        if excess > (best[0] if best else 0):
            best = excess, used, solved
    if best is None:
        return None
    direction = np.zeros(len(gaps))
    direction[best[1]] = best[2]
    lengths = 0.7 ** np.arange(-1, 10)
    logs = logsumexp(np.outer(lengths, (expected - centre) @ direction), axis=1) - np.log(len(expected))
    length = lengths[np.argmax(lengths * (gaps @ direction) - logs)]
    return Interaction(inputs, (length * direction).reshape([size] * len(inputs)), best[0] / 2)


def missing_interactions(seen: np.ndarray, drawn: np.ndarray) -> list[Interaction]:
    """Pairs and triples of inputs whose joint law the estimate gets wrong, the worst first."""
    dimension = len(seen)

    def moments(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        flat, linear = table[..., 1:].transpose(1, 0, 2).reshape(table.shape[1], -1), table[..., 1]
        thirds = [(linear * row) @ linear.T for row in linear] if dimension <= _MOST_FOR_TRIPLES else np.zeros(0)
        return flat.T @ flat / len(flat), np.array(thirds) / len(flat)

    seconds, thirds = (a - b for a, b in zip(moments(seen), moments(drawn)))
    seconds = np.sum(seconds.reshape(dimension, TESTED.size - 1, dimension, -1) ** 2, axis=(1, 3))
    pairs = sorted(combinations(range(dimension), 2), key=lambda pair: -seconds[pair])
    triples = sorted(combinations(range(len(thirds)), 3), key=lambda triple: -abs(thirds[triple]))
    found = [_tested(pair, seen, drawn, len(pairs)) for pair in pairs[: 3 * dimension]]
    paired = {each.inputs for each in found if each}
    # A triple is tried only once its pairs are right, or it would take their credit.
    alone = [triple for triple in triples[:dimension] if paired.isdisjoint(combinations(triple, 2))]
    found += [_tested(triple, seen, drawn, 10 * len(triples)) for triple in alone]
    return sorted(filter(None, found), key=lambda each: -each.gain)


def first_tree(dimension: int, interactions: Sequence[Interaction]) -> Tree:
    strengths = np.zeros((dimension, dimension))
    for each in interactions:
        strengths[np.ix_(each.inputs, each.inputs)] += each.gain
    groups: list[object] = list(range(dimension))
    for first, second, *_ in scipy.cluster.hierarchy.linkage(
        1 / (1 + strengths[np.triu_indices(dimension, 1)]), "single"
    ).astype(int):
        groups.append([groups[first], groups[second]])
    return Tree.from_nested(groups[-1])
