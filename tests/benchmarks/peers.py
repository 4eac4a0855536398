"""What a user would fit instead. Each takes (distribution, x, y) and returns a predictor on arrays."""

import warnings
from functools import partial

import numpy as np
import openturns as ot
import scipy
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor, kernels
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
    if len(x) > TUNED_ON:
        process.set_params(kernel=process.kernel_, optimizer=None).fit(scaler.transform(x), y)
    return lambda points: process.predict(scaler.transform(points))


def gradient_kriging(x, y, gradients):
    """A squared exponential process given values and gradients, with two nuggets, by maximum likelihood.

    Its inverse lengths are a factor times a power of the RMS slopes.
    """
    (count, dimension), scaler = x.shape, StandardScaler().fit(x)
    z, slopes = scaler.transform(x), gradients * scaler.scale_ / y.std()
    sizes, targets = np.sqrt(np.mean(slopes**2, axis=0)) + 1e-9, np.column_stack([(y - y.mean()) / y.std(), slopes])

    def covariances(points, squares, readings):
        """Of the first few readings at each point, its value and then its slopes, with all of the runs'."""
        leads = np.pad((points[:, None] - z) * squares, [(0, 0), (0, 0), (1, 0)], constant_values=1)
        own = (leads * np.append(1, -np.ones(dimension)))[..., :readings]
        blocks = own[..., None] * leads[..., None, :] + np.diag(np.append(0, squares))[:readings]
        blocks *= np.exp(-((points[:, None] - z) ** 2) @ squares / 2)[..., None, None]
        blocks[..., 0, 0] += 1
        return blocks.swapaxes(1, 2).reshape(len(points) * readings, -1)

    def conditioned(parameters):
        squares = np.exp(parameters[0]) * sizes ** parameters[1] / np.sum(sizes ** parameters[1])
        nuggets = np.tile(np.append(np.exp(parameters[2]), np.exp(parameters[3]) * squares), count)
        factor = scipy.linalg.cho_factor(covariances(z, squares, dimension + 1) + np.diag(nuggets + 1e-10))
        dual = scipy.linalg.cho_solve(factor, targets.ravel())
        return targets.size / 2 * np.log(dual @ targets.ravel()) + np.log(factor[0].diagonal()).sum(), squares, dual

    start = np.array([-1.5, 1.5, -7, -5])
    options = {"maxfev": 150, "initial_simplex": np.vstack([start, start + np.diag([1, 0.5, 3, 3])])}
    found = scipy.optimize.minimize(lambda each: conditioned(each)[0], start, method="Nelder-Mead", options=options)
    _, squares, dual = conditioned(found.x)
    return lambda points: y.mean() + y.std() * covariances(scaler.transform(points), squares, 1) @ dual


def co_kriging(cheap, dear):
    """SMT's multi-fidelity kriging, with a Matern kernel."""
    from smt.applications.mfk import MFK

    model = MFK(theta0=[0.01] * dear[0].shape[1], corr="matern52", n_start=2, print_global=False)
    for level, runs in [(0, cheap), (None, dear)]:
        model.set_training_values(*runs, name=level)
    model.train()
    return model.predict_values


def classifier(x, answers, is_anisotropic):
    """scikit-learn's process, on standardised inputs."""
    scaler, kernel = StandardScaler().fit(x), 1.0 * kernels.RBF([3.0] * (x.shape[1] if is_anisotropic else 1))
    model = GaussianProcessClassifier(kernel).fit(scaler.transform(x), answers)
    return lambda points: model.predict(scaler.transform(points))


def on_components(peer, distribution, x, y, most=30):
    """A peer on each principal component, but those with under 1e-10 of the first's variance."""
    mean = y.mean(axis=0)
    _, sizes, axes = np.linalg.svd(y - mean, full_matrices=False)
    axes = axes[sizes > 1e-5 * sizes[0]][:most]
    parts = [peer(distribution, x, column) for column in axes @ (y - mean).T]
    return lambda points: mean + np.column_stack([np.ravel(part(points)) for part in parts]) @ axes


PEERS = {"sparse chaos": chaos, "squared exponential": kriging, "Matern": partial(kriging, smoothness=2.5)}
