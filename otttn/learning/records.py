"""What a learner reports as it goes, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from otttn.inference.data import Data
from otttn.inference.evidence import Evidence
from otttn.inference.posterior import Posterior
from otttn.network.function import TensorFunction


@dataclass(frozen=True)
class Record:
    """What is remembered of a candidate: errors are RMS over the outputs, in units of their deviations.

    Of the work on several outputs, about the share `done` came before it.
    """

    origin: str
    complexity: int
    training_error: float
    error: float
    runs: int
    done: float = 0.0


@dataclass(frozen=True, eq=False)
class Outcome:
    """A learner's answer, with its score of each output's error on new points like the runs.

    `evidence` is what lies behind each score, where a search found it. Scores that were `measured` on
    fresh points of the law need no allowance for the design. Once it has a `posterior`, the function
    is in the user's units and the errors are final. `left_out` has, for some of the runs, what was
    predicted of each without it, and `doubts` has the fit's own variances at some probes.
    """

    function: TensorFunction
    errors: np.ndarray
    history: Sequence[Record]
    method: str
    evidence: Sequence[Evidence] = ()
    measured: bool = False
    posterior: Posterior | None = None
    left_out: Data | None = None
    doubts: Data | None = None

    def left_out_at(self, x: np.ndarray) -> np.ndarray | None:
        """Those predictions with a row for each of the runs, and NaN where there is none."""
        if self.left_out is None:
            return None
        table, known = np.full((len(x), self.left_out.y.shape[1]), np.nan), self.left_out
        places = {point.tobytes(): row for row, point in enumerate(known.x)}
        for row in np.flatnonzero(np.isin(x[:, 0], known.x[:, 0])):
            if (place := places.pop(x[row].tobytes(), None)) is not None:
                table[row] = known.y[place]
        return table


type Report = Callable[[Record], None]


def ignore(record: Record) -> None:
    """The report of work that nobody watches."""
