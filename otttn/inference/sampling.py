"""Draws from a posterior whose prior is standard normal."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas

from otttn.inference import tuning
from otttn.linear.factorisations import cholesky
from otttn.linear.precision import TINY


@dataclass(frozen=True, eq=False)
class State:
    """`cost` is minus the log posterior. `curvature` makes random matrices whose mean stands in for its Hessian.

    `blur` is the one that the density should have near this place.
    """

    place: np.ndarray
    cost: float
    gradient: np.ndarray
    curvature: Callable[[np.random.Generator], np.ndarray]
    blur: Callable[[], np.ndarray]


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / ((vector @ vector) ** 0.5 + TINY)


def _steered(heading: np.ndarray, slope: np.ndarray, time: float) -> tuple[np.ndarray, float]:
    """A heading of length one after so long on a slope, and the kinetic energy that this stands for."""
    downhill, pull = _unit(-slope), time * (slope @ slope * len(slope)) ** 0.5 / (len(slope) - 1)
    aim, rest = downhill @ heading, np.exp(-pull)
    heading = _unit(downhill * (1 - rest) * (1 + rest + aim * (1 - rest)) + 2 * rest * heading)
    return heading, (len(slope) - 1) * (pull + np.log((1 + aim + (1 - aim) * rest**2) / 2))


def chain(
    density: Callable[..., State], start: np.ndarray, slack: float, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Places without end, by microcanonical Langevin dynamics (Robnik and Seljak).

    The speed is constant under a running mean of the curvature, so a steep start neither stalls nor throws it.
    Steps err in the energy by about `slack`: an average gains more from moving on than from exact draws.
    """
    state, step, memory = density(start, 0.0, rng), tuning.MINOR / 2, tuning.CHAIN_MEMORY
    heading, metric = _unit(rng.standard_normal(len(start))), state.curvature(rng)
    while True:
        blur = state.blur()
        state = density(state.place, blur, rng)
        metric = (metric + state.curvature(rng)) / 2
        factor = cholesky(metric.T)
        slope = blas.dtrsv(factor, state.gradient, lower=1)
        for _ in range(memory):
            with np.errstate(all="ignore"):
                heading, before = _steered(heading, slope, step / 2)
                try:
                    move = step * len(start) ** 0.5 * blas.dtrsv(factor, heading, lower=1, trans=1)
                    trial = density(state.place + move, blur, rng)
                    next_slope = blas.dtrsv(factor, trial.gradient, lower=1)
                    heading, after = _steered(heading, next_slope, step / 2)
                    excess = trial.cost - state.cost + before + after
                except np.linalg.LinAlgError:
                    excess = np.inf
            noise = rng.standard_normal(len(start))
            if excess < tuning.FAR_BEHIND * slack:
                state, slope, heading = trial, next_slope, _unit(heading + noise * (2 / memory / len(start)) ** 0.5)
            else:
                heading, step = _unit(noise), step * 0.5**0.5
            step *= np.exp((1 if abs(excess) < slack else -2) / memory)
            yield state.place
