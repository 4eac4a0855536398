"""Everything a result holds, and what the analyses derive from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import openturns as ot

from otttn.analysis.grouping import by_input
from otttn.analysis.moments import standard_deviation
from otttn.analysis.sobol import VarianceShares
from otttn.api.arguments import as_integer
from otttn.api.categories import Codes, described_levels, finite_levels, strays
from otttn.api.laws.marginals import law_of, sampler_of
from otttn.api.meshes import Layout, Modes
from otttn.api.pictures.display import listed
from otttn.api.supplements import Supplements
from otttn.bases.law import InputLaw
from otttn.bases.measure import Measure
from otttn.inference import tuning
from otttn.inference.conditioning import posterior_with, under_other_law
from otttn.inference.data import Data, sloped_runs
from otttn.inference.posterior import Posterior
from otttn.inference.preparation import Units, is_flat
from otttn.learning.records import Record
from otttn.network.function import TensorFunction
from otttn.network.projection import NoVariance, projected

_POOR_ERROR, _POOR_CHANCE = 0.1**0.5, 0.9


@dataclass(frozen=True, eq=False)
class Study:
    """With its `weights` the sample stands for the distribution; `settings` are the algorithm's, as plain data.

    `given` is the posterior, where the fit made one. The `errors` are its own, or what fresh runs made of those.
    `fitted` is the distribution of the fit, if this is under another. Unless the law was stated, its levels are only
    those that the runs happened to have. `left_out` is what was predicted of each run without it, or NaN.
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
    layout: Layout | None = None
    modes: Modes | None = None
    codes: Codes = field(default_factory=dict)
    is_law_stated: bool = True
    fitted: ot.Distribution | None = None
    left_out: np.ndarray | None = None

    def with_warnings(self, tolerance: float | None) -> Study:
        """A field is judged as a whole, since it may hardly vary at some vertices."""
        reasons, worst = list(self.warnings), int(np.argmax(self.errors))
        error, name, judged = self.errors[worst], self.output_names[worst], worst
        if self.layout:
            component = int(np.argmax(self.component_errors))
            error, name = self.component_errors[component], self.layout.components[component]
            outputs = np.arange(len(self.errors))[self.layout.outputs(component)]
            judged = outputs[np.argmax((self.errors * self._sizes)[outputs])]
        unseen = self.unseen(judged)
        # Candidates also disagree because of the unseen, so it is behind more of the error than its own share.
        if unseen.sum() > max(self.errors[judged] ** 2 / tuning.DOUBT, tuning.LEAST_UNSEEN**2):
            order = np.argsort(-unseen, kind="stable")[: np.count_nonzero(unseen > tuning.INVISIBLE * unseen.max())]
            reasons.append(
                f"The design under-samples {listed([self.input_names[index] for index in order])}: the runs cannot "
                f"show what {name} does between their levels, past their range or as they vary together. That is "
                f"at least {min(unseen.sum() / self.errors[judged] ** 2, 1):.0%} of the estimated squared error, "
                "which runs at other values would lower."
            )
        # Even a perfect probability is far from each 0 or 1.
        if error > (_POOR_CHANCE if self.function.is_probability else _POOR_ERROR):
            reasons.append(
                f"The metamodel of {name} is poor: its estimated error is {error:.2g} (Q2 = {1 - error**2:.2f}). "
                "More runs are needed, or the output is mostly noise."
            )
        if tolerance is not None and self.errors[worst] > tolerance:
            error, name = self.errors[worst], self.output_names[worst]
            reasons.append(
                f"The tolerance of {tolerance:.2g} was missed: the estimated error of {name} is {error:.2g}."
            )
        return replace(self, warnings=tuple(reasons))

    @property
    def _sizes(self) -> np.ndarray:
        """The outputs' deviations under the law, or zero for a constant."""
        posterior = self.posterior
        return posterior.scale * np.sqrt(posterior.totals) * ~is_flat(self.runs.y)

    def aggregated_error(self, outputs: slice = slice(None)) -> float:
        sizes, errors = self._sizes[outputs], self.errors[outputs]
        return float(np.sqrt(np.average(errors**2, weights=(sizes / sizes.max()) ** 2 if sizes.any() else None)))

    @property
    def component_errors(self) -> list[float]:
        assert self.layout
        return [self.aggregated_error(self.layout.outputs(k)) for k in range(len(self.layout.components))]

    def unseen(self, output: int) -> np.ndarray:
        """The variance that the design cannot see, by input. Errors that came without a posterior have no such part."""
        return self.given.unseen_by_input(output) if self.given else np.zeros(len(self.input_names))

    @property
    def described_runs(self) -> str:
        extra, left_out = self.supplements, np.count_nonzero(self.weights == 0)
        sloped = sloped_runs(extra.gradients)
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
        """Each output's RMS error at the runs that have a prediction, over its deviation."""
        rows = np.flatnonzero(~np.isnan(predictions[:, 0]))
        runs = self.runs.rows(rows)
        return np.sqrt(runs.mean(((runs.y - predictions[rows]) / self.deviations) ** 2))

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
    def _fitted_law(self) -> InputLaw:
        return self.law if self.fitted is None else law_of(self.fitted, np.random.default_rng(0))

    @cached_property
    def _levels(self) -> dict[int, Measure]:
        return finite_levels(self.distribution if self.fitted is None else self.fitted)

    def _stray(self, index: int, column: np.ndarray) -> str | None:
        for value in column[strays(self._levels[index], column)]:
            levels = described_levels(self._levels[index], self.codes.get(index, {}))
            label = {code: label for label, code in self.codes.get(index, {}).items()}.get(value, f"{value:.6g}")
            return f"{self.input_names[index]} cannot be {label}: it was fitted as discrete, with the values {levels}."
        return None

    def check_levels(self, x: np.ndarray) -> None:
        for index in self._levels if self.is_law_stated else self.codes:
            if fault := self._stray(index, x[:, index]):
                raise ValueError(fault)

    @cached_property
    def expansion(self) -> TensorFunction:
        """The function on bases that are orthonormal under the distribution."""
        if self.fitted is None:
            return self.function
        changed, groups, encoding = {}, self.function.groups, self.function.encoding
        for index, (old, new) in enumerate(zip(self._fitted_law.marginals, self.law.marginals)):
            if not all(map(np.array_equal, old.rule(), new.rule())):
                if encoding and encoding.inputs[index]:
                    raise ValueError(f"{self.input_names[index]} is tensorized, so its marginal cannot be changed.")
                changed[groups[index][0]] = new
        try:
            return projected(self.function, changed)
        except NoVariance as error:
            name = self.mode_names[error.mode]
            raise ValueError(f"The tails of {name} are too heavy for the metamodel to have a variance.") from None

    def under(self, distribution: ot.Distribution) -> Study:
        """Without the warnings that were drawn from the old errors."""
        drawn = replace(self, warnings=()).with_warnings(self.settings.get("Tolerance")).warnings
        law = law_of(distribution, np.random.default_rng(0))
        for index in self._levels:
            if fault := self._stray(index, law.marginals[index].rule()[0]):
                raise ValueError(f"{fault} Fit the runs again under a distribution that has the others too.")
        old, new = (
            replace(own, draw=sampler_of(each, np.random.default_rng(0)))
            for own, each in ((self.law, self.distribution), (law, distribution))
        )
        posterior = under_other_law(self.posterior, self.runs, old, new)
        study = replace(
            self,
            errors=posterior.errors,
            distribution=distribution,
            warnings=[reason for reason in self.warnings if reason not in drawn],
            given=posterior,
            fitted=self.distribution if self.fitted is None else self.fitted,
        ).with_warnings(None)
        vars(study).update(law=law, _fitted_law=self._fitted_law)
        return study

    @cached_property
    def _shares(self) -> dict[int, VarianceShares]:
        return {}

    @cached_property
    def is_constant(self) -> bool:
        return not standard_deviation(self.expansion).any()

    def shares(self, output: int) -> VarianceShares:
        """One constant output among others that vary is no error."""
        output = as_integer(output, "output index", 0, len(self.output_names) - 1)
        if output not in self._shares:
            tensor = self.expansion.marginal([output]).tensor
            self._shares[output] = VarianceShares(by_input(tensor, self.function.groups))
        if self._shares[output].is_constant and self.is_constant:
            raise ValueError(
                f"The metamodel of output {output} ({self.output_names[output]}) is constant, "
                "so it has no variance to share out."
            )
        return self._shares[output]
