"""Cross-validation with whole refits."""

import warnings
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import openturns as ot

from otttn.api.arguments import AccuracyWarning, as_integer, as_sample, draw_seed
from otttn.api.laws.marginals import own_random_stream
from otttn.api.passive import TreeTensorAlgorithm
from otttn.api.pictures import graphs
from otttn.api.pictures.display import Summarised, Summary, described_q2, progress_bar
from otttn.api.result import TreeTensorResult, study_of
from otttn.api.study import Study
from otttn.inference import tuning
from otttn.inference.preparation import normal_scores, twins

_FOLDS = 5
_UNSEEN_IN_A_PICTURE = 0.01


def _groups(study: Study) -> tuple[np.ndarray, str]:
    """A number for each run, the same for those that would vouch for one another, and what they are."""
    runs, unseen = study.runs, study.unseen(int(np.argmax(study.errors)))
    scores = normal_scores(study.law, runs.x)
    copies = np.unique(twins(scores), return_inverse=True)[1]
    for index in np.argsort(-unseen)[: np.count_nonzero(unseen > tuning.MINOR * study.errors.max() ** 2 / len(unseen))]:
        levels = np.unique(scores[:, index].round(3), return_inverse=True)[1]
        # On a grid, the other runs at a level tell all that a single run there could.
        if 0 < levels.max() < copies.max() / 3 and not study.law.marginals[index].is_discrete:
            return levels, f"levels of {study.input_names[index]}"
    return copies, "runs"


def _refitted_predictions(study: Study, fold_of: np.ndarray) -> np.ndarray:
    runs, predictions, folds = study.runs, np.empty_like(study.runs.y), fold_of.max() + 1
    with progress_bar("Validating", " folds", None, folds) as bar, warnings.catch_warnings():
        warnings.simplefilter("ignore", AccuracyWarning)
        for fold in range(folds):
            held = fold_of == fold
            algorithm = TreeTensorAlgorithm(runs.x[~held], runs.y[~held], study.distribution)
            algorithm._restore(study.settings)
            algorithm.setWeights(runs.weights[~held])
            algorithm._supplements = study.supplements.rows(np.flatnonzero(study.weights > 0)[~held])
            algorithm.setOutlierRemoval(False)
            algorithm.setVerbose(False)
            algorithm.run()
            predictions[held] = algorithm.getResult().predict(runs.x[held])
            bar.update()
    return predictions


def _folds(study: Study, folds: int) -> np.ndarray:
    """Each run's fold."""
    groups, kind = _groups(study)
    count = groups.max() + 1
    folds = folds if kind == "runs" else min(folds, int(count))
    if count < folds or (kind == "runs" and count - -(-count // folds) < 2):
        raise ValueError(f"The result has {count} distinct runs, too few for {folds} folds.")
    return np.random.default_rng(draw_seed()).permutation(count)[groups] % folds


def left_out_predictions(study: Study) -> np.ndarray:
    """Always the same. Those that the fit kept do not undo its choice of structure, nor show what a grid misses."""
    if study.left_out is not None:
        kept = study.left_out[study.weights > 0]
        if study.fitted is not None or np.all(study.errors < 2 * study.errors_of(kept) + _UNSEEN_IN_A_PICTURE):
            return kept
    study = study if study.fitted is None else replace(study, distribution=study.fitted, fitted=None)
    with own_random_stream(0):
        return _refitted_predictions(study, _folds(study, min(_FOLDS, len(study.runs))))


class TreeTensorValidation(Summarised, ot.MetaModelValidation):
    """K-fold cross-validation, with the getters of ``ot.MetaModelValidation``.

    Twin runs are held out together, and so are whole levels of an input where the design is a grid.
    Each fold repeats the whole fit, the choice of bases, ranks and tree included, with the settings
    that the result was built with. That takes about as many times as long as there are folds.

    Parameters
    ----------
    result : TreeTensorResult
        The metamodel to validate.
    folds : int
        The number of parts that are held out in turn.
    """

    def __init__(self, result: TreeTensorResult, folds: int = _FOLDS) -> None:
        study, folds = study_of(result), as_integer(folds, "number of folds", 2)
        if study.fitted is not None:
            raise ValueError(
                "The runs do not follow this result's distribution. Validate the result that it came from."
            )
        fold_of = _folds(study, folds)
        self.__setstate__((result, int(fold_of.max()) + 1, _refitted_predictions(study, fold_of)))

    def __getstate__(self) -> tuple[TreeTensorResult, int, np.ndarray]:
        return self._result, self._folds, self._predictions

    def __setstate__(self, state: tuple[TreeTensorResult, int, np.ndarray]) -> None:
        study = study_of(state[0])
        super().__init__(as_sample(study.runs.y, study.output_names), as_sample(state[2], study.output_names))
        self._study, (self._result, self._folds, self._predictions) = study, state
        self.setWeights(study.runs.weights)

    def __deepcopy__(self, memo: dict[int, Any]) -> TreeTensorValidation:
        copy = TreeTensorValidation.__new__(TreeTensorValidation)
        copy.__setstate__(self.__getstate__())
        return copy

    def getFoldsNumber(self) -> int:
        return self._folds

    def getErrorEstimate(self) -> ot.Point:
        """For each output, the held-out RMS error over its standard deviation: sqrt(1 - Q2).

        It is no less than the error in what the design cannot see, which no part of its runs could show.
        """
        study = self._study
        unseen = [study.unseen(k).sum() ** 0.5 for k in range(len(study.errors))]
        return ot.Point(np.maximum(study.errors_of(self._predictions), unseen))

    def computeR2Score(self) -> ot.Point:
        return ot.Point(1 - np.square(self.getErrorEstimate()))

    def computeMeanSquaredError(self) -> ot.Point:
        return ot.Point(np.square(self.getErrorEstimate() * self._study.deviations))

    def draw(self, marginalIndex: int = 0) -> ot.Graph:
        """Predicted against observed, for runs that each prediction had not seen."""
        names = self._study.output_names
        output = as_integer(marginalIndex, "output index", 0, len(names) - 1)
        return graphs.predictions(self._study, output, self._predictions, "held-out runs")

    @cached_property
    def _held_out(self) -> str:
        return _groups(self._study)[1]

    def _summary(self) -> Summary:
        rows = [
            [name, f"{error:.2g}", described_q2(error), f"{own:.2g}"]
            for name, error, own in zip(self._study.output_names, self.getErrorEstimate(), self._study.errors)
        ]
        header = ["output", "held-out error", "Q2", "the result's own estimate"]
        return Summary("Cross-validation", {"folds": str(self._folds), "held out": self._held_out}, header, rows)
