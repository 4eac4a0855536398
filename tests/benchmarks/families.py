"""Random test functions. A seed fixes the family, dimension, laws, noise and sample size."""

import numpy as np
import openturns as ot
from problems import Problem

SMALL = (30, 60, 100, 100, 100, 200, 400, 400)
LARGE = (1000, 3000)
CURVES = [
    np.sin,
    np.tanh,
    lambda t: np.cos(1.5 * t + 0.4),
    lambda t: np.exp(0.4 * t),
    lambda t: np.exp(-(t**2) / 2),
    lambda t: np.logaddexp(0, 2 * t),
    lambda t: np.sqrt(2 + (t - 0.5) ** 2),
    lambda t: t + 0.4 * t**2,
    lambda t: np.arctan(t + 0.3),
]


def _curve(rng):
    return CURVES[rng.integers(len(CURVES))]


def _importances(rng, dimension):
    weights = rng.permutation(np.arange(1.0, dimension + 1) ** -rng.uniform(0.3 + dimension / 40, 2))
    return weights * rng.choice([-1, 1], dimension) / np.linalg.norm(weights)


def ridge(rng, dimension):
    terms = [(_curve(rng), _importances(rng, dimension) * rng.uniform(0.6, 1.4)) for _ in range(rng.integers(1, 3))]
    return lambda z: sum(curve(z @ direction) for curve, direction in terms)


def product(rng, dimension):
    factors = [(_curve(rng), weight) for weight in _importances(rng, dimension)]
    shift = rng.choice([0, 5])
    return lambda z: shift + np.prod([1 + 0.7 * w * curve(column) for (curve, w), column in zip(factors, z.T)], axis=0)


def additive(rng, dimension):
    mains = [(_curve(rng), weight) for weight in _importances(rng, dimension)]
    pairs = [
        (*rng.choice(dimension, 2, replace=False), _curve(rng), _curve(rng), rng.uniform(0.1, 0.6))
        for _ in range(rng.integers(1, 4))
    ]
    return lambda z: (
        sum(w * curve(column) for (curve, w), column in zip(mains, z.T))
        + sum(w * f(z[:, i]) * g(z[:, j]) for i, j, f, g, w in pairs)
    )


def sparse_polynomial(rng, dimension):
    terms = [(rng.integers(dimension, size=rng.integers(1, 5)), rng.normal()) for _ in range(rng.integers(4, 13))]
    return lambda z: sum(weight * np.prod(z[:, inputs], axis=1) / len(inputs) for inputs, weight in terms)


def rational(rng, dimension):
    top, bottom, bowl = (_importances(rng, dimension) for _ in range(3))
    return lambda z: (2 + z @ top) / (1.5 + (0.3 + 0.5 * z @ bottom) ** 2 + 0.5 * z**2 @ bowl**2)


def compositional(rng, dimension):
    joins = [
        (rng.integers(left), rng.integers(left - 1), _curve(rng), rng.normal(0, 0.45, 3))
        for left in range(dimension, 1, -1)
    ]

    def formula(z):
        parts = list(z.T)
        for first, second, curve, (a, b, c) in joins:
            s, t = parts.pop(first), parts.pop(second)
            parts.append(curve(a * s + b * t + 0.4 * c * s * t))
        return parts[0]

    return formula


def kinked(rng, dimension):
    smooth, weights, kind = additive(rng, dimension), _importances(rng, dimension), rng.integers(4)
    knots, (i, j) = rng.uniform(-1, 1, dimension), rng.choice(dimension, 2, replace=False)
    return [
        lambda z: np.prod(1 + weights * np.abs(z - knots) * 0.6, axis=1),
        lambda z: smooth(z) + np.maximum(z[:, i] - knots[i], 0) * (1 + 0.5 * z[:, j]),
        lambda z: smooth(z) + 0.7 * np.maximum(z[:, i], z[:, j] + knots[j]),
        lambda z: np.abs(z @ weights - knots[0] / 2) + 0.3 * smooth(z),
    ][kind]


def rough(rng, dimension):
    """A draw of a Matern process, by random Fourier features."""
    count, freedom = 300, rng.choice([3, 5, 30])
    frequencies = rng.normal(size=(count, dimension)) / np.sqrt(rng.chisquare(freedom, (count, 1)) / freedom)
    frequencies *= _importances(rng, dimension) * rng.uniform(0.7, 1.8)
    phases, amplitudes = rng.uniform(0, 2 * np.pi, count), rng.normal(size=count)
    return lambda z: np.cos(z @ frequencies.T + phases) @ amplitudes / np.sqrt(count)


def power_law(rng, dimension):
    """Ratios of sums of monomials in positive quantities, as in engineering formulas."""
    spreads = rng.uniform(0.03, 0.3, dimension)
    powers = rng.choice([-1, -0.5, 0.5, 1, 2], (4, dimension)) * (rng.random((4, dimension)) < min(0.6, 3 / dimension))
    powers[0] = rng.choice([-1, 0.5, 1, 1.5], dimension)
    outer = rng.choice([-1, -0.5, 0.5])

    def formula(z):
        terms = np.exp((np.log(np.logaddexp(0, 5 * (1 + spreads * z)) / 5)) @ powers.T)
        return terms[:, 0] * (terms[:, 1] + 0.5 * terms[:, 2]) ** outer + 0.2 * terms[:, 3]

    return formula


FAMILIES = [ridge, product, additive, sparse_polynomial, rational, compositional, kinked, rough, power_law]


def _marginal(rng, long_tailed):
    centre, width = rng.uniform(1, 10), rng.uniform(0.1, 0.9)
    bounded = [
        ot.Uniform(centre * (1 - width), centre * (1 + width)),
        ot.Uniform(-1, 1),
        ot.Triangular(0, width, 1),
        ot.Beta(2, 4, 0, centre),
    ]
    tailed = [ot.Normal(centre, width), ot.LogNormal(0, width / 2), ot.Gumbel(width, centre), ot.WeibullMin(centre, 2)]
    choices = bounded + tailed * 2 if long_tailed else bounded
    return choices[rng.integers(len(choices))]


def draw(seed, sizes=SMALL):
    """A name, a problem and a sample size."""
    rng = np.random.default_rng([seed, 1])
    family = FAMILIES[seed % len(FAMILIES)]
    dimension = int(rng.choice([2, 3, 4, 5, 6, 8, 8, 10, 12, 20, 50]))
    long_tailed, noisy, size = rng.random() < 0.4, rng.random() < 0.2, int(rng.choice(sizes))
    distribution = ot.JointDistribution([_marginal(rng, long_tailed) for _ in range(dimension)])
    mean, deviation = np.array(distribution.getMean()), np.array(distribution.getStandardDeviation())
    standard = family(rng, dimension)
    problem = Problem(distribution, lambda x: standard((x - mean) / deviation))
    noise = float(rng.choice([0.001, 0.03, 0.2])) if noisy else 0.0
    name = f"{family.__name__} d={dimension}" + " tails" * long_tailed + f" noise={noise}" * noisy
    return name, Problem(distribution, problem.formula, noise * problem.sample(2000)[1].std()), size
