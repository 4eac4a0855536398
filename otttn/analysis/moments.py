"""Means, covariances and conditional expectations under independent inputs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from otttn.network.algebra import averaged_out
from otttn.network.function import TensorFunction
from otttn.network.gauge import anchored
from otttn.network.tensor import Tensor


def split_mean(tensor: Tensor) -> tuple[np.ndarray, Tensor]:
    """The outputs' means, and the anchored tensor of what remains."""
    tensor = anchored(tensor)
    root = tensor.cores[-1].reshape(-1, tensor.outputs).copy()
    means = root[0].copy()
    root[0] = 0.0
    # What is left of a constant is rounding error, and must not pass for a variance.
    root[:, np.linalg.norm(root, axis=0) <= 1e-14 * np.abs(means)] = 0.0
    return means, Tensor(tensor.tree, [*tensor.cores[:-1], root.reshape(tensor.cores[-1].shape)])


def exact_moments(function: TensorFunction) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and a factor F: the covariance is F'F in units of the function's scale, whose square may overflow."""
    means, centred = split_mean(function.tensor)
    root = centred.cores[-1].reshape(-1, function.tensor.outputs)
    return function.offset + function.scale * means, np.asarray(np.linalg.qr(root, mode="r"))


def standard_deviation(function: TensorFunction) -> np.ndarray:
    return np.linalg.norm(exact_moments(function)[1], axis=0) * function.scale


def conditional_expectation(function: TensorFunction, kept: Sequence[int]) -> TensorFunction:
    """A function of the kept inputs, in the order given: the others are averaged out."""
    modes, encoding = [mode for index in kept for mode in function.groups[index]], function.encoding
    encoding = encoding and replace(encoding, inputs=[encoding.inputs[index] for index in kept])
    bases = [function.bases[mode] for mode in modes]
    encoding = encoding if encoding and any(encoding.inputs) else None
    return replace(function, tensor=averaged_out(function.tensor, modes), bases=bases, encoding=encoding)
