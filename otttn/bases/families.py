"""The coordinates and bases that are worth trying on an input."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from otttn.bases.basis import Basis, orthonormalised, polynomials
from otttn.bases.coordinate import IDENTITY, Coordinate
from otttn.bases.measure import Measure
from otttn.bases.piece import Piece, orthonormal_piece
from otttn.kernels.machine import AFFINE, ARCSINH, LOGARITHM, ROOT, SATURATION

# The order of a knot where the slope is infinite.
CUSP = -1
CUSP_POWERS = (0.25, 0.5, 0.75)
_CUSP_TERMS = ((2, 1), (3, 1), (1, 1), (4, 1), (2, -1), (3, -1), (6, 1), (6, -1), (1, -1), (5, 1), (5, -1))


def logarithm(measure: Measure, pole: float) -> Coordinate:
    """log |x - pole|, for a pole outside the support, on its edge or far in a tail.

    It is constant next to the pole and past it, so predictions there stay finite.
    """
    x, weights = measure.rule()
    if pole > measure.median:
        x, weights = x[::-1], weights[::-1]
    closest = (x[np.searchsorted(np.cumsum(weights), 1e-30)] - pole) / (measure.median - pole)
    return IDENTITY.then(LOGARITHM, pole, 1 / ((closest / 4 if closest > 0 else 0.03) * (measure.median - pole)))


def standardised(measure: Measure, coordinate: Coordinate, kind: int = AFFINE, width: float = 1.0) -> Coordinate:
    """The coordinate's distance from the median in `width` spreads, then warped by a function of that kind."""
    low, middle, high = coordinate(measure.quantile(np.array([0.1587, 0.5, 0.8413])))
    return coordinate.then(kind, middle, 2 / (width * (abs(high - low) or 2 * measure.spread)))


def saturating(measure: Measure, coordinate: Coordinate, width: float) -> Coordinate:
    """The coordinate, levelling off `width` spreads from the median: its polynomials are bounded."""
    return standardised(measure, coordinate, SATURATION, width)


def reach(measure: Measure, coordinate: Coordinate) -> float:
    """How far the tails go, in units of the bulk's half width: 1.25 for a uniform law and 3.7 for a normal one."""
    lowest, low, middle, high, highest = coordinate(measure.quantile(np.array([1e-6, 0.1, 0.5, 0.9, 1 - 1e-6])))
    return 2 * max(abs(highest - middle), abs(middle - lowest)) / (abs(high - low) or np.inf)


def natural_coordinate(measure: Measure) -> Coordinate:
    """The input itself, unless its tails are so long that polynomials converge slowly or not at all."""
    if measure.is_discrete or reach(measure, IDENTITY) < 6:
        return IDENTITY
    for bound in (measure.lower, measure.upper):
        if np.isfinite(bound) and reach(measure, logarithm(measure, bound)) < 5:
            return logarithm(measure, bound)
    return IDENTITY if reach(measure, IDENTITY) < 13 else IDENTITY.then(ARCSINH, measure.median, 0.5 / measure.spread)


def untransformed_coordinate(measure: Measure) -> Coordinate:
    """The input itself, unless it spans orders of magnitude."""
    return IDENTITY if reach(measure, IDENTITY) < 25 else natural_coordinate(measure)


def physical_coordinate(measure: Measure) -> Coordinate:
    """The logarithm of an input that keeps its sign, in which power laws are entire; otherwise the natural one."""
    low, high = measure.quantile(np.array([1e-6, 1 - 1e-6]))
    away = min(abs(low), abs(high)) > 0.02 * abs(measure.median) and low * high > 0
    return logarithm(measure, 0.0) if away and not measure.is_discrete else natural_coordinate(measure)


def bounded_coordinate(measure: Measure, width: float = 3.0, inner: Coordinate | None = None) -> Coordinate:
    """One whose polynomials cannot run away in the tails."""
    inner = inner or natural_coordinate(measure)
    return saturating(measure, inner, width) if reach(measure, inner) > 3 else inner


def wide_coordinate(measure: Measure) -> Coordinate:
    """Bounded, but nearly linear wherever runs are likely."""
    return bounded_coordinate(measure, 6.0)


def wide_physical_coordinate(measure: Measure) -> Coordinate:
    return bounded_coordinate(measure, 6.0, physical_coordinate(measure))


def plain_coordinate(measure: Measure) -> Coordinate:
    return IDENTITY


def coordinates(measure: Measure) -> list[Coordinate]:
    """Each suits functions that are singular somewhere else: past either end, or off the real axis."""
    natural = natural_coordinate(measure)
    found = [IDENTITY, natural, physical_coordinate(measure), bounded_coordinate(measure)]
    found += [saturating(measure, natural, width) for width in (1.5, 6.0)]
    for bound, side in ((measure.lower, -1), (measure.upper, 1)):
        if np.isfinite(bound):
            found += [logarithm(measure, bound + side * gap * measure.spread) for gap in (0.05, 0.6, 3.0)]
            found += [] if measure.is_discrete else [IDENTITY.then(ROOT, bound, -side / measure.spread)]
        else:
            edge = float(measure.quantile(0.5 + side * (0.5 - 1e-7)))
            found.append(logarithm(measure, edge + side * measure.spread))
    return list(dict.fromkeys(found))


def observable(measure: Measure, basis: Basis) -> Basis:
    """Without the degrees that live mostly where no run will ever be, and whose size no sample could check."""
    x, weights = measure.rule()
    bulk = np.minimum(np.cumsum(weights), np.cumsum(weights[::-1])[::-1]) > 1e-10
    seen = weights[bulk] @ basis.values(x[bulk]) ** 2
    return basis.truncated(max(3, int(np.sum(np.minimum.accumulate(seen) > 0.5))))


def default_basis(measure: Measure, degree: int) -> Basis:
    return observable(measure, polynomials(measure, degree, natural_coordinate(measure)))


def fixed_degree_basis(measure: Measure, degree: int) -> Basis:
    """Polynomials in the input itself, as far as its moments allow."""
    plain = polynomials(measure, degree)
    return plain if plain.size > degree or measure.is_discrete else default_basis(measure, degree)


def extended(measure: Measure, basis: Basis, size: int) -> Basis:
    """The basis, followed by as many more functions as bring it to the size, if the law has that many."""
    if basis.size >= size:
        return basis
    more = default_basis(measure, size)
    joined = Basis(basis.pieces + more.pieces, scipy.linalg.block_diag(basis.matrix, more.matrix))
    return orthonormalised(measure, joined, cut=1e-4).truncated(size)


def _cusp(measure: Measure, knot: float) -> tuple[list[Piece], np.ndarray]:
    """Quarter powers of the distance on each side, as sums and differences in the order of `_CUSP_TERMS`."""
    steps = np.tile([1.0, 0.0, 0.0], (6, 1))
    pieces = [Piece(IDENTITY.then(ROOT, knot, side / measure.spread), steps) for side in (1, -1)]
    return pieces, np.column_stack([np.kron([1, sign], np.eye(7)[quarters]) for quarters, sign in _CUSP_TERMS])


def kinked(measure: Measure, smooth: Piece, coordinate: Coordinate, knots: Sequence[tuple[float, int]]) -> Basis:
    """The `smooth` polynomials in the coordinate, plus at each knot the one-sided powers from a given order to 3.

    Order 0 is a jump and 1 a kink. The functions come by increasing order, so that they can be damped like degrees.
    """
    pieces = [smooth]
    blocks, ranks = [np.eye(pieces[0].size)], list(np.arange(pieces[0].size, dtype=float))
    for knot, order in knots:
        if order == CUSP:
            sides, block = _cusp(measure, knot)
            pieces += sides
            blocks.append(block)
            ranks += list(0.5 + 0.6 * np.arange(len(_CUSP_TERMS)))
            continue
        side = (knot, np.inf) if knot > measure.median else (-np.inf, knot)
        pieces.append(orthonormal_piece(measure, coordinate, 3, *side))
        piece = pieces[-1]
        # Row j holds the j-th derivatives at the knot, so the inverse's columns are the powers.
        jets = [piece.whole().values(np.array([knot]))[0]]
        for _ in range(piece.size - 1):
            jets.append(jets[-1] @ piece.differentiation())
        blocks.append(np.linalg.inv(jets)[:, order:])
        ranks += [power + 0.5 for power in range(order, piece.size)]
    mixing = scipy.linalg.block_diag(*blocks)[:, np.argsort(ranks, kind="stable")]
    return orthonormalised(measure, Basis(tuple(pieces), mixing))
