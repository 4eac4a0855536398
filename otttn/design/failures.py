"""Where the model fails, and when to give up on it."""

import math
from itertools import takewhile

import numpy as np
from scipy.special import bdtrc

from otttn.bases.law import InputLaw
from otttn.design.runs import TOLD, TRIAL, Runs
from otttn.inference import tuning
from otttn.inference.classification import Classifier, fit_classifier
from otttn.inference.probes import probes_of

# After this many failures in a row, the model is tried where it should work.
SUSPECT_STREAK = 5
# The chance of giving up on a model that does not deserve it, at each look.
_FALSE_ALARM = 0.02
_CAUTION = 3
_CANDIDATES = 200


def streak(runs: Runs) -> list[bytes]:
    """The failures since the last run that worked, or that was made elsewhere."""
    settled = (key for key in (reversed(runs.table) if runs.failed else ()) if key not in runs.pending)
    return list(takewhile(lambda key: key in runs.failed and runs.table[key].purpose != TOLD, settled))[::-1]


def culprits(runs: Runs, ratio: float, running: int = 0) -> list[bytes]:
    """The failures that make the model hopeless, if it is: clearly more than the ratio allows, or trials too.

    Failures often come back sooner, so the runs still `running` count as if they had worked.
    """
    failed = [key for key in runs.failed if runs.table[key].purpose != TOLD]
    if not failed or ratio == 1:
        return []
    count, last = runs.settled - (len(runs.failed) - len(failed)) + running, streak(runs)
    usual = (len(failed) - len(last) + 0.5) / (count - len(last) + 2)
    if ratio and sum(runs.table[key].purpose == TRIAL for key in last) >= 1 + math.log(_FALSE_ALARM, usual):
        return last
    return failed if bdtrc(len(failed) - 1, count, ratio) < _FALSE_ALARM else []


class Failures:
    """Until a run has failed, the model is taken to work everywhere."""

    def __init__(self, law: InputLaw, rng: np.random.Generator) -> None:
        self._law, self._rng = law, rng
        self._classifier: Classifier | None = None
        self._learned_at = (0, 0)

    def learn(self, runs: Runs) -> None:
        if self._learned_at != (state := (runs.settled, len(runs.failed))):
            self._learned_at, self._classifier = state, None
            if runs.failed:
                keys = [key for key in runs.table if key not in runs.pending]
                works = np.array([key in runs.values for key in keys])
                self._classifier = fit_classifier(self._law.marginals, runs.points(keys), works, self._rng)[0]

    def success(self, x: np.ndarray) -> np.ndarray:
        """The chance that the model works at each point."""
        return self._classifier.probabilities(x) if self._classifier else np.ones(len(x))

    def appeal(self, x: np.ndarray) -> np.ndarray:
        """The factor on a point's worth. It falls faster than the chance, as unexplored regions seem worth the most."""
        return self.success(x) ** _CAUTION + tuning.FINEST

    def viable(self, x: np.ndarray) -> np.ndarray:
        return x[self.success(x) > 0.5]

    def avoided(self, x: np.ndarray, spares: np.ndarray) -> np.ndarray:
        """The points, with some of the spares in place of those that are likely to fail."""
        own, other = self.appeal(x), self.appeal(spares)
        kept = x[self._rng.random(len(x)) * max(own.max(initial=0), other.max(initial=0)) < own]
        return np.vstack([kept, spares[np.argsort(self._rng.exponential(size=len(spares)) / other)]])[: len(x)]

    def safest(self, runs: Runs) -> np.ndarray:
        """New points of the law, the likeliest to work first."""
        self.learn(runs)
        x = runs.unknown(self._law.draw(_CANDIDATES))
        return x[np.argsort(-self.success(x), kind="stable")]

    def shares(self, levels: np.ndarray) -> np.ndarray:
        """Quantiles of the share of the law on which the model fails."""
        if self._classifier is None:
            return np.zeros(len(levels))
        probes = probes_of(self._law, tuning.LARGEST_MATRIX, self._rng)
        return np.quantile(probes.mean(1 - self._classifier.draws(probes.x, 2 * _CANDIDATES, self._rng)), levels)
