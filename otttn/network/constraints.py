"""What a user may impose on a network, whichever algorithm builds it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from otttn.bases.basis import Basis
from otttn.network.tree import Tree

LARGEST_CORE = 4_000_000


@dataclass(frozen=True)
class Constraints:
    """Whatever is None is for the algorithm to choose. `ranks` has one entry per node of `tree` but the root."""

    bases: Sequence[Basis | None]
    tolerance: float | None = None
    tree: Tree | None = None
    adapt_tree: bool = True
    ranks: Sequence[int] | None = None
    maximum_rank: int | None = None

    @property
    def fixed_tree(self) -> Tree | None:
        return None if self.adapt_tree else self.tree


def check_core_size(shape: Sequence[int], limit: int = LARGEST_CORE) -> None:
    size = 1
    for side in shape:
        size *= int(side)
    if size > limit:
        raise ValueError(
            f"A core with {len(shape)} axes, the longest of {max(shape)}, would hold {size:.3g} coefficients; the "
            f"limit is {limit:,}. Use a tree with fewer children per node, or lower ranks or degrees."
        )
