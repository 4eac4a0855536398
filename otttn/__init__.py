"""Tree tensor network metamodels for OpenTURNS."""

from otttn.api.active import HOPCAAlgorithm
from otttn.api.arguments import AccuracyWarning
from otttn.api.bases import (
    HaarWaveletBasis,
    PiecewisePolynomialBasis,
    PolynomialBasis,
    TensorizedBasis,
    TrigonometricBasis,
)
from otttn.api.density import TreeTensorDensityFactory
from otttn.api.distribution import TreeTensorDistribution
from otttn.api.passive import TreeTensorAlgorithm
from otttn.api.reliability import TreeTensorReliabilityAlgorithm, TreeTensorReliabilityResult
from otttn.api.result import TreeTensorResult
from otttn.api.running.execution import ModelError
from otttn.api.shapley import TreeTensorShapleyEffects
from otttn.api.sobol import TreeTensorSobolIndices
from otttn.api.tree import DimensionTree
from otttn.api.validation import TreeTensorValidation

__version__ = "0.3.0"

__all__ = [
    "AccuracyWarning",
    "DimensionTree",
    "HOPCAAlgorithm",
    "HaarWaveletBasis",
    "ModelError",
    "PiecewisePolynomialBasis",
    "PolynomialBasis",
    "TensorizedBasis",
    "TreeTensorAlgorithm",
    "TreeTensorDensityFactory",
    "TreeTensorDistribution",
    "TreeTensorReliabilityAlgorithm",
    "TreeTensorReliabilityResult",
    "TreeTensorResult",
    "TreeTensorShapleyEffects",
    "TreeTensorSobolIndices",
    "TreeTensorValidation",
    "TrigonometricBasis",
]
