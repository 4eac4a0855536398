"""Shapley effects."""

from functools import cached_property

import numpy as np
import openturns as ot

from otttn.analysis.shapley import exact_effects, sampled_effects
from otttn.api.arguments import as_integer, draw_seed
from otttn.api.laws.marginals import is_independent
from otttn.api.laws.scores import NormalScores
from otttn.api.pictures import graphs
from otttn.api.pictures.display import MOST_ROWS, Summarised, Summary, progress_bar
from otttn.api.result import TreeTensorResult, study_of

MOST_DEPENDENT_INPUTS = 200
_EVALUATIONS = {True: 3_000_000, False: 200_000}


class TreeTensorShapleyEffects(Summarised):
    """Each input's fair share of the variance. The shares add up to one, whether or not the inputs are dependent.

    They are exact for independent inputs, and otherwise estimated by conditional sampling on the metamodel.

    Parameters
    ----------
    result : TreeTensorResult
        The metamodel, with its distribution.
    """

    def __init__(self, result: TreeTensorResult) -> None:
        self._study = study_of(result)
        self._independent = is_independent(self._study.distribution)
        if not self._independent:
            as_integer(len(self._study.input_names), "number of dependent inputs", 1, MOST_DEPENDENT_INPUTS)
        self._seed = 0 if self._independent else draw_seed()
        self._evaluations: int | None = None
        self._computed: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    @cached_property
    def _scores(self) -> NormalScores:
        return NormalScores(self._study.distribution)

    def setSampleSize(self, size: int | None) -> None:
        """About how many predictions an estimate under dependence may take. Its error falls as the square root."""
        self._evaluations, self._computed = None if size is None else as_integer(size, "sample size", 1, 10**10), {}

    def getSampleSize(self) -> int:
        """By default 3,000,000 with a normal copula, and 200,000 with another, whose draws cost far more."""
        return self._evaluations or _EVALUATIONS[self._scores.is_normal]

    def _effects(self, marginalIndex: int) -> tuple[np.ndarray, np.ndarray]:
        shares, output = self._study.shares(marginalIndex), int(marginalIndex)
        if output in self._computed:
            return self._computed[output]
        if shares.is_constant:
            self._computed[output] = (unknown := np.full(len(self._study.input_names), np.nan)), unknown
        elif self._independent:
            self._computed[output] = exact_effects(shares.tensor), np.zeros(len(self._study.input_names))
        else:
            function, scores = self._study.function.marginal([output]).narrowed()[0], self._scores
            size, rng = self.getSampleSize(), np.random.default_rng(self._seed)
            with progress_bar("Sampling", " predictions", None, size) as bar:

                def predicted(points: np.ndarray) -> np.ndarray:
                    bar.update(len(points))
                    return function(scores.points(points))[:, 0]

                self._computed[output] = sampled_effects(predicted, scores, size, rng)
        return self._computed[output]

    def getShapleyEffects(self, marginalIndex: int = 0) -> ot.Point:
        return ot.Point(self._effects(marginalIndex)[0])

    def getStandardErrors(self, marginalIndex: int = 0) -> ot.Point:
        """The Monte Carlo error of each effect: zero for independent inputs. The metamodel's own error is not in it."""
        return ot.Point(self._effects(marginalIndex)[1])

    def draw(self, marginalIndex: int = 0) -> ot.Graph:
        """The effects with two standard errors on each side, the most important input at the top."""
        effects, errors = self._effects(marginalIndex)
        title = f"Shapley effects on {self._study.output_names[int(marginalIndex)]}"
        series = {"": (effects, effects - 2 * errors, effects + 2 * errors)}
        return graphs.importances(title, self._study.input_names, series)

    def _summary(self) -> Summary:
        study, hidden = self._study, 0
        rows: list[list[str]] = []
        for output, name in enumerate(study.output_names):
            if len(rows) >= MOST_ROWS:
                hidden += len(study.input_names)
            elif study.is_constant or study.shares(output).is_constant:
                rows.append([name, "(constant)", "", ""])
            else:
                effects, errors = self._effects(output)
                for index in np.argsort(-effects, kind="stable"):
                    rows.append([name, study.input_names[index], f"{effects[index]:.4f}", f"{errors[index]:.1g}"])
        header = ["output", "input", "effect", "standard error"]
        return Summary("Shapley effects", {}, header, rows, study.warnings, hidden)
