"""An event as a tree of unions and intersections of thresholds on the fitted outputs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

_MOST_BRANCHES = 32


@dataclass(frozen=True)
class Threshold:
    """That `sign` times an output's excess over `value` is negative, or zero too if it is `closed`."""

    output: int
    value: float
    sign: float
    closed: bool

    def margins(self, y: np.ndarray, scale: float) -> np.ndarray:
        """Negative on the event. An output that can equal the threshold must not have rounding decide."""
        return self.sign * (y - self.value) / scale + (-1e-9 if self.closed else 1e-9)


@dataclass(frozen=True)
class System:
    is_union: bool
    parts: tuple[Event, ...]


Event = Threshold | System


def thresholds(event: Event) -> list[Threshold]:
    return [event] if isinstance(event, Threshold) else [leaf for part in event.parts for leaf in thresholds(part)]


def distances(leaves: Sequence[Threshold], y: np.ndarray, scale: float) -> np.ndarray:
    """From each value of an output to the nearest of its thresholds."""
    return np.min([np.abs(leaf.margins(y, scale)) for leaf in leaves], axis=0)


def complement(event: Event) -> Event:
    if isinstance(event, Threshold):
        return replace(event, sign=-event.sign, closed=not event.closed)
    return System(not event.is_union, tuple(map(complement, event.parts)))


def deciding(event: Event, margins: Callable[[Threshold], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The event's margins from those of its thresholds, and at each point the output that decides."""
    if isinstance(event, Threshold):
        values = margins(event)
        return values, np.full(len(values), event.output)
    values, outputs = map(np.array, zip(*(deciding(part, margins) for part in event.parts)))
    chosen = (np.argmin if event.is_union else np.argmax)(values, axis=0), np.arange(values.shape[1])
    return values[chosen], outputs[chosen]


def branches(event: Event) -> list[Event]:
    """Events whose union it is. Sampled one by one, none can crowd another out, whatever their units."""
    if isinstance(event, Threshold):
        return [event]
    groups = [branches(part) for part in event.parts]
    if event.is_union:
        return [branch for group in groups for branch in group]
    if math.prod(map(len, groups)) > _MOST_BRANCHES:
        return [event]
    return [System(False, parts) for parts in product(*groups)]
