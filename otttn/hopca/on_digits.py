"""Higher-order PCA on digits, coarsest first, which closes in on a singularity as bisection does."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from otttn.bases.digits import Encoding
from otttn.bases.law import InputLaw
from otttn.hopca.algorithm import Hopca, HopcaOptions
from otttn.hopca.projection import Table, grid_points, magic_subspace
from otttn.hopca.scheduling import Step
from otttn.network.constraints import Constraints
from otttn.network.function import TensorFunction

_FIRST_RUNS = 8
_FAVOUR = 5.0


class DigitHopca(Hopca):
    """Every node slices along the same `sequence` of the user's points, so half its runs are its child's.

    Its first two slices are at the ends of the cells instead, which shows every jump inside them.
    `visited` holds the cells that earlier passes went on from; going on from them again reuses their runs.
    """

    def __init__(
        self,
        law: InputLaw,
        encoding: Encoding,
        sequence: np.ndarray,
        visited: set[tuple[tuple[int, ...], bytes]],
        constraints: Constraints,
        options: HopcaOptions,
        rng: np.random.Generator,
    ) -> None:
        super().__init__(encoding.law(law), constraints, options, rng)
        self._encoding, self._sequence, self._visited = encoding, encoding.encode(sequence), visited

    def _asked(self, points: np.ndarray) -> Step[np.ndarray]:
        return super()._asked(self._encoding.decode(points))

    def steps(self) -> Step[TensorFunction]:
        # The ends may be singular, and must not set the scale.
        yield from self._asked(self._sequence[2 : 2 + _FIRST_RUNS])
        function = yield from super().steps()
        self.fitted_points = self._encoding.decode(self.fitted_points)
        return replace(function, encoding=self._encoding)

    def _columns(self, count: int, inputs: Sequence[int] = (), start: int = 0) -> np.ndarray:
        numbers = np.arange(start, start + count)
        columns = self._sequence[numbers % len(self._sequence)]
        left = [
            (digits, group, [mode for mode in group[: digits.resolution] if mode not in inputs])
            for digits, group in zip(self._encoding.inputs, self._encoding.groups)
            if digits and not set(group).isdisjoint(inputs)
        ]
        # Between interleaved inputs, the ends are also taken in the other parts that the next digit picks.
        following = [modes for _, _, modes in left if modes]
        ends = numbers[numbers < (4 if len(following) > 1 else 2), None]
        for place, (digits, group, _) in enumerate(left):
            side = (ends + place) % 2
            columns[: len(ends), group.start : group.start + digits.resolution] = side * (digits.base - 1)
            columns[: len(ends), group.start + digits.resolution : group.stop] = 0.02 + 0.96 * side
        if len(following) > 1:
            digits, _, modes = max(left, key=lambda each: len(each[2]))
            flipped = np.flatnonzero(ends[:, 0] >= 2)
            columns[flipped, modes[0]] = digits.base - 1 - columns[flipped, modes[0]]
        return columns

    def _node_table(self, children: Sequence[Table], span: np.ndarray) -> Table:
        inputs = tuple(index for child in children for index in child.inputs)
        known = np.array([(inputs, point.tobytes()) in self._visited for point in grid_points(children)])
        table = magic_subspace(children, span, np.where(known, _FAVOUR, 1.0))
        self._visited.update((inputs, point.tobytes()) for point in table.points)
        return table
