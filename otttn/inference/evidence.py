"""What a fit says of its own error."""

from dataclasses import dataclass, field

import numpy as np

from otttn.inference import tuning


@dataclass(frozen=True, eq=False)
class Evidence:
    """Leave-one-out residuals, each times the root of its run's weight, and posterior variances at the probes.

    `chosen` counts the coefficients that were picked on the runs, each for the share of a run that it takes
    to fix one, and `tuned` the smooth parameters that they had a say in.
    `checked` is an error from whole refits.
    `gap` is the distance of a copy from the model that all this is about, and `rivalry` that of a
    function from others that the runs like nearly as well. `reliances` are its typical squared slopes in the guides.
    """

    left_out: np.ndarray
    variances: np.ndarray
    noise: float
    chosen: float = 0.0
    tuned: float = 0.0
    checked: float = 0.0
    gap: float = 0.0
    rivalry: float = 0.0
    reliances: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @property
    def scale(self) -> float:
        """The size of a typical residual, which a few bad runs do not move."""
        return float(np.median(np.abs(self.left_out)) + np.sqrt(self.noise))

    @property
    def spent(self) -> float:
        return self.chosen / len(self.left_out)


def informative_runs(y: np.ndarray) -> int:
    """Runs on a plateau that holds most of the sample say nothing of the rest."""
    tied = int(np.count_nonzero(y == np.median(y)))
    return len(y) - tied if tuning.PLATEAU * len(y) < tied < len(y) else len(y)


def beyond_luck(error: float, spare: float) -> float:
    """A search can match a handful of spare runs by chance, so each vouches for only a part of the digits."""
    return error ** min(max(spare, 0) / tuning.FEW, 1) ** 2 if error < 1 else error
