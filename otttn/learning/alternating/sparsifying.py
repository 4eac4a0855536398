"""Networks whose cores are mostly zeros."""

import numpy as np

from otttn.inference.observations import Observations
from otttn.linear.least_squares import solve_on_best_prefix
from otttn.network.pivoting import pivoted
from otttn.network.tensor import Tensor

_SWEEPS = 3


def _selected(design: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The columns by the significance of their coefficients, as many as leave-one-out wants."""
    inverse = np.linalg.pinv(design, rcond=1e-9)
    significance = np.abs(inverse @ targets) / (np.linalg.norm(inverse, axis=1) + 1e-300)
    order = np.argsort(-significance, kind="stable")[: max(np.count_nonzero(significance), 1)]
    return solve_on_best_prefix(design, targets, order)


def sparsified(data: Observations, tensor: Tensor, keep_pattern: bool = False) -> Tensor:
    """Sweeps that never change gauge, since that would fill the zeros in. They start from the echelon gauge."""
    tensor = tensor if keep_pattern else pivoted(tensor, echelon=True).tensor
    network, coefficients = data.linearisation(tensor), tensor.flat()
    places = tensor.with_flat(np.arange(len(coefficients))).cores
    for place in [*reversed(places)] * _SWEEPS:
        chosen = place.ravel()[np.abs(coefficients[place.ravel()]) > 1e-12 * np.abs(coefficients[place]).max()]
        if len(chosen):
            network.move_to(coefficients)
            design = network.jacobian(chosen, np.ones(len(chosen)))[:, : data.count].T
            coefficients[place] = 0.0
            coefficients[chosen] = (
                np.linalg.lstsq(design, data.targets, rcond=None)[0]
                if keep_pattern
                else _selected(design, data.targets)
            )
    return tensor.with_flat(coefficients)
