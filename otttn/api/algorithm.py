"""The settings and the last steps that both algorithms share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from otttn.api.arguments import as_integer, as_positive, default_names
from otttn.api.bases import (
    HIGHEST_DEGREE,
    PolynomialBasis,
    TensorizedBasis,
    UnivariateBasis,
    as_basis,
    from_plain,
    to_plain,
)
from otttn.api.tree import DimensionTree
from otttn.bases.digits import DigitOptions
from otttn.bases.law import InputLaw
from otttn.inference.tuning import MOST_PROCESS_INPUTS
from otttn.network.constraints import Constraints
from otttn.network.tree import Tree

MOST_INPUTS = 2000
MOST_TENSORIZED = 50
MOST_CHEAPER = 10
HIGHEST_RANK = 1000


class Verbose:
    _verbose: bool | None = None

    def setVerbose(self, verbose: bool | None) -> None:
        """Show progress always or never. By default it shows on long work, in terminals and notebooks."""
        self._verbose = None if verbose is None else bool(verbose)

    def getVerbose(self) -> bool:
        return bool(self._verbose)


class Algorithm(Verbose):
    """Whatever is left unset is chosen from the runs. Passing None to a setter unsets it again."""

    def __init__(self, dimension: int) -> None:
        self._dimension = as_integer(dimension, "number of inputs", 1, MOST_INPUTS)
        self._bases: Any = None
        self._tolerance: float | None = None
        self._degree: int | list[int] | None = None
        self._ranks: int | list[int] | None = None
        self._maximum_rank: int | None = None
        self._tree: DimensionTree | None = None
        self._tree_adaptation: bool | None = None

    def setTolerance(self, tolerance: float | None) -> None:
        """Stop once the RMS error over the output's standard deviation is this small, and warn if it never is."""
        self._tolerance = None if tolerance is None else as_positive(tolerance, "tolerance")

    def getTolerance(self) -> float | None:
        return self._tolerance

    def setDegree(self, degree: int | Sequence[int] | None) -> None:
        """Use polynomials of this degree, for all inputs or one each; less where a law has few levels or moments."""
        degrees = _integers(degree, "degree", 0, HIGHEST_DEGREE)
        if isinstance(degrees, list):
            self._check_one_per_input(degrees, "degrees")
        self._degree = degrees

    def getDegree(self) -> int | list[int] | None:
        return self._degree

    def setBases(self, bases: Any) -> None:
        """One family of functions for all inputs, or a list with one each; None leaves it to be chosen."""
        self._families(bases)
        self._bases = list(bases) if hasattr(bases, "__len__") else bases

    def getBases(self) -> Any:
        return self._bases

    def setRanks(self, ranks: int | Sequence[int] | None) -> None:
        """Fix the ranks: one for all edges, or one per edge in the order of the tree's subsets.

        A rank that the neighbouring edges could not fill is lowered.
        """
        self._ranks = _integers(ranks, "rank", 1, HIGHEST_RANK)

    def getRanks(self) -> int | list[int] | None:
        return self._ranks

    def setMaximumRank(self, rank: int | None) -> None:
        self._maximum_rank = None if rank is None else as_integer(rank, "maximum rank", 1, HIGHEST_RANK)

    def getMaximumRank(self) -> int | None:
        return self._maximum_rank

    def setTree(self, tree: DimensionTree | Sequence[Any] | None) -> None:
        """Fix the tree, or with ``setTreeAdaptation(True)`` start from it.

        After ``setBases`` with a ``TensorizedBasis`` of set resolution, it may be a tree of the modes.
        """
        tree = tree if tree is None or isinstance(tree, DimensionTree) else DimensionTree(tree)
        if tree is not None and not self._is_tensorized():
            self._check_tree(tree._tree, [])
        self._tree = tree

    def getTree(self) -> DimensionTree | None:
        return self._tree

    def setTreeAdaptation(self, adapt: bool) -> None:
        self._tree_adaptation = bool(adapt)

    def getTreeAdaptation(self) -> bool:
        """By default the tree is adapted unless it, or a rank per edge, was set."""
        if self._tree_adaptation is None:
            return self._tree is None and not isinstance(self._ranks, list)
        return self._tree_adaptation

    def _settings(self) -> dict[str, Any]:
        """As plain data, from which `_restore` repeats them."""
        tree = self._tree and self._tree._tree
        return {
            "Tolerance": self._tolerance,
            "Degree": self._degree,
            "Ranks": self._ranks,
            "MaximumRank": self._maximum_rank,
            "TreeAdaptation": self.getTreeAdaptation(),
            "Bases": list(map(to_plain, self._families(self._bases))),
            "Tree": tree and [tree.dimension, tree.children],
        }

    def _restore(self, settings: dict[str, Any]) -> None:
        for name, value in settings.items():
            if name == "Bases":
                value = list(map(from_plain, value))
            elif name == "Tree" and value is not None:
                value = DimensionTree(Tree(value[0], tuple(map(tuple, value[1]))))
            getattr(self, f"set{name}")(value)

    def _is_tensorized(self) -> bool:
        return any(isinstance(family, TensorizedBasis) for family in self._families(self._bases))

    def _is_searchable(self) -> bool:
        """Whether the default learner can keep to the structure that was set."""
        tree = self._tree._tree if self._tree else None
        tensorized = [family for family in self._families(self._bases) if isinstance(family, TensorizedBasis)]
        is_on_modes = tree is not None and tree.dimension > self._dimension
        if tensorized and (self._ranks is not None or is_on_modes or any(each.interleaved for each in tensorized)):
            return False
        # Its copy of a process would not fit in the cores of a fixed tree with many children to a node.
        return tree is None or self.getTreeAdaptation() or max(map(len, tree.children)) <= 3

    def _check_supplements(self, has_gradients: bool, has_cheaper: bool, method: str) -> None:
        if self._is_tensorized() and (has_gradients or has_cheaper):
            raise ValueError("A TensorizedBasis cannot be fitted with gradients or low-fidelity runs.")
        if has_cheaper and method != "automatic":
            raise ValueError(f"Low-fidelity runs need the automatic method, but these settings select {method!r}.")
        if has_cheaper:
            as_integer(self._dimension, "number of inputs with low-fidelity runs", 1, MOST_PROCESS_INPUTS)

    def _check_tree(self, tree: Tree, digits: Sequence[DigitOptions | None]) -> None:
        sizes, modes = {self._dimension}, ""
        if any(digits) and all(each.resolution for each in digits if each):
            most = self._dimension + sum(each.resolution or 0 for each in digits if each)
            sizes |= {most, least := most - sum(each.degree == 0 for each in digits if each)}
            modes = f", or {least} modes"
        if tree.dimension not in sizes:
            raise ValueError(f"The tree has {tree.dimension} inputs, but the problem has {self._dimension}{modes}.")

    def _check_one_per_input(self, values: Sequence[Any], what: str) -> None:
        if len(values) != self._dimension:
            raise ValueError(f"{len(values)} {what} were given for {self._dimension} inputs.")

    def _families(self, bases: Any) -> list[UnivariateBasis | None]:
        if not hasattr(bases, "__len__") or isinstance(bases, str):
            return [as_basis(bases)] * self._dimension
        self._check_one_per_input(bases, "bases")
        return [as_basis(family) for family in bases]

    def _constraints(self, law: InputLaw) -> Constraints:
        degrees = self._degree if isinstance(self._degree, list) else [self._degree] * self._dimension
        families = [
            family or (None if self._degree is None else PolynomialBasis()) for family in self._families(self._bases)
        ]
        digits = [
            family._options(measure, degree) if isinstance(family, TensorizedBasis) else None
            for family, measure, degree in zip(families, law.marginals, degrees)
        ]
        families = [None if isinstance(family, TensorizedBasis) else family for family in families]
        as_integer(sum(each is not None for each in digits), "number of tensorized inputs", 0, MOST_TENSORIZED)
        adapt = self.getTreeAdaptation()
        tree = self._tree._tree if self._tree else None
        if tree is None and (self._ranks is not None or not adapt):
            tree = Tree.balanced(range(self._dimension))
        ranks = None
        if tree is not None:
            self._check_tree(tree, digits)
        if tree is not None and any(digits) and tree.dimension == self._dimension and self._ranks is not None:
            if isinstance(self._ranks, list):
                raise ValueError("With a TensorizedBasis, one rank per edge needs a tree of the modes.")
            ranks = [self._ranks]
        elif tree is not None and self._ranks is not None:
            ranks = self._ranks if isinstance(self._ranks, list) else [self._ranks] * tree.root
            if len(ranks) != tree.root:
                raise ValueError(f"{len(ranks)} ranks were given, but the tree has {tree.root} edges.")
            if adapt and isinstance(self._ranks, list):
                raise ValueError("One rank per edge needs a fixed tree, but tree adaptation is on.")
            if max(ranks, default=1) > (self._maximum_rank or HIGHEST_RANK):
                raise ValueError(f"A rank of {max(ranks)} was set, above the maximum rank of {self._maximum_rank}.")
        bases = [
            family._built(m, degree) if family else None for family, m, degree in zip(families, law.marginals, degrees)
        ]
        open_bases = frozenset(
            i for i, family in enumerate(families) if family and family._is_open() and self._degree is None
        )
        return Constraints(bases, self._tolerance, tree, adapt, ranks, self._maximum_rank, open_bases, digits)


def _integers(values: Any, what: str, least: int, most: int) -> int | list[int] | None:
    if values is None:
        return None
    if np.ndim(values) == 0:
        return as_integer(values, what, least, most)
    return [as_integer(value, what, least, most) for value in values]


def input_names(dimension: int, *sources: Sequence[str] | None) -> list[str]:
    """The first of the sources that is more than OpenTURNS' placeholders."""
    given = [list(names) for names in sources if names is not None]
    placeholders = default_names("X", dimension)
    telling = [names for names in given if [name.upper() for name in names] != placeholders]
    return [*telling, *given, placeholders][0]
