"""Smooth estimates of one variable's law, as maps that make it standard normal."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from otttn.bases.roots import tabulated_inverse

_MOST_COMPONENTS = 6
_MOST_FITTED = 4000
_LOG_ROOT_TAU = 0.5 * np.log(2 * np.pi)


def log_normal_density(z: np.ndarray) -> np.ndarray:
    return -(z**2) / 2 - _LOG_ROOT_TAU


def _log_sum(logs: np.ndarray) -> np.ndarray:
    top = logs.max(axis=0)
    return top + np.log(np.exp(logs - top).sum(axis=0))


@dataclass(frozen=True, eq=False)
class Normaliser:
    """A mixture of normal laws, with rows (weight, mean, deviation), in a coordinate that fills the line.

    Between two bounds that is the probit of the position, and past one log(exp(distance / width) - 1).
    With none it is asinh((x - centre) / width). A large width makes those a logarithm and a line.
    The scores are divided by `squeeze`, and the density is the one that would make them standard.
    """

    low: float
    high: float
    centre: float
    width: float
    components: np.ndarray
    squeeze: float = 1.0

    @property
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self.high - self.low))

    @property
    def is_box_like(self) -> bool:
        """Bounded, and about as spread out between the bounds as a uniform law."""
        weights, means, deviations = self.components.T
        return self.is_bounded and bool(weights @ (deviations**2 + (means - weights @ means) ** 2) > 0.55)

    def coordinate(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With the logarithm of its slope. Points outside the bounds are taken to lie just inside."""
        if self.is_bounded:
            t = ndtri(np.clip((x - self.low) / (self.high - self.low), 1e-300, 1 - 2.0**-53))
            return t, -log_normal_density(t) - np.log(self.high - self.low)
        if np.isfinite(self.low) or np.isfinite(self.high):
            sign = 1.0 if np.isfinite(self.low) else -1.0
            u = np.clip((x - self.low if sign > 0 else self.high - x) / self.width, 1e-300, 1e300)
            logs = np.log(-np.expm1(-u))
            return sign * (u + logs), -logs - np.log(self.width)
        u = np.clip(x - self.centre, -1e300, 1e300) / self.width
        return np.arcsinh(u), -np.log(np.hypot(1, u) * self.width)

    def _position(self, t: np.ndarray) -> np.ndarray:
        if self.is_bounded:
            return self.low + (self.high - self.low) * ndtr(t)
        if np.isfinite(self.low) or np.isfinite(self.high):
            end, sign = (self.low, 1) if np.isfinite(self.low) else (self.high, -1)
            return end + sign * self.width * np.logaddexp(0, sign * t)
        return self.centre + self.width * np.sinh(t)

    def _scores(self, t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """With the logarithm of the mixture's density."""
        weights, means, deviations = self.components.T[:, :, None]
        own = np.clip((t - means) / deviations, -1e3, 1e3)
        logs = _log_sum(log_normal_density(own) + np.log(weights / deviations))
        if len(own) == 1:
            return own[0], logs
        # Each side is summed from its own tail, where the other would round to one.
        sides = np.where(np.sum(weights * ndtr(own), axis=0) < 0.5, 1.0, -1.0)
        return sides * ndtri_exp(_log_sum(log_ndtr(sides * own) + np.log(weights))), logs

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The normal scores, and the logarithm of the density."""
        t, log_slopes = self.coordinate(x)
        scores, logs = self._scores(t)
        logs, scores = logs - scores**2 * (self.squeeze**-2 - 1) / 2 - np.log(self.squeeze), scores / self.squeeze
        outside = (x <= self.low) | (x >= self.high)
        return np.where(outside, np.where(x <= self.low, -40, 40), scores).clip(-40, 40), np.where(
            outside, -np.inf, logs + log_slopes
        )

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        t = np.unique(self.components[:, 1:2] + self.components[:, 2:] * np.linspace(-13, 13, 400))
        return t, np.maximum.accumulate(self._scores(t)[0])

    def inverse(self, scores: np.ndarray) -> np.ndarray:
        scores = scores * self.squeeze
        if len(self.components) == 1:
            return self._position(self.components[0, 1] + self.components[0, 2] * scores)

        def curve(t: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            found, logs = self._scores(t)
            return found, np.exp(logs - log_normal_density(found))

        return self._position(tabulated_inverse(curve, *self._table, scores))


def _mixture(t: np.ndarray, components: np.ndarray, narrowest: float, steps: int) -> tuple[np.ndarray, float]:
    """Expectation-maximisation; also returns the mean log density."""
    last = -np.inf
    for _ in range(steps):
        weights, means, deviations = components.T[:, :, None]
        logs = log_normal_density((t - means) / deviations) + np.log(weights / deviations)
        totals = _log_sum(logs)
        shares = np.exp(logs - totals) + 1e-12
        counts = shares.sum(axis=1)
        means = shares @ t / counts
        # One imagined point of the sample's own spread keeps a component from collapsing on a few.
        squares = (np.sum(shares * (t - means[:, None]) ** 2, axis=1) + 0.01 * t.var()) / counts
        components = np.column_stack([counts / counts.sum(), means, np.sqrt(squares).clip(narrowest, 3 * t.std())])
        if totals.mean() < last + 0.01 / len(t):
            break
        last = totals.mean()
    return components, float(totals.mean())


def _coordinates(x: np.ndarray) -> Iterator[tuple[Normaliser, int]]:
    """Each with its number of parameters. `x` is sorted."""
    centre, spread, near = float(np.median(x)), float(x.std()), min(10, len(x) // 4)
    line = Normaliser(-np.inf, np.inf, centre, 1e4 * spread, np.empty((0, 3)))
    yield line, 0
    bulk = np.ptp(np.quantile(x, [0.25, 0.75])) or spread
    yield from ((replace(line, width=float(bulk * ratio)), 1) for ratio in (0.3, 0.6, 1.2, 2.5))
    spacings = [max(gap / near, 1e-9 * spread) for gap in (x[near] - x[0], x[-1] - x[-1 - near])]
    lows, highs = (
        [float(end + side * spacing * ratio) for ratio in (1.5, 6, 25, 100, 400)]
        for end, side, spacing in zip(x[[0, -1]], (-1, 1), spacings)
    )
    for width in (line.width, 3 * spread, spread):
        yield from ((replace(line, low=low, width=width), 1) for low in lows + [0.0] * bool(x[0] > 0))
        yield from ((replace(line, high=high, width=width), 1) for high in highs + [0.0] * bool(x[-1] < 0))
    yield from ((replace(line, low=low, high=high), 2) for low in lows[:4] for high in highs[:4])


def fit_normaliser(sample: np.ndarray) -> Normaliser:
    """The uniform law, or the coordinate and the number of components, with the best Bayesian information criterion."""
    x, charge = np.sort(sample), np.log(len(sample)) / (2 * len(sample))
    few = x[np.linspace(0, len(x) - 1, min(len(x), _MOST_FITTED)).round().astype(int)]
    options = []
    for option, count in _coordinates(x):
        t, log_slopes = option.coordinate(few)
        options.append((np.log(t.std()) - log_slopes.mean() + count * charge, option, count))
    # With several modes, one normal law misjudges the coordinates, so the best of each kind goes on.
    kinds = {
        (count, option.low > -np.inf, option.high < np.inf, option.width > 10 * x.std()): (option, count)
        for _, option, count in sorted(options, key=lambda o: -o[0])
    }
    box = next(option for _, option, count in options if count == 2)
    best = np.log(box.high - box.low) + 3 * charge, replace(box, components=np.array([[1.0, 0.0, 1.0]]))
    for option, count in kinds.values():
        (t, log_slopes), costs = option.coordinate(few), []
        # Rounded values must not each get a component of their own.
        narrowest = float(np.median(np.diff(np.unique(t))))
        for size in range(1, min(_MOST_COMPONENTS, len(x) // 15) + 1):
            start = np.array(
                [(1 / size, part.mean(), part.std() + 0.3 * t.std() / size) for part in np.array_split(t, size)]
            )
            components, likelihood = _mixture(t, start, narrowest, 3 if size == 1 else 60)
            costs.append((count + 3 * size) * charge - likelihood - log_slopes.mean())
            best = min(best, (costs[-1], replace(option, components=components)), key=lambda each: each[0])
            if size > 1 + np.argmin(costs) and (size > 2 + np.argmin(costs) or costs[-1] > min(costs) + 2 * charge):
                break
    return best[1]
