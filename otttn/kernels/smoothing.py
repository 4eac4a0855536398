"""Hidden Markov chains whose transitions are one of a few kinds. States run along wide rows."""

import math

import numpy as np

from otttn.kernels.compilation import inlined, kernel
from otttn.kernels.lanes import WIDE, fill_wide, get, put, total, wide_rows, widened


def both_ways(transitions: np.ndarray) -> list[np.ndarray]:
    """Each kind's matrix and its transpose, as `smoothed` takes them."""
    tables = transitions, transitions.swapaxes(1, 2)
    return [widened(np.vstack(list(each))).reshape(*transitions.shape[:2], -1) for each in tables]


@inlined
def _step(state: np.ndarray, row: int, emissions: np.ndarray, place: int, matrix: np.ndarray, to: int) -> float:
    """One row times an emission and then a matrix, into another. It is divided by the sum that is returned."""
    mass = 1e-300
    for start in range(0, len(matrix), WIDE):
        mass += total(get(state, row, start) * get(emissions, place, start))
    for start in range(0, len(matrix), WIDE):
        moved = fill_wide(0.0)
        for level in range(len(matrix)):
            moved += get(matrix, level, start) * (state[row, level] * emissions[place, level])
        put(state, to, start, moved * (1 / mass))
    return mass


@kernel
def smoothed(
    emissions: np.ndarray, ends: np.ndarray, first: np.ndarray, transitions: np.ndarray, reverses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each kind: each place's chances given the others of its chain, and each chain's log evidence.

    The chains lie end to end in the emissions. The chances are over what they make of the place's own emission.
    """
    count, levels = len(emissions), len(first)
    chances, evidence = np.empty((len(transitions), count, levels)), np.zeros((len(transitions), len(ends)))
    forward, backward = wide_rows(count + 1, levels), wide_rows(count + 1, levels)
    for kind in range(len(transitions)):
        for chain in range(len(ends)):
            start, stop = ends[chain - 1] if chain else 0, ends[chain]
            for level in range(levels):
                forward[start, level], backward[stop, level] = first[level], 1.0
            for place in range(start, stop):
                evidence[kind, chain] += math.log(_step(forward, place, emissions, place, transitions[kind], place + 1))
            for place in range(stop - 1, start - 1, -1):
                _step(backward, place + 1, emissions, place, reverses[kind], place)
                mass = 1e-300
                for level in range(levels):
                    chances[kind, place, level] = forward[place, level] * backward[place + 1, level]
                    mass += chances[kind, place, level] * emissions[place, level]
                for level in range(levels):
                    chances[kind, place, level] *= 1 / mass
    return chances, evidence
