"""How far the model's shares of variance can be from the metamodel's."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

# Error that is not white gathers where runs are scarce, and so averages out less well.
_GATHERING = 2.0
_UNDETECTED = 2.0


@dataclass(frozen=True)
class ErrorParts:
    """Variances, over the output's: `white` scatters about the fit at the runs, and `smooth` lies between them."""

    white: float
    smooth: float
    runs: int

    @staticmethod
    def of(error: float, training_error: float, runs: int) -> ErrorParts:
        """A linear smoother shrinks the noise at a run as much as it magnifies it when that run is left out."""
        white = error * min(training_error, error)
        return ErrorParts(white, error**2 - white, runs)

    def interval(self, shares: np.ndarray, level: float, reach: float) -> tuple[np.ndarray, np.ndarray]:
        """Bounds on shares, where `reach` is the fraction of the error's own variance that one of them may hold.

        With the model as f + e, a share S moves by 2 <e, Pf - Sf>, an average over the runs whose
        scatter is constant in the angle arcsin(sqrt(S)), and then by the variance of e itself.
        """
        factor = ndtri((1 + level) / 2)
        signal = max(1 - self.white - self.smooth, 0.01)
        turn = factor * np.sqrt((self.white + _GATHERING**2 * self.smooth) / (self.runs * signal))
        # Structure this much weaker than the white part would have passed for noise.
        unseen = self.smooth + self.white * min(1.0, _UNDETECTED / np.sqrt(self.runs))
        shift = factor / 4 * unseen / signal
        angles = np.arcsin(np.sqrt(np.clip(shares, 0, 1)))
        low, high = (np.sin(np.clip(angles + side * turn, 0, np.pi / 2)) ** 2 for side in (-1, 1))
        # The fit's spurious terms inflate a share less than its missing ones deflate it.
        spurious, missing = shift * (shares + 0.3 * reach * (1 - shares)), shift * reach * (1 - shares)
        return np.maximum(low - spurious - 1e-14, 0), np.minimum(high + missing + 1e-14, 1)
