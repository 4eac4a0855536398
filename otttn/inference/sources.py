"""The independent parts that a metamodel's error is the sum of."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np

from otttn.inference import tuning
from otttn.kernels.threads import in_parallel
from otttn.linear.factorisations import one_blas_thread


def in_parts(function: Callable[[np.ndarray], np.ndarray], x: np.ndarray) -> np.ndarray:
    parts = np.array_split(x, 1 + len(x) // tuning.LARGEST_MATRIX)
    with one_blas_thread():
        return np.concatenate(in_parallel(function, parts, len(parts)))


class Source(ABC):
    """A random function of the inputs, with mean zero."""

    @abstractmethod
    def variances(self, x: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def covariances(self, x: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def draws(self, count: int, rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
        """A function with one column per draw."""

    def drawn(self, count: int, rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
        """The same, for any number of points."""
        return partial(in_parts, self.draws(count, rng))


class Features(Source):
    """A sum of a few known functions, with uncorrelated weights of variance one."""

    @abstractmethod
    def features(self, x: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def weights(self, count: int, rng: np.random.Generator) -> np.ndarray: ...

    def variances(self, x: np.ndarray) -> np.ndarray:
        return np.sum(self.features(x) ** 2, axis=1)

    def covariances(self, x: np.ndarray) -> np.ndarray:
        features = self.features(x)
        return features @ features.T

    def draws(self, count: int, rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
        weights = self.weights(count, rng)
        return lambda x: self.features(x) @ weights
