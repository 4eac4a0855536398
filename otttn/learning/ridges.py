"""Functions of a few linear combinations of the inputs, which take far fewer parameters than their network does."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.polynomial import chebyshev

from otttn.linear.factorisations import svd
from otttn.linear.products import row_kronecker
from otttn.linear.ridge import Ridge

_DEGREES = {1: 30, 2: 16}
_DECAYS = (0.8, 0.65, 0.5, 0.35, 0.2, 0.08)
_WIDTH = 5.0
# The prior variance of a change of direction, summed over its entries.
_TURN = 0.3


@dataclass(frozen=True, eq=False)
class RidgeFunction:
    """Chebyshev polynomials of bounded transforms of z @ directions."""

    directions: np.ndarray
    degrees: np.ndarray
    coefficients: np.ndarray

    def _tables(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        t = z @ self.directions
        root = 1 / np.hypot(t, _WIDTH)
        # Scaled so that the ends of the interval lie at six deviations.
        stretch = np.hypot(6, _WIDTH) / 6
        return np.clip(stretch * t * root, -1, 1), stretch * _WIDTH**2 * root**3

    def design(self, z: np.ndarray) -> np.ndarray:
        tables = chebyshev.chebvander(self._tables(z)[0], self.degrees.max())
        return np.prod([tables[:, k, degrees] for k, degrees in enumerate(self.degrees.T)], axis=0)

    def __call__(self, z: np.ndarray) -> np.ndarray:
        return self.design(z) @ self.coefficients

    def turning(self, z: np.ndarray) -> np.ndarray:
        """The Jacobian with respect to the directions."""
        (u, slopes), highest = self._tables(z), self.degrees.max()
        tables = chebyshev.chebvander(u, highest)
        derivatives = tables[..., :-1] @ chebyshev.chebder(np.eye(highest + 1))
        for k in range(u.shape[1]):
            factors = [(derivatives if j == k else tables)[:, j, degrees] for j, degrees in enumerate(self.degrees.T)]
            slopes[:, k] *= np.prod(factors, axis=0) @ self.coefficients
        return row_kronecker(z, slopes)


@dataclass(frozen=True, eq=False)
class RidgeFit:
    function: RidgeFunction
    left_out: np.ndarray
    variances: np.ndarray
    noise: float


def fit_ridge(
    z: np.ndarray, y: np.ndarray, roots: np.ndarray, start: np.ndarray, probes: np.ndarray, level: float
) -> RidgeFit:
    """Variable projection from the directions in `start`, with the polynomial's prior chosen by its evidence.

    `z` and `probes` are standardised inputs, and `level` is a first guess of the error.
    """
    count = start.shape[1]
    degrees = np.array([d for d in product(range(_DEGREES[count] + 1), repeat=count) if sum(d) <= _DEGREES[count]])
    targets, noise = y * roots, level**2
    size, turn = 10 * np.sqrt(np.mean(targets**2)), np.sqrt(_TURN / len(start))

    def projected(directions: np.ndarray, decays: tuple[float, ...]) -> tuple[float, float, RidgeFunction, np.ndarray]:
        design, best = RidgeFunction(directions, degrees, np.empty(0)).design(z).T * roots, None
        for decay in decays:
            prior = size * decay ** degrees.sum(axis=1)
            used = prior * np.sqrt(len(y) / noise) > 0.03
            features = design[used] * (prior[used] / np.sqrt(noise))[:, None]
            ridge = Ridge(features)
            standard = ridge.step(targets / np.sqrt(noise))
            standard += ridge.step(targets / np.sqrt(noise) - standard @ features, standard)
            misfit = np.sum((targets / np.sqrt(noise) - standard @ features) ** 2) + standard @ standard
            function = RidgeFunction(directions, degrees[used], standard * prior[used])
            option = (misfit + ridge.log_determinant(), decay, function, prior[used])
            best = option if best is None or option[0] < best[0] else best
        assert best is not None
        return best

    def tangent(function: RidgeFunction, prior: np.ndarray, points: np.ndarray) -> np.ndarray:
        turns = function.turning(points) * turn
        return np.vstack([(function.design(points) * prior).T, turns.T]) / np.sqrt(noise)

    directions, noises = start, [np.inf] * 3
    while True:
        cost, decay, function, prior = projected(directions, _DECAYS)
        residuals = targets - function(z) * roots
        ridge = Ridge(tangent(function, prior, z) * roots)
        freedoms = ridge.sample_freedoms()
        if len(noises) > 32 or (len(noises) > 5 and noise > 0.85 * noises[-3]):
            break
        pull = np.append(function.coefficients / prior, np.zeros(start.size))
        step = turn * ridge.step(residuals / np.sqrt(noise), pull)[len(prior) :].reshape(start.shape)
        for length in (1.0, 0.4, 0.1):
            u, _, vt = svd(directions + length * step)
            trial_cost, _, trial, _ = projected(u @ vt, (decay,))
            if trial_cost < cost:
                directions, residuals = trial.directions, targets - trial(z) * roots
                break
        noises.append(noise)
        noise = max(residuals @ residuals / max(freedoms.sum(), 0.5), noise / 300, 1e-26 * size**2)
    variances = noise * ridge.prediction_variances(tangent(function, prior, probes))
    return RidgeFit(function, residuals / freedoms, variances, noise)
