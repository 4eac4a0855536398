"""Distributions as plain data: a class name and its constructor's arguments. Rebuilding one runs no stored code."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import openturns as ot
from scipy.special import ndtr

from otttn.api.arguments import AccuracyWarning, as_distribution, class_name
from otttn.api.distribution import TreeTensorDistribution, restore_distribution, to_plain
from otttn.api.files.storage import check_finite
from otttn.api.laws.empirical import histogram
from otttn.api.laws.marginals import cdf_of, is_independent, measure_of, own_random_stream

type Recipe = dict[str, Any]


def _marginals(distribution: Any) -> list[ot.Distribution]:
    return [distribution.getMarginal(index) for index in range(distribution.getDimension())]


_ARGUMENTS: dict[str, Callable[[Any], list[Any]]] = {
    "BlockIndependentCopula": lambda d: [list(d.getCopulaCollection())],
    "BlockIndependentDistribution": lambda d: [list(d.getDistributionCollection())],
    "Dirac": lambda d: [d.getPoint()],
    "Dirichlet": lambda d: [d.getTheta()],
    "EmpiricalBernsteinCopula": lambda d: [d.getCopulaSample(), d.getBinNumber(), True],
    "FiniteDiscreteDistribution": lambda d: [d.getX(), d.getP()],
    "Histogram": lambda d: [d.getFirst(), d.getWidth(), d.getHeight()],
    "IndependentCopula": lambda d: [d.getDimension()],
    "JointDistribution": lambda d: [list(d.getDistributionCollection()), d.getCore()],
    "KernelMixture": lambda d: [d.getKernel(), d.getBandwidth(), d.getInternalSample()],
    "MarshallOlkinCopula": lambda d: [d.getAlpha(), d.getBeta()],
    "Mixture": lambda d: [list(d.getDistributionCollection()), d.getWeights()],
    "Multinomial": lambda d: [d.getN(), d.getP()],
    "Normal": lambda d: [d.getMean(), d.getSigma(), d.getR()],
    "NormalCopula": lambda d: [d.getShapeMatrix()],
    "Student": lambda d: [d.getNu(), d.getMu(), d.getSigma(), d.getR()],
    "StudentCopula": lambda d: [d.getNu(), d.getR()],
    "TruncatedDistribution": lambda d: [d.getDistribution(), d.getBounds()],
}


def _encoded(value: Any) -> Any:
    if isinstance(value, ot.Distribution | ot.DistributionImplementation):
        return {"distribution": recipe_of(value)}
    if isinstance(value, ot.Interval):
        flags = [[bool(flag) for flag in side] for side in (value.getFiniteLowerBound(), value.getFiniteUpperBound())]
        return {"interval": [list(value.getLowerBound()), list(value.getUpperBound()), *flags]}
    for tag, kind in (("point", ot.Point), ("sample", ot.Sample), ("correlation", ot.SymmetricMatrix)):
        if isinstance(value, kind):
            return {tag: np.array(value).tolist()}
    return list(map(_encoded, value)) if isinstance(value, list) else value


def _decoded(value: Any) -> Any:
    if not isinstance(value, dict):
        return list(map(_decoded, value)) if isinstance(value, list) else value
    builders: dict[str, Callable[[Any], Any]] = {
        "distribution": from_recipe,
        "interval": lambda sides: ot.Interval(*sides),
        "point": ot.Point,
        "sample": ot.Sample,
        "correlation": lambda rows: ot.CorrelationMatrix(np.array(rows, dtype=float)),
    }
    ((tag, content),) = value.items()
    return builders[tag](content)


def from_recipe(recipe: Recipe) -> ot.Distribution:
    if recipe["class"] == TreeTensorDistribution.__name__:
        return restore_distribution(recipe["network"], recipe["names"])
    kind = getattr(ot, recipe["class"], None)
    if not (isinstance(kind, type) and issubclass(kind, ot.DistributionImplementation)):
        raise ValueError(f"OpenTURNS has no distribution named {recipe['class']!r}")
    distribution = kind(*_decoded(recipe.get("arguments", [])))
    if "parameters" in recipe:
        check_finite(recipe["parameters"])
        distribution.setParameter(recipe["parameters"])
    distribution.setDescription(recipe["names"])
    return ot.Distribution(distribution)


def _exact_recipe(distribution: ot.Distribution) -> Recipe | None:
    name = class_name(distribution)
    recipe: Recipe = {"class": name, "names": list(distribution.getDescription())}
    if name == "ParametrizedDistribution":
        # One that was built without arguments has no law to give.
        with suppress(RuntimeError):
            native = distribution.getImplementation().getDistributionParameters().getDistribution()
            return recipe_of(native) | {"names": recipe["names"]}
    if name in _ARGUMENTS:
        return {**recipe, "arguments": _encoded(_ARGUMENTS[name](distribution.getImplementation()))}
    # Most laws are their parameters and nothing more; which are is found by trying.
    try:
        recipe["parameters"] = list(distribution.getParameter())
        rebuilt = from_recipe(recipe)
    except RuntimeError, TypeError, ValueError:
        return None
    with own_random_stream(0):
        points = distribution.getSample(20)
    return recipe if np.allclose(rebuilt.computePDF(points), distribution.computePDF(points), 1e-10, 0) else None


def _tabulated(distribution: ot.Distribution) -> ot.Distribution:
    if distribution.getDimension() == 1:
        measure = measure_of(distribution)
        if measure.is_discrete:
            return ot.FiniteDiscreteDistribution(ot.Sample(measure.atoms[:, None]), ot.Point(measure.masses))
        edges = np.unique(measure.quantile(ndtr(np.linspace(-6, 6, 4000))))
        return histogram(edges, np.maximum.accumulate(cdf_of(distribution)(edges)))
    if distribution.isCopula():
        with own_random_stream(0):
            return ot.EmpiricalBernsteinCopula(distribution.getSample(5000), 500)
    copula = (
        ot.IndependentCopula(distribution.getDimension()) if is_independent(distribution) else distribution.getCopula()
    )
    return ot.JointDistribution(_marginals(distribution), copula)


def recipe_of(distribution: Any) -> Recipe:
    """A law that only code can describe is replaced by a fine table, with a warning."""
    distribution = as_distribution(distribution)
    if isinstance(distribution, TreeTensorDistribution):
        names, network = list(distribution.getDescription()), to_plain(distribution._density)
        return {"class": TreeTensorDistribution.__name__, "names": names, "network": network}
    recipe = _exact_recipe(distribution)
    if recipe is None:
        if distribution.getDimension() == 1 or distribution.isCopula():
            warnings.warn(
                f"The law of {', '.join(distribution.getDescription())} cannot be written as plain data, so the file "
                "holds a table of it. The metamodel, its moments and its indices are saved exactly.",
                AccuracyWarning,
                stacklevel=2,
            )
        recipe = {**recipe_of(_tabulated(distribution)), "names": list(distribution.getDescription())}
    return recipe
