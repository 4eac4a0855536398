"""Every output as a weighted sum of a few fits, by a regression that knows how those err."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from otttn.inference import tuning
from otttn.inference.calibration import expected_error
from otttn.inference.data import Data
from otttn.inference.evidence import Evidence
from otttn.inference.kinship import directions
from otttn.learning.scoring import Candidate
from otttn.linear.precision import ROUNDING, TINY
from otttn.network.function import TensorFunction


@dataclass(frozen=True, eq=False)
class Ingredient:
    """A network with one output for each of its `fits`, which are to the columns of `runs`.

    Those are means of outputs, unless it is the fit to one `output` alone.
    """

    function: TensorFunction
    fits: Sequence[Candidate]
    runs: Data
    output: int | None = None

    @cached_property
    def values(self) -> np.ndarray:
        return self.function(self.runs.x)


def _error_root(residuals: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A root of the covariance of errors of those sizes. No few runs decide it, and no error cancels wholly."""
    tamed = directions(np.arcsinh(residuals / (np.median(np.abs(residuals), axis=0) + TINY)))
    return np.vstack([tamed * np.sqrt(1 - tuning.NEGLIGIBLE), np.eye(len(sizes)) * np.sqrt(tuning.NEGLIGIBLE)]) * sizes


class Mixture:
    """outputs = `offsets` + the ingredients' outputs times `weights`, with `errors` as a search would score them."""

    def __init__(self, data: Data, ingredients: Sequence[Ingredient]) -> None:
        self.ingredients, self.fits = ingredients, [fit for each in ingredients for fit in each.fits]
        self.scores = np.array([fit.error for fit in self.fits]) + TINY
        self.weights, self.offsets = np.zeros((len(self.fits), data.y.shape[1])), data.mean(data.y)
        self._roots = np.sqrt(data.weights)[:, None]
        self.left_out = (data.y - self.offsets) * self._roots * len(data) / (len(data) - 1)
        self.errors = np.sqrt(np.mean(self.left_out**2, axis=0))
        self._gaps, self._own = np.zeros(len(self.errors)), dict[int, Candidate]()
        if ingredients:
            self._regress(data)
            self._keep_own_fits()

    def _regress(self, data: Data) -> None:
        values = np.hstack([each.values for each in self.ingredients])
        misses = (np.hstack([each.runs.y for each in self.ingredients]) - values) * self._roots
        # A fit to very many runs has left out only the first of them.
        count = min(len(fit.evidence.left_out) for fit in self.fits)
        left_out = np.column_stack([fit.evidence.left_out[:count] for fit in self.fits])
        gaps = np.minimum([fit.evidence.gap for fit in self.fits], self.scores)
        left_out *= np.sqrt((self.scores**2 - gaps**2) / (np.mean(left_out**2, axis=0) + TINY))
        unseen = np.sqrt(np.maximum(self.scores**2 - np.mean(misses**2, axis=0), (tuning.MINOR * self.scores) ** 2))
        # A sum that magnifies a winner's error meets all of it, and not only what its score has shown.
        unseen *= np.maximum([expected_error(fit.error, fit.evidence, False) for fit in self.fits] / self.scores, 1)
        penalty = _error_root(left_out, unseen + tuning.NEGLIGIBLE * ROUNDING) * len(data) ** 0.5
        centre, centred = data.mean(values), (data.y - self.offsets) * self._roots
        q, r = np.linalg.qr(np.vstack([(values - centre) * self._roots, penalty]))
        q = q[: len(data)]
        weights = np.linalg.solve(r, q.T @ centred)
        spare = np.maximum(1 - np.sum(q[:count] ** 2, axis=1) - data.weights[:count] / len(data), tuning.QUIET)
        rest = centred[:count] - (values[:count] - centre) * self._roots[:count] @ weights
        mixed = rest / spare[:, None] + (left_out - misses[:count]) @ weights
        own_gaps = np.linalg.norm(_error_root(misses, gaps) @ weights, axis=0)
        # The left-out errors of two fits may cancel by luck, and the regression would have sought that out.
        errors = np.maximum(np.mean(mixed**2, axis=0) + own_gaps**2, np.sum((penalty @ weights) ** 2, 0) / len(data))
        helps = tuning.TIE * np.sqrt(errors) < self.errors
        self.errors, self.left_out = np.where(helps, errors**0.5, self.errors), np.where(helps, mixed, centred[:count])
        self.weights, self._gaps = weights * helps, own_gaps * helps
        self.offsets = self.offsets - centre @ self.weights

    def _keep_own_fits(self) -> None:
        """An output's own fit stands, unless the others clearly improve on it."""
        places = np.cumsum([len(each.fits) for each in self.ingredients]) - 1
        for place, each in zip(places, self.ingredients):
            if (output := each.output) is not None and self.errors[output] > tuning.FULLEST * self.scores[
                place
            ] - ROUNDING:
                self._own[output], self.errors[output], self.offsets[output] = each.fits[0], each.fits[0].error, 0.0
                self.weights[:, output] = np.eye(1, len(self.fits), place)[0]

    @property
    def evidence(self) -> list[Evidence]:
        """A sum takes after its terms, each as far as its error counts in it."""
        shares = (self.weights * self.scores[:, None]) ** 2
        shares /= shares.sum(axis=0) + TINY
        own = [fit.evidence for fit in self.fits]
        noises = np.minimum([each.noise for each in own] / self.scores**2, 1) @ shares + ~shares.any(axis=0)
        rivalries = [each.rivalry for each in own] / self.scores @ shares
        chosen, guides = [each.spent for each in own] @ shares, max((len(each.reliances) for each in own), default=0)
        reliances = shares.T @ np.reshape([np.resize(each.reliances, guides) for each in own], (len(own), guides))
        return [
            self._own[k].evidence
            if k in self._own
            else Evidence(
                self.left_out[:, k],
                np.zeros(1),
                noises[k] * error**2,
                chosen[k] * len(self.left_out),
                gap=self._gaps[k],
                rivalry=rivalries[k] * error,
                reliances=reliances[k],
            )
            for k, error in enumerate(self.errors)
        ]
