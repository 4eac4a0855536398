"""Every way of evaluating a metamodel, one sweep and the indices, beside tensap and OpenTURNS.

Unless stated, the network has 8 inputs, degree 8, rank 4 and a balanced tree.
"""

import timeit
import warnings
from dataclasses import replace

import numba
import numpy as np
import openturns as ot
import tensap
from threadpoolctl import threadpool_limits

import otttn
from otttn.api.laws.marginals import measure_of
from otttn.api.result import study_of
from otttn.bases.families import fixed_degree_basis, natural_coordinate, physical_coordinate, polynomials
from otttn.inference.data import Data
from otttn.inference.observations import Observations
from otttn.learning.alternating.sweeps import Sweeper
from otttn.network.function import TensorFunction
from otttn.network.tensor import Tensor
from otttn.network.tree import Tree

INPUTS, DEGREE, RANK = 8, 8, 4


def seconds(function):
    function()
    timer = timeit.Timer(function)
    number = max(1, timer.autorange()[0] // 2)
    return min(timer.repeat(5, number)) / number


def compare(title, ours, theirs, rows=1, peer="tensap"):
    ours, theirs = seconds(ours) / rows, seconds(theirs) / rows
    print(f"{title:42}{ours * 1e6:10.4f} us  {peer:>16}{theirs * 1e6:11.4f} us  ratio {theirs / ours:7.2f}", flush=True)


def model(x):
    return 1 / (3 + np.sin(x).sum(axis=1) / 3 + x[:, 0] * x[:, -1] / 4)


def tensap_network(rank=RANK, train=False):
    tree = tensap.DimensionTree.linear(INPUTS) if train else tensap.DimensionTree.balanced(INPUTS)
    ranks = np.where(tree.is_leaf, min(rank, DEGREE + 1), rank)
    ranks[tree.root - 1] = 1
    family = tensap.UniformRandomVariable(-1, 1).orthonormal_polynomials()
    bases = tensap.FunctionalBases([tensap.PolynomialFunctionalBasis(family, range(DEGREE + 1))] * INPUTS)
    return tensap.FunctionalTensor(tensap.TreeBasedTensor.randn(tree, ranks, np.full(INPUTS, DEGREE + 1)), bases)


def our_result(like, rank=RANK, train=False, basis=None, inputs=INPUTS):
    """A result with random cores, in the place of a fitted one."""
    tree = Tree.linear(range(inputs)) if train else Tree.balanced(range(inputs))
    ranks = [min(rank, DEGREE + 1) if tree.is_leaf(node) else rank for node in range(tree.root)]
    tensor = Tensor.random(tree, [DEGREE + 1] * inputs, [*ranks, 1], np.random.default_rng(0))
    function = TensorFunction.of(tensor, [basis or fixed_degree_basis(measure_of(ot.Uniform()), DEGREE)] * inputs)
    study = replace(study_of(like), function=function, input_names=[f"x{index}" for index in range(inputs)])
    cube = ot.JointDistribution([ot.Uniform()] * inputs)
    return otttn.TreeTensorResult(replace(study, distribution=cube, x=np.zeros((len(study.y), inputs))))


def chaos_with(terms, x):
    basis = ot.OrthogonalProductPolynomialFactory([ot.LegendreFactory()] * INPUTS)
    strategy, cube = ot.FixedStrategy(basis, terms), ot.JointDistribution([ot.Uniform()] * INPUTS)
    algorithm = ot.FunctionalChaosAlgorithm(x, model(x)[:, None], cube, strategy)
    algorithm.run()
    return algorithm.getResult().getMetaModel()


class Empty(ot.OpenTURNSPythonFunction):
    def __init__(self):
        super().__init__(INPUTS, 1)

    def _exec(self, point):
        return [0.0]

    def _exec_sample(self, points):
        return np.zeros((len(points), 1))


def simulation(function, block):
    vector = ot.CompositeRandomVector(function, ot.RandomVector(ot.JointDistribution([ot.Uniform()] * INPUTS)))
    algorithm = ot.ProbabilitySimulationAlgorithm(ot.ThresholdEvent(vector, ot.Less(), -1.0))
    algorithm.setBlockSize(block)
    algorithm.setMaximumOuterSampling(max(2000 // block, 2))
    algorithm.setMaximumCoefficientOfVariation(0.0)
    return algorithm.run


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


def on_one_thread(function):
    def call():
        default, numba.config.NUMBA_NUM_THREADS = numba.config.NUMBA_NUM_THREADS, 1
        function()
        numba.config.NUMBA_NUM_THREADS = default

    return call


def in_bulk(result, x):
    for rank, train in [(4, False), (1, False), (2, False), (7, False), (20, False), (4, True)]:
        ours, theirs = our_result(result, rank, train), tensap_network(rank, train)
        assert ours.getComplexity() == theirs.storage()
        title = f"predict, rank {rank}{', train' * train}"
        compare(title, lambda ours=ours: ours.predict(x), lambda theirs=theirs: theirs(x), len(x))
        rate = 2e-9 * ours.getComplexity() * len(x) / seconds(on_one_thread(lambda ours=ours: ours.predict(x)))
        print(f"    {rate:.0f} GFLOP/s on one core")
    square = np.ones((1000, 1000))
    with threadpool_limits(1):
        print(f"    a matrix product: {2 / seconds(lambda: square @ square):.0f} GFLOP/s on one core")
    for law in (ot.Normal(), ot.LogNormal(0, 0.5), ot.Student(3)):
        measure, points = measure_of(law), np.reshape(law.getSample(x.size), x.shape)
        coordinate = physical_coordinate(measure) if law.getName() == "LogNormal" else natural_coordinate(measure)
        ours = our_result(result, basis=polynomials(measure, DEGREE, coordinate))
        title = f"predict, {law.getName()} inputs"
        compare(title, lambda o=ours, p=points: o.predict(p), lambda: result.predict(x), len(x), "uniform")
    for rows in (1000, 30_000, 60_000, 100_000):
        call = lambda rows=rows: result.predict(x[:rows])  # noqa: E731
        compare(f"predict, {rows:,} rows", call, on_one_thread(call), rows, "one thread")


def through_openturns(result, x):
    metamodel, network, sample, point = result.getMetaModel(), tensap_network(), ot.Sample(x), ot.Point(x[0])
    chaos, few, function = chaos_with(result.getComplexity(), x[:2000]), sample[:2000], study_of(result).function
    compare("predict, 1,000 rows", lambda: result.predict(x[:1000]), lambda: network(x[:1000]), 1000)
    compare("metamodel(sample)", lambda: metamodel(sample), lambda: result.predict(x), len(x), "predict")
    compare("metamodel(sample), 2,000 rows", lambda: metamodel(few), lambda: chaos(few), len(few), "chaos")
    for block in (1, 10_000):
        ours, empty = simulation(metamodel, block), simulation(ot.Function(Empty()), block)
        compare(f"Monte Carlo in blocks of {block:,}", ours, empty, max(2000, 2 * block), "empty callback")
    plain, empty = ot.Function(metamodel), ot.Function(Empty())
    compare("a sample through the callback", lambda: plain(sample), lambda: empty(sample), len(x), "empty callback")
    compare("a point through the callback", lambda: plain(point), lambda: empty(point), 1, "empty callback")
    compare("metamodel(point)", lambda: metamodel(point), lambda: network(x[:1]))
    compare("gradients in bulk", lambda: function.gradient(x), lambda: function(x), len(x), "predict")


def sweeps(result, x):
    function = study_of(result).function
    for size in (1000, 10_000):
        y = model(x[:size])
        sweeper = Sweeper(Observations(Data(x[:size], y[:, None], np.ones(size)), function.bases))
        compare(
            f"a sweep, {size:,} samples",
            lambda sweeper=sweeper: sweeper.fit(function.tensor, 4, stall=-np.inf),
            tensap_sweeps(tensap_network(), x[:size], y, 4),
            4,
        )


def indices(result):
    study = study_of(our_result(result, 5, inputs=100))

    def sobol():
        own = otttn.TreeTensorSobolIndices(otttn.TreeTensorResult(replace(study)))
        return own.getFirstOrderIndices(), own.getTotalOrderIndices()

    def shapley():
        return otttn.TreeTensorShapleyEffects(otttn.TreeTensorResult(replace(study))).getShapleyEffects()

    print(f"100 inputs, rank 5: Sobol {seconds(sobol) * 1e3:.1f} ms, Shapley {seconds(shapley) * 1e3:.0f} ms")


def main():
    x = np.random.default_rng(0).uniform(-1, 1, (100_000, INPUTS))
    algorithm = otttn.TreeTensorAlgorithm(x[:3000], model(x[:3000]), ot.JointDistribution([ot.Uniform()] * INPUTS))
    algorithm.setMethod("alternating")
    algorithm.setTree(otttn.DimensionTree.Balanced(INPUTS))
    algorithm.setDegree(DEGREE)
    algorithm.setRanks(RANK)
    algorithm.run()
    result = algorithm.getResult()
    in_bulk(result, x)
    through_openturns(result, x)
    with threadpool_limits(1):
        sweeps(result, x)
    indices(result)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
