"""The same function on bases that are orthonormal under other laws, where moments and indices can be read off."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from otttn.bases.measure import Measure
from otttn.network.function import TensorFunction

_LEAST = 1e-13


class NoVariance(ValueError):
    """The function grows too fast for the tails of that `mode`'s law."""

    def __init__(self, mode: int) -> None:
        super().__init__(mode)
        self.mode = mode


def projected(function: TensorFunction, measures: Mapping[int, Measure]) -> TensorFunction:
    """`measures` are the new laws of some modes. What vanishes on their supports is dropped."""
    bases, maps = list(function.bases), {}
    for mode, measure in measures.items():
        old = bases[mode]
        x, weights = measure.rule(sorted({*old.cuts, *filter(np.isfinite, old.limits or ())}))
        with np.errstate(over="ignore", invalid="ignore"):
            values = old.values(x)
            means, norms = weights @ values, np.linalg.norm(values * np.sqrt(weights)[:, None], axis=0)
        if not np.isfinite(norms).all():
            raise NoVariance(mode)
        norms[norms == 0] = 1.0
        _, sizes, axes = np.linalg.svd((values - means) * np.sqrt(weights)[:, None] / norms, full_matrices=False)
        sizes, axes = sizes[sizes > _LEAST], axes[sizes > _LEAST]
        varying = (axes / norms / sizes[:, None]).T
        varying[0] -= means @ varying
        bases[mode] = replace(old, mixing=old.matrix @ np.hstack([np.eye(old.size, 1), varying]))
        maps[mode] = np.vstack([means, sizes[:, None] * axes * norms])
    return replace(function, tensor=function.tensor.map_inputs(maps), bases=bases)
