"""What `setBases` accepts. Each family is made orthonormal under the law of the input it is given to."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import openturns as ot

from otttn.api.arguments import as_integer, as_table, class_name
from otttn.bases import dictionaries, families
from otttn.bases.basis import Basis
from otttn.bases.digits import FINEST_CELL, DigitOptions
from otttn.bases.measure import Measure

HIGHEST_DEGREE = 100
LARGEST_BASIS = 512
HIGHEST_REMAINDER = 15
_OPEN_DEGREE = 24


class UnivariateBasis:
    """A family of functions of one input."""

    def _built(self, measure: Measure, degree: int | None) -> Basis:
        """`degree` is the algorithm's, for a family that has no size of its own."""
        raise NotImplementedError

    def _is_open(self) -> bool:
        """Whether the algorithm may choose how many of the functions to use."""
        return False


def _equal_cells(measure: Measure, count: int) -> list[float]:
    return measure.exact_quantile(np.arange(1, count) / count).tolist()


@dataclass(frozen=True)
class PolynomialBasis(UnivariateBasis):
    """Polynomials in the input itself. Without a degree here or from ``setDegree``, it is chosen."""

    degree: int | None = None

    def __post_init__(self) -> None:
        if self.degree is not None:
            as_integer(self.degree, "degree", 0, HIGHEST_DEGREE)

    def _built(self, measure: Measure, degree: int | None) -> Basis:
        degree = degree if self.degree is None else self.degree
        if degree is None:
            return families.observable(measure, families.polynomials(measure, _OPEN_DEGREE))
        return families.fixed_degree_basis(measure, degree)

    def _is_open(self) -> bool:
        return self.degree is None


@dataclass(frozen=True)
class PiecewisePolynomialBasis(UnivariateBasis):
    """Polynomials of a degree on each cell, free to jump between cells.

    ``cells`` is their number, for cells of equal probability, or the list of the points between them.
    """

    cells: int | Sequence[float] = 4
    degree: int = 2

    def __post_init__(self) -> None:
        count = as_integer(self.cells, "number of cells", 1) if np.ndim(self.cells) == 0 else np.size(self.cells) + 1
        as_table(np.ravel(self.cells), "list of breaks")
        as_integer(count * (as_integer(self.degree, "degree", 0, 20) + 1), "size of a basis", 1, LARGEST_BASIS)

    def _built(self, measure: Measure, degree: int | None) -> Basis:
        cells = np.asarray(self.cells)
        breaks = _equal_cells(measure, int(cells)) if cells.ndim == 0 else cells.astype(float).tolist()
        return dictionaries.piecewise(measure, breaks, self.degree)


@dataclass(frozen=True)
class HaarWaveletBasis(UnivariateBasis):
    """Step functions on ``2 ** levels`` cells of equal probability."""

    levels: int = 4

    def __post_init__(self) -> None:
        as_integer(self.levels, "number of levels", 0, 9)

    def _built(self, measure: Measure, degree: int | None) -> Basis:
        return dictionaries.piecewise(measure, _equal_cells(measure, 2**self.levels), 0)


@dataclass(frozen=True)
class TrigonometricBasis(UnivariateBasis):
    """Sines and cosines with up to ``frequency`` periods over the input's range.

    Without a frequency here or a degree from ``setDegree``, it is chosen.
    """

    frequency: int | None = None

    def __post_init__(self) -> None:
        if self.frequency is not None:
            as_integer(self.frequency, "frequency", 1, HIGHEST_DEGREE)

    def _built(self, measure: Measure, degree: int | None) -> Basis:
        return dictionaries.trigonometric(measure, self.frequency or degree or _OPEN_DEGREE // 2)

    def _is_open(self) -> bool:
        return self.frequency is None


@dataclass(frozen=True)
class TensorizedBasis(UnivariateBasis):
    """Splits an input's probability level into digits and a polynomial remainder, each a mode of the network.

    It suits kinks, cusps, jumps and patterns that repeat from scale to scale. An input with atoms
    has no uniform level, and keeps an ordinary basis.

    Parameters
    ----------
    resolution : int, optional
        The number of digits. By default it is chosen.
    degree : int, optional
        The remainder's degree. By default it is that of ``setDegree``, or else chosen.
    base : int
        The base of the digits.
    interleaved : bool, optional
        Whether the tree starts with several inputs' digits ordered by scale, or grouped by input.
    """

    resolution: int | None = None
    degree: int | None = None
    base: int = 2
    interleaved: bool | None = None

    def __post_init__(self) -> None:
        base = as_integer(self.base, "base", 2, 16)
        if self.resolution is not None:
            as_integer(
                self.resolution, f"resolution in base {base}", 1, int(np.log(FINEST_CELL) / -np.log(base) + 1e-9)
            )
        if self.degree is not None:
            as_integer(self.degree, "degree of the remainder", 0, HIGHEST_REMAINDER)

    def _options(self, measure: Measure, degree: int | None) -> DigitOptions | None:
        degree = degree if self.degree is None else self.degree
        if measure.masses.sum() > 1e-6:
            return None
        return DigitOptions(
            self.resolution and int(self.resolution),
            degree and as_integer(degree, "degree of the remainder", 0, HIGHEST_REMAINDER),
            int(self.base),
            self.interleaved,
        )


def to_plain(family: Any) -> dict[str, Any] | None:
    if family is None:
        return None
    return {"class": type(family).__name__, **{k: np.asarray(value).tolist() for k, value in asdict(family).items()}}


def from_plain(plain: dict[str, Any] | None) -> UnivariateBasis | None:
    if plain is None:
        return None
    kind = {kind.__name__: kind for kind in UnivariateBasis.__subclasses__()}[plain["class"]]
    return kind(**{name: value for name, value in plain.items() if name != "class"})


def as_basis(family: Any) -> UnivariateBasis | None:
    """An OpenTURNS family stands for the functions it spans."""
    if family is None or isinstance(family, UnivariateBasis):
        return family
    name = class_name(family)
    if name == "FourierSeriesFactory":
        return TrigonometricBasis()
    if name == "HaarWaveletFactory":
        return HaarWaveletBasis()
    if name in ("MonomialFunctionFactory", "OrthogonalUniVariatePolynomialFunctionFactory") or isinstance(
        family, ot.OrthogonalUniVariatePolynomialFactory | ot.OrthogonalUniVariatePolynomialFamily
    ):
        return PolynomialBasis()
    raise TypeError(
        f"A basis must be one of otttn's or a univariate family of OpenTURNS, not a {type(family).__name__}."
    )
