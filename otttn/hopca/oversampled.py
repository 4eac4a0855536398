"""HOPCA for a function that is cheap to run, and that no low rank may follow closely."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from otttn.bases.basis import Basis
from otttn.bases.law import InputLaw
from otttn.hopca.algorithm import Hopca, HopcaOptions
from otttn.hopca.projection import Projection, Table, along_each, grid_points, joined_inputs
from otttn.linear.designs import most_informative
from otttn.network.constraints import Constraints

_POINTS_PER_FUNCTION = 1.5
_POINTS_PER_DEGREE = 2
# Points are picked from so many times their number, as if values had this noise. Picking costs the cube of that.
_CANDIDATES, _NOISE, _MOST_CANDIDATES = 5, 0.1, 800
# Without it, a point where all of a node's functions nearly vanish would count without limit.
_EVENNESS = 0.1


def _lengths(table: Table) -> np.ndarray:
    return np.sqrt(np.mean(table.values**2, axis=1) + _EVENNESS)


class OversampledHopca(Hopca):
    """Least squares on the product of the children's points, which are drawn where their functions live.

    Interpolation would go to the far corners, and multiply what each node leaves out on the way to the root.
    Nodes slice along the first of the `columns`, which stand for the law with their `weights`. What those hold
    past the inputs is handed to the function too, at all nodes but the root.
    The tolerance is on the outputs over their `scale`, summed in squares.
    """

    def __init__(
        self,
        law: InputLaw,
        constraints: Constraints,
        options: HopcaOptions,
        columns: np.ndarray,
        weights: np.ndarray,
        scale: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(law, constraints, options, rng)
        self._slices, self._weights, self._scale = columns, weights, scale

    def _columns(self, count: int, inputs: Sequence[int] = (), start: int = 0) -> np.ndarray:
        return self._slices[np.arange(start, start + count) % len(self._slices)]

    def _thinned(self, table: Table, probabilities: np.ndarray, ratio: float) -> Table:
        """The best of a sample from the optimal density. The best of all points would lie too far out."""
        count, lengths = int(np.ceil(ratio * table.values.shape[1])), _lengths(table)
        levels = np.cumsum(probabilities * lengths**2)
        drawn = min(_CANDIDATES * count, max(_MOST_CANDIDATES, count))
        places = (np.arange(drawn) + self._rng.random(drawn)) / drawn
        rows, repeats = np.unique(np.searchsorted(levels, places * levels[-1]), return_counts=True)
        values = table.values[rows] / lengths[rows, None]
        return table.rows(rows[most_informative(values @ values.T, _NOISE, repeats, count)])

    def _input_table(self, index: int, basis: Basis) -> Table:
        x, probabilities = self._law.marginals[index].rule(basis.cuts)
        return self._thinned(Table((index,), x[:, None], basis.values(x)), probabilities, _POINTS_PER_DEGREE)

    def _node_table(self, children: Sequence[Table], span: np.ndarray) -> Table:
        values = along_each([child.values for child in children], span)
        probabilities = reduce(np.kron, map(_lengths, children)) ** -2.0
        table = Table(joined_inputs(children), grid_points(children), values)
        return self._thinned(table, probabilities, _POINTS_PER_FUNCTION)

    def _projection(self, children: Sequence[Table], leaf_basis: Basis | None) -> Projection:
        inverses = [np.linalg.pinv(child.values / _lengths(child)[:, None]) / _lengths(child) for child in children]

        def solve(values: np.ndarray) -> tuple[np.ndarray, float]:
            weights = np.resize(np.repeat(self._weights, len(self._scale)), values.shape[1])
            return along_each(inverses, values) * np.sqrt(weights / weights.mean()), 0.0

        return Projection(joined_inputs(children), grid_points(children), solve)
