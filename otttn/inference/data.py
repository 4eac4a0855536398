"""Runs of a model, and the same runs laid out for the kernels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from otttn.bases.basis import Basis
from otttn.kernels.lanes import to_blocks
from otttn.network.environment import Environment
from otttn.network.function import TensorFunction
from otttn.network.messages import Linearisation
from otttn.network.tensor import Tensor


@dataclass(frozen=True, eq=False)
class Data:
    """x is (runs, inputs) and y is (runs, outputs), in units of each output's deviation; weights average one.

    `rounding` is the error that storing each output as floating-point numbers has left in it.
    """

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    rounding: np.ndarray | float = 0.0

    def __len__(self) -> int:
        return len(self.x)

    @property
    def floor(self) -> float:
        """No fit can be more accurate."""
        return float(np.max(self.rounding))

    def column(self, output: int) -> Data:
        return Data(self.x, self.y[:, [output]], self.weights, np.broadcast_to(self.rounding, self.y.shape[1])[output])

    def rows(self, chosen: np.ndarray) -> Data:
        return replace(
            self, x=self.x[chosen], y=self.y[chosen], weights=self.weights[chosen] / self.weights[chosen].mean()
        )

    def with_outputs(self, y: np.ndarray) -> Data:
        return replace(self, y=y.reshape(len(self), -1))

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.weights @ values / len(self)

    def errors(self, function: TensorFunction) -> np.ndarray:
        """The RMS error of each output."""
        return np.sqrt(self.mean((self.y - function(self.x)) ** 2))


class Observations:
    """One scalar observation per run and output: <seed, tensor(features)> should equal the target.

    The seed picks the output and carries the root of the run's weight, so solvers never see either.
    """

    def __init__(self, runs: Data, bases: Sequence[Basis]) -> None:
        self.runs, self.bases = runs, list(bases)
        outputs, roots = runs.y.shape[1], np.sqrt(runs.weights)[:, None]
        self.seed = np.kron(roots, np.eye(outputs))
        self.targets = (runs.y * roots).ravel()
        self.count = len(self.targets)
        self._features = [self._tabulated(index, basis) for index, basis in enumerate(bases)]
        self._seed = to_blocks(self.seed)

    def _tabulated(self, index: int, basis: Basis) -> np.ndarray:
        return to_blocks(basis.values(np.repeat(self.runs.x[:, index], self.runs.y.shape[1])))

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
