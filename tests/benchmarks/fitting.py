"""The default fit beside tensap's adaptive one, on the published problems at 100 and 400 points.

tensap is stopped after two minutes, which then count as its time.
"""

import contextlib
import io
import signal
import sys
import time
import warnings

import numpy as np
import openturns as ot
import tensap
from published import published
from scipy.special import ndtri
from threadpoolctl import threadpool_limits

import otttn

LIMIT = 120


class _Costs(np.ndarray):
    """tensap sets entries from arrays of one number, which NumPy no longer allows."""

    def __setitem__(self, key, value):
        super().__setitem__(key, np.squeeze(value))


class _NumPy:
    """As tensap 1.8 expects it."""

    def __getattr__(self, name):
        return getattr(np, name)

    @staticmethod
    def zeros(*arguments, **named):
        table = np.zeros(*arguments, **named)
        return table.view(_Costs) if table.ndim == 1 else table


sys.modules[tensap.TreeBasedTensor.__module__].np = _NumPy()
np.in1d = lambda values, others: np.isin(values, others).ravel()


def tensap_fit(distribution, x, y):
    """Ranks, tree and degrees up to 8 adapted, as in its tutorial; marginals are mapped to uniform or normal ones."""
    marginals = [distribution.getMarginal(index) for index in range(x.shape[1])]
    flat = [marginal.getName() == "Uniform" for marginal in marginals]
    levels = [np.ravel(marginal.computeCDF(column[:, None])) for marginal, column in zip(marginals, x.T)]
    laws = [tensap.UniformRandomVariable(-1, 1) if own else tensap.NormalRandomVariable() for own in flat]
    solver = tensap.TreeBasedTensorLearning.tensor_train_tucker(x.shape[1], tensap.SquareLossFunction())
    solver.bases = tensap.FunctionalBases(
        [tensap.PolynomialFunctionalBasis(law.orthonormal_polynomials(), range(9)) for law in laws]
    )
    solver.bases_eval = solver.bases.eval(np.array([2 * u - 1 if own else ndtri(u) for u, own in zip(levels, flat)]).T)
    solver.training_data, solver.initialization_type, solver.display = [None, y], "canonical", False
    solver.linear_model_learning.basis_adaptation = solver.linear_model_learning.error_estimation = True
    solver.rank_adaptation = solver.tree_adaptation = solver.model_selection = True
    solver.model_selection_options["type"] = "cv_error"
    solver.tolerance.update(on_stagnation=1e-10, on_error=1e-10)
    solver.rank_adaptation_options.update(max_iterations=20, theta=0.8, early_stopping=True)
    solver.alternating_minimization_parameters.update(stagnation=1e-10, max_iterations=10)
    np.random.seed(0)
    signal.alarm(LIMIT)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(KeyboardInterrupt), threadpool_limits(1):
        solver.solve()
    signal.alarm(0)


def our_fit(distribution, x, y):
    otttn.TreeTensorAlgorithm(x, y, distribution).run()


def seconds(fit, problem, size):
    sample, start = problem.sample(size), time.perf_counter()
    fit(problem.distribution, *sample)
    return time.perf_counter() - start


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    ot.Log.Show(ot.Log.NONE)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    problems, rows = published(), []
    seconds(our_fit, problems["Ishigami"], 50)
    for name, problem in problems.items():
        for size in (100, 400):
            rows.append([seconds(fit, problem, size) for fit in (our_fit, tensap_fit)])
            print(f"{name:15}{size:4}  otttn {rows[-1][0]:5.2f} s  tensap {rows[-1][1]:5.1f} s", flush=True)
    ours, theirs = np.exp(np.log(rows).mean(axis=0))
    print(f"geometric means: otttn {ours:.2f} s, tensap {theirs:.1f} s, ratio {theirs / ours:.1f}")
