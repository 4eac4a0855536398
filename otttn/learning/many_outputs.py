"""Any number of outputs: those that are alike share one process, and any that gains by it is fitted alone too."""

from collections.abc import Callable, Sequence

import numpy as np

from otttn.bases.law import InputLaw
from otttn.inference import tuning
from otttn.inference.covariances import StationaryCovariance
from otttn.inference.data import Data
from otttn.inference.kinship import directions, families
from otttn.inference.process import Conditioned
from otttn.learning.mixing import Ingredient, Mixture
from otttn.linear.precision import FAINT, TINY


def _promises(data: Data, law: InputLaw) -> np.ndarray:
    """The share of each output's variance that a plain process foretells, which tells noise from the rest."""
    first, covariance = data.rows(slice(2 * tuning.SMALL_MATRIX)), StationaryCovariance.of(law.marginals)
    gram, units = covariance.gram(covariance.start, covariance.features(first.x))[0], directions(first.y)
    foretold = units - Conditioned(gram + tuning.INVISIBLE * np.eye(len(first)), units).left_out
    return np.maximum(np.sum(units * directions(foretold), axis=0), tuning.INVISIBLE) ** 2


class ManyOutputs:
    """`alone` fits one output, and `together`, where that can be done, the columns of some runs.

    An output is left as it is once it has met its own of the `goals`. `done` is a guess at the share of the work.
    """

    def __init__(
        self,
        data: Data,
        law: InputLaw,
        goals: np.ndarray,
        alone: Callable[[int], Ingredient],
        together: Callable[[Data], Ingredient] | None,
    ) -> None:
        self._data, self._goals, self._alone, self._together = data, goals, alone, together
        self._units, self._promises = directions(data.y), _promises(data, law)
        self._families = families(data.y) if together else []
        self._is_shared, self._is_open = np.zeros(len(goals), dtype=bool), np.ones(len(goals), dtype=bool)
        # Among many outputs, those that look like noise are not worth a fit each.
        self._is_hopeful = (self._promises > tuning.DOUBT / len(data)) | (len(goals) <= tuning.MOST_SEPARATE_OUTPUTS)
        # Fits that may yet turn out not to pay: of the usual and hard outputs that shared a process, and of others.
        self._credits, self._patience = np.array([tuning.TRIES, 2.0]), max(tuning.TRIES, tuning.FEW**2 // len(goals))
        self.mixture, self._steps = Mixture(data, []), 0

    @property
    def _is_related(self) -> np.ndarray:
        return self._is_shared | np.any([each.any(axis=1) for each in self._families], axis=0)

    @property
    def _is_hard(self) -> np.ndarray:
        """A shared process suits the typical output. One that it fits far worse needs coordinates of its own."""
        errors = self.mixture.errors
        typical = np.median(errors[self._is_shared]) if self._is_shared.any() else 0.0
        return self._is_shared & (errors > tuning.DOUBT * typical)

    @property
    def _waiting(self) -> np.ndarray:
        is_affordable = np.where(self._is_shared, self._credits[self._is_hard * 1], self._patience) > 0
        is_affordable &= self._is_hopeful | self._is_related
        return self._is_open & is_affordable & (self.mixture.errors > self._goals)

    @property
    def done(self) -> float:
        is_related = self._is_related
        kin, strangers = (int(np.count_nonzero(self._waiting & each)) for each in (is_related, ~is_related))
        left = len(self._families) + min(kin, self._credits.clip(0).sum()) + min(strangers, tuning.MOST_MEANS)
        return self._steps / (self._steps + max(left, 1))

    def _next_output(self) -> int:
        """The worst of those that are hard, or lag behind the fit most like them. Else the best known new one."""
        mixture, waiting = self.mixture, self._waiting
        if not mixture.ingredients:
            return int(np.argmax(waiting * self._promises))
        fitted = directions(np.hstack([each.runs.y for each in mixture.ingredients]))
        nearest = mixture.scores[np.argmax(np.abs(fitted.T @ self._units), axis=0)]
        if (lagging := waiting & (self._is_hard | (mixture.errors > np.minimum(2 * nearest, 0.5)))).any():
            return int(np.argmax(lagging * self._promises * mixture.errors))
        span = np.linalg.qr(self._units[:, ~self._is_open])[0]
        novelties = np.sqrt(np.maximum(1 - np.sum((span.T @ self._units) ** 2, axis=0), FAINT))
        return int(np.argmax(waiting * novelties / (mixture.errors + TINY)))

    def _add(self, ingredient: Ingredient) -> None:
        self.mixture, self._steps = Mixture(self._data, [*self.mixture.ingredients, ingredient]), self._steps + 1

    def _share(self, family: np.ndarray) -> None:
        """The means that are already known exactly would only mislead the process."""
        is_wanted = (self.mixture.errors > self._goals) @ np.abs(family) > 0
        if self._together and np.count_nonzero(is_wanted):
            self._add(self._together(self._data.combined(family[:, is_wanted])))
        self._families = [each for each in self._families if each is not family]
        self._is_shared |= family.any(axis=1)

    def _step(self) -> None:
        """A family's first outputs are fitted alone for as long as they come out exact."""
        output, before = self._next_output(), self.mixture.errors
        side = int(self._is_hard[output])
        self._add(self._alone(output))
        self._is_open[output], error = False, self.mixture.errors[output]
        if self._is_shared[output] and len(before) > tuning.MOST_SEPARATE_OUTPUTS:
            # On a fine mesh its neighbours would be next, and would bring nothing new.
            self._is_open &= np.abs(self._units[:, output] @ self._units) < 1 - tuning.QUIET
        gain, family = before[output] / (error + TINY), next((own for own in self._families if own[output].any()), None)
        if family is not None:
            if error > self._goals[output]:
                self._share(family)
        elif self._is_shared[output]:
            # Along a long series there is always one more output that would gain.
            is_found = error <= self._goals[output] and gain > tuning.FAR_BEHIND**2
            is_free = is_found or len(before) <= tuning.MOST_SEPARATE_OUTPUTS
            self._credits[side] -= max(int(gain < tuning.DOUBT) + int(gain < tuning.MARGIN), 0.5 * (not is_free))
        else:
            self._patience -= int(gain < 1 / tuning.PROGRESS)

    def _is_idle(self, ingredient: Ingredient, others: Sequence[Ingredient]) -> bool:
        if ingredient.output is not None and not self._is_shared[ingredient.output]:
            return False
        bars = np.maximum(self.mixture.errors / tuning.PROGRESS, self._goals)
        return bool(np.all(Mixture(self._data, others).errors <= bars))

    def run(self) -> Mixture:
        """Without the ingredients that would add to the ranks and take little from any error."""
        while self._waiting.any():
            self._step()
        kept = list(self.mixture.ingredients)
        for ingredient in self.mixture.ingredients[::-1]:
            others = [each for each in kept if each is not ingredient]
            kept = others if others and self._is_idle(ingredient, others) else kept
        return Mixture(self._data, kept)
