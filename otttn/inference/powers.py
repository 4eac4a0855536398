"""Box-Cox powers of the inputs and of the output.

A quantity that keeps its sign is scored by its logarithm, and any other by itself. Scores are standard,
and are then bent exponentially: a bend of zero leaves the logarithm, and one of `plain` undoes it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermevander

from otttn.bases import families
from otttn.bases.basis import polynomials
from otttn.bases.coordinate import Coordinate
from otttn.bases.measure import Measure
from otttn.inference import tuning
from otttn.inference.guides import Guide
from otttn.kernels.compilation import frozen
from otttn.kernels.elementary import unbent
from otttn.kernels.machine import AFFINE, LOGARITHM
from otttn.kernels.program import ONES, Assembler, Program, Rows
from otttn.linear.precision import FAINT, ROUNDING, TINY


def _tabulation(measures: Sequence[Measure], coordinates: Sequence[Coordinate], guides: int) -> Program:
    """From points to their scores and then each higher degree, with zeros for the guides and for missing degrees."""
    assembler, columns = Assembler(len(measures)), []
    zeros = [assembler.warp(ONES, AFFINE, 0.0, 0.0)] * (tuning.LOW_DEGREE + 1)
    for index, (measure, coordinate) in enumerate(zip(measures, coordinates)):
        basis = polynomials(measure, len(zeros), families.wide_physical_coordinate(measure))
        start, size = basis.emit_pieces(assembler, x := assembler.column(index))
        higher = [Rows(start + degree, 1) for degree in range(2, size)]
        columns.append([coordinate.emit(assembler, x), *higher, *zeros][: len(zeros)])
    return assembler.finish([row for rows in zip(*columns, *[zeros] * guides) for row in rows])


class Inputs:
    """What no parameter changes: the scores of points, and a few bounded polynomials of each.

    The prediction of each of the `guides` counts as one more input, scored as an output would be at the runs `x`.
    """

    def __init__(self, measures: Sequence[Measure], guides: Sequence[Guide] = (), x: Any = None) -> None:
        physical = [families.physical_coordinate(measure) for measure in measures]
        coordinates = [families.standardised(*each) for each in zip(measures, physical)]
        self._table, warps = _tabulation(measures, coordinates, len(guides)), [each.warps for each in coordinates]
        self._guides = [(guide, Link(guide(x))) for guide in guides]
        plain = [(own[0].kind == LOGARITHM) / own[-1].scale for own in warps]
        self.plain, self.guides = np.array(plain + [link.plain for _, link in self._guides]), len(guides)

    def __call__(self, x: np.ndarray, shifts: np.ndarray | float = 0.0) -> np.ndarray:
        """As (points, degrees from one, inputs), with the scores in place of the first degree.

        `shifts` are added to the guides' predictions.
        """
        table = self._table(x).reshape(len(x), tuning.LOW_DEGREE + 1, len(self.plain))
        for index, (guide, link) in enumerate(self._guides, x.shape[1]):
            scores = link.scores(guide(x) + np.broadcast_to(shifts, self.guides)[index - x.shape[1]])
            table[:, :, index] = hermevander(tuning.DOUBT * np.tanh(scores / tuning.DOUBT), table.shape[1])[:, 1:]
            table[:, :, index] /= np.sqrt(np.cumprod(np.arange(table.shape[1]) + 1))
            table[:, 0, index] = scores
        return table


class Link:
    """Between outputs and their bent scores, which are standard at the runs' outputs `y`: a column each, or one."""

    def __init__(self, y: np.ndarray) -> None:
        self._signs = np.sign(y[0]) * np.all(y * np.sign(y[0]) > 0, axis=0)
        self._is_signed = self._signs != 0
        raw = self._raw(y, 0.0)
        self._centre, self._spread = raw.mean(axis=0), raw.std(axis=0) + TINY
        # A heavy tail goes far past the runs, and no draw would show what a nearer end cut off.
        reach = np.ptp(raw, axis=0) * np.where(self._is_signed, 0.5, tuning.DOUBT)
        self._ends, self.plain = (raw.min(axis=0) - reach, raw.max(axis=0) + reach), self._is_signed * self._spread
        # Runs on a plateau would reward any bend that stretches it, and the bend's pole would then rule the tail.
        ties = np.apply_along_axis(lambda column: np.unique(column, return_counts=True)[1].max(), 0, y)
        self.doubt = np.where(ties > tuning.NEGLIGIBLE * len(y) + 1, FAINT, 2 * tuning.LEAST_BEND)

    def _raw(self, y: np.ndarray, least: np.ndarray | float) -> np.ndarray:
        return np.log(np.maximum(self._signs * y, least), out=y.astype(float), where=self._is_signed)

    def scores(self, y: np.ndarray) -> np.ndarray:
        least = np.exp((2 * self._ends[0] - self._centre) * self._is_signed) + TINY
        return (self._raw(y, least) - self._centre) / self._spread

    def slopes(self, y: np.ndarray) -> np.ndarray:
        """Of the scores."""
        return 1 / np.where(self._is_signed, y, 1) / self._spread

    def outputs(self, latent: np.ndarray, bend: np.ndarray) -> np.ndarray:
        """A power can end in a pole, so they go only so far past the runs'."""
        scores = unbent(frozen(latent.reshape(-1, len(bend))), bend, ROUNDING).reshape(latent.shape)
        raw = np.clip(self._centre + self._spread * scores, *self._ends)
        return np.where(self._is_signed, self._signs * np.exp(raw * self._is_signed), raw)
