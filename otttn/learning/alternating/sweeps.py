"""Alternating least squares in the orthonormal gauge."""

import copy
from collections.abc import Callable, Collection

import numpy as np

from otttn.inference.observations import Observations
from otttn.kernels.lanes import to_blocks
from otttn.linear.factorisations import cholesky, solve_factored
from otttn.linear.least_squares import lasso_order, solve_nested, solve_on_best_prefix, solve_ridge
from otttn.network.environment import Environment
from otttn.network.tensor import Tensor

LARGEST_SOLVE = 6000

type CoreSolver = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _lasso(design: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return solve_on_best_prefix(design, targets, lasso_order(design.T @ design, targets @ design, len(design) - 1))


def _working_sets(design: np.ndarray, targets: np.ndarray) -> np.ndarray:
    return solve_on_best_prefix(design, targets, np.argsort(-np.abs(solve_ridge(design, targets)), kind="stable"))


REGULARISATIONS: dict[str, CoreSolver | None] = {
    "none": None,
    "ridge": solve_ridge,
    "lasso": _lasso,
    "working-sets": _working_sets,
}


class Sweeper:
    """Fits tensors to targets. The leaves of the `adapted` inputs choose their degree at every solve.

    `work` counts the arithmetic of the normal equations so far.
    """

    def __init__(self, data: Observations, regularisation: str = "none", adapted: Collection[int] = ()) -> None:
        self.data, self._solver, self._adapted = data, REGULARISATIONS[regularisation], adapted
        self.work = 0.0

    def on(self, data: Observations) -> Sweeper:
        sweeper = copy.copy(self)
        sweeper.data = data
        return sweeper

    def fit(self, tensor: Tensor, sweeps: int, targets: np.ndarray | None = None, stall: float = 0.01) -> Tensor:
        """Sweep until the residual falls by less than the fraction `stall`."""
        targets = self.data.targets if targets is None else targets
        environment, blocks, last = self.data.environment(tensor), to_blocks(targets[:, None]), np.inf
        for remaining in reversed(range(sweeps)):
            for node in environment.tour():
                shape = environment.cores[node].shape
                environment.cores[node] = self._solve(environment, targets, blocks).reshape(shape)
            if remaining:
                residual = float(np.linalg.norm(targets - environment.values()))
                if residual >= (1 - stall) * last:
                    break
                last = residual
        return environment.tensor()

    def _solve(self, environment: Environment, targets: np.ndarray, blocks: np.ndarray) -> np.ndarray:
        node, tree = environment.centre, environment.tree
        core = environment.cores[node]
        adapted = tree.is_leaf(node) and tree.children[node][0] in self._adapted
        if not adapted and (self._solver is not None or (1.5 * core.size > len(targets) and not tree.is_leaf(node))):
            return (self._solver or solve_ridge)(environment.design(), targets)
        self.work += len(targets) * core.size**2 / 2**core.ndim
        gram, moments = environment.normal_equations(blocks)
        solution = solve_factored(cholesky(gram.T), moments)
        if adapted:
            environment.cores[node] = solution.reshape(core.shape)
            squares = float(np.sum((targets - environment.values()) ** 2))
            solution = solve_nested(gram, moments, squares, len(targets), core.shape[1])
            if self._solver is not None:
                used = np.flatnonzero(solution).max(initial=0) + 1
                solution[:used] = self._solver(environment.design()[:, :used], targets)
        return solution
