"""The error in what a design cannot see."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from otttn.bases.basis import Basis
from otttn.inference.sources import Features
from otttn.linear.precision import TINY


@dataclass(frozen=True, eq=False)
class Term:
    """Functions of one or two inputs, each of which has a random weight of variance one.

    They are columns of coefficients on the products of basis functions in `degrees`.
    """

    inputs: tuple[int, ...]
    degrees: np.ndarray
    coefficients: np.ndarray


@dataclass(frozen=True, eq=False)
class Unseen(Features):
    """With a `scatter`, each draw has a log-normal factor of that deviation, and so more variance."""

    bases: dict[int, Basis]
    terms: Sequence[Term]
    scatter: float = 0.0

    def features(self, x: np.ndarray) -> np.ndarray:
        tables = {index: basis.values(x[:, index]) for index, basis in self.bases.items()}
        return np.hstack(
            [
                np.prod([tables[i][:, own] for i, own in zip(term.inputs, term.degrees.T)], axis=0) @ term.coefficients
                for term in self.terms
            ]
        )

    def weights(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Each term's size is only a guess, so each draw gives it another."""
        shape = len(self.terms), count
        sizes = np.sqrt(rng.exponential(size=shape)) * rng.lognormal(0.0, self.scatter, count)
        sizes = np.repeat(sizes, [term.coefficients.shape[1] for term in self.terms], axis=0)
        return sizes * rng.standard_normal(sizes.shape)

    def by_input(self, dimension: int) -> np.ndarray:
        """The variance that each input is to blame for. That of a pair goes to the one that is less seen alone."""
        alone, shares = np.full(dimension, TINY), np.zeros(dimension)
        for term in sorted(self.terms, key=lambda term: len(term.inputs)):
            inputs, variance = list(term.inputs), np.sum(term.coefficients**2)
            alone[inputs] += variance * (len(inputs) == 1)
            shares[inputs] += variance * alone[inputs] / alone[inputs].sum()
        return shares
