"""A sparse polynomial from many runs: whole families of terms are screened at once, and many join at each stage."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import blas

from otttn.inference import tuning
from otttn.inference.data import Data
from otttn.learning.starts.stepwise import Columns, SparseFit, Term, changed, sum_of
from otttn.linear.factorisations import cholesky, invert_lower
from otttn.linear.precision import ROUNDING, TINY


def _candidates(
    column_of: Columns, terms: Sequence[Term], columns: np.ndarray, residuals: np.ndarray
) -> dict[Term, float]:
    """Scores, in deviations, of the terms that raise a degree of one so far, or multiply one by a low degree."""
    features, roots = column_of.rows, column_of.roots
    singles = [(i, k) for i, table in enumerate(features) for k in range(1, min(len(table), tuning.LOW_DEGREE + 1))]
    table = np.array([features[index][degree] for index, degree in singles]).reshape(len(singles), len(roots))
    # Pairs are tried whether or not either input acts alone.
    parents = [*terms, *((single,) for single in singles)]
    moments = np.vstack([columns @ (table * residuals).T, table @ (table * residuals * roots).T])
    scores = np.abs(moments) / np.linalg.norm(residuals)
    found: dict[Term, None] = {}
    for row, column in zip(
        *np.unravel_index(np.argsort(-scores, axis=None)[: tuning.MOST_REFINED_RUNS // 2], scores.shape)
    ):
        if scores[row, column] > tuning.SCREENING_SCORE and singles[column][0] not in dict(parents[row]):
            found[changed(parents[row], singles[column])] = None
    found.update({changed(term, (index, step)): None for term in terms for index, _ in term for step in (-1, 1, 2)})
    known, judged = set(terms), {}
    for term in found:
        if term not in known and all(degree < len(features[index]) for index, degree in term):
            products = column_of(term) * residuals
            judged[term] = abs(products.sum()) / (np.linalg.norm(products) + TINY)
    return judged


def fit_screened(features: Sequence[np.ndarray], data: Data) -> SparseFit:
    column_of = Columns(features, data)
    rows, y, most = column_of.rows, column_of.targets, min(data.size // 2, tuning.MOST_VALUES // data.size)
    terms: list[Term] = [(), *(((i, k),) for k in (1, 2) for i, table in enumerate(rows) if k < len(table))][:most]
    joining, squares = True, np.inf
    for stage in range(tuning.STAGES + 2):
        columns = np.array([column_of(term) for term in terms])
        inverse = invert_lower(cholesky(blas.dsyrk(1.0, columns.T, trans=1, lower=1)))
        coefficients, residuals = np.zeros(len(terms)), y
        for _ in range(tuning.TRIES):
            coefficients = coefficients + (inverse @ (columns @ residuals)) @ inverse
            residuals = y - coefficients @ columns
        before, squares = squares, residuals @ residuals
        noise = squares / (len(y) - len(terms)) + ROUNDING**2 * (y @ y)
        significance = np.abs(coefficients) / np.sqrt(noise * np.sum(inverse**2, axis=0))
        kept = [
            term
            for term, own in zip(terms, significance)
            if own > (2 if joining else tuning.SCREENING_SCORE / tuning.PROGRESS) or not term
        ]
        if stage > tuning.STAGES or (not joining and len(kept) == len(terms)):
            break
        joining &= stage < tuning.STAGES - 1 and ROUNDING**2 / tuning.INVISIBLE * (y @ y) < squares < before * (
            1 - tuning.FEW / len(y)
        )
        if joining:
            scores = _candidates(column_of, terms, columns, residuals)
            best = sorted(
                (term for term in scores if scores[term] > tuning.SCREENING_SCORE), key=lambda term: -scores[term]
            )
            kept += best[: min(most - len(kept), len(kept) + tuning.ROUNDS)]
        terms = kept
    left_out = column_of.left_out(residuals, blas.dtrmm(1.0, inverse, columns, lower=1))
    return SparseFit(sum_of(terms, coefficients, features), left_out, inverse.T)
