"""What `HOPCAAlgorithm` gets for its runs. Name `peers` or `tolerance` to run only that part.

peers: on the published problems, the runs that tensap's HOPCA and teneva's cross need to reach our
error, and our own error on as many random points. tolerance: whether 1e-3 is met on random smooth
functions.
"""

import contextlib
import io
import sys
import time
import warnings

import families
import numpy as np
import openturns as ot
import teneva
import tensap
from published import published
from scipy.interpolate import BarycentricInterpolator
from scipy.special import ndtr, ndtri

import otttn

BUDGETS, SEEDS, FLOOR = (50, 150), range(5), 1e-8
SMOOTH = {"ridge", "product", "additive", "sparse_polynomial", "rational", "compositional", "power_law"}


def marginals(problem):
    return [problem.distribution.getMarginal(index) for index in range(problem.dimension)]


def tensap_hopca(problem, degree, tolerance):
    """In standard uniform or normal variables, with adaptive sampling, on a balanced tree."""
    laws, count = marginals(problem), [0]
    flat = [law.getImplementation().getClassName() == "Uniform" for law in laws]

    def standard_model(z):
        count[0] += len(z)
        levels = [(column + 1) / 2 if uniform else ndtr(column) for column, uniform in zip(z.T, flat)]
        return problem.formula(np.hstack([law.computeQuantile(ot.Point(u)) for law, u in zip(laws, levels)]))

    def predict(x):
        levels = [np.ravel(law.computeCDF(x[:, [index]])) for index, law in enumerate(laws)]
        return network(np.column_stack([2 * u - 1 if uniform else ndtri(u) for u, uniform in zip(levels, flat)]))

    variables = [tensap.UniformRandomVariable(-1, 1) if uniform else tensap.NormalRandomVariable() for uniform in flat]
    model = tensap.UserDefinedFunction(standard_model, problem.dimension)
    model.evaluation_at_multiple_points, model.measure = True, tensap.RandomVector(variables)
    solver = tensap.FunctionalTensorPrincipalComponentAnalysis()
    solver.bases = tensap.FunctionalBases(
        [tensap.PolynomialFunctionalBasis(each.orthonormal_polynomials(), range(degree + 1)) for each in variables]
    )
    solver.tol, solver.pca_adaptive_sampling, solver.projection_type = tolerance, True, "interpolation"
    with contextlib.redirect_stdout(io.StringIO()):
        network = solver.tree_based_approximation(model, tensap.DimensionTree.balanced(problem.dimension))[0]
    return count[0], problem.error(predict, size=2000)


def teneva_cross(problem, nodes, rank):
    """One sweep on a Gauss grid, counting each point once."""
    grids = [np.sort(np.ravel(ot.GaussProductExperiment(law, [nodes]).generate())) for law in marginals(problem)]

    def at_indices(indices):
        return problem.formula(np.column_stack([grid[column] for grid, column in zip(grids, indices.T)]))

    def predict(x):
        rows = np.ones((len(x), 1))
        for grid, core, column in zip(grids, cores, x.T):
            rows = np.einsum("na,nab->nb", rows, BarycentricInterpolator(grid, core, axis=1)(column).transpose(1, 0, 2))
        return rows

    seen, start = {}, teneva.rand([nodes] * problem.dimension, rank, seed=0)
    cores = teneva.cross(at_indices, start, nswp=1, dr_min=0, dr_max=0, cache=seen)
    return len(seen), problem.error(predict, size=2000)


def peer_attempts(problem):
    np.random.seed(0)
    ladder = [(tensap_hopca, p, 10.0**-k) for p, k in [(1, 1), (2, 1), (2, 2), (3, 2), (4, 3), (6, 4), (8, 6), (12, 8)]]
    ladder += [(teneva_cross, nodes, rank) for nodes in (2, 3, 4, 6, 9, 14) for rank in (1, 2, 3, 4, 6)]
    attempts = []
    for peer, *settings in ladder:
        # Both peers fail on some settings, mostly with singular matrices; those attempts just do not count.
        with contextlib.suppress(ArithmeticError, AssertionError, RuntimeError, TypeError, ValueError):
            attempts.append((peer.__name__, *peer(problem, *settings)))
    return attempts


def error_of(algorithm, problem):
    algorithm.run()
    return max(problem.error(algorithm.getResult().predict), FLOOR)


def peers():
    """Where no peer reaches our error, its most costly attempt stands in, which understates the ratio."""
    rows = []
    for name, problem in published().items():
        attempts = peer_attempts(problem)
        for budget in BUDGETS:
            errors = []
            for seed in SEEDS:
                passive = otttn.TreeTensorAlgorithm(*problem.sample(budget, seed), problem.distribution)
                active = otttn.HOPCAAlgorithm(problem.model(), problem.distribution)
                active.setMaximumCallsNumber(budget)
                errors.append([error_of(active, problem), error_of(passive, problem)])
            chosen, random = np.median(errors, axis=0)
            enough = [(runs, peer) for peer, runs, error in attempts if error <= chosen]
            runs, peer = min(enough) if enough else (max(runs for _, runs, _ in attempts), "neither")
            rows.append((budget / runs, chosen / random))
            print(f"{name:14}{budget:4} runs: {chosen:.1e}, at random points {random:.1e}; {peer} in {runs}")
    means = np.exp(np.log(rows).mean(axis=0))
    print(f"geometric means: {means[0]:.2f} of the peers' runs, {means[1]:.2f} of the error at random points")


def tolerance():
    rows = []
    for seed in range(1000, 1060):
        name, problem, _ = families.draw(seed)
        if name.split()[0] in SMOOTH and not problem.noise and problem.dimension <= 10:
            algorithm, start = otttn.HOPCAAlgorithm(problem.model(), problem.distribution), time.process_time()
            algorithm.setTolerance(1e-3)
            algorithm.setMaximumCallsNumber(500)
            error, result = error_of(algorithm, problem), algorithm.getResult()
            rows.append((error, bool(result.getWarnings())))
            runs, seconds = result.getInputSample().getSize(), time.process_time() - start
            print(f"{name:30}{runs:4} runs: {error:.1e}{', with a warning' * rows[-1][1]}, {seconds:.0f} s")
    errors, warned = np.array(rows).T
    quiet = errors[warned == 0]
    print(f"{len(quiet)} of {len(rows)} claim the tolerance; {np.mean(quiet < 2e-3):.0%} of those are within twice it")
    print(f"the worst without a warning is {quiet.max():.1e}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in (peers, tolerance):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
