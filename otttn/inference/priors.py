"""Gaussian priors on coefficients, whose variances are learned from the runs."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from otttn.inference import tuning


class Prior(ABC):
    """`frozen` marks the coefficients that keep their starting values."""

    frozen: np.ndarray

    @abstractmethod
    def first_variances(self, values: np.ndarray, resolution: np.ndarray) -> np.ndarray:
        """Given the starting values, and the squared size at which the data could just resolve each."""

    @abstractmethod
    def shrinkage(
        self, live: np.ndarray, variances: np.ndarray, means: np.ndarray, spreads: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The data alone put each live coefficient at its mean, with its spread as variance.

        Returns the prior variances to go on with, and how far each coefficient then follows the
        data: its degrees of freedom, the choice of its variance included.
        """

    def live(self, significant: np.ndarray) -> np.ndarray:
        """The coefficients worth solving for."""
        return ~self.frozen

    def frontier(self, significant: np.ndarray, live: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """For each series of coefficients: the last that matters, and the next two, if there are any."""
        return []


class GroupedPrior(Prior):
    """The coefficients of a group share a factor on their `deviations`, learned by MacKay's updates."""

    def __init__(self, deviations: np.ndarray, groups: np.ndarray) -> None:
        self._variances, self._groups, self.frozen = deviations**2, groups, np.zeros(len(groups), dtype=bool)

    def first_variances(self, values: np.ndarray, resolution: np.ndarray) -> np.ndarray:
        return self._variances.copy()

    def shrinkage(
        self, live: np.ndarray, variances: np.ndarray, means: np.ndarray, spreads: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        determined = variances / (variances + spreads)
        # A group that the data say nothing of keeps its variances.
        squares, counts = (
            np.bincount(self._groups, each) + tuning.INVISIBLE
            for each in ((means * determined) ** 2 / variances, determined)
        )
        wanted = variances * np.clip(squares / counts, 1 / tuning.FAR_BEHIND, tuning.FAR_BEHIND)[self._groups]
        return wanted, wanted / (wanted + spreads)
