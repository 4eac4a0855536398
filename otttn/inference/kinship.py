"""Which outputs are alike, and a few means that stand for many."""

import numpy as np
import scipy

from otttn.inference import tuning
from otttn.linear.precision import FAINT, TINY


def spaced(count: int, most: int) -> np.ndarray:
    """Up to `most` of so many places, evenly spread."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def directions(y: np.ndarray) -> np.ndarray:
    """Columns whose products are correlations."""
    centred = y[: tuning.LARGEST_MATRIX] - y[0]
    centred -= centred.mean(axis=0)
    return centred / (np.linalg.norm(centred, axis=0) + TINY)


def means_of(y: np.ndarray, most: int) -> np.ndarray:
    """A matrix from the outputs to the means of up to `most` clusters of them, found by Ward's method."""
    units = directions(y)
    marks = units[:, spaced(units.shape[1], tuning.MOST_CONDITIONED_RUNS)]
    if marks.shape[1] < 2:
        return np.ones((1, 1))
    correlations = marks.T @ marks
    distances = np.sqrt(np.maximum(1 - np.abs(correlations), 0))[np.triu_indices(len(correlations), 1)]
    tree = scipy.cluster.hierarchy.linkage(distances, "ward")
    labels = scipy.cluster.hierarchy.fcluster(tree, most, "maxclust")
    firsts, labels = np.unique(labels, return_index=True, return_inverse=True)[1:]
    centres = directions(marks @ (np.sign(correlations[:, firsts]) * np.eye(len(firsts))[labels]))
    likeness = units.T @ centres
    matrix = np.sign(likeness) * np.eye(len(firsts))[np.argmax(np.abs(likeness), axis=1)]
    deviations = np.std(y @ matrix, axis=0)
    return matrix[:, deviations > 0] / deviations[deviations > 0] if deviations.any() else np.eye(len(matrix), 1)


def nearness(y: np.ndarray, means: np.ndarray) -> np.ndarray:
    """For each output, signed weights on the means that it is most like, as (means, outputs) with columns of norm 1."""
    correlations = directions(means).T @ directions(y)
    distances = 1 - correlations**2 + FAINT
    weights = (distances.min(axis=0) / distances) ** 2
    weights *= np.sign(correlations) * (weights > tuning.NEGLIGIBLE)
    return weights / (np.linalg.norm(weights, axis=0) + TINY)


def families(y: np.ndarray) -> list[np.ndarray]:
    """For each chain of several outputs that resemble one another, a matrix from all outputs to its means."""
    units, chosen = directions(y), spaced(y.shape[1], tuning.MOST_CONDITIONED_RUNS)
    likeness = np.abs(units.T.astype(np.float32) @ units[:, chosen].astype(np.float32))
    likeness[chosen, np.arange(len(chosen))] = 0.0
    # Outputs of pure noise must not use up the means.
    related = np.flatnonzero(likeness.max(axis=1) > np.clip(tuning.DOUBT / len(units) ** 0.5, 0.5, tuning.PROGRESS))
    if len(related) < tuning.TRIES:
        return []
    own = means_of(y[:, related], min(tuning.MOST_MEANS, len(y) // 2))
    matrix, centres = np.zeros((y.shape[1], own.shape[1])), directions(y[:, related] @ own)
    matrix[related] = own
    count, labels = scipy.sparse.csgraph.connected_components(np.abs(centres.T @ centres) > tuning.FULLEST)
    found = [matrix[:, labels == label] for label in range(count)]
    return [each for each in found if np.count_nonzero(each) >= tuning.TRIES]
