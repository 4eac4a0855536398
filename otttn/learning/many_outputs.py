"""Several outputs in one network: each on its own, or through their principal components."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from otttn.bases.law import InputLaw
from otttn.inference import tuning
from otttn.inference.data import Data
from otttn.learning.combining import side_by_side
from otttn.learning.scoring import Candidate
from otttn.linear.precision import ROUNDING
from otttn.network.function import TensorFunction
from otttn.network.gauge import rounded

# Learns one output, given its number, its runs and any validation runs.
Learn = Callable[[int, Data, Data | None], Candidate]


def joined(functions: Sequence[TensorFunction], errors: np.ndarray, law: InputLaw) -> TensorFunction:
    """Each function moves by an invisible share of its own error, so that an exact one does not swell the others."""
    if len(functions) == 1:
        return functions[0]
    errors = np.where(errors > 0, errors, np.min(errors[errors > 0], initial=1.0))
    cuts = np.resize(np.maximum(tuning.INVISIBLE * errors, tuning.NEGLIGIBLE * ROUNDING), len(functions))
    cut, factors = cuts.min(), np.minimum(cuts / cuts.min(), 1 / tuning.FINEST)
    shrunk = [replace(each, tensor=each.tensor.scaled(1 / factor)) for each, factor in zip(functions, factors)]
    function = side_by_side(shrunk, law.marginals, cut / np.sqrt(law.dimension))
    return replace(function, tensor=rounded(function.tensor, cut).scaled(factors))


def by_components(
    data: Data, validation: Data | None, law: InputLaw, tolerance: float | None, learn: Learn
) -> tuple[TensorFunction, np.ndarray]:
    """With each output's error. Components are added until the next would not lower any of those."""
    mean = data.mean(data.y)
    _, values, axes = np.linalg.svd((data.y - mean) * np.sqrt(data.weights / len(data))[:, None], full_matrices=False)
    loadings = values[:, None] * axes
    omitted = np.vstack([np.cumsum(loadings[::-1] ** 2, axis=0)[::-1], np.zeros_like(mean)])
    fits, squares = [], np.zeros_like(mean)
    for k, axis in enumerate(axes[: max(1, np.count_nonzero(values > ROUNDING))]):
        direction = axis / (values[k] or 1.0)
        own = validation and validation.combined(direction, mean)
        fits.append(learn(k, data.combined(direction, mean), own))
        squares = squares + (fits[-1].error * loadings[k]) ** 2
        enough = np.maximum(squares / tuning.DOUBT, ((tolerance or tuning.FINEST / 2) / 2) ** 2)
        failures = [fit.error > tuning.PROGRESS for fit in fits[-tuning.TRIES :]]
        if np.all(omitted[k + 1] <= enough) or sum(failures) == tuning.TRIES:
            break
    functions, axes = [fit.function for fit in fits], axes[: len(fits)]
    scaled = [TensorFunction.of(f.tensor.scaled(v), f.bases, f.offset * v) for f, v in zip(functions, values)]
    whole = joined(scaled, np.full(1, np.sqrt(np.mean(squares))), law)
    function = TensorFunction.of(whole.tensor.map_outputs(axes), whole.bases, mean + whole.offset @ axes)
    return function, np.sqrt(squares + omitted[len(fits)])
