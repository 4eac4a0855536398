"""A few normal laws whose roots add up to that of a sample's density."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

# In log likelihood: a step that gains less is not taken.
_SETTLED = 0.02
_STEPS = 100
_MOST_COMPONENTS = 8
_MOST_FITTED = 10_000
# The variance across the thinnest ridge that the highest degree can follow. A thinner one would ring.
_THINNEST = 0.004


@dataclass(frozen=True, eq=False)
class Component:
    """`weight` is on the root of the density."""

    weight: float
    mean: np.ndarray
    covariance: np.ndarray

    def log_density(self, scores: np.ndarray) -> np.ndarray:
        root = np.linalg.cholesky(self.covariance)
        return -np.sum(((scores - self.mean) @ np.linalg.inv(root).T) ** 2, axis=1) / 2 - np.log(root.diagonal()).sum()

    def overlap(self, other: Component) -> float:
        """The integral of the product of their roots."""
        between = replace(self, covariance=(self.covariance + other.covariance) / 2)
        own, its, both = (each.log_density(each.mean[None])[0] for each in (self, other, between))
        return np.exp((between.log_density(other.mean[None])[0] - both) / 2**2 + both - (own + its) / 2)


def _resolvable(covariance: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(covariance)
    return (axes * np.maximum(variances, _THINNEST)) @ axes.T


def sparse_precision(scores: np.ndarray) -> np.ndarray:
    """By proportional fitting, always of the pair that is fitted worst. A new pair must repay its description."""
    (count, dimension), seen = scores.shape, _resolvable(np.corrcoef(scores.T))
    seen /= np.sqrt(np.outer(seen.diagonal(), seen.diagonal()))
    precision, covariance, unit = np.eye(dimension), np.eye(dimension), np.eye(dimension)
    for _ in range(_STEPS * dimension):
        own = covariance.diagonal()
        determinants = np.outer(own, own) - covariance**2 + unit
        traces = (own + own[:, None] - 2 * covariance * seen) / determinants
        gains = count / 2 * (traces - 2 + np.log(determinants / (1 - seen**2 + unit)))
        gains = np.triu(gains - (precision == 0) * np.log(count * dimension) / 2, 1)
        if gains.max() < _SETTLED:
            break
        pair = list(divmod(int(np.argmax(gains)), dimension))
        block, inverse = np.ix_(pair, pair), np.linalg.inv(covariance[np.ix_(pair, pair)])
        precision[block] += np.linalg.inv(seen[block]) - inverse
        covariance += covariance[:, pair] @ inverse @ (seen[block] - covariance[block]) @ inverse @ covariance[pair]
    return precision


def _maximised(scores: np.ndarray, shares: np.ndarray) -> tuple[list[Component], np.ndarray, float]:
    """Expectation-maximisation from each component's shares of the points, with the log likelihood reached."""
    usual, last = np.cov(scores.T), -np.inf
    for _ in range(_STEPS):
        components = []
        for own in shares:
            mean = own @ scores / own.sum()
            # One imagined point of the sample's own spread keeps a component from collapsing on a few.
            covariance = (((scores - mean).T * own) @ (scores - mean) + usual) / (own.sum() + 1)
            components.append(Component(own.mean() ** 0.5, mean, _resolvable(covariance)))
        logs = np.array([each.log_density(scores) + 2 * np.log(each.weight) for each in components])
        totals = np.logaddexp.reduce(logs)
        shares, gain, last = np.exp(logs - totals) + 1e-12, totals.sum() - last, totals.sum()
        if 0 <= gain < 10 * _SETTLED:
            break
    return components, shares, last


def _as_roots(scores: np.ndarray, components: list[Component]) -> list[Component]:
    """With the weights under which the squared sum of the roots is likeliest."""
    logs = np.array([each.log_density(scores) / 2 for each in components])
    roots, weights = np.exp(logs - logsumexp(logs, axis=0)), np.array([each.weight for each in components])
    overlaps = np.array([[each.overlap(other) for other in components] for each in components])
    for _ in range(_STEPS):
        weights = weights * np.sqrt(np.mean(roots / (weights @ roots), axis=1) / (overlaps @ weights))
    return [replace(each, weight=weight) for each, weight in zip(components, weights)]


def normal_mixture(scores: np.ndarray, precision: np.ndarray, rng: np.random.Generator) -> tuple[list[Component], int]:
    """With its number of parameters. The largest component is split for as long as that repays its description."""
    scores, dimension = scores[rng.permutation(len(scores))[:_MOST_FITTED]], len(precision)
    components, shares = [Component(1.0, np.zeros(dimension), np.linalg.inv(precision))], np.ones((1, len(scores)))
    freedom, charge = int(np.count_nonzero(np.triu(precision, 1))), np.log(len(scores)) / 4
    best = components[0].log_density(scores).sum() - charge * freedom, components, freedom
    for count in range(2, _MOST_COMPONENTS + 1):
        largest, freedom = int(np.argmax(shares.sum(axis=1))), count * (dimension + 1) * (dimension + 2) // 2
        if freedom > len(scores) / 4:
            break
        variances, axes = np.linalg.eigh(components[largest].covariance)
        white = (scores - components[largest].mean) @ axes / np.sqrt(variances)
        # Along its length, or into a core and a halo.
        halves = [white[:, -1] > 0, np.sum(white**2, axis=1) > dimension]
        starts = [
            np.vstack([np.delete(shares, largest, 0), shares[largest] * [half, ~half] + 1e-12]) for half in halves
        ]
        components, shares, likelihood = max((_maximised(scores, each) for each in starts), key=lambda fit: fit[2])
        best = max(best, (likelihood - charge * freedom, components, freedom), key=lambda option: option[0])
        if count > len(best[1]) + 1:
            break
    return _as_roots(scores, best[1]), best[2]
