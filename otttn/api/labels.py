"""Tables that carry names or row labels are matched by those, never by position."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from otttn.api.arguments import column_names
from otttn.api.pictures.display import shortened

# What OpenTURNS calls the columns that nobody has named.
_PLACEHOLDER = re.compile(r"([XxYyv]|data_)\d+")


def row_labels(table: Any) -> Any:
    """A pandas index, or None. A list's `index` is a method."""
    index = getattr(table, "index", None)
    return index if hasattr(index, "get_indexer") else None


def point_names(point: Any) -> list[str] | None:
    """The names of a flat table's entries, which a pandas series holds in its index."""
    if hasattr(point, "getDescription") or (labels := row_labels(point)) is None:
        return column_names(point)
    return list(labels) if all(isinstance(label, str) for label in labels) else None


def are_unnamed(names: Sequence[str]) -> bool:
    return all(_PLACEHOLDER.fullmatch(name) and name.endswith(str(place)) for place, name in enumerate(names))


def in_fitted_order(values: np.ndarray, given: list[str] | None, what: str, *fitted: Sequence[str]) -> np.ndarray:
    """The columns named `given`, in the order of the first list of fitted names that has the same ones."""
    if given is None:
        return values
    for names in map(list, fitted):
        if given == names:
            return values
        if sorted(given) == sorted(names) and len(set(names)) == len(names):
            return values[..., [given.index(name) for name in names]]
    if are_unnamed(given) or all(map(are_unnamed, fitted)):
        return values
    raise ValueError(
        f"The columns of the {what} are named {shortened(str(given))}, but those that were fitted are "
        f"{shortened(str(list(fitted[0])))}. Rename them, or pass a plain array to have them read by position."
    )


def in_row_order(values: np.ndarray, table: Any, labels: Any, what: str) -> np.ndarray:
    """The values of a pandas table in the order of `labels`, if its index holds the same ones."""
    own = row_labels(table)
    if own is None or labels is None or own.equals(labels) or len(own) != len(labels) or set(own) != set(labels):
        return values
    if not own.is_unique:
        raise ValueError(
            f"The index of the {what} has the input sample's labels in another order, and some are repeated, "
            "so the rows cannot be paired. Give both the same index."
        )
    return values[own.get_indexer(labels)]
