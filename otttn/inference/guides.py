"""What a cheaper model tells a fit to the dear one."""

from dataclasses import dataclass

import numpy as np

from otttn.network.function import TensorFunction


@dataclass(frozen=True, eq=False)
class Guide:
    """The runs of a cheaper model and a fit to them, in units of its deviations.

    `doubts` are the variances of its errors that the dear runs cannot show, as they lie where it is right.
    """

    function: TensorFunction
    doubts: np.ndarray
    x: np.ndarray
    y: np.ndarray

    def column(self, output: int) -> Guide:
        return Guide(self.function.marginal([output]), self.doubts[[output]], self.x, self.y[:, [output]])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Of its first output."""
        return self.function(x)[:, 0]
