"""Pictures of every output at once: curves along a series, or maps on a mesh."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import openturns as ot

from otttn.api.meshes import Layout
from otttn.api.pictures.display import shortened
from otttn.api.pictures.drawing import COLOURS, GREY, add, band, blank, framed, literal

_MOST_MAPS = 6
_SHADES = ["#440154", "#482878", "#3e4989", "#31688e", "#26828e", "#1f9e89", "#35b779", "#6ece58", "#b5de2b", "#fde725"]


def _curves(title: str, names: Sequence[str], tables: np.ndarray, layout: Layout | None) -> ot.Graph:
    is_line = layout is not None and len(layout.axes) == 1
    places = layout.vertices[:, 0] if layout and is_line else np.arange(tables.shape[2])
    axis = "output number" if layout is None else layout.axes[0] if is_line else "vertex number"
    graph, order = blank(title, axis, "share of the variance"), np.argsort(places, kind="stable")
    order = order[~np.isnan(tables[0, 0, order])]
    x, curves = places[order], list(zip(names, np.moveaxis(tables[..., order], 1, 0), COLOURS))
    for _, (_, low, high), colour in curves if len(x) else ():
        band(graph, x, low, high, colour)
    for name, (values, _, _), colour in curves if len(x) else ():
        add(graph, ot.Curve, x, values, colour, shortened(name, 24), LineWidth=1.5)
    graph.setLegendPosition("upper left")
    graph.setLegendCorner([1.0, 1.0])
    return framed(graph, [float(places.min()), 0], [float(places.max()), 1.02])


def _map(title: str, values: np.ndarray, layout: Layout) -> ot.Graph:
    """Each triangle has the shade of its mean. Without triangles, each vertex has its own."""
    graph, has_cells = blank(title, *layout.axes), len(layout.simplices) > 0
    if has_cells:
        values = np.ma.masked_invalid(values)[layout.simplices].mean(axis=1).filled(np.nan)
    shades = np.where(
        np.isnan(values), -1, np.minimum(np.nan_to_num(values) * len(_SHADES), len(_SHADES) - 1).astype(int)
    )
    palette = [*_SHADES, GREY]
    if has_cells:
        corners = ot.Sample(layout.vertices[layout.simplices].reshape(-1, 2))
        graph.add(ot.PolygonArray(corners, 3, [palette[shade] for shade in shades]))
    for shade in () if has_cells else np.unique(shades):
        x, y = layout.vertices[shades == shade].T
        add(graph, ot.Cloud, x, y, palette[shade], PointStyle="fsquare")
    return framed(graph, layout.vertices.min(axis=0).tolist(), layout.vertices.max(axis=0).tolist())


def _key() -> ot.Graph:
    graph, edges = blank("", "", "share of the variance"), np.linspace(0, 1, len(_SHADES) + 1)
    corners = [[x, y] for low, high in pairwise(edges) for x, y in ((0, low), (1, low), (1, high), (0, high))]
    graph.add(ot.PolygonArray(ot.Sample(corners), 4, _SHADES))
    graph.setTickLocation(ot.GraphImplementation.TICKY)
    return framed(graph, [0, 0], [1, 1])


def shares(
    title: str, names: Sequence[str], tables: np.ndarray, level: float, layout: Layout | None
) -> ot.Graph | ot.GridLayout:
    """`tables` are the values, lower bounds and upper bounds, each as (inputs, outputs)."""
    is_flat = layout is not None and len(layout.axes) == 2
    order = np.argsort(-np.nan_to_num(tables[0]).mean(axis=1), kind="stable")[: _MOST_MAPS if is_flat else len(COLOURS)]
    title += f" ({len(order)} largest of {len(names)})" * (len(order) < len(names))
    if layout is None or not is_flat:
        return _curves(f"{title}, with {level:.0%} intervals", [names[k] for k in order], tables[:, order], layout)
    rows = 1 + (len(order) > 3)
    columns = -(-len(order) // rows)
    grid = ot.GridLayout(rows, columns + 1)
    grid.setTitle(literal(f"{title}, with the widest {level:.0%} interval of each"))
    for place, index in enumerate(order):
        width = np.nan_to_num(tables[2, index] - tables[1, index]).max() / 2
        grid.setGraph(
            *divmod(place, columns), _map(f"{shortened(names[index], 24)}, ± {width:.2f}", tables[0, index], layout)
        )
    grid.setGraph(0, columns, _key())
    return grid
