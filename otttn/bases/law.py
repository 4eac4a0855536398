"""The law of all inputs together, as the numerical layers see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from otttn.bases.measure import Measure


@dataclass(frozen=True)
class InputLaw:
    """`draw(count)` returns random points of the joint law, dependence included.

    `relevance` weighs the points where errors are integrated, if some count for less than the law says.
    """

    marginals: Sequence[Measure]
    draw: Callable[[int], np.ndarray]
    independent: bool = True
    relevance: Callable[[np.ndarray], np.ndarray] | None = None

    @property
    def dimension(self) -> int:
        return len(self.marginals)

    def marginal(self, kept: Sequence[int]) -> InputLaw:
        return InputLaw([self.marginals[i] for i in kept], lambda count: self.draw(count)[:, kept], self.independent)

    def stratified(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """A Latin hypercube under the product of the marginals."""
        return np.column_stack(
            [marginal.quantile((rng.permutation(count) + rng.random(count)) / count) for marginal in self.marginals]
        )
