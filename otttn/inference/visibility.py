"""Which simple functions a design cannot tell from zero, although random runs could.

They are polynomials of one input or of two. Each is the part of one orthonormal term that the
terms before it do not explain at the runs, as in Newton's form of interpolation.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from otttn.bases.basis import Basis
from otttn.bases.families import default_basis
from otttn.bases.law import InputLaw
from otttn.inference import tuning
from otttn.inference.data import Data
from otttn.linear.precision import FAINT, ROUNDING
from otttn.linear.products import row_kronecker


@dataclass(frozen=True, eq=False)
class Directions:
    """Functions of unit norm under the law, as columns of coefficients on the terms in `degrees`.

    Each one's `visibility` is its mean square at the runs, over what random runs would give it.
    """

    inputs: tuple[int, ...]
    degrees: np.ndarray
    coefficients: np.ndarray
    visibility: np.ndarray


def _newton_form(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The functions, and their mean squares at the runs. What rounding alone leaves of one counts as zero."""
    blur = ROUNDING * np.trace(gram)
    functions = np.linalg.inv(np.linalg.cholesky(gram + blur * np.eye(len(gram)))).T
    functions /= np.linalg.norm(functions, axis=0)
    squares = np.sum(functions * (gram @ functions), axis=0)
    return functions, np.where(squares > blur, squares, 0.0)


def _gram(table: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return (table.T * weights) @ table / weights.sum()


def directions_of(data: Data, law: InputLaw, paired: list[int]) -> tuple[list[Basis], list[Directions]]:
    """Each input's basis; its own directions, in the order of the inputs; then those of the `paired` two by two."""
    bases, found, usual = [], [], []
    # A quarter as many runs, evenly spread, see less than nearly any random sample does.
    count = int(np.clip(len(data) // 2**2, tuning.FEW, tuning.SMALL_MATRIX))
    for index, (measure, column) in enumerate(zip(law.marginals, data.x.T)):
        basis = default_basis(measure, min(count - 1, tuning.HIGHEST_DEGREE))
        even = basis.values(measure.quantile((np.arange(count) + 0.5) / count))
        # A rare level is as unseen by a random sample as by any other, and that must count.
        seen = np.ones(basis.size) if measure.is_discrete else _newton_form(_gram(even, np.ones(count)))[1]
        usual.append(seen[np.minimum.accumulate(seen) > FAINT])
        bases.append(basis.truncated(len(usual[-1])))
        functions, squares = _newton_form(_gram(bases[-1].values(column), data.weights))
        found.append(Directions((index,), np.arange(len(squares))[:, None], functions, squares / usual[-1]))
    size = tuning.LOW_DEGREE + 1
    tables = [bases[index].truncated(size).values(data.x[:, index]) for index in paired]
    tables = [np.pad(table, ((0, 0), (0, size - table.shape[1]))) for table in tables]
    moments = _gram(np.hstack([row_kronecker(table, table) for table in tables]), data.weights)
    moments = moments.reshape(len(paired), size, size, len(paired), size, size)
    # The terms of one input come first, so that they can stand in for those of both.
    terms = np.array(sorted(np.ndindex(size, size), key=lambda term: (min(term) > 0, sum(term))))
    # No more of them than half the runs, which random ones would then see.
    orders = terms.sum(axis=1)
    terms = terms[(orders <= 2) | (2 * np.cumsum(np.bincount(orders))[orders] <= len(data))]
    # An input that leaves its usual value in fewer runs than it has partners cannot show which of them it acts with.
    departures = {index: len(data) - np.unique(data.x[:, index], return_counts=True)[1].max() for index in paired}
    for (first, i), (second, j) in combinations(enumerate(paired), 2):
        own = terms[(terms[:, 0] < bases[i].size) & (terms[:, 1] < bases[j].size)]
        a, b = own.T
        functions, squares = _newton_form(moments[first, a[:, None], a, second, b[:, None], b])
        mixed = (a > 0) & (b > 0)
        squares[mixed] *= min(departures[i], departures[j]) > min(len(paired), tuning.FEW)
        # Dependent inputs show less of their joint terms, which then matter less too.
        if np.min(squares / (usual[i][a] * usual[j][b]), where=mixed, initial=1) < tuning.INVISIBLE:
            found.append(Directions((i, j), own, functions, squares / (usual[i][a] * usual[j][b])))
    return bases, found
