"""What a cheaper model tells a fit to the dear one."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from otttn.network.function import TensorFunction


@dataclass(frozen=True, eq=False)
class Guide:
    """A fit to so many `runs` of a cheaper model, in units of its deviations.

    `doubts` are the variances of its errors that the dear runs cannot show, as they lie where it is right.
    """

    function: TensorFunction
    doubts: np.ndarray
    runs: int

    def combined(self, direction: np.ndarray) -> Guide:
        function = self.function
        tensor = function.tensor.map_outputs((function.scale * direction)[:, None])
        function = replace(function, tensor=tensor, offset=function.offset @ direction[:, None], scale=np.ones(1))
        return Guide(function, self.doubts @ direction[:, None] ** 2, self.runs)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Of its first output."""
        return self.function(x)[:, 0]
