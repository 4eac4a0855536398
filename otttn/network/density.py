"""A squared network in the user's variables, or in some of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from otttn.bases.normalising import Normaliser, log_normal_density
from otttn.bases.of_scores import WIDEST_SCORE
from otttn.network.squared import SquaredNetwork

_SCORES = np.linspace(-WIDEST_SCORE, WIDEST_SCORE, 9601)


@dataclass(frozen=True, eq=False)
class Density:
    """The law of the network's `kept` inputs, in that order. Points have one column for each, or for the first few."""

    network: SquaredNetwork
    normalisers: Sequence[Normaliser]
    kept: Sequence[int]

    def marginal(self, places: Sequence[int]) -> Density:
        return replace(self, kept=[self.kept[place] for place in places])

    def _scores(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With the logarithm of each normaliser's density."""
        scores, logs = np.empty((2, *x.shape))
        for place, column in enumerate(x.T):
            scores[:, place], logs[:, place] = self.normalisers[self.kept[place]](column)
        return scores, logs

    @cached_property
    def _own_forms(self) -> dict[int, np.ndarray]:
        return {}

    def _forms(self, given: np.ndarray) -> np.ndarray:
        """Of the variable that follows the given ones."""
        index = self.kept[given.shape[1]]
        if given.shape[1]:
            return self.network.forms(index, self.kept[: given.shape[1]], self._scores(given)[0])
        if index not in self._own_forms:
            self._own_forms[index] = self.network.forms(index, [], given)
        return self._own_forms[index]

    def log_pdf(self, x: np.ndarray) -> np.ndarray:
        network, (scores, logs) = self.network, self._scores(x)
        if len(self.kept) == len(self.normalisers):
            squares = network.in_batches(network.amplitudes, scores[:, np.argsort(self.kept)]) ** 2
        elif len(self.kept) == 1:
            values = network.bases[self.kept[0]].values(scores[:, 0])
            squares = np.sum(values @ self._forms(x[:, :0])[0] * values, axis=1)
        else:
            squares = network.in_batches(lambda part: network.integral(network.at(self.kept, part)), scores)
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(squares, 0)) + logs.sum(axis=1)

    def probability(self, low: np.ndarray | None, high: np.ndarray) -> np.ndarray:
        """Of the boxes between the rows; None stands for no lower bounds."""

        def grams(x: np.ndarray) -> list[np.ndarray]:
            return [self.network.bases[i].partial_grams(column) for i, column in zip(self.kept, self._scores(x)[0].T)]

        def of_boxes(high: np.ndarray, low: np.ndarray | None = None) -> np.ndarray:
            matrices = grams(high) if low is None else [b - a for a, b in zip(grams(low), grams(np.maximum(low, high)))]
            if len(self.kept) == 1:
                return np.sum(matrices[0] * self._forms(high[:, :0]), axis=(1, 2))
            return self.network.integral(dict(zip(self.kept, matrices)))

        return np.clip(self.network.in_batches(of_boxes, *([high] if low is None else [high, low])), 0, 1)

    def conditional_pdf(self, x: np.ndarray, given: np.ndarray) -> np.ndarray:
        index = self.kept[given.shape[1]]

        def part(x: np.ndarray, given: np.ndarray) -> np.ndarray:
            scores, logs = self.normalisers[index](x)
            values = self.network.bases[index].values(scores)[:, None]
            return np.maximum(np.sum(values @ self._forms(given) * values, axis=(1, 2)), 0) * np.exp(logs)

        return self.network.in_batches(part, x, given)

    def conditional_cdf(self, x: np.ndarray, given: np.ndarray) -> np.ndarray:
        index = self.kept[given.shape[1]]

        def part(x: np.ndarray, given: np.ndarray) -> np.ndarray:
            grams = self.network.bases[index].partial_grams(self.normalisers[index](x)[0])
            return np.clip(np.sum(grams * self._forms(given), axis=(1, 2)), 0, 1)

        return self.network.in_batches(part, x, given)

    def conditional_quantile(self, levels: np.ndarray, given: np.ndarray) -> np.ndarray:
        index = self.kept[given.shape[1]]

        def part(levels: np.ndarray, given: np.ndarray) -> np.ndarray:
            return self.network.bases[index].quantiles(self._forms(given), np.clip(levels, 1e-17, 1 - 2.0**-53))

        return self.normalisers[index].inverse(self.network.in_batches(part, levels, given))

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if len(self.kept) == 1:
            return self.conditional_quantile(rng.random(count), np.empty((count, 0)))[:, None]
        scores = self.network.sample(count, rng)
        return np.column_stack([self.normalisers[index].inverse(scores[:, index]) for index in self.kept])

    @cached_property
    def _rules(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each variable's values on a grid of scores, and its functions there times the roots of the weights."""
        roots = np.sqrt(np.exp(log_normal_density(_SCORES)) * (_SCORES[1] - _SCORES[0]))[:, None]
        return [
            (self.normalisers[i].inverse(_SCORES), self.network.bases[i].values(_SCORES) * roots) for i in self.kept
        ]

    def _matrices(self, functions: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Those that multiply by a function of each variable, given on the grid."""
        return [(table.T * values) @ table for (_, table), values in zip(self._rules, functions)]

    def moments(self, order: int, centres: np.ndarray) -> np.ndarray:
        powers = self._matrices([(x - centre) ** order for (x, _), centre in zip(self._rules, centres)])
        return np.array([self.network.integral({index: power[None]})[0] for index, power in zip(self.kept, powers)])

    @cached_property
    def mean(self) -> np.ndarray:
        medians = np.array([x[len(x) // 2] for x, _ in self._rules])
        return medians + self.moments(1, medians)

    @cached_property
    def covariance(self) -> np.ndarray:
        centred = [x - mean for (x, _), mean in zip(self._rules, self.mean)]
        return self._cross_moments(centred) + np.diag(self.moments(2, self.mean))

    @cached_property
    def rank_correlation(self) -> np.ndarray:
        levels = [self.marginal([place]).probability(None, x[:, None]) for place, (x, _) in enumerate(self._rules)]
        return 12 * self._cross_moments([own - 0.5 for own in levels]) + np.eye(len(levels))

    def _cross_moments(self, functions: Sequence[np.ndarray]) -> np.ndarray:
        """The mean product of each two variables' functions, with zeros on the diagonal."""
        firsts, count = self._matrices(functions), len(self.kept)
        upper = np.zeros((count, count))
        for row in range(count - 1):
            matrices = {self.kept[row]: firsts[row][None]}
            for place in range(row + 1, count):
                own = (np.arange(row + 1, count) == place)[:, None, None]
                matrices[self.kept[place]] = np.where(own, firsts[place], np.eye(len(firsts[place])))
            upper[row, row + 1 :] = self.network.integral(matrices)
        return upper + upper.T

    @cached_property
    def is_independent(self) -> bool:
        """Whether edges of rank one part every two of the variables."""
        tree, kept = self.network.tensor.tree, set(self.kept)
        cuts = [subset for subset, rank in zip(tree.subsets[tree.dimension :], self.network.tensor.ranks) if rank == 1]
        return len({tuple(index in cut for cut in cuts) for index in kept}) == len(kept)
