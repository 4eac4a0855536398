"""Fitting one output where it crosses its thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy.special import ndtri

from otttn.bases.law import InputLaw
from otttn.bases.measure import Measure
from otttn.design.events import Threshold, distances
from otttn.inference.conditioning import posterior_of
from otttn.inference.covariances import StationaryCovariance
from otttn.inference.data import Data, rms
from otttn.inference.posterior import Posterior
from otttn.inference.preparation import Units, prepared
from otttn.inference.process import Process, fit_process
from otttn.learning.automatic import Learner
from otttn.learning.fitting import in_user_units
from otttn.learning.records import Record, ignore
from otttn.network.constraints import Constraints

_TOLERANCE = 1e-6
_DWARFING = 20


def resampled(x: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return x[rng.choice(len(x), count, p=weights / weights.sum())]


def _tilted(measure: Measure, sample: np.ndarray) -> Measure:
    """Half the law, and half a normal law in its scores that is as far out and as wide as the sample."""
    nodes, weights = measure.rule()
    table = ndtri(np.clip(np.cumsum(weights) - weights / 2, 1e-15, 1 - 1e-15))
    centre, width = np.mean(scores := np.interp(sample, nodes, table)), max(np.std(scores), 0.7)

    def ratio(x: np.ndarray) -> np.ndarray:
        scores = np.interp(x, nodes, table)
        return 1 + np.exp(np.minimum(scores**2 / 2 - ((scores - centre) / width) ** 2 / 2, 25)) / width

    return measure.reweighted(ratio)


@dataclass(frozen=True)
class _Levelling:
    """Past a `bound`, on its `side`, values level off from the `usual` distance to twice that."""

    side: float
    bound: float
    usual: float

    def __call__(self, y: np.ndarray) -> np.ndarray:
        excess = np.maximum(self.side * (y - self.bound) / self.usual, 1)
        return np.where(excess > 1, self.bound + self.side * self.usual * (2 - 1 / excess), y)


def _levellings(y: np.ndarray, thresholds: Sequence[Threshold], spread: int) -> list[_Levelling]:
    """For each side where some values dwarf those of the first `spread` runs."""
    values = [each.value for each in thresholds]
    both = [
        _Levelling(side, bound, float(np.median(np.abs(y[:spread] - bound))))
        for side, bound in ((-1, min(values)), (1, max(values)))
    ]
    return [each for each in both if 0 < _DWARFING * each.usual < np.max(each.side * (y - each.bound))]


def _levelled(y: np.ndarray, levellings: Sequence[_Levelling]) -> np.ndarray:
    return reduce(lambda values, levelling: levelling(values), levellings, y)


def _yardsticks(process: Process, x: np.ndarray) -> np.ndarray:
    """The process's own deviations, which unlike the posterior's do not swing with each network's claims."""
    return np.sqrt(process.given.amplitude * (process.variances(x) + process.nugget + 1e-13))


@dataclass(frozen=True, eq=False)
class MarginFit:
    """`surprises` are how far earlier fits missed later runs, the latest first, in deviations of their `process`."""

    posterior: Posterior
    process: Process
    record: Record
    surprises: np.ndarray
    levellings: Sequence[_Levelling] = ()

    def misses(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (_levelled(y, self.levellings) - self.posterior.mean(x)[:, 0]) / self.posterior.scale

    def surprises_after(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Each new run is a fair test of this fit. One batch alone may have gone only where the fit is right."""
        latest = self.misses(x, y) / _yardsticks(self.process, x) if len(x) else []
        return np.append(latest, self.surprises)[: max(2 * len(x), 8)]

    def error_at(self, probes: Data, runs: Data) -> float:
        """Over the output's deviation. Under the whole law, the fit may be far worse than at the threshold."""
        posterior, plain = self.posterior, replace(self, levellings=())
        spread = np.sqrt(probes.mean(posterior.variances(probes.x)[:, 0]) + posterior.noise[0])
        error = max(self.record.error, np.hypot(spread, rms(plain.misses(runs.x, runs.y[:, 0]))))
        values = plain.misses(probes.x, posterior.mean.offset)
        return float(error / (np.sqrt(probes.mean((values - probes.mean(values)) ** 2) + error**2) or 1.0))


def _fitted(
    x: np.ndarray,
    y: np.ndarray,
    thresholds: Sequence[Threshold],
    law: InputLaw,
    focus: np.ndarray,
    surprises: np.ndarray,
    rng: np.random.Generator,
) -> MarginFit:
    """Judged at the focus, with bases and truncations for a law that has much of its mass there."""
    units = Units.of(y[:, None])
    gaps = distances(thresholds, y, units.scale[0])
    # Runs far from the threshold need only be got roughly right, which frees the fit where it matters.
    weights = 1 / (1 + (gaps / max(2 * np.median(gaps), 0.15)) ** 2)
    runs = prepared(Data(x, y[:, None], weights), law, units)
    probes = np.vstack([focus, resampled(x, weights, len(focus) // 2, rng)])
    law = InputLaw(
        [_tilted(measure, column) for measure, column in zip(law.marginals, probes.T)],
        lambda count: probes[rng.integers(len(probes), size=count)],
        independent=False,
    )
    constraints = Constraints([None] * law.dimension, tolerance=_TOLERANCE)
    outcome = Learner(law, constraints, rng, ignore).fit(runs.data, effort=0.2)
    plain = StationaryCovariance.of(law.marginals)
    oblique = plain.with_directions(outcome.function.gradient(x)[..., 0] * [each.spread for each in law.marginals])
    processes = [fit_process(covariance, runs.data) for covariance in (plain, oblique) if covariance]
    process = min(processes, key=lambda own: rms(own.left_out * own.data.roots) * (1 + 3 * own.tuned / len(x)))
    error, yardstick = outcome.errors[0], rms(_yardsticks(process, law.draw(500)))
    if len(surprises):
        error = np.sqrt((np.sum((yardstick * surprises) ** 2) + error**2) / max(len(surprises) - 3, 1))
    function = in_user_units(outcome.function, runs)
    posterior = posterior_of(function, runs, law, np.array([error]), rng, True, process)
    training = rms((y - function(x)[:, 0]) / units.scale)
    record = Record("fit", function.tensor.storage, training, outcome.errors[0], len(x))
    return MarginFit(posterior, process, record, surprises)


def margin_fit(
    x: np.ndarray,
    y: np.ndarray,
    thresholds: Sequence[Threshold],
    spread: int,
    law: InputLaw,
    focus: np.ndarray,
    surprises: np.ndarray,
    rng: np.random.Generator,
) -> MarginFit:
    """If a few values dwarf the others and the fit cannot follow both, it is made again with those levelled off.

    The minimum of margins in different units is such an output. Its sign, which is kept, says most.
    """
    fit, levellings = _fitted(x, y, thresholds, law, focus, surprises, rng), _levellings(y, thresholds, spread)
    if all(_DWARFING**2 * fit.record.error * fit.posterior.scale[0] < each.usual for each in levellings):
        return fit
    return replace(_fitted(x, _levelled(y, levellings), thresholds, law, focus, surprises, rng), levellings=levellings)
