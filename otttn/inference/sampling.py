"""Draws from a posterior whose prior is standard normal."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from otttn.inference import tuning
from otttn.linear.factorisations import cholesky, invert_lower


@dataclass(frozen=True, eq=False)
class State:
    """`cost` is minus the log posterior. `curvature` makes random matrices whose mean stands in for its Hessian."""

    place: np.ndarray
    cost: float
    gradient: np.ndarray
    curvature: Callable[[np.random.Generator], np.ndarray]


Density = Callable[[np.ndarray], State]


def _leapt(
    density: Density, state: State, momentum: np.ndarray, whitening: np.ndarray, step: float
) -> tuple[State, np.ndarray, float]:
    """The end of a few leapfrog steps, and the energy that they gained, which is infinite if they ran away."""
    energy, excess = state.cost + momentum @ momentum / 2, 0.0
    with np.errstate(all="ignore"):
        for _ in range(tuning.LEAPS):
            momentum = momentum - step / 2 * (whitening @ state.gradient)
            try:
                state = density(state.place + step * (momentum @ whitening))
            except np.linalg.LinAlgError:
                return state, momentum, np.inf
            momentum = momentum - step / 2 * (whitening @ state.gradient)
            excess = state.cost + momentum @ momentum / 2 - energy
            if not excess < tuning.FAR_BEHIND**2:
                return state, momentum, np.inf
    return state, momentum, excess


def wandering(density: Density, start: np.ndarray, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Hamiltonian Monte Carlo under a running mean of the curvature, with a part of the momentum kept.

    It forgives small errors in the energy, since an average gains more from moving on than from exact draws.
    """
    state, length, momentum = density(start), tuning.MINOR, rng.standard_normal(len(start))
    metric = state.curvature(rng)
    for turn in range(count):
        if turn % tuning.TRIES == 0:
            metric += (state.curvature(rng) - metric) / 2
            whitening = invert_lower(cholesky(metric))
        momentum = 0.5**0.5 * (momentum + rng.standard_normal(len(start)))
        step = length * tuning.MARGIN ** rng.uniform(-1, 1)
        trial, moving, excess = _leapt(density, state, momentum, whitening, step)
        chance = np.exp(-max(excess, 0) / tuning.FORGIVEN)
        length *= tuning.MARGIN ** (chance - tuning.ACCEPTED)
        state, momentum = (trial, moving) if rng.random() < chance else (state, -momentum)
        yield state.place
