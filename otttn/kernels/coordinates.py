"""Points under one set of a warped process's parameters, and the chain rule back to those. Tables are wide rows."""

import math
from typing import Any, NamedTuple

import numpy as np

from otttn.kernels.compilation import inlined, kernel
from otttn.kernels.elementary import bent_by, by_bend, excess_of, logarithm
from otttn.kernels.lanes import WIDE, add, fill_wide, get, put, wide_rows

# The logarithm of the factor by which an amplitude may grow from the centre of the law, or fall.
GROWTH = 1.5


class Places(NamedTuple):
    """Where each parameter stands in their vector. Sizes, rates, levels and widths are there as logarithms."""

    bends: np.ndarray  # (inputs,)
    trend: np.ndarray  # (degrees, inputs)
    rates: np.ndarray  # (parts, inputs)
    decays: np.ndarray  # (parts,)
    levels: np.ndarray  # (parts,)
    directions: np.ndarray  # (inputs + ridges, directions)
    tilt: np.ndarray  # (inputs,)
    widths: np.ndarray  # (ridges,)
    planes: np.ndarray  # (planes, inputs + 1, ridges)
    link: np.ndarray  # (outputs,)
    nugget: np.ndarray


class Coordinates(NamedTuple):
    """`features` are the powers, the ridges, the mean and the tilt. `shares` are each ridge's planes' in it."""

    features: np.ndarray
    shares: np.ndarray
    trend: np.ndarray
    first: np.ndarray
    second: np.ndarray


@inlined
def _width(values: np.ndarray, at: Places, ridge: int) -> float:
    """Every other ridge is a least."""
    return math.exp(values[at.widths[ridge]]) * (1 - 2 * (ridge % 2))


@inlined
def _combination(table: np.ndarray, start: int, values: np.ndarray, places: np.ndarray) -> Any:
    total = fill_wide(0.0)
    for row in range(len(places)):
        total += get(table, row, start) * values[places[row]]
    return total


@kernel
def placed(table: np.ndarray, count: int, values: np.ndarray, at: Places) -> Coordinates:
    """The table has each input's score, then its higher degrees.

    The ridges are the mean of one output, and terms in the trend of several, which each weigh them otherwise.
    """
    size, ridges, planes, terms = len(at.bends), len(at.widths), len(at.planes), at.trend.size
    is_shared, directions = len(at.link) > 1, at.directions.shape[1]
    features, shares = wide_rows(size + ridges + 2, count), wide_rows(ridges * planes, count)
    trend = wide_rows(terms + 1 + ridges * is_shared, count)
    first, second = wide_rows(size + directions + 2, count), wide_rows(size + 2, count)
    for start in range(0, count, WIDE):
        for index in range(size):
            put(features, index, start, bent_by(get(table, index, start), values[at.bends[index]]))
        for term in range(terms):
            plain = get(features if term < size else table, term, start)
            put(trend, term, start, plain * math.exp(values[at.trend[term // size, term % size]]))
        put(trend, terms, start, fill_wide(2.0))
        for ridge in range(ridges):
            top, total, rows = fill_wide(-np.inf), fill_wide(0.0), range(ridge * planes, (ridge + 1) * planes)
            for row in rows:
                places = at.planes[row % planes, :, ridge]
                put(shares, row, start, _combination(features, start, values, places[:-1]) + values[places[-1]])
                top = max(top, get(shares, row, start))
            for row in rows:
                put(shares, row, start, excess_of(get(shares, row, start) - top) + 1.0)
                total += get(shares, row, start)
            for row in rows:
                put(shares, row, start, get(shares, row, start) / total)
            height = (top + logarithm(total)) * _width(values, at, ridge)
            put(features, size + ridge, start, height)
            add(trend if is_shared else features, terms + 1 + ridge if is_shared else size + ridges, start, height)
        # A bounded growth cannot run wild past the runs.
        tilt = bent_by(_combination(table, start, values, at.tilt), 2.0)
        tilt = tilt / (tilt + 1.0)
        put(features, size + ridges + 1, start, tilt)
        for direction in range(directions):
            put(first, size + direction, start, _combination(features, start, values, at.directions[:, direction]))
        for number in range(2):
            part = second if number else first
            for index in range(size):
                put(part, index, start, get(features, index, start) * math.exp(values[at.rates[number, index]]))
            for axis in range(len(part) - 2):
                add(part, len(part) - 2, start, get(part, axis, start) * get(part, axis, start) * -0.5)
            put(part, len(part) - 1, start, (excess_of(tilt * GROWTH) + 1.0) * math.exp(values[at.levels[number]]))
    return Coordinates(features, shares, trend, first, second)


@inlined
def _pass_back(
    by: Any, table: np.ndarray, start: int, values: np.ndarray, places: np.ndarray, pulls: np.ndarray, out: np.ndarray
) -> None:
    """The reverse of a combination."""
    for row in range(len(places)):
        put(out, places[row], start, by * get(table, row, start))
        add(pulls, row, 0, by * values[places[row]])


@kernel
def pulled_back(
    table: np.ndarray, count: int, values: np.ndarray, at: Places, own: Coordinates, by: tuple[np.ndarray, ...]
) -> np.ndarray:
    """Each point's slopes in the parameters, from those in the radial parts, and in the trend followed by the mean."""
    size, ridges, planes, terms = len(at.bends), len(at.widths), len(at.planes), at.trend.size
    out, pulls, features, by_trend = wide_rows(len(values), count), wide_rows(size + ridges, 1), own.features, by[2]
    for start in range(0, count, WIDE):
        pulls[:], by_tilt = 0.0, fill_wide(0.0)
        for number in range(2):
            part = by[number]
            for index in range(size):
                pull = get(part, index, start) * math.exp(values[at.rates[number, index]])
                put(out, at.rates[number, index], start, pull * get(features, index, start))
                add(pulls, index, 0, pull)
            # Each pair of points shares its decay.
            put(out, at.decays[number], start, get(part, len(part) - 2, start) * 0.5)
            put(out, at.levels[number], start, get(part, len(part) - 1, start))
            by_tilt += get(part, len(part) - 1, start) * -GROWTH
        tilt = get(features, size + ridges + 1, start)
        for index in range(size):
            put(out, at.tilt[index], start, by_tilt * (tilt * tilt - 1.0) * get(table, index, start))
        for direction in range(at.directions.shape[1]):
            pull = get(by[0], size + direction, start)
            _pass_back(pull, features, start, values, at.directions[:, direction], pulls, out)
        for ridge in range(ridges):
            pull = get(pulls, size + ridge, 0) + get(by_trend, min(terms + 1 + ridge, len(by_trend) - 1), start)
            put(out, at.widths[ridge], start, pull * get(features, size + ridge, start))
            for plane in range(planes):
                places = at.planes[plane, :, ridge]
                by_height = pull * get(own.shares, ridge * planes + plane, start) * _width(values, at, ridge)
                put(out, places[-1], start, by_height)
                _pass_back(by_height, features, start, values, places[:-1], pulls, out)
        for term in range(terms):
            pull = get(by_trend, term, start) * get(own.trend, term, start)
            put(out, at.trend[term // size, term % size], start, pull)
        for index in range(size):
            pull = get(pulls, index, 0) + get(by_trend, index, start) * math.exp(values[at.trend[0, index]])
            slope = by_bend(get(table, index, start), get(features, index, start), values[at.bends[index]])
            put(out, at.bends[index], start, pull * slope)
    return out
