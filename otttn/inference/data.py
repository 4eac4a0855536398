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
    """x is (runs, inputs) and y is (runs, outputs), in units of each output's deviation.

    With its `weights`, which average one, the sample stands for the law. `noises` are the runs' noise
    variances, up to a factor, and each run is the mean of `counts` replicates. `rounding` is the error that
    floating-point storage has left in each output.
    """

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    rounding: np.ndarray | float = 0.0
    noises: np.ndarray | float = 1.0
    counts: np.ndarray | float = 1.0

    def __len__(self) -> int:
        return len(self.x)

    @staticmethod
    def at(x: np.ndarray, weights: np.ndarray | None = None) -> Data:
        """Points where the model has not been run."""
        return Data(x, np.zeros((len(x), 1)), np.ones(len(x)) if weights is None else weights)

    @property
    def floor(self) -> float:
        """No fit can be more accurate."""
        return float(np.max(self.rounding))

    @property
    def roots(self) -> np.ndarray:
        """What least squares multiplies each residual by."""
        return np.sqrt(self.weights / self.noises)

    def column(self, output: int) -> Data:
        return replace(self, y=self.y[:, [output]], rounding=np.broadcast_to(self.rounding, self.y.shape[1])[output])

    def rows(self, chosen: np.ndarray | slice) -> Data:
        weights, *more = (np.broadcast_to(each, len(self))[chosen] for each in (self.weights, self.noises, self.counts))
        return Data(self.x[chosen], self.y[chosen], weights / weights.mean(), self.rounding, *more)

    def shuffled(self, rng: np.random.Generator) -> Data:
        return self.rows(rng.permutation(len(self)))

    def with_outputs(self, y: np.ndarray) -> Data:
        return replace(self, y=y.reshape(len(self), -1))

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.weights @ values / len(self)

    def errors(self, function: TensorFunction) -> np.ndarray:
        """The RMS error of each output."""
        return np.sqrt(self.mean((self.y - function(self.x)) ** 2))


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))


class Observations:
    """One scalar observation per run and output: <seed, tensor(features)> should equal the target.

    The seed picks the output and carries the root of the run's weight, so solvers never see either.
    """

    def __init__(self, runs: Data, bases: Sequence[Basis]) -> None:
        self.runs, self.bases = runs, list(bases)
        outputs, roots = runs.y.shape[1], runs.roots[:, None]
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


class NetworkModel:
    """A network of one structure plus an intercept, on one sample, as a function of the flat coefficients."""

    def __init__(self, data: Observations, tensor: Tensor) -> None:
        self.network, self.count = data.linearisation(tensor), data.count
        self._unit = data.seed.sum(axis=1)

    def values(self, coefficients: np.ndarray) -> np.ndarray:
        return self.network.values(coefficients) + coefficients[-1] * self._unit

    def jacobian(self, coefficients: np.ndarray, live: np.ndarray) -> np.ndarray:
        """The intercept, which comes last, is always live."""
        self.network.move_to(coefficients)
        chosen = np.flatnonzero(live)
        rows = self.network.jacobian(np.append(chosen[:-1], 0), np.ones(len(chosen)))[:, : self.count]
        rows[-1] = self._unit
        return rows
