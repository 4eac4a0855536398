"""Everything a result holds, and what the analyses derive from it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import openturns as ot

from otttn.analysis.grouping import by_input
from otttn.analysis.moments import exact_moments
from otttn.analysis.sobol import VarianceShares
from otttn.api.arguments import as_integer
from otttn.api.laws.marginals import law_of, sampler_of
from otttn.api.pictures.display import listed
from otttn.api.supplements import Supplements
from otttn.bases.law import InputLaw
from otttn.inference import tuning
from otttn.inference.conditioning import posterior_with
from otttn.inference.data import Data
from otttn.inference.posterior import Posterior
from otttn.inference.preparation import Units
from otttn.learning.records import Record
from otttn.network.function import TensorFunction
from otttn.network.tensor import Tensor

_POOR_ERROR, _POOR_CHANCE = 0.1**0.5, 0.9


@dataclass(frozen=True, eq=False)
class Study:
    """With its `weights` the sample stands for the distribution; `settings` are the algorithm's, as plain data.

    `given` is the posterior, where the fit made one. The `errors` are its own, or what fresh runs made of those.
    """

    function: TensorFunction
    errors: np.ndarray
    history: Sequence[Record]
    distribution: ot.Distribution
    x: np.ndarray
    y: np.ndarray
    input_names: Sequence[str]
    output_names: Sequence[str]
    weights: np.ndarray
    settings: dict[str, Any]
    method: str
    warnings: Sequence[str] = ()
    given: Posterior | None = None
    supplements: Supplements = field(default_factory=Supplements)

    def with_warnings(self, tolerance: float | None) -> Study:
        reasons, worst = list(self.warnings), int(np.argmax(self.errors))
        error, name = self.errors[worst], self.output_names[worst]
        unseen = self.unseen(worst)
        if unseen.sum() > max(error**2 / 2, tuning.LEAST_UNSEEN**2):
            order = np.argsort(-unseen, kind="stable")[: np.count_nonzero(unseen > tuning.INVISIBLE * unseen.max())]
            reasons.append(
                f"The design under-samples {listed([self.input_names[index] for index in order])}: the runs cannot "
                f"show what {name} does between their levels, past their range or as they vary together. That is "
                f"{min(unseen.sum() / error**2, 1):.0%} of the estimated squared error, which runs at other values "
                "would lower."
            )
        # Even a perfect probability is far from each 0 or 1.
        if error > (_POOR_CHANCE if self.function.is_probability else _POOR_ERROR):
            reasons.append(
                f"The metamodel of {name} is poor: its estimated error is {error:.2g} (Q2 = {1 - error**2:.2f}). "
                "More runs are needed, or the output is mostly noise."
            )
        if tolerance is not None and error > tolerance:
            reasons.append(
                f"The tolerance of {tolerance:.2g} was missed: the estimated error of {name} is {error:.2g}."
            )
        return replace(self, warnings=tuple(reasons))

    def unseen(self, output: int) -> np.ndarray:
        """The variance that the design cannot see, by input. Errors that came without a posterior have no such part."""
        return self.given.unseen_by_input(output) if self.given else np.zeros(len(self.input_names))

    @property
    def described_runs(self) -> str:
        extra, left_out = self.supplements, np.count_nonzero(self.weights == 0)
        sloped = 0 if extra.gradients is None else np.count_nonzero(~np.isnan(extra.gradients).all(axis=(1, 2)))
        parts = [f"{left_out} left out"] * bool(left_out) + [f"{sloped} with gradients"] * bool(sloped)
        return ", ".join([str(len(self.x)), *parts, *(f"and {len(x)} of low fidelity" for x, _ in extra.cheaper)])

    @property
    def mode_names(self) -> list[str]:
        return self.function.encoding.names(self.input_names) if self.function.encoding else list(self.input_names)

    @cached_property
    def runs(self) -> Data:
        return Data(self.x, self.y, self.weights).rows(np.flatnonzero(self.weights > 0))

    @cached_property
    def deviations(self) -> np.ndarray:
        """Of the outputs in the runs."""
        return Units.of(self.runs.y, self.runs.weights).scale

    def errors_of(self, predictions: np.ndarray) -> np.ndarray:
        """Each output's RMS error at the runs, over its deviation."""
        return np.sqrt(self.runs.mean(((self.runs.y - predictions) / self.deviations) ** 2))

    @cached_property
    def law(self) -> InputLaw:
        return law_of(self.distribution, np.random.default_rng(0))

    @cached_property
    def posterior(self) -> Posterior:
        if self.given:
            return self.given
        rng = np.random.default_rng(0)
        law = replace(self.law, draw=sampler_of(self.distribution, rng))
        return posterior_with(self.function, self.runs, law, self.errors, rng)

    @cached_property
    def _shares(self) -> dict[int, VarianceShares]:
        return {}

    def _shares_of(self, tensor: Tensor) -> VarianceShares:
        return VarianceShares(by_input(tensor, self.function.groups))

    def shares_or_constant(self, output: int) -> VarianceShares:
        if output not in self._shares:
            self._shares[output] = self._shares_of(self.function.marginal([output]).tensor)
        return self._shares[output]

    def shares(self, output: int) -> VarianceShares:
        output = as_integer(output, "output index", 0, len(self.output_names) - 1)
        if self.shares_or_constant(output).is_constant:
            raise ValueError(
                f"The metamodel of output {output} ({self.output_names[output]}) is constant, "
                "so it has no variance to share out."
            )
        return self._shares[output]

    def aggregated(self, measure: Callable[[VarianceShares], np.ndarray]) -> np.ndarray:
        """The mean over the outputs, weighted by variance, is that over their few principal components."""
        scale = self.function.scale / self.function.scale.max()
        _, values, axes = np.linalg.svd(exact_moments(self.function)[1] * scale, full_matrices=False)
        if values[0] == 0:
            raise ValueError("The metamodel is constant, so it has no variance to share out.")
        values = values[values > 1e-8 * values[0]]
        parts = [self.function.tensor.map_outputs((scale * axis)[:, None]) for axis in axes[: len(values)]]
        return np.average([measure(self._shares_of(part)) for part in parts], axis=0, weights=(values / values[0]) ** 2)
