"""What a user may impose on a network, whichever algorithm builds it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from otttn.bases.basis import Basis
from otttn.bases.digits import DigitOptions
from otttn.network.tree import Tree

LARGEST_CORE = 4_000_000
MOST_CHILDREN = 12


class CoreTooLarge(ValueError):
    pass


@dataclass(frozen=True)
class Constraints:
    """Whatever is None is for the algorithm to choose. `ranks` has one entry per node of `tree` but the root.

    Where some inputs have `digits`, the tree may be one of their modes.
    """

    bases: Sequence[Basis | None]
    tolerance: float | None = None
    tree: Tree | None = None
    adapt_tree: bool = True
    ranks: Sequence[int] | None = None
    maximum_rank: int | None = None
    open_bases: frozenset[int] = frozenset()
    digits: Sequence[DigitOptions | None] = ()

    @property
    def adapted(self) -> list[int]:
        """The inputs whose number of basis functions is free: those without a basis, and the `open_bases`."""
        return [index for index, basis in enumerate(self.bases) if basis is None or index in self.open_bases]

    @property
    def leaves_structure_free(self) -> bool:
        return self.adapt_tree and not (any(self.bases) or self.ranks or self.maximum_rank)

    def check_sizes(self, outputs: int, limit: int = LARGEST_CORE) -> None:
        """Refuse, before any work, a tree or ranks whose cores could never be held."""
        if self.tree is None or any(self.digits):
            return
        arity = max(map(len, self.tree.children))
        if self.ranks is not None:
            sizes = [basis.size if basis else max(self.ranks, default=1) for basis in self.bases]
            for shape in self.tree.shapes(sizes, self.tree.admissible(sizes, [*self.ranks, outputs])):
                check_core_size(shape, limit)
        elif arity > MOST_CHILDREN:
            raise ValueError(
                f"A node of the tree has {arity} children, so its core would hold 2^{arity} coefficients at rank 2; "
                f"the limit is {MOST_CHILDREN} children. Use a binary tree, or leave the tree unset."
            )

    @property
    def fixed_tree(self) -> Tree | None:
        return None if self.adapt_tree else self.tree


def check_core_size(shape: Sequence[int], limit: int = LARGEST_CORE) -> None:
    size = math.prod(map(int, shape))
    if size > limit:
        raise CoreTooLarge(
            f"A core with {len(shape)} axes, the longest of {max(shape)}, would hold about "
            f"10^{math.log10(size):.0f} coefficients; the limit is {limit:,}. "
            "Use a tree with fewer children per node, or lower ranks or degrees."
        )
