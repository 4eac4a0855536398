"""A hierarchical prior's parameters from standard normals, and the chain rule back.

Each row of `forms` adds one bent normal, times its coefficient, to the centre, the log spread or the own normal
of one parameter: it holds that kind, the parameter and the normal. Normal 0 is the constant one.
"""

import math

import numpy as np

from otttn.kernels.compilation import kernel
from otttn.kernels.elementary import bent_by


@kernel
def parameters_at(
    normals: np.ndarray, bends: np.ndarray, forms: np.ndarray, coefficients: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """With the slope of each form's parameter in its normal."""
    bent, sums = np.ones(len(bends)), np.zeros((3, count))
    for normal in range(1, len(bends)):
        bent[normal] = bent_by(normals[normal - 1], bends[normal]) if bends[normal] else normals[normal - 1]
    for form in range(len(forms)):
        sums[forms[form, 0], forms[form, 1]] += coefficients[form] * bent[forms[form, 2]]
    values, slopes = np.empty(count), np.empty(len(forms))
    for place in range(count):
        spread, own = math.exp(sums[1, place]), sums[2, place]
        values[place] = sums[0, place] + spread * own
        sums[0, place], sums[1, place], sums[2, place] = 1.0, spread * own, spread
    for form in range(len(forms)):
        normal = forms[form, 2]
        slopes[form] = coefficients[form] * sums[forms[form, 0], forms[form, 1]] * (1 + bends[normal] * bent[normal])
    return values, slopes


@kernel
def by_normals(forms: np.ndarray, slopes: np.ndarray, count: int, by_parameters: np.ndarray) -> np.ndarray:
    """Each column of slopes in the parameters, as one in so many normals."""
    totals = np.zeros((count + 1, by_parameters.shape[1]))
    for form in range(len(forms)):
        for column in range(totals.shape[1]):
            totals[forms[form, 2], column] += slopes[form] * by_parameters[forms[form, 1], column]
    return totals[1:]
