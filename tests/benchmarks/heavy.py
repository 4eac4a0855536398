"""Outputs with heavy tails, where a few unseen points hold most of the variance."""

import numpy as np
import openturns as ot
from problems import Problem, cube


def heavy():
    def ramp(dimension, total):
        return total * np.arange(1, dimension + 1) / np.arange(1, dimension + 1).sum()

    return {
        "exponential of 5 normals": Problem(ot.Normal(5), lambda x: np.exp(x @ ramp(5, 2.5)) + x[:, 0]),
        "exponential of 15 normals": Problem(ot.Normal(15), lambda x: np.exp(x @ ramp(15, 4)) - 1),
        "two exponentials": Problem(ot.Normal(8), lambda x: np.exp(x @ ramp(8, 3)) - np.exp(x[:, :3].sum(axis=1) / 2)),
        "exponential of uniforms": Problem(cube(10), lambda x: np.exp(x @ ramp(10, 8) + x[:, 0] * x[:, 1])),
        "corner peak in 3": Problem(cube(3, 0, 1), lambda x: (1 + x @ ramp(3, 9)) ** -4),
        "corner peak in 6": Problem(cube(6, 0, 1), lambda x: (1 + x @ ramp(6, 4)) ** -7),
        "corner peak in 10": Problem(cube(10, 0, 1), lambda x: (1 + x @ ramp(10, 2)) ** -11),
        "squared hinge": Problem(ot.Normal(4), lambda x: np.maximum(x @ ramp(4, 2) - 1, 0) ** 2),
    }
