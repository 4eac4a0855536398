"""Changes of variable, in which polynomials may converge faster than in the input itself."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from otttn.kernels.machine import AFFINE, ARCSINH, COSINE, LOGARITHM, ROOT
from otttn.kernels.program import Assembler, Rows


class Warp(NamedTuple):
    """x -> g(u) with u = (x - shift) scale.

    g is u, log(max(u, 1)), asinh(u), u / sqrt(1 + u^2), cos(u) or max(u, 0)^(1/4).
    """

    kind: int
    shift: float
    scale: float

    def jet(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The value and its first two derivatives."""
        u = (x - self.shift) * self.scale
        if self.kind == AFFINE:
            value, slope, bend = u, np.ones_like(u), np.zeros_like(u)
        elif self.kind == LOGARITHM:
            slope = (u >= 1) / np.maximum(u, 1)
            value, bend = np.log(np.maximum(u, 1)), -(slope**2)
        elif self.kind == ROOT:
            value, inverse = np.maximum(u, 0) ** 0.25, (u > 0) / np.maximum(u, 1e-100)
            slope, bend = value * inverse / 4, -3 / 16 * value * inverse**2
        elif self.kind == COSINE:
            value, slope, bend = np.cos(u), -np.sin(u), -np.cos(u)
        else:
            root = 1 / np.hypot(1, u)
            if self.kind == ARCSINH:
                value, slope, bend = np.arcsinh(u), root, -u * root**3
            else:
                value, slope, bend = u * root, root**3, -3 * u * root**5
        return value, slope * self.scale, bend * self.scale * self.scale


@dataclass(frozen=True)
class Coordinate:
    warps: tuple[Warp, ...]

    def then(self, kind: int, shift: float, scale: float) -> Coordinate:
        return Coordinate((*self.warps, Warp(kind, float(shift), float(scale))))

    @property
    def is_affine(self) -> bool:
        return all(warp.kind == AFFINE for warp in self.warps)

    @property
    def kinks(self) -> list[float]:
        """Where a logarithm or a root of the input turns constant, and a few points beyond, while it is still steep."""
        places = {LOGARITHM: [1, 3, 9, 27], ROOT: [0, *0.2 ** np.arange(1, 14)]}
        return [w.shift + u / w.scale for w in self.warps[:1] for u in places.get(w.kind, [])]

    def jet(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        slope, bend = np.ones_like(x), np.zeros_like(x)
        for warp in self.warps:
            x, outer_slope, outer_bend = warp.jet(x)
            slope, bend = outer_slope * slope, outer_bend * slope**2 + outer_slope * bend
        return x, slope, bend

    def __call__(self, x: np.ndarray) -> np.ndarray:
        for warp in self.warps:
            x = warp.jet(x)[0]
        return x

    def emit(self, assembler: Assembler, x: Rows) -> Rows:
        for warp in self.warps:
            x = assembler.warp(x, *warp)
        return x


IDENTITY = Coordinate(())
