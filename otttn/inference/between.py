"""The error between and beyond the runs: a Gaussian process that they pin down."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import scipy

from otttn.inference import tuning
from otttn.inference.data import Data
from otttn.inference.process import Process, fit_process
from otttn.inference.sources import Source
from otttn.linear.factorisations import solve_factored
from otttn.linear.precision import ROUNDING, TINY


def _heights(process: Process, values: np.ndarray) -> np.ndarray:
    return np.arcsinh(values - np.median(process.data.y))


@dataclass(frozen=True, eq=False)
class Between(Source):
    """The process's own error, times an envelope.

    Its variance rises with the output's height by the `slope`: a model with a heavy tail errs most where it is large.
    The fit itself may know better where it errs, and `relief` is the logarithm of the factor that this takes.
    In some saved results the variance goes as a `power` of the process's.
    """

    process: Process
    slope: float
    power: float = 1.0
    relief: Process | None = None

    @staticmethod
    def of(process: Process, noise_ratio: float) -> Between:
        """With as much noise, for its variance at a run left out, as the metamodel has."""
        heights = _heights(process, process.data.y[:, 0] - process.left_out)
        heights, squares = heights - heights.mean(), process.left_out**2 / process.given.left_out_variances + TINY

        def cost(slope: float) -> float:
            # Squared errors scatter about twice as much as normal ones would.
            return len(heights) / 2 * np.log(np.mean(squares * np.exp(-slope * heights))) + slope**2

        def with_nugget(log_nugget: float) -> Process:
            return replace(process, parameters=np.append(process.parameters[:-1], log_nugget))

        def excess(log_nugget: float) -> float:
            trial = with_nugget(log_nugget)
            variances = trial.given.left_out_variances - trial.nugget / trial.data.roots**2
            return log_nugget - np.log(noise_ratio * max(np.median(variances), ROUNDING) + TINY)

        low, high = process.parameters[-1], 2 * tuning.LOG_RANGE[1]
        if excess(low) < 0:
            low = scipy.optimize.brentq(excess, low, high, xtol=tuning.MINOR) if excess(high) > 0 else high
        slope = scipy.optimize.minimize_scalar(cost, bounds=(-tuning.DOUBT, tuning.DOUBT), method="bounded").x
        return Between(with_nugget(low), float(slope))

    def following(self, doubts: Data) -> Between:
        """With a variance in proportion to the fit's own at those probes, within limits."""
        own, told = self.variances(doubts.x), doubts.y[:, 0]
        ratios = np.clip(told / doubts.mean(told) * doubts.mean(own) / own, tuning.INVISIBLE, 1 / tuning.INVISIBLE)
        logs = Data(doubts.x, np.log(ratios)[:, None], np.ones(len(doubts)))
        relief = fit_process(self.process.covariance, logs.rows(slice(tuning.SMALL_MATRIX // 2)))
        return replace(self, relief=replace(relief, data=logs))

    def _parts(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The process's variances, and the envelope."""
        means, variances = self.process.moments(x)
        variances += ROUNDING
        logs = self.slope * _heights(self.process, means)
        if self.relief:
            logs += np.clip(self.relief(x), self.relief.data.y.min(), self.relief.data.y.max())
        return variances, np.sqrt(variances ** (self.power - 1) * np.exp(logs))

    def variances(self, x: np.ndarray) -> np.ndarray:
        variances, envelope = self._parts(x)
        return variances * envelope**2

    def covariances(self, x: np.ndarray) -> np.ndarray:
        envelope = self._parts(x)[1]
        return self.process.covariances(x) * np.outer(envelope, envelope)

    def draws(self, count: int, rng: np.random.Generator) -> Callable[[np.ndarray], np.ndarray]:
        """A draw of the prior, less what the process makes of that draw's own runs (Matheron's rule)."""
        process, data = self.process, self.process.data
        waves = process.covariance.waves(process.parameters[:-1], tuning.WAVES, rng)
        weights = rng.standard_normal((tuning.WAVES, count))
        noises = rng.standard_normal((len(data), count)) * np.sqrt(process.nugget / data.roots**2 + ROUNDING)[:, None]
        duals = solve_factored(process.given.factor, waves(data.x) @ weights + noises)

        def errors(x: np.ndarray) -> np.ndarray:
            fitted = np.vstack([cross.T @ duals for cross, _ in process.crosses(x)])
            return (waves(x) @ weights - fitted) * self._parts(x)[1][:, None]

        return errors
