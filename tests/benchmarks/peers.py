"""What a user would fit instead. Each takes (distribution, x, y) and returns a predictor on arrays."""

import warnings
from functools import partial

import numpy as np
import openturns as ot
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.preprocessing import StandardScaler

ot.Log.Show(ot.Log.NONE)
TUNED_ON = 400


def chaos(distribution, x, y):
    """Sparse chaos by LARS, from the best of several dictionaries by corrected leave-one-out."""
    dimension = distribution.getDimension()
    factories = [ot.UniVariateDistributionPolynomialFactory(distribution.getMarginal(i)) for i in range(dimension)]
    strategy = ot.LeastSquaresStrategy(ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut()))
    results = []
    for norm, terms in [(1.0, 3 * dimension), (1.0, 300), (1.0, 1500), (0.6, 100), (0.6, 1000)]:
        order = ot.HyperbolicAnisotropicEnumerateFunction(dimension, norm)
        basis = ot.OrthogonalProductPolynomialFactory(factories, order)
        terms = next((size for size in range(terms) if max(order(size)) > 14), terms)
        algorithm = ot.FunctionalChaosAlgorithm(x, y[:, None], distribution, ot.FixedStrategy(basis, terms), strategy)
        algorithm.run()
        results.append(algorithm.getResult())
    return min(results, key=lambda result: min(result.getErrorHistory())).getMetaModel()


def kriging(distribution, x, y, smoothness=np.inf):
    """An anisotropic Matern process with a nugget; by default the squared exponential.

    Its parameters are the likeliest given the first `TUNED_ON` runs, and it is then given them all.
    """
    kind = kernels.RBF if np.isinf(smoothness) else partial(kernels.Matern, nu=smoothness)
    shape = kernels.ConstantKernel(1, (1e-2, 1e6)) * kind([3.0] * x.shape[1], (0.1, 1e4))
    process = GaussianProcessRegressor(shape + kernels.WhiteKernel(1e-3, (1e-10, 1)), normalize_y=True)
    with warnings.catch_warnings(action="ignore"):
        scaler = StandardScaler().fit(x)
        process.fit(scaler.transform(x[:TUNED_ON]), y[:TUNED_ON])
    process.set_params(kernel=process.kernel_, optimizer=None).fit(scaler.transform(x), y)
    return lambda points: process.predict(scaler.transform(points))


PEERS = {"sparse chaos": chaos, "squared exponential": kriging, "Matern": partial(kriging, smoothness=2.5)}
