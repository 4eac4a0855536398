"""Marks on an `ot.Graph`, in which users' text stays text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import openturns as ot

from otttn.api.pictures.display import shortened

COLOURS = ["#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#17becf"]
GREY = "#999999"


def literal(text: str) -> str:
    """Matplotlib would read a formula between two dollar signs."""
    return text.replace("$", r"\$")


def blank(title: str, x_title: str, y_title: str) -> ot.Graph:
    graph = ot.Graph()
    graph.setTitle(literal(title))
    graph.setXTitle(literal(x_title))
    graph.setYTitle(literal(y_title))
    graph.setAxes(True)
    graph.setGrid(False)
    return graph


def add(graph: ot.Graph, kind: Any, x: Any, y: Any, colour: str, legend: str = "", **style: Any) -> None:
    drawable = kind(ot.Sample(np.column_stack([x, y]).astype(float)))
    drawable.setColor(colour)
    # Matplotlib leaves out of a legend whatever starts with an underscore.
    drawable.setLegend(literal(f" {legend}" if legend.startswith("_") else legend))
    for name, value in style.items():
        getattr(drawable, f"set{name}")(value)
    graph.add(drawable)


def band(graph: ot.Graph, x: np.ndarray, low: np.ndarray, high: np.ndarray, colour: str) -> None:
    faint = f"{colour}40"
    add(graph, ot.Polygon, [*x, *x[::-1], x[0]], [*low, *high[::-1], low[0]], faint, EdgeColor=faint, LineWidth=0.1)


def write(graph: ot.Graph, x: Any, y: Any, texts: Sequence[str], place: str, size: float, **style: Any) -> None:
    labels = [literal(shortened(text, 24)) for text in texts]
    add(graph, lambda sample: ot.Text(sample, labels, place), x, y, "black", TextSize=size, **style)


def framed(graph: ot.Graph, low: Sequence[float], high: Sequence[float]) -> ot.Graph:
    graph.setBoundingBox(ot.Interval(low, high))
    return graph
