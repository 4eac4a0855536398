"""Pictures, as `ot.Graph` objects."""

from collections.abc import Mapping, Sequence

import numpy as np
import openturns as ot

from otttn.api.pictures.display import described_q2, listed, shortened
from otttn.api.pictures.drawing import COLOURS, GREY, add, blank, framed, write
from otttn.api.study import Study
from otttn.learning.alternating.selection import penalty_path
from otttn.network import gauge
from otttn.network.tensor import Tensor

_MOST_BARS = 25
_SMALLEST = 1e-16


def _logarithmic(graph: ot.Graph, in_x: bool) -> ot.Graph:
    """With margins that leave every point clear of the frame."""
    graph.setLogScale(ot.GraphImplementation.LOGXY if in_x else ot.GraphImplementation.LOGY)
    points = np.vstack([np.array(drawable.getData()) for drawable in graph.getDrawables()])
    (left, bottom), (right, top) = points.min(axis=0), points.max(axis=0)
    margin, side = 3 * (top / bottom) ** 0.03, 0.5 + 0.02 * (right - left)
    left, right = (left / 1.3, right * 1.3) if in_x else (left - side, right + side)
    return framed(graph, [left, bottom / margin], [right, top * margin])


def tree(tensor: Tensor, names: Sequence[str]) -> ot.Graph:
    shape = tensor.tree
    order, stack = [], [shape.dimension + shape.root]
    while stack:
        edge = stack.pop()
        order += [edge] if edge < shape.dimension else []
        stack += [] if edge < shape.dimension else reversed(shape.children[edge - shape.dimension])
    # The lower end of each edge: inputs in a row at the bottom, and nodes over their children.
    x, y = np.argsort(order).tolist(), [0] * shape.dimension
    graph = blank("Tree: ranks on the edges, numbers of basis functions at the inputs", "", "")
    for edges in shape.children:
        x.append(np.mean([x[edge] for edge in edges]))
        y.append(1 + max(y[edge] for edge in edges))
    size = float(np.clip(30 / shape.dimension, 0.45, 0.95))
    # Each edge is broken where its number stands.
    gap = min(0.06 * size * y[-1], 0.7)
    feet = [height + (1 - gap) / 2 for height in y[:-1]]
    for parent, edges in enumerate(shape.children, shape.dimension):
        for edge in edges:
            add(graph, ot.Curve, [x[edge]] * 2, [y[edge], feet[edge]], GREY)
            add(graph, ot.Curve, [x[edge], x[edge], x[parent]], [feet[edge] + gap, y[parent], y[parent]], GREY)
    add(graph, ot.Cloud, x[shape.dimension :], y[shape.dimension :], COLOURS[0], PointStyle="bullet")
    write(graph, x[:-1], feet, list(map(str, tensor.sizes + tensor.ranks[:-1])), "top", size)
    crowded = shape.dimension * max(map(len, names)) > 60
    below = [-0.03 * y[-1]] * shape.dimension
    write(graph, x[: shape.dimension], below, names, "bottom", size, Rotation=90.0 * crowded)
    graph.setAxes(False)
    return framed(
        graph,
        [-0.7, -(0.03 + 0.014 * min(max(map(len, names)), 24) if crowded else 0.1) * y[-1]],
        [shape.dimension - 0.3, 1.05 * y[-1]],
    )


def notice(title: str, text: str) -> ot.Graph:
    graph = blank(title, "", "")
    write(graph, [0], [0], [text], "top", 1.0)
    graph.setAxes(False)
    return framed(graph, [-1, -1], [1, 1])


def importances(title: str, names: Sequence[str], series: Mapping[str, tuple[np.ndarray, ...]]) -> ot.Graph:
    """Each series has values, lower bounds and upper bounds. The first one ranks the inputs."""
    if np.isnan(next(iter(series.values()))[0]).all():
        return notice(title, "The output is constant.")
    order = np.argsort(-next(iter(series.values()))[0], kind="stable")[:_MOST_BARS]
    more = f" ({len(order)} largest of {len(names)} inputs)" if len(order) < len(names) else ""
    graph, rows = blank(title, f"share of the variance{more}", ""), np.arange(1.0, len(order) + 1)
    for number, (legend, (values, low, high)) in enumerate(series.items()):
        heights, colour = 0.25 * ((len(series) - 1) / 2 - number) - rows, COLOURS[number]
        for index, height in zip(order, heights):
            add(graph, ot.Curve, [max(low[index], 0), high[index]], [height, height], colour, LineWidth=2.0)
        add(graph, ot.Cloud, values[order].clip(0), heights, colour, legend, PointStyle="bullet")
    _, lows, highs = np.swapaxes(list(series.values()), 0, 1)
    end, size = 1.05 * float(highs.max()), 0.9 if len(order) < 15 else 0.7
    for index, row in zip(order, rows):
        # Each name stands beside its marks, on the side that has room.
        left, right = lows[:, index].min() - 0.015 * end, highs[:, index].max() + 0.015 * end
        need = 0.02 * size * end * min(len(names[index]), 24)
        end, is_left = (end, True) if left > need > end - right else (max(end, right + need), False)
        write(graph, [left if is_left else right], [-row], [names[index]], "left" if is_left else "right", size)
    graph.setTickLocation(ot.GraphImplementation.TICKX)
    graph.setLegendPosition("lower right" if len(series) > 1 else "")
    return framed(graph, [0, -len(order) - 0.7], [end, -0.3])


def singular_values(study: Study) -> ot.Graph:
    narrow, mixing = study.expansion.narrowed()
    mixing = mixing * study.function.scale / study.deviations / np.sqrt(mixing.shape[1])
    tensor = narrow.tensor.map_outputs(np.linalg.qr(mixing.T)[1].T)
    spectra = gauge.singular_values(tensor) or [np.array([gauge.norm(tensor)])]
    order = np.argsort([-len(values) for values in spectra], kind="stable")
    graph = blank("Singular values of each edge, by the inputs under it", "number", "over the output's deviation")
    for place, node in sorted(enumerate(order), key=lambda pair: pair[0] < len(COLOURS)):
        colour, under = [*COLOURS, GREY][min(place, len(COLOURS))], tensor.tree.subsets[tensor.tree.dimension + node]
        legend = listed([shortened(study.mode_names[mode], 16) for mode in under], 2)
        legend = legend if place < len(COLOURS) else "other edges" * (place == len(COLOURS))
        points = np.arange(1, len(spectra[node]) + 1), spectra[node] + _SMALLEST
        add(graph, ot.Curve, *points, colour, LineWidth=0.7)
        add(graph, ot.Cloud, *points, colour, legend, PointStyle="bullet")
    graph.setIntegerXTick(True)
    graph.setLegendPosition("upper left")
    graph.setLegendCorner([1.0, 1.0])
    return _logarithmic(graph, in_x=False)


def error_history(study: Study) -> ot.Graph:
    records = [record for record in study.history if np.isfinite(record.error)]
    by_runs = any(record.origin in ("fit", "check") for record in records)
    sizes = [record.runs if by_runs else record.complexity for record in records]
    graph = blank("Error of the candidates", "runs" if by_runs else "stored coefficients", "relative error")
    for legend, colour, errors in [
        ("estimated", COLOURS[0], [record.error for record in records]),
        ("on the fitted runs", GREY, [record.training_error for record in records]),
    ]:
        add(graph, ot.Cloud, sizes, np.clip(errors, _SMALLEST, 10), colour, legend, PointStyle="bullet")
    size = len(study.x) if by_runs else study.function.tensor.storage
    add(graph, ot.Cloud, [size], [study.errors.max() + _SMALLEST], COLOURS[3], "result", PointStyle="star")
    graph.setLegendPosition("best")
    return _logarithmic(graph, in_x=True)


def slope_heuristics(study: Study) -> ot.Graph:
    records, is_used = study.history, study.settings.get("ModelSelection") == "slope-heuristics"
    steps, jump = penalty_path(records)
    penalties = np.array([penalty for penalty, _ in steps[1:]] or [1.0]).clip(1e-40)
    edges = np.concatenate([[penalties.min() / 10], penalties[: len(steps) - 1], [penalties.max() * 10]])
    title = "Slope heuristics" if is_used else "The best candidate under a penalty on size (this fit used none)"
    sizes = [records[index].complexity for _, index in steps]
    graph = blank(title, "penalty per coefficient", "complexity")
    add(graph, ot.Curve, np.repeat(edges, 2)[1:-1], np.repeat(sizes, 2), COLOURS[0], LineWidth=1.5)
    marks = [("largest jump", jump, "solid"), ("penalty used: twice that", 2 * jump, "dashed")]
    for legend, penalty, style in marks if jump > 0 and is_used else []:
        add(graph, ot.Curve, [penalty] * 2, [0, max(sizes)], COLOURS[3], legend, LineStyle=style)
    graph.setLogScale(ot.GraphImplementation.LOGX)
    graph.setLegendPosition("upper right" * is_used)
    return graph


def predictions(study: Study, output: int, predictions: np.ndarray, which: str) -> ot.Graph:
    """Of the runs that have a weight. The estimate also counts what those cannot show."""
    name, error = study.output_names[output], study.errors_of(predictions)[output]
    pairs = np.array([study.runs.y[:, output], predictions[:, output]])
    observed, predicted = pairs[:, ~np.isnan(pairs[1])]
    title = f"On {len(observed)} {which}, Q2: {described_q2(error)} (estimate: {described_q2(study.errors[output])})"
    graph = blank(title, f"observed {name}", f"predicted {name}")
    ends = [observed.min(), observed.max()]
    add(graph, ot.Curve, ends, ends, GREY)
    add(graph, ot.Cloud, observed, predicted, COLOURS[0], PointStyle="bullet")
    return graph


def convergence(history: np.ndarray) -> ot.Graph:
    """Rows of runs, estimate, lower bound and upper bound."""
    graph = blank("Probability as the design grows", "runs", "probability")
    floor = history[:, 1:][history[:, 1:] > 0].min() / 2
    runs, estimate, low, high = np.maximum(history, floor).T
    add(graph, ot.Curve, runs, low, GREY, "95% interval", LineStyle="dashed")
    add(graph, ot.Curve, runs, high, GREY, LineStyle="dashed")
    add(graph, ot.Curve, runs, estimate, COLOURS[0])
    add(graph, ot.Cloud, runs, estimate, COLOURS[0], "estimate", PointStyle="bullet")
    graph.setLegendPosition("best")
    return _logarithmic(graph, in_x=False)
