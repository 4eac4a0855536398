"""The one description of a function that every export is written from."""

import math
from collections.abc import Iterator
from functools import reduce
from itertools import pairwise

import numpy as np

from otttn.bases.basis import Basis
from otttn.bases.coordinate import Warp
from otttn.bases.digits import Digits, Levels
from otttn.bases.piece import Piece
from otttn.export.steps import Step, needed
from otttn.kernels.machine import AFFINE, COSINE, LOGARITHM, ROOT, SATURATION
from otttn.network.function import TensorFunction


def _clipped(x: Step, low: float, high: float = math.inf) -> Step:
    """NaN stays NaN."""
    x = x.then("if_less", low, low, x) if low > -math.inf else x
    return Step(x.steps, "if_less", (high, x, high, x)) if high < math.inf else x


def _warped(x: Step, warp: Warp) -> Step:
    """In the few functions that every runtime has in double precision."""
    u = (x - warp.shift) * warp.scale
    if warp.kind == AFFINE:
        return u
    if warp.kind == LOGARITHM:
        return _clipped(u, 1.0).then("log")
    if warp.kind == ROOT:
        return _clipped(u, 0.0).then("sqrt").then("sqrt")
    if warp.kind == COSINE:
        return (u + math.pi / 2).then("sin")
    hypotenuse = (u * u + 1.0).then("sqrt")
    if warp.kind == SATURATION:
        return u / hypotenuse
    sign = u.then("if_less", 0.0, -1.0, 1.0)
    return (u * sign + hypotenuse).then("log") * sign


def _polynomials(x: Step, piece: Piece) -> list[Step]:
    t = reduce(_warped, piece.coordinate.warps, x)
    height = x.then("if_less", piece.high, piece.height, 0.0) if piece.high < math.inf else piece.height
    height = x.then("if_less", piece.low, 0.0, height) if piece.low > -math.inf else height
    # The product carries a NaN through a basis that is only the constant.
    values = [t * 0.0 + height]
    for a, b, c in piece.steps.tolist():
        following = (t * a + b) * values[-1]
        values.append(following - values[-2] * c if len(values) > 1 else following)
    return values


def _stacked(numbers: list[Step]) -> Step:
    return numbers[0].then("stack", *numbers[1:], width=len(numbers))


def _pieces(x: Step, basis: Basis) -> Step:
    x = _clipped(x, *basis.limits) if basis.limits else x
    return _stacked([value for piece in basis.pieces for value in _polynomials(x, piece)])


def _level(x: Step, levels: Levels) -> Step:
    """The spline's panel is found by halving."""
    knots = levels.table[:, 0]
    if len(knots) == 2:
        return _clipped((x - knots[0]) * levels.table[0, 2], 0.0, 1.0)
    x, starts = _clipped(x, knots[0], knots[-1]), knots[:-1]
    # A place is never NaN, whatever the input.
    place = x.then("if_less", 0.0, 0.0, 0.0)
    for power in reversed(range(len(starts).bit_length())):
        further = _clipped(place + 2.0**power, -math.inf, len(starts) - 1.0)
        place = x.then("if_less", further.then("lookup", tables=(starts,)), place, further)
    t, terms = (
        x - place.then("lookup", tables=(starts,)),
        [place.then("lookup", tables=(row,)) for row in levels.cubics],
    )
    return _clipped(reduce(lambda total, term: total * t + term, terms), 0.0, 1.0)


def _modes(x: Step, digits: Digits) -> Iterator[Step]:
    cells = float(digits.base**digits.resolution)
    scaled = _level(x, digits.levels) * cells
    whole = _clipped(scaled.then("floor"), -math.inf, cells - 1)
    prefixes = [(whole / float(digits.base**power)).then("floor") for power in range(digits.resolution, -1, -1)]
    yield from (longer - shorter * float(digits.base) for shorter, longer in pairwise(prefixes))
    yield from [scaled - whole] * digits.remainder


def steps_of(function: TensorFunction) -> list[Step]:
    """From the inputs, which are the first, to the outputs, which are the last."""
    inputs, modes = Step([], "input", width=len(function.groups)), list[Step]()
    for index in range(inputs.width):
        x, digits = inputs.then("entry", index), function.encoding and function.encoding.inputs[index]
        modes += _modes(x, digits) if digits else [x]
    tensor, messages = function.on_pieces, list(map(_pieces, modes, function.bases))
    for node, (edges, core) in enumerate(zip(tensor.tree.children, tensor.cores)):
        incoming = [messages[edge] for edge in edges]
        while len(incoming) > 2:
            incoming[:2] = [incoming[0].then("outer", incoming[1], width=incoming[0].width * incoming[1].width)]
        width = core.shape[-1]
        tables = core.reshape(-1, width), function.offset if node == tensor.tree.root else np.zeros(width)
        messages.append(incoming[0].then("contract", *incoming[1:], width=width, tables=tables))
    if function.is_probability:
        _stacked([_clipped(messages[-1].then("entry", output), 0.0, 1.0) for output in range(tensor.outputs)])
    return needed(inputs.steps)
