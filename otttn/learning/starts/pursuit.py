"""The terms of a sparse polynomial, found all at once, where each alone explains too little to be picked."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import combinations, permutations
from math import comb

import numpy as np

from otttn.inference import tuning
from otttn.inference.data import Data
from otttn.learning.starts.stepwise import Columns, Term
from otttn.linear.factorisations import cholesky, invert_lower
from otttn.linear.precision import FAINT, TINY

type Kind = tuple[int, ...]  # the degrees of a term, sorted


def _kinds(dimension: int, power: float) -> Iterator[Kind]:
    """By the hyperbolic norm of their degrees, as sparse chaos enumerates them, for as long as their terms fit."""
    queue: list[tuple[float, Kind]] = [(1.0, (1,))]
    seen, room = set(), tuning.MOST_PURSUED
    while queue:
        kind = heapq.heappop(queue)[1]
        size = comb(dimension, len(kind)) * len(set(permutations(kind)))
        if size > room:
            return
        room -= size
        yield kind
        for other in [(1, *kind), *(tuple(sorted((*kind[:k], kind[k] + 1, *kind[k + 1 :]))) for k in range(len(kind)))]:
            if other not in seen and len(other) <= dimension and other[-1] < tuning.SPARSE_SIZE:
                seen.add(other)
                heapq.heappush(queue, (sum(degree**power for degree in other), other))


def _dictionary(sizes: Sequence[int], power: float) -> tuple[list[Term], np.ndarray]:
    """Terms, and for each the number of its kind."""
    terms: list[Term] = [()]
    numbers = [0]
    for number, kind in enumerate(_kinds(len(sizes), power), 1):
        for degrees in sorted(set(permutations(kind))):
            for inputs in combinations(range(len(sizes)), len(kind)):
                if all(degree < sizes[index] for index, degree in zip(inputs, degrees)):
                    terms.append(tuple(zip(inputs, degrees)))
                    numbers.append(number)
    return terms, np.array(numbers)


def likeliest_terms(features: Sequence[np.ndarray], data: Data, power: float) -> list[Term]:
    """By sparse Bayesian learning (Wipf and Nagarajan), one for every two readings.

    Their variances are first learned by kind, so that a few pairs are not drowned by many triples.
    """
    column_of = Columns(features, data)
    terms, kinds = _dictionary([len(table) for table in column_of.rows], power)
    columns, y = np.array([column_of(term) for term in terms]), column_of.targets
    live, variances = np.arange(len(terms)), 1 / np.cumsum(np.bincount(kinds))[kinds]
    for step in range(tuning.STEPS):
        scaled = columns[live] * np.sqrt(variances)[:, None]
        gram = scaled.T @ scaled
        whitening = invert_lower(cholesky(gram + FAINT * gram.trace() / len(gram) * np.eye(len(gram))))
        scaled = scaled @ whitening.T
        found, expected = (scaled @ (whitening @ y)) ** 2, np.einsum("ij,ij->i", scaled, scaled) + TINY
        if step < 2:
            found, expected = (np.bincount(kinds[live], each)[kinds[live]] for each in (found, expected))
        variances = variances * np.sqrt(found / expected) + TINY
        kept = variances > FAINT**0.5 * variances.mean()
        live, variances = live[kept], variances[kept]
    return [terms[place] for place in live[np.argsort(-variances)[: len(y) // 2]]]
