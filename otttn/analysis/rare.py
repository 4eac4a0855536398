"""Small probabilities of a cheap function of standard normal variables, by subset simulation (Au and Beck, 2001)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_CHAIN = 5
SMALLEST_PROBABILITY = 1e-13


@dataclass(frozen=True, eq=False)
class Population:
    """Weighted points that stand for the whole law, crowded where the function's `values` are low.

    Each descends from one of the `size` first draws, its family. Those are independent, whatever the chains did.
    """

    points: np.ndarray
    values: np.ndarray
    weights: np.ndarray
    families: np.ndarray
    size: int

    def probability(self, bound: float = 0.0) -> float:
        return float(self.weights @ (self.values < bound))

    def variation_of(self, is_inside: np.ndarray) -> float:
        """The coefficient of variation of those points' probability."""
        shares = np.bincount(self.families[is_inside], self.weights[is_inside], self.size)
        return float(np.linalg.norm(shares / shares.sum() - 1 / self.size)) if shares.any() else 1.0

    @property
    def variation(self) -> float:
        return self.variation_of(self.values < 0)


def subset_simulation(
    function: Callable[[np.ndarray], np.ndarray],
    dimension: int,
    bound: float,
    size: int,
    rng: np.random.Generator,
    least: float = 0.0,
) -> Population:
    """Each level keeps the lowest fifth of its points and grows a Markov chain from each, until `bound` is common.

    It also ends once the lowest `least` of the law is.
    """
    points = rng.standard_normal((size, dimension))
    values = function(points)
    families: np.ndarray = np.arange(size)
    mass, step, levels = 1.0, 0.7, []
    while mass > max(SMALLEST_PROBABILITY, _CHAIN * least):
        cut = np.partition(values, len(values) // _CHAIN)[len(values) // _CHAIN]
        # On a plateau, only what lies strictly under it is a step forward.
        inside = values < cut
        if cut < bound or not inside.any():
            break
        levels.append(
            (points[~inside], values[~inside], np.full(np.sum(~inside), mass / len(values)), families[~inside])
        )
        mass *= inside.mean()
        chain = [(points[inside], values[inside])]
        length = round(size / inside.sum())
        families = np.tile(families[inside], length)
        for _ in range(length):
            here, known = chain[-1]
            trial = np.sqrt(1 - step**2) * here + step * rng.standard_normal(here.shape)
            found = function(trial)
            accepted = found < cut
            chain.append((np.where(accepted[:, None], trial, here), np.where(accepted, found, known)))
            step = min(step * np.exp(accepted.mean() - 0.42), 1.0)
        points, values = (np.concatenate(part) for part in zip(*chain[1:]))
    levels.append((points, values, np.full(len(values), mass / len(values)), families))
    points, values, weights, families = (np.concatenate(part) for part in zip(*levels))
    return Population(points, values, weights, families, size)
