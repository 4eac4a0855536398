"""Bases that users may ask for by name: piecewise polynomials, Haar wavelets and trigonometric functions."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from otttn.bases.basis import Basis, orthonormalised
from otttn.bases.coordinate import IDENTITY
from otttn.bases.families import natural_coordinate, saturating
from otttn.bases.measure import Measure
from otttn.bases.piece import Piece, orthonormal_piece
from otttn.kernels.machine import COSINE


def _cells(measure: Measure, breaks: Sequence[float], degree: int) -> tuple[Piece, ...]:
    """A cell without probability is merged into the one before it; the outer cells run on for ever."""
    x = measure.rule(breaks)[0]
    edges = np.unique(breaks)
    occupied = np.unique(np.searchsorted(edges, x, side="right"))
    bounds = [-np.inf, *edges[occupied[1:] - 1], np.inf]
    return tuple(orthonormal_piece(measure, IDENTITY, degree, low, high) for low, high in pairwise(bounds))


def piecewise(measure: Measure, breaks: Sequence[float], degree: int) -> Basis:
    """Polynomials on each cell, free to jump between cells.

    Within each degree, the functions halve the range again and again, so that coarse ones come first:
    at degree 0, on cells of equal probability, they are Haar's wavelets.
    """
    pieces = _cells(measure, breaks, degree)
    starts = np.cumsum([0, *(piece.size for piece in pieces)])
    spans, groups = [(0, len(pieces))], [range(len(pieces))]
    for low, high in spans:
        if high - low > 1:
            middle = (low + high) // 2
            groups.append(range(low, middle))
            spans += [(low, middle), (middle, high)]
    mixing = np.zeros((starts[-1], degree + 1, len(groups)))
    for column, group in enumerate(groups):
        for cell in group:
            size = pieces[cell].size
            mixing[starts[cell] : starts[cell + 1], :size, column] = np.eye(size) / pieces[cell].height
    return orthonormalised(measure, Basis(pieces, mixing.reshape(starts[-1], -1)))


def trigonometric(measure: Measure, frequency: int) -> Basis:
    """Waves of period the input's range. An unbounded input is first squeezed into a bounded range."""
    coordinate, low, high = IDENTITY, measure.lower, measure.upper
    if not np.isfinite(high - low):
        coordinate, low, high = saturating(measure, natural_coordinate(measure), 2.0), -1.0, 1.0
    # cos k(t - phase) is a Chebyshev polynomial of cos(t - phase), and two phases span both waves of each frequency.
    steps = np.array([(1.0, 0.0, 0.0), *[(2.0, 0.0, 1.0)] * (frequency - 1)])
    period = (high - low) or 1.0
    shifts = (low, low + period / (4 * frequency))
    pieces = tuple(Piece(coordinate.then(COSINE, shift, 2 * np.pi / period), steps) for shift in shifts)
    order = np.arange(2 * frequency + 2).reshape(2, -1).T.ravel()
    return orthonormalised(measure, Basis(pieces, np.eye(len(order))[:, order]), cut=1e-5)
