"""Evaluation and one sweep beside tensap, on one thread: 8 inputs, degree 8, rank 4, balanced tree."""

import os
import timeit

os.environ["NUMBA_NUM_THREADS"] = "1"

import numpy as np
import openturns as ot
import tensap
from threadpoolctl import threadpool_limits

import otttn
from otttn.api.result import study_of
from otttn.learning.observations import Observations, Runs
from otttn.learning.sweeps import Sweeper

INPUTS, DEGREE, RANK = 8, 8, 4


def seconds(function):
    function()
    timer = timeit.Timer(function)
    number = max(1, timer.autorange()[0] // 2)
    return min(timer.repeat(5, number)) / number


def compare(title, ours, theirs, rows=1):
    ours, theirs = seconds(ours) / rows, seconds(theirs) / rows
    print(f"{title:32} otttn {ours * 1e6:10.3f} us   tensap {theirs * 1e6:11.3f} us   ratio {theirs / ours:6.1f}")


def model(x):
    return 1 / (3 + np.sin(x).sum(axis=1) / 3 + x[:, 0] * x[:, -1] / 4)


def tensap_network():
    tree = tensap.DimensionTree.balanced(INPUTS)
    ranks = np.full(tree.nb_nodes, RANK)
    ranks[tree.root - 1] = 1
    polynomials = tensap.UniformRandomVariable(-1, 1).orthonormal_polynomials()
    bases = tensap.FunctionalBases([tensap.PolynomialFunctionalBasis(polynomials, range(DEGREE + 1))] * INPUTS)
    return tensap.FunctionalTensor(tensap.TreeBasedTensor.randn(tree, ranks, np.full(INPUTS, DEGREE + 1)), bases)


def tensap_sweeps(network, x, y, sweeps):
    solver = tensap.TreeBasedTensorLearning(
        network.tensor.tree, network.tensor.is_active_node, tensap.SquareLossFunction()
    )
    solver.bases, solver.bases_eval, solver.training_data = network.bases, network.bases.eval(x), [None, y]
    solver.rank, solver.initialization_type, solver.initial_guess = (
        network.tensor.ranks,
        "initial_guess",
        network.tensor,
    )
    solver.alternating_minimization_parameters.update(max_iterations=sweeps, stagnation=0)
    solver.tolerance.update(on_error=0, on_stagnation=0)
    solver.linear_model_learning.error_estimation = solver.error_estimation = solver.display = False
    return solver.solve


def main():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (100_000, INPUTS))
    algorithm = otttn.TreeTensorAlgorithm(x[:3000], model(x[:3000]), ot.JointDistribution([ot.Uniform()] * INPUTS))
    algorithm.setMethod("alternating")
    algorithm.setTree(otttn.DimensionTree.Balanced(INPUTS))
    algorithm.setDegree(DEGREE)
    algorithm.setRanks(RANK)
    algorithm.run()
    result, network = algorithm.getResult(), tensap_network()
    assert result.getComplexity() == network.storage() == 688
    metamodel, function, sample, point = result.getMetaModel(), study_of(result).function, ot.Sample(x), ot.Point(x[0])
    compare("predict, a row of 100,000", lambda: result.predict(x), lambda: network(x), len(x))
    compare("predict, a row of 10,000", lambda: result.predict(x[:10_000]), lambda: network(x[:10_000]), 10_000)
    compare("metamodel(sample), a row", lambda: metamodel(sample), lambda: network(x), len(x))
    compare("metamodel(point)", lambda: metamodel(point), lambda: network(x[:1]))
    print(f"a gradient costs {seconds(lambda: function.gradient(x)) / seconds(lambda: function(x)):.1f} evaluations")
    for size in (1000, 10_000):
        y = model(x[:size])
        sweeper = Sweeper(Observations(Runs(x[:size], y[:, None], np.ones(size)), function.bases))
        compare(
            f"a sweep, {size:,} samples",
            lambda sweeper=sweeper: sweeper.fit(function.tensor, 4, stall=-np.inf),
            tensap_sweeps(network, x[:size], y, 4),
            4,
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
