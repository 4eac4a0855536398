"""A squared network as an `ot.Distribution`."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import openturns as ot

from otttn.api.arguments import OWN_LAWS, as_array, as_indices, as_integer, as_sample, draw_seed
from otttn.api.files.storage import checked_tensor
from otttn.api.pictures import graphs
from otttn.api.pictures.display import Summarised, Summary, shortened
from otttn.api.tree import DimensionTree
from otttn.bases.normalising import Normaliser
from otttn.network.density import Density
from otttn.network.squared import SquaredNetwork

_RANGE_LEVEL = 1e-15


class _Callbacks(ot.PythonDistribution):
    """What OpenTURNS' own algorithms call. Each method also takes a whole sample."""

    def __init__(self, density: Density) -> None:
        super().__init__(len(density.kept))
        self._density, self.name = density, f"TreeTensorDistribution {uuid.uuid4().hex}"
        OWN_LAWS[self.name] = self

    def wrapped(self, names: Sequence[str]) -> TreeTensorDistribution:
        return TreeTensorDistribution(self._density, names)

    def __deepcopy__(self, memo: dict[int, Any]) -> _Callbacks:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_callbacks, (to_plain(self._density),)

    def _on_points(self, function: Callable[[np.ndarray], np.ndarray], points: Any) -> Any:
        x, dimension = as_array(points, "points"), self.getDimension()
        if x.ndim > 2 or (x.shape or (1,))[-1] != dimension:
            raise ValueError(f"The distribution has dimension {dimension}, but the points have shape {x.shape}.")
        values = function(x.reshape(-1, dimension))
        return as_sample(values[:, None], ["v0"]) if x.ndim == 2 else float(values[0])

    def computeLogPDF(self, points: Any) -> Any:
        return self._on_points(lambda x: np.maximum(self._density.log_pdf(x), ot.SpecFunc.LowestScalar), points)

    def computePDF(self, points: Any) -> Any:
        return self._on_points(lambda x: np.exp(self._density.log_pdf(x)), points)

    def computeCDF(self, points: Any) -> Any:
        return self._on_points(lambda x: self._density.probability(None, x), points)

    def computeSurvivalFunction(self, points: Any) -> Any:
        return self._on_points(lambda x: self._density.probability(x, np.full_like(x, np.inf)), points)

    def computeProbability(self, box: ot.Interval) -> float:
        low = np.where(np.array(box.getFiniteLowerBound(), dtype=bool), box.getLowerBound(), -np.inf)
        high = np.where(np.array(box.getFiniteUpperBound(), dtype=bool), box.getUpperBound(), np.inf)
        return self._on_points(lambda x: self._density.probability(low[None], x), high)

    def _quantiles(self, levels: Any, place: int = 0) -> np.ndarray:
        levels = np.ravel(levels).astype(float)
        return self._density.marginal([place]).conditional_quantile(levels, np.empty((len(levels), 0)))

    def computeScalarQuantile(self, level: float, tail: bool = False) -> float:
        return float(self._quantiles(1 - level if tail else level)[0])

    def getRange(self) -> ot.Interval:
        ends = np.array([self._quantiles([_RANGE_LEVEL, 1 - _RANGE_LEVEL], k) for k in range(self.getDimension())])
        bounds = np.array(
            [[own.low, own.high] for own in map(self._density.normalisers.__getitem__, self._density.kept)]
        )
        return ot.Interval(*np.where(np.isfinite(bounds), bounds, ends).T.tolist(), *np.isfinite(bounds).T.tolist())

    def getSample(self, size: int) -> np.ndarray:
        rng = np.random.default_rng([draw_seed(), draw_seed()])
        return self._density.sample(as_integer(size, "size", 0), rng)

    def getRealization(self) -> list[float]:
        return self.getSample(1)[0].tolist()

    def getMarginal(self, indices: int | Sequence[int]) -> ot.Distribution:
        places = as_indices(indices, "marginal index", self.getDimension())
        return ot.Distribution(_Callbacks(self._density.marginal(places)))

    def getMean(self) -> list[float]:
        return self._density.mean.tolist()

    def getMoment(self, order: int) -> list[float]:
        return self._density.moments(order, np.zeros(self.getDimension())).tolist()

    def getCentralMoment(self, order: int) -> list[float]:
        return self._density.moments(order, self._density.mean).tolist()

    def getStandardDeviation(self) -> list[float]:
        return np.sqrt(self.getCentralMoment(2)).tolist()

    def getSkewness(self) -> list[float]:
        return (self.getCentralMoment(3) / np.power(self.getCentralMoment(2), 1.5)).tolist()

    def getKurtosis(self) -> list[float]:
        return (self.getCentralMoment(4) / np.square(self.getCentralMoment(2))).tolist()

    def hasIndependentCopula(self) -> bool:
        return self._density.is_independent

    def isContinuous(self) -> bool:
        return True


def _direct(name: str) -> Callable[..., Any]:
    """Through OpenTURNS a sample would come point by point. Its other signatures, such as grids, still go that way."""

    def method(self: TreeTensorDistribution, *arguments: Any) -> Any:
        return getattr(self._callbacks if len(arguments) == 1 else ot.Distribution(self), name)(*arguments)

    return method


class TreeTensorDistribution(Summarised, ot.Distribution):
    """An ``ot.Distribution`` whose PDF, CDF, marginals, conditionals, moments and sampling come from a squared network.

    ``TreeTensorDensityFactory`` builds it.
    """

    def __init__(self, density: Density, names: Sequence[str]) -> None:
        callbacks = _Callbacks(density)
        super().__init__(callbacks)
        self._callbacks, self._density = callbacks, density
        self.setDescription(list(names))
        self.setName(callbacks.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return restore_distribution, (to_plain(self._density), list(self.getDescription()))

    def __copy__(self) -> TreeTensorDistribution:
        return TreeTensorDistribution(self._density, self.getDescription())

    def __deepcopy__(self, memo: dict[int, Any]) -> TreeTensorDistribution:
        return self.__copy__()

    computePDF, computeLogPDF, computeCDF = map(_direct, ("computePDF", "computeLogPDF", "computeCDF"))
    computeProbability, computeSurvivalFunction = map(_direct, ("computeProbability", "computeSurvivalFunction"))

    def getSample(self, size: int) -> ot.Sample:
        return as_sample(self._callbacks.getSample(size), self.getDescription())

    def getMarginal(self, indices: Any) -> TreeTensorDistribution:
        names = list(self.getDescription())
        wanted = [names.index(i) if i in names else i for i in ([indices] if np.ndim(indices) == 0 else indices)]
        places = as_indices(wanted, "marginal index", len(names))
        return TreeTensorDistribution(self._density.marginal(places), [names[place] for place in places])

    def computeQuantile(self, levels: Any, tail: bool = False) -> Any:
        if self.getDimension() > 1 or not np.all((np.asarray(levels) >= 0) & (np.asarray(levels) <= 1)):
            return super().computeQuantile(levels, tail)
        values = self._callbacks._quantiles(1 - np.asarray(levels) if tail else levels)
        return as_sample(values[:, None], self.getDescription()) if np.ndim(levels) else ot.Point(values)

    def getCovariance(self) -> ot.CovarianceMatrix:
        return ot.CovarianceMatrix(self._density.covariance)

    def getPearsonCorrelation(self) -> ot.CorrelationMatrix:
        covariance = self._density.covariance
        correlation = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
        np.fill_diagonal(correlation, 1.0)
        return ot.CorrelationMatrix(correlation)

    getCorrelation = getPearsonCorrelation

    def getSpearmanCorrelation(self) -> ot.CorrelationMatrix:
        return ot.CorrelationMatrix(self._density.rank_correlation)

    def _conditional(self, function: Callable[[np.ndarray, np.ndarray], np.ndarray], x: Any, given: Any) -> Any:
        values, known = np.ravel(as_array(x, "values")), np.atleast_2d(as_array(given, "conditioning values"))
        if known.shape[1] >= self.getDimension() or (known.size and len(known) != len(values)):
            raise ValueError(
                f"{len(values)} values need as many conditioning points, of fewer than {self.getDimension()} "
                f"components, but those have shape {known.shape}."
            )
        found = function(values, known.reshape(len(values), known.shape[1]))
        return ot.Point(found) if np.ndim(x) else float(found[0])

    def computeConditionalPDF(self, x: Any, y: Any) -> Any:
        """Of the variable that follows the first few, given that those are ``y``."""
        return self._conditional(self._density.conditional_pdf, x, y)

    def computeConditionalCDF(self, x: Any, y: Any) -> Any:
        return self._conditional(self._density.conditional_cdf, x, y)

    def computeConditionalQuantile(self, q: Any, y: Any) -> Any:
        if not np.all((np.asarray(q) >= 0) & (np.asarray(q) <= 1)):
            raise ValueError("The level of a quantile must be between 0 and 1.")
        return self._conditional(self._density.conditional_quantile, q, y)

    def computeSequentialConditionalPDF(self, x: Sequence[float]) -> ot.Point:
        return ot.Point([self.computeConditionalPDF(value, list(x)[:place]) for place, value in enumerate(x)])

    def computeSequentialConditionalCDF(self, x: Sequence[float]) -> ot.Point:
        return ot.Point([self.computeConditionalCDF(value, list(x)[:place]) for place, value in enumerate(x)])

    def computeSequentialConditionalQuantile(self, q: Sequence[float]) -> ot.Point:
        point: list[float] = []
        for level in q:
            point.append(self.computeConditionalQuantile(level, point))
        return ot.Point(point)

    def getTree(self) -> DimensionTree:
        """That of the whole network, even for a marginal. Independent blocks hang from edges of rank one."""
        return DimensionTree(self._density.network.tensor.tree)

    def getRanks(self) -> ot.Indices:
        return ot.Indices(self._density.network.tensor.ranks[:-1])

    def getComplexity(self) -> int:
        return self._density.network.tensor.storage

    def drawTree(self) -> ot.Graph:
        tensor, names = self._density.network.tensor, dict(zip(self._density.kept, self.getDescription()))
        return graphs.tree(tensor, [names.get(index, "(integrated)") for index in tensor.inputs])

    def _summary(self) -> Summary:
        facts = {"tree": shortened(str(self.getTree())), "coefficients": str(self.getComplexity())}
        moments = zip(self.getDescription(), self.getMean(), self.getStandardDeviation())
        rows = [[name, f"{mean:.6g}", f"{deviation:.6g}"] for name, mean, deviation in moments]
        return Summary("Tree tensor network distribution", facts, ["variable", "mean", "standard deviation"], rows)


def to_plain(density: Density) -> dict[str, Any]:
    """Lists and numbers that JSON can hold. See docs/files.md."""
    tensor = density.network.tensor
    return {
        "tree": tensor.tree.children,
        "cores": [core.tolist() for core in tensor.cores],
        "in levels": list(density.network.in_levels),
        "normalisers": [
            [
                *(end if np.isfinite(end) else None for end in (own.low, own.high)),
                own.centre,
                own.width,
                own.squeeze,
                own.components.tolist(),
            ]
            for own in density.normalisers
        ],
        "kept": list(density.kept),
    }


def _from_plain(plain: dict[str, Any]) -> Density:
    normalisers = [
        Normaliser(
            -np.inf if low is None else low,
            np.inf if high is None else high,
            centre,
            width,
            np.array(rows, float),
            squeeze,
        )
        for low, high, centre, width, squeeze, rows in plain["normalisers"]
    ]
    tensor = checked_tensor(len(normalisers), plain["tree"], [np.array(core, float) for core in plain["cores"]])
    network = SquaredNetwork(tensor, list(map(bool, plain["in levels"])))
    return Density(network, normalisers, as_indices(plain["kept"], "variable", len(normalisers)))


def restore_callbacks(plain: dict[str, Any]) -> _Callbacks:
    """Pickles and studies on users' disks call this by name, so it can never be moved or renamed."""
    return _Callbacks(_from_plain(plain))


def restore_distribution(plain: dict[str, Any], names: Sequence[str]) -> TreeTensorDistribution:
    """Pickles on users' disks call this by name, so it can never be moved or renamed."""
    return TreeTensorDistribution(_from_plain(plain), names)
