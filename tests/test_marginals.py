"""Bases under every law that OpenTURNS has, against closed forms and SciPy's quadrature."""

import numpy as np
import openturns as ot
import pytest
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose
from scipy.integrate import quad_vec

import otttn
from otttn.api.laws.marginals import measure_of
from otttn.bases import families
from otttn.bases.basis import polynomials

# Two are abstract. The default posterior's density integrates to 1.009, and the network's is a finite difference.
UNUSABLE = {
    "DistributionImplementation",
    "EllipticalDistribution",
    "PosteriorDistribution",
    "CumulativeDistributionNetwork",
}
# Adaptive quadrature cannot integrate these poles to 1e-8, so they are checked against their Gauss rules.
WITH_POLES = {"Arcsine", "ChiSquare"}


def listed():
    for name in dir(ot):
        kind = getattr(ot, name)
        if isinstance(kind, type) and issubclass(kind, ot.DistributionImplementation) and name not in UNUSABLE:
            try:
                law = kind()
            except IndexError, RuntimeError, TypeError:
                continue
            if law.getDimension() == 1 and not law.isCopula():
                yield pytest.param(law, id=name)


AWKWARD = [
    ot.Normal(1e9, 1e3),
    ot.Normal(3e-9, 1e-10),
    ot.LogNormal(0, 1),
    ot.Student(5),
    ot.Student(1),
    ot.Pareto(1, 1.5, 0),
    ot.TruncatedDistribution(ot.Gumbel(558, 1013), ot.Interval(500, 3000)),
    ot.TruncatedDistribution(ot.Normal(30, 8), 15.0, ot.TruncatedDistribution.LOWER),
    ot.Histogram(0, [1, 0.01, 2, 1], [1, 30, 0, 2]),
    ot.Mixture([ot.Normal(-5, 0.1), ot.Uniform(3, 4)], [0.3, 0.7]),
    ot.KernelMixture(ot.Normal(), [0.3], ot.Sample([[0.0], [1.0], [5.0]])),
    ot.Poisson(4),
    ot.Poisson(1e6),
    ot.Geometric(0.01),
    ot.Binomial(60, 0.5),
    ot.SciPyDistribution(scipy.stats.gamma(3.0)),
]


def gram_by_quadrature(law, basis):
    def integrand(x):
        density = law.computePDF(x)
        values = basis.values(np.array([x]))[0] * density**0.5 if 0 < density < np.inf else np.zeros(basis.size)
        return np.outer(values, values)

    if law.getImplementation().__class__ is ot.Mixture:
        parts = zip(law.getImplementation().getDistributionCollection(), law.getImplementation().getWeights())
        return sum(weight * gram_by_quadrature(part, basis) for part, weight in parts)
    if law.isDiscrete():
        levels = np.ravel(law.getSupport())
        if not law.getRange().getFiniteUpperBound()[0]:
            width = np.ptp(levels)
            levels = np.arange(
                levels.min() - width * (not law.getRange().getFiniteLowerBound()[0]), levels.max() + 4 * width
            )
        return sum(map(integrand, levels))
    interval = law.getRange()
    low = interval.getLowerBound()[0] if interval.getFiniteLowerBound()[0] else -np.inf
    high = interval.getUpperBound()[0] if interval.getFiniteUpperBound()[0] else np.inf
    middle, width = law.computeQuantile(0.5)[0], law.computeQuantile(0.8)[0] - law.computeQuantile(0.2)[0]
    # Next to a pole, rounding moves x by more than its distance, so that sliver's mass is read from the CDF.
    edge, sliver = low + 1e-10 * width, 0.0
    if np.isfinite(low) and law.computePDF(edge) * width > 1e3:
        values = basis.values(np.array([edge]))[0]
        low, sliver = edge, law.computeCDF(edge) * np.outer(values, values)
    # In the variable asinh((x - middle) / width), long tails are short.
    breaks = [cut for piece in basis.pieces for cut in piece.cuts]
    cuts = np.array(
        [
            0.0,
            *law.getSingularities(),
            *breaks,
            *np.ravel(law.computeQuantile([1e-9, 0.01, 0.25, 0.75, 0.99, 1 - 1e-9])),
        ]
    )
    ends, points = (
        np.arcsinh((np.array([low, high]) - middle) / width).clip(-160, 160),
        np.arcsinh((cuts - middle) / width),
    )
    points = [*points, -40, -15, -6, -3, 3, 6, 15, 40]
    return (
        sliver
        + quad_vec(
            lambda t: integrand(middle + width * np.sinh(t)) * width * np.cosh(t),
            *ends,
            points=points,
            epsabs=1e-11,
            epsrel=1e-11,
            limit=400,
        )[0]
    )


@pytest.mark.parametrize(
    "law", [*(law for law in listed() if law.id not in WITH_POLES), *AWKWARD], ids=lambda law: str(law)[:30]
)
def test_default_basis_is_orthonormal(law):
    basis = families.default_basis(measure_of(ot.Distribution(law)), 8)
    law = ot.Distribution(law.asMixture() if hasattr(law, "asMixture") else law)
    if law.isDiscrete():
        assert basis.size == min(9, law.getSupport().getSize())
    else:
        assert basis.size >= 4
    # A few of OpenTURNS' densities do not integrate to one.
    gram = gram_by_quadrature(law, basis)
    assert_allclose(gram / gram[0, 0], np.eye(basis.size), atol=1e-8)
    assert basis.values(np.zeros(1))[0, 0] == 1


@pytest.mark.parametrize(
    ("law", "rule"),
    [
        (ot.Beta(0.3, 0.4, -1, 1), scipy.special.roots_jacobi(12, -0.6, -0.7)),
        (ot.Arcsine(-1, 1), scipy.special.roots_chebyt(12)),
        (ot.Gamma(0.4, 1), scipy.special.roots_genlaguerre(12, -0.6)),
        (
            ot.ChiSquare(1),
            (2 * scipy.special.roots_genlaguerre(12, -0.5)[0], scipy.special.roots_genlaguerre(12, -0.5)[1]),
        ),
    ],
)
def test_singular_densities_against_their_gauss_rules(law, rule):
    values = polynomials(measure_of(ot.Distribution(law)), 10).values(rule[0])
    assert_allclose(values.T * rule[1] / rule[1].sum() @ values, np.eye(11), atol=1e-8)


@pytest.mark.parametrize(
    ("law", "degree"), [(ot.Student(5), 2), (ot.Student(1), 0), (ot.Pareto(1, 7, 0), 3), (ot.Bernoulli(0.3), 1)]
)
def test_no_polynomial_is_made_up(law, degree):
    assert polynomials(measure_of(ot.Distribution(law)), 10).size == degree + 1


@pytest.mark.parametrize(
    "law", [ot.Uniform(2, 5), ot.Gumbel(2, 1), ot.Triangular(0, 1, 4), ot.Binomial(5, 0.4)], ids=str
)
@pytest.mark.parametrize(
    "family", [otttn.PiecewisePolynomialBasis(3, 2), otttn.HaarWaveletBasis(2), otttn.TrigonometricBasis(3)], ids=str
)
def test_named_families_are_orthonormal_with_exact_derivatives(law, family):
    law = ot.Distribution(law)
    basis = family._built(measure_of(law), None)
    assert_allclose(gram_by_quadrature(law, basis), np.eye(basis.size), atol=1e-7)
    x, step = np.ravel(law.computeQuantile([0.11, 0.61])) + 0.01, 1e-5
    assert_allclose(basis.values(x)[:, 0], 1)
    first, second = basis.derivatives(x)
    assert_allclose(first, (basis.values(x + step) - basis.values(x - step)) / (2 * step), atol=1e-5)
    assert_allclose(second, (basis.derivatives(x + step)[0] - basis.derivatives(x - step)[0]) / (2 * step), atol=1e-4)


@pytest.mark.parametrize("law", [ot.Uniform(1, 3), ot.Normal(10, 1), ot.Gumbel(1, 0), ot.LogNormal(0, 0.5)], ids=str)
def test_every_coordinate_gives_an_orthonormal_basis_with_exact_derivatives(law):
    law = ot.Distribution(law)
    measure, x, step = measure_of(law), np.ravel(law.computeQuantile([0.2, 0.7])), 1e-5
    for coordinate in families.coordinates(measure):
        for basis in (
            polynomials(measure, 6, coordinate),
            families.kinked(measure, polynomials(measure, 4, coordinate).pieces[0], coordinate, [(measure.median, 1)]),
        ):
            assert_allclose(gram_by_quadrature(law, basis), np.eye(basis.size), atol=1e-8)
            first, second = basis.derivatives(x)
            assert_allclose(first, (basis.values(x + step) - basis.values(x - step)) / (2 * step), atol=1e-5)
            assert_allclose(
                second, (basis.derivatives(x + step)[0] - basis.derivatives(x - step)[0]) / (2 * step), atol=1e-4
            )
