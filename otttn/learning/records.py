"""What a learner reports as it goes, and what it returns."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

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
    is in the user's units and the errors are final.
    """

    function: TensorFunction
    errors: np.ndarray
    history: Sequence[Record]
    method: str
    evidence: Sequence[Evidence] = ()
    measured: bool = False
    posterior: Posterior | None = None


Report = Callable[[Record], None]


def ignore(record: Record) -> None:
    """The report of work that nobody watches."""
