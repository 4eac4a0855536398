"""Published test problems, as a user would hold them."""

from dataclasses import dataclass

import numpy as np
import openturns as ot

import otttn


@dataclass(frozen=True)
class Problem:
    distribution: ot.Distribution
    formula: object
    noise: float = 0.0

    @property
    def dimension(self):
        return self.distribution.getDimension()

    def model(self):
        outputs = np.size(self.formula(np.array([self.distribution.getMean()])))
        return ot.PythonFunction(
            self.dimension, outputs, func_sample=lambda x: self.formula(np.asarray(x)).reshape(-1, outputs)
        )

    def sample(self, size, seed=0):
        ot.RandomGenerator.SetSeed(seed)
        x = np.array(self.distribution.getSample(size))
        y = self.formula(x)
        return x, y + self.noise * np.random.default_rng(seed).standard_normal(y.shape)

    def gradients(self, x):
        """By central differences, which stand in for an adjoint."""
        steps = 1e-5 * np.array(self.distribution.getStandardDeviation())
        return np.stack([(self.formula(x + h) - self.formula(x - h)) / (2 * h.max()) for h in np.diag(steps)], axis=1)

    def error(self, predict, centred=True, size=10_000):
        """The RMS distance to the noise-free formula, over its deviation or, as in the papers, its RMS."""
        x = self.sample(size, seed=24_680)[0]
        y = self.formula(x)
        scale = y.std(axis=0) if centred else np.sqrt(np.mean(y**2, axis=0))
        return float(np.max(np.sqrt(np.mean((np.reshape(predict(x), y.shape) - y) ** 2, axis=0)) / scale))

    def shuffled(self, seed):
        """Also returns where each original input went."""
        order = np.random.default_rng(seed).permutation(self.dimension)
        places = np.argsort(order)
        marginals = [self.distribution.getMarginal(int(index)) for index in order]
        return Problem(ot.JointDistribution(marginals), lambda x: self.formula(x[:, places]), self.noise), places


def finished(algorithm, **settings):
    for name, value in settings.items():
        getattr(algorithm, f"set{name}")(value)
    algorithm.run()
    return algorithm.getResult()


def fitted(problem, size, seed=0, **settings):
    algorithm = otttn.TreeTensorAlgorithm(*problem.sample(size, seed), problem.distribution)
    for name, value in settings.items():
        getattr(algorithm, f"set{name}")(*value if name == "ValidationSample" else [value])
    algorithm.run()
    return algorithm.getResult()


def cube(dimension, low=-1.0, high=1.0):
    return ot.JointDistribution([ot.Uniform(low, high)] * dimension)


def ishigami():
    def formula(x):
        return np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2

    return Problem(cube(3, -np.pi, np.pi), formula)


def ishigami_indices():
    """First-order and total indices, in closed form."""
    first, second, joint = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * 8 / 225
    variance = first + second + joint
    return np.array([first, second, 0]) / variance, np.array([first + joint, second, joint]) / variance


def henon_heiles(dimension):
    def formula(x):
        left, right = x[:, :-1], x[:, 1:]
        pairs = 0.2 * (left * right**2 - left**3) + 0.0025 * (left**2 + right**2) ** 2
        return np.sum(x**2, axis=1) / 2 + pairs.sum(axis=1)

    return Problem(cube(dimension), formula)


def borehole():
    def formula(x):
        radius, log_reach, upper_flow, upper_head, lower_flow, lower_head, length, conductivity = x.T
        depth = log_reach - np.log(radius)
        resistance = depth * (1 + upper_flow / lower_flow) + 2 * length * upper_flow / (radius**2 * conductivity)
        return 2 * np.pi * upper_flow * (upper_head - lower_head) / resistance

    bounds = [(63070, 115600), (990, 1110), (63.1, 116), (700, 820), (1120, 1680), (9855, 12045)]
    marginals = [ot.Normal(0.1, 0.0161812), ot.Normal(7.71, 1.0056), *(ot.Uniform(*pair) for pair in bounds)]
    return Problem(ot.JointDistribution(marginals), formula)


def anisotropic():
    return Problem(cube(8), lambda x: (1 + x[:, ::2] @ 0.2 ** np.arange(1, 5)) ** -2)


def bivariate_sum(noise=0.0):
    return Problem(cube(10), lambda x: np.polyval([1, 1, 1, 1], x[:, ::2] * x[:, 1::2]).sum(axis=1), noise)


def composition():
    def formula(x):
        for _ in range(3):
            x = (2 + x[:, ::2] * x[:, 1::2]) ** 2 / 9
        return x[:, 0]

    return Problem(cube(8), formula)
