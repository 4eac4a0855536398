"""The learned prior on the coefficients of a network.

Each coefficient is Gaussian with an unknown variance, on a grid of levels whose lowest is zero.
Along a leaf's degrees the level drifts down at an unknown rate and may die out; elsewhere it
scatters about what the singular values predict. Given what the data alone say of each
coefficient, the levels' posterior tells how far to shrink it.
"""

from collections.abc import Collection
from functools import cache, reduce

import numpy as np

from otttn.inference import tuning
from otttn.kernels.lanes import widened
from otttn.kernels.smoothing import both_ways, smoothed
from otttn.linear.precision import EPSILON, TINY
from otttn.network.pivoting import Pivoted

_LEVELS = np.arange(2 * np.log(EPSILON), tuning.HIGHEST_LEVEL, tuning.LEVEL_STEP)
_VARIANCES = np.append(0.0, np.exp(_LEVELS[1:]))
_RATES = np.geomspace(*tuning.RATES)
# The shares of zeros that a core may have, crowding towards none and all.
_SPARSITIES = np.sin(np.pi / 2 * (np.arange(tuning.SPARSITIES) + 0.5) / tuning.SPARSITIES) ** 2


def _normalised(weights: np.ndarray) -> np.ndarray:
    return weights / (weights.sum(axis=-1, keepdims=True) + TINY**2)


def _around(centres: np.ndarray, spread: float | np.ndarray) -> np.ndarray:
    return _normalised(np.exp(-0.5 * ((_LEVELS - np.maximum(centres, _LEVELS[0])[..., None]) / spread) ** 2))


def _mixed(usual: np.ndarray, other: np.ndarray, chance: float) -> np.ndarray:
    return (1 - chance) * usual + chance * other


_ZERO = np.eye(1, len(_LEVELS))[0]
_SLAB = _normalised(np.exp(np.minimum(tuning.BROAD_SLOPE * _LEVELS, -_LEVELS)) * (1 - _ZERO))
_BROAD = _mixed(_SLAB, _ZERO, 2 * tuning.GAP)


@cache
def _transitions() -> list[np.ndarray]:
    steps = _around(_LEVELS - _RATES[:, None], (tuning.LEVEL_STEP / 2 + tuning.SPREAD_GROWTH * _RATES)[:, None, None])
    steps = _mixed(steps, _ZERO, tuning.DEATH)
    steps[:, 0] = _ZERO
    return both_ways(_mixed(steps, _BROAD, tuning.REVIVAL))


class GradedPrior:
    """The layout of one pivoted tensor's coefficients, followed by the intercept.

    The leaves of `ungraded` inputs have bases such as wavelets, whose coefficients need not fall in order.
    """

    def __init__(self, start: Pivoted, ungraded: Collection[int] = ()) -> None:
        tensor, tree = start.tensor, start.tensor.tree
        values = np.append(tensor.flat(), 0.0)
        places = tensor.with_flat(np.arange(len(values))).cores
        size = np.linalg.norm(tensor.cores[-1]) + EPSILON**2
        self.frozen = np.zeros(len(values), dtype=bool)
        self.envelope: np.ndarray = np.ones(len(values))
        self._units = np.ones(len(values))
        self._units[np.append(places[-1], -1)] = size**2
        chains, owners = [], []
        for node, place in enumerate(places):
            columns = place.reshape(-1, place.shape[-1])
            if node < tree.root:
                self.frozen[columns[start.pivots[node]]] = True
            if tree.is_leaf(node) and tree.children[node][0] in ungraded:
                continue
            if tree.is_leaf(node):
                firsts = start.pivots[node] if node < tree.root else np.zeros(columns.shape[1], dtype=int)
                chains += [column[max(first, 1) :] for column, first in zip(columns.T, firsts)]
                owners += [node] * columns.shape[1]
            else:
                sides = [
                    start.weights[edge - tree.dimension] / size
                    if edge >= tree.dimension
                    else tuning.MINOR ** np.arange(width)
                    for edge, width in zip(tree.children[node], place.shape)
                ]
                own = start.weights[node] / size if node < tree.root else np.ones(tensor.outputs)
                product = reduce(np.multiply.outer, [*sides, 1 / (own + EPSILON**2)])
                self.envelope[place] = np.clip(product, EPSILON**2, 1)
        self._chains = np.full((len(chains), max(map(len, chains), default=0)), -1)
        for row, chain in zip(self._chains, chains):
            row[: len(chain)] = chain
        self._same_leaf = np.equal.outer(owners, owners).astype(float)
        self._loose = ~self.frozen
        self._loose[self._chains[self._chains >= 0]] = False
        self._inner = self._loose & (self.envelope < 1)
        # What the values of frozen coefficients tell of their levels.
        known = self.frozen & (np.abs(values) > tuning.NEGLIGIBLE / 2)
        self._pinned = np.ones((len(values), len(_LEVELS)))
        self._pinned[known] = _around(2 * np.log(np.abs(values[known])), tuning.LEVEL_STEP) + EPSILON
        self._slab = np.zeros((len(values), len(_LEVELS)))
        self._slab[self._loose] = _SLAB
        self.envelope **= tuning.ENVELOPE_POWER
        centres = np.log(self.envelope[self._inner])
        predicted = _around(centres, tuning.LOG_SPREAD - tuning.SPREAD_GROWTH * centres[:, None])
        self._slab[self._inner] = _mixed(predicted, _SLAB, tuning.GAP)
        self.envelope *= self._units

    def first_variances(self, values: np.ndarray, resolution: np.ndarray) -> np.ndarray:
        """Room for the starting values, and for what the data could just resolve."""
        squares = np.append(values**2, 0.0)
        padded = np.where(self._chains >= 0, self._chains, len(values))
        squares[padded] = np.maximum.accumulate(squares[padded][:, ::-1], axis=1)[:, ::-1]
        return squares[:-1] + np.minimum(resolution, tuning.NEGLIGIBLE**2 * self.envelope)

    def live(self, significant: np.ndarray) -> np.ndarray:
        """In leaves, those up to a few degrees past the last that matters."""
        valid = self._chains >= 0
        steps = np.arange(1, self._chains.shape[1] + 1)
        reached = np.max(steps * (valid & (significant | self.frozen)[self._chains]), axis=1, initial=0)
        live = ~self.frozen
        live[self._chains[valid & (steps > reached[:, None] + tuning.LOW_DEGREE)]] = False
        return live

    def frontier(self, significant: np.ndarray, live: np.ndarray) -> list[tuple[int, np.ndarray]]:
        found = []
        for chain in self._chains:
            chain = chain[chain >= 0]
            for last in np.flatnonzero((significant | self.frozen)[chain])[-1:]:
                following = chain[last + 1 :][:2]
                found.append((int(chain[last]), following[live[following]]))
        return found

    def shrinkage(
        self, live: np.ndarray, variances: np.ndarray, means: np.ndarray, spreads: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The variances are the Gaussian ones that give the same posterior means as the levels do."""
        units = self._units[live]
        squares, spreads = (means**2 / units)[:, None], (spreads / units)[:, None]
        totals = _VARIANCES + spreads
        logs = -0.5 * (np.log(totals) + squares / totals)
        likelihood = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), _LEVELS[0]))
        prior = self._slab[live]
        for group in (self._inner[live], (self._loose & ~self._inner)[live]):
            slab = np.einsum("ij,ij->i", prior[group], likelihood[group])
            evidence = np.log(np.outer(_SPARSITIES, likelihood[group, 0]) + np.outer(1 - _SPARSITIES, slab)).sum(axis=1)
            prior[group] = _mixed(prior[group], _ZERO, _normalised(np.exp(evidence - evidence.max())) @ _SPARSITIES)
        self._smooth_chains(live, likelihood, prior)
        posterior, lost = _normalised(prior * likelihood), spreads / totals
        keep, lose = (np.einsum("ij,ij->i", posterior, each) for each in (_VARIANCES / totals, lost))
        wavering = np.einsum("ij,ij->i", posterior, (lost - lose[:, None]) ** 2)
        return units * spreads[:, 0] * keep / (lose + TINY**2), keep + wavering * squares[:, 0] / spreads[:, 0]

    def _smooth_chains(self, live: np.ndarray, likelihood: np.ndarray, prior: np.ndarray) -> None:
        """Each live coefficient's prior given all the others of its leaf, whose degrees fall at one rate."""
        is_told = (live | self.frozen)[self._chains] & (self._chains >= 0)
        places, lengths = self._chains[is_told], np.count_nonzero(is_told, axis=1)
        is_live, emissions = live[places], self._pinned[places]
        rows = (np.cumsum(live) - 1)[places[is_live]]
        emissions[is_live] = likelihood[rows]
        emissions = widened(_mixed(emissions, emissions[:, :1], tuning.GAP))
        chances, evidence = smoothed(emissions, np.cumsum(lengths), _BROAD, *_transitions())
        evidence = evidence @ self._same_leaf
        rates = np.repeat(np.exp(evidence - evidence.max(axis=0)), lengths, axis=1)
        prior[rows] = _mixed(_normalised(np.einsum("rpl,rp->pl", chances, rates)[is_live]), _ZERO, tuning.GAP)
