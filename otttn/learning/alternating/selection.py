"""The choice among the candidates of the sweeps."""

from collections.abc import Sequence

import numpy as np

from otttn.learning.records import Record


def simplest_of_the_best(records: Sequence[Record]) -> int:
    """Among the candidates whose error cannot be told from the least, the one with the fewest coefficients."""
    least = min(record.error for record in records)
    close = [index for index, record in enumerate(records) if record.error <= 1.02 * least + 1e-13]
    return min(close, key=lambda index: records[index].complexity)


def _risks(records: Sequence[Record]) -> tuple[np.ndarray, np.ndarray]:
    risks = np.array([max(record.training_error, 1e-13) ** 2 for record in records])
    return risks, np.array([record.complexity for record in records], dtype=float)


def penalty_path(records: Sequence[Record]) -> tuple[list[tuple[float, int]], float]:
    """Each penalty at which another candidate minimises risk + penalty * complexity; and that of the largest jump."""
    risks, complexities = _risks(records)
    current, jumps, in_noise = int(np.lexsort((complexities, risks))[0]), [(0.0, 0.0)], True
    steps = [(0.0, current)]
    while np.any(simpler := complexities < complexities[current]):
        penalties = (risks - risks[current]) / np.where(simpler, complexities[current] - complexities, np.nan)
        following = int(np.nanargmin(penalties))
        # Past this point a step buys far more than fitting noise would, so the jump lies behind.
        in_noise &= risks[following] <= 4 * risks[current] or 2 * complexities[current] >= records[current].runs
        if in_noise:
            jumps.append((complexities[current] - complexities[following], penalties[following]))
        current = following
        steps.append((penalties[current], current))
    return steps, max(jumps)[1]


def by_slope_heuristics(records: Sequence[Record]) -> int:
    """Minimise risk + penalty * complexity, at twice the penalty where the chosen complexity jumps most.

    The method is Birge and Massart's, as used for tensor networks by Michel and Nouy (2020).
    """
    risks, complexities = _risks(records)
    return int(np.lexsort((complexities, risks + 2 * penalty_path(records)[1] * complexities))[0])
