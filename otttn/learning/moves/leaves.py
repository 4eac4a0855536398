"""One leaf of a fitted network as a linear model, on which other bases and knots can be tried cheaply."""

import numpy as np
from scipy.linalg import lapack

from otttn.bases import families
from otttn.bases.basis import Basis
from otttn.inference import tuning
from otttn.inference.networks import NetworkFit
from otttn.inference.observations import NetworkModel
from otttn.linear.factorisations import BLOCK
from otttn.linear.precision import EPSILON, TINY
from otttn.linear.products import row_kronecker


class _Complement:
    """What is left of vectors once some standardised features have explained them as well as their prior allows."""

    def __init__(self, features: np.ndarray) -> None:
        features = features if len(features) else np.zeros((1, features.shape[1]))
        self._count = len(features)
        _, *self._reflectors, _ = lapack.dtpqrt(0, min(self._count, BLOCK), np.eye(self._count, order="F"), features.T)

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        prior_side = np.zeros((self._count, columns.shape[1]), order="F")
        return lapack.dtpmqrt(0, *self._reflectors, prior_side, columns, trans="T")[1]


class Leaf:
    """Every other coefficient is integrated out."""

    def __init__(self, fit: NetworkFit, index: int, tangent: np.ndarray, model: NetworkModel) -> None:
        tensor, tree, solution = fit.tensor, fit.tensor.tree, fit.solution
        node = tree.above[index][0]
        down = model.network.downward(tree.dimension + node) / fit.deviation
        # The leaf's few strongest functions decide; its others stay as they are, like the rest of the network.
        columns = np.argsort(-np.linalg.norm(down, axis=0))[: tuning.DECIDING_FUNCTIONS]
        core, self.down = tensor.cores[node][:, columns], down[:, columns]
        own = tensor.with_flat(np.arange(len(solution.live))).cores[node][:, columns]
        others = ~np.isin(np.flatnonzero(solution.live), own) & (np.einsum("ij,ij->i", tangent, tangent) > tuning.MINOR)
        self.x, self._index, self._readings = fit.data.runs.x[:, index], index, fit.data.runs.readings
        self.leaf = self._table(fit.data.bases[index]) @ core
        targets = solution.residuals / fit.deviation + solution.standard[others] @ tangent[others]
        self._complement = _Complement(tangent[others])
        # The parent could absorb the leaf's present functions whole, so the new ones are tied to them on average.
        self._ties = np.linalg.qr(self.leaf)[0].T
        self._strengths = np.diag(np.sqrt(np.mean(self.down**2, axis=0)))
        explained = self._complement((targets + np.sum(self.leaf * self.down, axis=1))[:, None])
        self._targets = np.vstack([explained, (self._ties @ self.leaf @ self._strengths).reshape(-1, 1)])
        visible = np.abs(core) * np.linalg.norm(self.down, axis=0) > 1
        self.used = int(np.flatnonzero(visible.any(axis=1)).max(initial=0)) + 1
        self._scales = np.linalg.norm(core[1:], axis=0) + EPSILON**2

    def _table(self, basis: Basis) -> np.ndarray:
        return self._readings.table(self._index, basis)

    def _breaks(self, knots: np.ndarray, order: int) -> np.ndarray:
        """At the readings: a jump, a kink or the terms of a cusp, for each knot."""
        readings, rows = self._readings, self._readings.axes == self._index
        shifts = (self.x[readings.runs, None] - knots)[..., None]
        powers = np.array(families.CUSP_POWERS if order == families.CUSP else [order])
        terms = np.abs(shifts) ** powers if order else np.sign(shifts)
        terms[rows] *= powers * readings.steps[rows, None, None] / (shifts[rows] + TINY)
        return terms.reshape(len(shifts), -1)

    def _design(self, values: np.ndarray) -> np.ndarray:
        rows = self._complement(row_kronecker(values, self.down))
        return np.vstack(
            [rows, ((self._ties @ values)[:, None, :, None] * self._strengths[:, None]).reshape(-1, rows.shape[1])]
        )

    def cost(self, basis: Basis) -> tuple[float, int]:
        """Minus the log evidence, under the best geometric prior and highest degree; and the functions used."""
        values = self._table(basis)[:, : self.used + tuning.LOW_DEGREE + 1]
        reduced = np.triu(lapack.dgeqrf(np.hstack([self._design(values), self._targets]))[0])
        size, rank = values.shape[1], self.down.shape[1]
        reduced = reduced[: size * rank + 1]
        best, width = (np.inf, 1), size * rank + 1
        unit = np.diag(np.arange(width) < width - 1).astype(float)
        for decay in tuning.LEAF_DECAYS:
            prior = np.vstack([np.ones(rank), np.outer(decay ** np.arange(size - 1), self._scales)])
            triangle = lapack.dtpqrt(len(reduced), min(width, BLOCK // 2), unit, reduced * np.append(prior, 1.0))[0]
            squares = np.cumsum(triangle[::-1, -1] ** 2)[::-1][rank::rank]
            volumes = np.cumsum(np.log(np.abs(triangle.diagonal()[:-1])))[rank - 1 :: rank]
            costs = len(values) / 2 * np.log(squares) + volumes
            best = min(best, (float(costs.min()), int(costs.argmin()) + 1))
        return best

    def best_knot(self, basis: Basis, size: int, order: int) -> float | None:
        """The place where one more kink or jump, added to the first functions of a basis, explains the most."""
        span = np.linalg.qr(self._design(self._table(basis)[:, :size]))[0]
        rest = self._targets[:, 0] - span @ (self._targets[:, 0] @ span)
        points = np.unique(self.x)
        if len(points) < tuning.KNOT_GRID / 2 or span.shape[1] > tuning.PROGRESS * len(span):
            return None

        def gains(knots: np.ndarray) -> np.ndarray:
            design = self._design(self._breaks(knots, order))
            design = (design - span @ (span.T @ design)).T.reshape(len(knots), -1, len(rest))
            design /= np.linalg.norm(design, axis=2, keepdims=True) + TINY
            grams, moments = design @ design.swapaxes(1, 2) + tuning.ENOUGH * np.eye(design.shape[1]), design @ rest
            return np.sum(moments * np.linalg.solve(grams, moments[..., None])[..., 0], axis=1)

        margin = max(tuning.LOW_DEGREE, len(points) // tuning.KNOT_GRID)
        middles = ((points[1:] + points[:-1]) / 2)[margin:-margin]
        stride = -(-len(middles) // tuning.KNOT_GRID)
        best = int(np.argmax(gains(middles[::stride]))) * stride
        while stride > 1:
            near, stride = stride, -(-stride // (2 * tuning.TRIES))
            places = np.unique(np.clip(best + np.arange(-near, near + 1, stride), 0, len(middles) - 1))
            best = int(places[np.argmax(gains(middles[places]))])
        around = points[best + margin - 2 :][: 2 * tuning.TRIES]
        knot, width = float(middles[best]), float(np.ptp(around)) / tuning.TRIES
        # A cusp's fit has a spike at every run, so a grid must first find the right gap between two.
        for _ in range(tuning.TRIES if order == families.CUSP else 0):
            grid, step = np.linspace(
                -tuning.MARGIN * width, tuning.MARGIN * width, tuning.KNOT_GRID // 2 + 1, retstep=True
            )
            knot, width = knot + float(grid[np.argmax(gains(knot + grid))]), float(step)
        for _ in range(tuning.PATIENCE if order else 0):
            left, middle, right = gains(knot + width * np.array([-1.0, 0.0, 1.0]))
            bend = 2 * middle - left - right
            move = float(np.clip((right - left) / (2 * bend), -1, 1)) if bend > 0 else float(np.sign(right - left))
            knot, width = knot + move * width, width * max(abs(move) / 2, tuning.NEGLIGIBLE)
        return float(np.clip(knot, points[margin], points[-margin]))
