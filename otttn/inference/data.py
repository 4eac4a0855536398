"""Runs of a model, with all that is known of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from otttn.inference import tuning
from otttn.inference.guides import Guide
from otttn.inference.readings import Readings
from otttn.linear.precision import FAINT, TINY
from otttn.network.function import TensorFunction

_BY_RUN = ("x", "y", "weights", "noises", "counts", "slopes", "steps")


@dataclass(frozen=True, eq=False)
class Data:
    """x is (runs, inputs) and y is (runs, outputs), in units of each output's deviation.

    With its `weights`, which average one, the sample stands for the law. `noises` are the variances of the runs'
    noise up to a factor, for all outputs or for each, and each run is the mean of `counts` replicates. `rounding`
    is the error that floating-point storage has left in each output.

    `slopes` are (runs, inputs, outputs), with NaN where unknown. `steps` are typical changes of each input at
    each run, and over those a slope has `slope_noise` times the variance of a value's noise.
    """

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    rounding: np.ndarray | float = 0.0
    noises: np.ndarray | float = 1.0
    counts: np.ndarray | float = 1.0
    slopes: np.ndarray | None = None
    steps: np.ndarray | float = 1.0
    slope_noise: float = 1.0
    guides: Sequence[Guide] = ()

    def __len__(self) -> int:
        return len(self.x)

    @staticmethod
    def at(x: np.ndarray, weights: np.ndarray | None = None) -> Data:
        """Points where the model has not been run."""
        return Data(x, np.zeros((len(x), 1)), np.ones(len(x)) if weights is None else weights)

    @cached_property
    def readings(self) -> Readings:
        return Readings.of(self.x, self.y, self.slopes, self.steps)

    @property
    def size(self) -> int:
        """The number of values and slopes of an output."""
        return len(self) if self.slopes is None else len(self.readings) // self.y.shape[1]

    @property
    def floor(self) -> float:
        """No fit can be more accurate."""
        return float(np.max(self.rounding))

    @property
    def pooled_noises(self) -> np.ndarray | float:
        return np.mean(self.noises, axis=1) if np.ndim(self.noises) == 2 else self.noises

    @property
    def roots(self) -> np.ndarray:
        """What least squares multiplies each run's residual by."""
        return np.sqrt(self.weights / self.pooled_noises)

    @cached_property
    def reading_roots(self) -> np.ndarray:
        return self.roots[self.readings.runs] * np.where(self.readings.is_slope, self.slope_noise**-0.5, 1)

    def column(self, output: int) -> Data:
        return replace(
            self,
            y=self.y[:, [output]],
            rounding=np.broadcast_to(self.rounding, self.y.shape[1])[output],
            noises=np.take(self.noises, output, axis=1) if np.ndim(self.noises) == 2 else self.noises,
            slopes=_if_any(self.slopes, np.s_[..., [output]]),
            guides=[guide.column(output) for guide in self.guides],
        )

    def combined(self, matrix: np.ndarray) -> Data:
        """The outputs times a matrix, without slopes or guides."""
        used = matrix.any(axis=1)
        noises = np.mean(np.compress(used, self.noises, axis=1), axis=1) if np.ndim(self.noises) == 2 else self.noises
        rounding = np.broadcast_to(self.rounding, len(matrix)) @ np.abs(matrix)
        return replace(self, y=self.y @ matrix, rounding=rounding, noises=noises, slopes=None, guides=())

    def inputs(self, kept: Sequence[int]) -> Data:
        steps = np.broadcast_to(self.steps, self.x.shape)[:, kept]
        return replace(self, x=self.x[:, kept], slopes=_if_any(self.slopes, np.s_[:, kept]), steps=steps, guides=())

    def rows(self, chosen: np.ndarray | slice) -> Data:
        own = {name: each[chosen] for name in _BY_RUN if np.ndim(each := getattr(self, name))}
        own |= {"weights": own["weights"] / own["weights"].mean(), "slopes": _if_any(own.get("slopes"), ...)}
        return replace(self, **own)

    def first(self, size: int) -> Data:
        """The first runs, with so many values and slopes of one output in all. A good part of those are values."""
        if self.slopes is None or self.size <= size:
            return self.rows(slice(size))
        part = self.rows(slice(max(round(tuning.MINOR * size), self.readings.runs[size])))
        return part.thinned(size - len(part))

    def thinned(self, most: int) -> Data:
        """With the slopes of only as many of the first runs as leave so many for an output."""
        if self.slopes is None:
            return self
        counts = np.cumsum(np.count_nonzero(~np.isnan(self.slopes), axis=1), axis=0)[:, None]
        return replace(self, slopes=_if_any(np.where(counts <= most, self.slopes, np.nan), ...))

    def shuffled(self, rng: np.random.Generator) -> Data:
        return self.rows(rng.permutation(len(self)))

    def line_in_guides(self, x: np.ndarray) -> np.ndarray:
        """At those points, the least-squares fit of one output by a constant and the guides."""
        own, others = (np.column_stack([np.ones(len(z)), *(guide(z) for guide in self.guides)]) for z in (self.x, x))
        return others @ np.linalg.lstsq(own, self.y[:, 0], rcond=FAINT)[0]

    @property
    def unguided_share(self) -> float:
        """Of one output's deviation, what that line leaves."""
        return rms(self.y[:, 0] - self.line_in_guides(self.x)) / (float(np.std(self.y)) + TINY)

    def mean(self, values: np.ndarray) -> np.ndarray:
        return self.weights @ values / len(self)

    def errors(self, function: TensorFunction) -> np.ndarray:
        """The RMS error of each output."""
        return np.sqrt(self.mean((self.y - function(self.x)) ** 2))


def sloped_runs(slopes: np.ndarray | None) -> int:
    return 0 if slopes is None else int(np.count_nonzero(~np.isnan(slopes).all(axis=(1, 2))))


def _if_any(slopes: np.ndarray | None, part: Any) -> np.ndarray | None:
    return None if slopes is None or np.isnan(slopes[part]).all() else slopes[part]


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values))))
