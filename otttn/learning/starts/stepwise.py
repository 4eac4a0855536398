"""A sparse sum of products of basis functions, by stepwise regression over a dictionary that grows with it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations, islice

import numpy as np
import scipy.linalg

from otttn.inference import tuning
from otttn.inference.data import Data
from otttn.inference.readings import VALUE
from otttn.linear.precision import EPSILON, FAINT, ROUNDING, TINY
from otttn.network.canonical import Canonical

type Term = tuple[tuple[int, int], ...]  # (input, degree) pairs, sorted


@dataclass(frozen=True, eq=False)
class SparseFit:
    terms: Canonical
    left_out: np.ndarray
    covariance_root: np.ndarray

    def variances(self, probes: Sequence[np.ndarray]) -> np.ndarray:
        """Of the predictions, per unit variance of the noise."""
        return np.sum((self.terms.products(probes) @ self.covariance_root) ** 2, axis=1)


class Columns:
    """Terms at the readings, each times its root. `features` are each input's functions there."""

    def __init__(self, features: Sequence[np.ndarray], data: Data) -> None:
        self.rows = [np.ascontiguousarray(table.T) for table in features]
        self.roots, self._data = data.reading_roots, data
        self.targets = data.readings.targets * self.roots

    def __call__(self, term: Term) -> np.ndarray:
        column = self.roots
        for index, degree in term:
            column = column * self.rows[index][degree]
        if self._data.slopes is None:
            return column
        is_felt = np.zeros(len(self.rows) + 1)
        is_felt[[VALUE, *dict(term)]] = 1
        return column * is_felt[self._data.readings.axes]

    def left_out(self, residuals: np.ndarray, span: np.ndarray) -> np.ndarray:
        """Of the values, from an orthonormal basis of the columns that were fitted."""

        def block(rows: slice) -> np.ndarray:
            return np.eye(rows.stop - rows.start) * (1 + ROUNDING) - span[:, rows].T @ span[:, rows]

        misses = self._data.readings.left_out(residuals, np.maximum(1 - np.sum(span**2, axis=0), ROUNDING), block)[0]
        return misses * np.sqrt(self._data.noises)


def changed(term: Term, *changes: tuple[int, int]) -> Term:
    degrees = dict(term)
    for index, change in changes:
        degrees[index] = degrees.get(index, 0) + change
    return tuple(sorted(pair for pair in degrees.items() if pair[1]))


def sum_of(terms: Sequence[Term], coefficients: np.ndarray, features: Sequence[np.ndarray]) -> Canonical:
    degrees = np.zeros((len(features), len(terms)), dtype=int)
    for place, term in enumerate(terms):
        for index, degree in term:
            degrees[index, place] = degree
    return Canonical(coefficients, [np.eye(table.shape[1])[:, row] for table, row in zip(features, degrees)])


@lru_cache(maxsize=tuning.LARGEST_MATRIX)
def _steps(term: Term, dimension: int) -> list[Term]:
    """Of one or two degrees, since symmetric functions skip every other one."""
    ups = [changed(term, (index, step)) for index in range(dimension) for step in (1, 2)]
    return ups + [changed(term, (index, step)) for index, _ in term for step in (-1, -2)]


def _seeds(dimension: int) -> Iterator[Term]:
    yield from (((index, degree),) for degree in range(1, tuning.LOW_DEGREE + 2) for index in range(dimension))
    yield from (((i, 1), (j, 1)) for i, j in combinations(range(dimension), 2))
    if math.comb(dimension, tuning.LOW_DEGREE) <= tuning.LARGEST_MATRIX:
        yield from (((i, a), (j, b)) for i, j in combinations(range(dimension), 2) for a, b in ((1, 2), (2, 1), (2, 2)))
        yield from (tuple((index, 1) for index in group) for group in combinations(range(dimension), tuning.LOW_DEGREE))


class _Stepwise:
    """Forward selection with backward deletion. A term must repay its description, shorter near others."""

    def __init__(self, column_of: Columns) -> None:
        features, y = column_of.rows, column_of.targets
        self.features, self.y, self._column_of = features, y, column_of
        self._places: dict[Term, int] = {}
        self.terms: list[Term] = []
        capacity = max(tuning.MOST_VALUES // len(y), 2 * len(features) + 1)
        self.columns, self.costs = np.empty((capacity, len(y))), np.empty(capacity)
        self.norms, self.remaining = np.empty(capacity), np.empty(capacity)
        self.span: np.ndarray = np.empty((0, len(y)))
        self.chosen: list[int] = []
        self.offer(
            [(), *islice(_seeds(len(features)), max(min(capacity // 2, tuning.MOST_REFINED_RUNS), len(features)))]
        )

    def offer(self, terms: Iterator[Term] | Sequence[Term]) -> None:
        first, spread = len(self.terms), math.log(len(self.features))
        for term in terms:
            if term in self._places or len(self.terms) == len(self.columns):
                continue
            if all(0 < degree < len(self.features[index]) for index, degree in term):
                self._places[term] = place = len(self.terms)
                self.terms.append(term)
                self.columns[place] = self._column_of(term)
                self.costs[place] = sum(spread + math.log(2) * degree for _, degree in term)
        new = slice(first, len(self.terms))
        self.norms[new] = np.sum(self.columns[new] ** 2, axis=1)
        self.remaining[new] = self.norms[new] - np.sum((self.columns[new] @ self.span.T) ** 2, axis=1)

    def add(self, place: int) -> None:
        direction = self.columns[place]
        for _ in range(2):
            direction = direction - (self.span @ direction) @ self.span
        direction /= np.linalg.norm(direction)
        self.span = np.vstack([self.span, direction])
        self.chosen.append(place)
        size = len(self.terms)
        self.remaining[:size] -= (self.columns[:size] @ direction) ** 2

    def open_with(self, terms: Sequence[Term]) -> None:
        self.offer(terms)
        for place in [self._places[term] for term in terms if term in self._places]:
            if self.remaining[place] > FAINT * self.norms[place]:
                self.add(place)

    def forward(self, most: int) -> None:
        count, stalled = len(self.y), 0
        while len(self.chosen) < most and stalled < tuning.STEPWISE_PATIENCE:
            residuals = self.y - (self.span @ self.y) @ self.span
            squares, size = residuals @ residuals, len(self.terms)
            if squares <= tuning.NEGLIGIBLE * ROUNDING**2 * (self.y @ self.y):
                return
            usable = self.remaining[:size] > FAINT * self.norms[:size]
            gains = (self.columns[:size] @ residuals) ** 2 / np.where(usable, self.remaining[:size], np.inf)
            scores = -(count - len(self.chosen)) * np.log1p(-np.minimum(gains / squares, 1 - EPSILON))
            place = int(np.argmax(np.where(usable, scores - self.costs[:size], -np.inf)))
            if not usable[place]:
                return
            stalled = 0 if scores[place] > 2 * np.log(size) else stalled + 1
            self.add(place)
            term = self.terms[place]
            near = [changed(term, *self.terms[other]) for other in self.chosen[: tuning.STEPWISE_PATIENCE]]
            near = _steps(term, len(self.features)) + near
            self.offer(near)
            inside = {index for index, _ in term}
            for other in near:
                if other in self._places:
                    cost = 2.0 if all(index in inside for index, _ in other) else 2.0 + math.log(len(self.features))
                    self.costs[self._places[other]] = min(self.costs[self._places[other]], cost)

    def backward(self) -> None:
        """Delete terms one by one, weakest first, and keep the set with the shortest description."""
        chosen, count = list(self.chosen), len(self.y)
        inverse = scipy.linalg.solve_triangular(self.span @ self.columns[chosen].T, np.eye(len(chosen)))
        covariance, coefficients = inverse @ inverse.T, inverse @ (self.span @ self.y)
        squares = np.sum((self.y - (self.span @ self.y) @ self.span) ** 2) + ROUNDING**2 * (self.y @ self.y) + TINY
        best, shortest = list(chosen), np.inf
        while chosen:
            spare = count - len(chosen)
            description = np.sum(tuning.MARGIN * self.costs[chosen] + tuning.TERM_COST)
            length = count * np.log(squares / spare) + description * (count / spare) ** 0.5
            if length <= shortest:
                best, shortest = list(chosen), length
            losses = coefficients**2 / np.maximum(covariance.diagonal(), TINY)
            scores = count * np.log1p(losses / squares) - self.costs[chosen]
            scores[0] = np.inf
            weakest = int(np.argmin(scores))
            squares += losses[weakest]
            link = covariance[weakest] / max(covariance[weakest, weakest], TINY)
            rest = np.arange(len(chosen)) != weakest
            coefficients = (coefficients - link * coefficients[weakest])[rest]
            covariance = (covariance - np.outer(link, covariance[weakest])).compress(rest, 0).compress(rest, 1)
            chosen.pop(weakest)
        self.chosen, self.span = best, np.linalg.qr(self.columns[best].T)[0].T
        size = len(self.terms)
        self.remaining[:size] = self.norms[:size] - np.sum((self.columns[:size] @ self.span.T) ** 2, axis=1)


def fit_sparse(features: Sequence[np.ndarray], data: Data, opening: Sequence[Term] = ()) -> SparseFit:
    """From the opening terms, or else from every linear one. Deletion removes those that are idle."""
    column_of = Columns(features, data)
    search, y = _Stepwise(column_of), column_of.targets
    search.add(0)
    if opening or len(features) < tuning.FULLEST * len(y):
        search.open_with(opening or [((index, 1),) for index in range(len(features))])
    for _ in range(2):
        before = set(search.chosen)
        search.forward(
            min(max(int(tuning.MINOR * len(y)), tuning.STEPWISE_TERMS) + len(features), int(tuning.FULLEST * len(y)))
        )
        search.backward()
        if set(search.chosen) == before:
            break
    terms = [search.terms[place] for place in search.chosen]
    inverse = scipy.linalg.solve_triangular(search.span @ search.columns[search.chosen].T, np.eye(len(terms)))
    scores = search.span @ search.y
    left_out = column_of.left_out(y - scores @ search.span, search.span)
    return SparseFit(sum_of(terms, inverse @ scores, features), left_out, inverse)


def cross_validated_error(features: Sequence[np.ndarray], data: Data) -> float:
    """With the terms chosen afresh each time: leave-one-out takes them as given, and can be ten times too hopeful."""
    squares, readings = [], data.readings
    for fold in range(tuning.TRIES * (1 if data.size > tuning.SMALL_MATRIX / 2 else 2)):
        held = np.arange(len(data)) % tuning.FOLDS == fold
        if held.any():
            terms = fit_sparse([table[~held[readings.runs]] for table in features], data.rows(~held)).terms
            predictions = terms.values([table[readings.values[held]] for table in features])
            squares.append(data.weights[held] * (data.y[held, 0] - predictions) ** 2)
    return float(np.sqrt(np.concatenate(squares).mean()))
