"""Readings laid out for the kernels, and a network on them as a function of its coefficients."""

from collections.abc import Sequence

import numpy as np

from otttn.bases.basis import Basis
from otttn.inference.data import Data
from otttn.kernels.lanes import to_blocks
from otttn.network.environment import Environment
from otttn.network.messages import Linearisation
from otttn.network.tensor import Tensor


class Observations:
    """For each reading, <seed, tensor(features)> should equal the target.

    The seed picks the output and carries the root of the reading's weight, so solvers never see either.
    """

    def __init__(self, runs: Data, bases: Sequence[Basis]) -> None:
        self.runs, self.bases, readings, roots = runs, list(bases), runs.readings, runs.reading_roots
        self.seed = np.eye(runs.y.shape[1])[readings.outputs] * roots[:, None]
        self.targets, self.count = readings.targets * roots, len(readings)
        self._features = [to_blocks(readings.table(index, basis)) for index, basis in enumerate(bases)]
        self._seed = to_blocks(self.seed)

    @property
    def sizes(self) -> list[int]:
        return [basis.size for basis in self.bases]

    def environment(self, tensor: Tensor) -> Environment:
        features = [
            blocks if blocks.shape[1] == size else np.ascontiguousarray(blocks[:, :size])
            for blocks, size in zip(self._features, tensor.sizes)
        ]
        return Environment(tensor, features, self._seed, self.count)

    def linearisation(self, tensor: Tensor) -> Linearisation:
        return Linearisation(tensor, self._features, self._seed, self.count)

    def residuals(self, tensor: Tensor) -> np.ndarray:
        return self.targets - self.environment(tensor).values()


class NetworkModel:
    """A network of one structure plus an intercept, on one sample, as a function of the flat coefficients."""

    def __init__(self, data: Observations, tensor: Tensor) -> None:
        self.network, self.count = data.linearisation(tensor), data.count
        self._unit = data.seed.sum(axis=1) * ~data.runs.readings.is_slope

    def values(self, coefficients: np.ndarray) -> np.ndarray:
        return self.network.values(coefficients) + coefficients[-1] * self._unit

    def jacobian(self, coefficients: np.ndarray, live: np.ndarray) -> np.ndarray:
        """The intercept, which comes last, is always live."""
        self.network.move_to(coefficients)
        chosen = np.flatnonzero(live)
        rows = self.network.jacobian(np.append(chosen[:-1], 0), np.ones(len(chosen)))[:, : self.count]
        rows[-1] = self._unit
        return rows
