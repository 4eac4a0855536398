"""A draw of the posterior as an `ot.Function`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import openturns as ot

from otttn.api.files.posteriors import described_posterior, posterior_from
from otttn.api.files.storage import Arrays, Header, packed, unpacked
from otttn.inference.posterior import Posterior
from otttn.network.function import TensorFunction


class Draw(ot.OpenTURNSPythonFunction):
    """What OpenTURNS calls back. The seed tells which draw it is."""

    def __init__(self, posterior: Posterior, seed: int, inputs: Sequence[str], outputs: Sequence[str]) -> None:
        super().__init__(len(inputs), len(outputs))
        self.setInputDescription(list(inputs))
        self.setOutputDescription(list(outputs))
        self._posterior, self._seed, self._error = posterior, seed, posterior.draws(1, np.random.default_rng(seed))

    def __deepcopy__(self, memo: dict[int, Any]) -> Draw:
        twin = Draw.__new__(Draw)
        twin.__dict__.update(self.__dict__)
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        header, arrays = described_posterior(self._posterior)
        header |= {"inputs": self.getInputDescription(), "outputs": self.getOutputDescription(), "seed": self._seed}
        return restore_draw, (packed(self._posterior.mean, header, arrays),)

    def _exec(self, point: Sequence[float]) -> list[float]:
        return self._exec_sample([point])[0].tolist()

    def _exec_sample(self, points: Sequence[Sequence[float]]) -> np.ndarray:
        x = np.array(points, dtype=float).reshape(-1, self.getInputDimension())
        values = self._posterior.mean(x) + self._posterior.scale * self._error(x)[:, 0]
        return values.clip(0, 1) if self._posterior.mean.is_probability else values


def restore_draw(data: bytes) -> Draw:
    """Pickles and studies on users' disks call this by name, so it can never be moved or renamed."""

    def build(function: TensorFunction, header: Header, arrays: Arrays) -> Draw:
        return Draw(posterior_from(function, header, arrays), int(header["seed"]), header["inputs"], header["outputs"])

    return unpacked(data, "The saved draw", build)
