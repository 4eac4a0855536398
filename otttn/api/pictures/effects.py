"""The mean output given each input, in that input's units."""

import numpy as np
import openturns as ot

from otttn.analysis.moments import conditional_expectation
from otttn.api.pictures.display import shortened
from otttn.api.pictures.drawing import COLOURS, add, band, blank, framed, literal, write
from otttn.api.pictures.graphs import notice
from otttn.api.study import Study
from otttn.linear.factorisations import one_blas_thread

_MOST_PANELS = 6
_MOST_LEVELS = 30
_CURVE_POINTS = 161
_BAND_POINTS = 21
_AVERAGED_POINTS = 200
_DRAWS = 200


def _half_widths(study: Study, index: int, x: np.ndarray) -> np.ndarray:
    """Of the 95% band, from the same mean of the posterior's draws."""
    rng, posterior = np.random.default_rng(0), study.posterior.widened()
    places = x if len(x) <= _MOST_LEVELS else np.linspace(x[0], x[-1], _BAND_POINTS)
    points = np.tile(study.law.stratified(_AVERAGED_POINTS, rng), (len(places), 1))
    points[:, index] = np.repeat(places, _AVERAGED_POINTS)
    with one_blas_thread():
        shifts = posterior.draws(_DRAWS, rng)(points).reshape(len(places), -1, _DRAWS).mean(axis=1)
    return np.interp(x, places, np.quantile(np.abs(shifts), 0.95, axis=1)) * posterior.scale


def _panel(study: Study, index: int) -> tuple[ot.Graph, np.ndarray, np.ndarray]:
    """With its abscissas and the edges of its band."""
    measure, graph = study.law.marginals[index], blank("", shortened(study.input_names[index], 24), "")
    low, high = measure.quantile(np.array([0.005, 0.995]))
    x = np.linspace(low, high, _CURVE_POINTS)
    if measure.is_discrete:
        x = measure.atoms if len(measure.atoms) <= _MOST_LEVELS else np.unique(measure.quantile(measure.level(x)))
    means = conditional_expectation(study.expansion, [index])(x[:, None])[:, 0]
    edges = means + np.outer([-1, 1], _half_widths(study, index, x))
    if len(x) > _MOST_LEVELS:
        add(graph, ot.Curve, x, means, COLOURS[0], LineWidth=1.5)
        band(graph, x, edges[0], edges[1], COLOURS[0])
        return graph, x, edges
    add(graph, ot.Cloud, x, means, COLOURS[0], PointStyle="bullet")
    for place, own in zip(x, edges.T):
        add(graph, ot.Curve, [place, place], own, COLOURS[0])
    if labels := {code: label for label, code in study.codes.get(index, {}).items()}:
        write(graph, x, edges[1], [labels.get(code, "") for code in x], "top", 0.7, Rotation=90.0 * (len(x) > 4))
    return graph, np.array([x[0], x[-1]]) + np.array([-0.15, 0.15]) * (np.ptp(x) or 1), edges


def main_effects(study: Study) -> ot.GridLayout:
    """Of one output, on one scale."""
    if study.is_constant:
        grid = ot.GridLayout(1, 1)
        grid.setGraph(0, 0, notice("Main effects", "The output is constant."))
        return grid
    order = np.argsort(-study.shares(0).first_order, kind="stable")[:_MOST_PANELS].tolist()
    panels, rows = [_panel(study, index) for index in order], 1 + (len(order) > 3)
    edges = np.hstack([own for _, _, own in panels])
    margin, grid = 0.12 * (np.ptp(edges) or 1), ot.GridLayout(rows, columns := -(-len(order) // rows))
    more = f" ({len(order)} largest of {len(study.input_names)})" * (len(order) < len(study.input_names))
    grid.setTitle(literal(f"Main effects{more}, with 95% bands"))
    for place, (graph, x, _) in enumerate(panels):
        if place % columns:
            graph.setTickLocation(ot.GraphImplementation.TICKX)
        else:
            graph.setYTitle(literal(f"mean of {shortened(study.output_names[0], 24)}"))
        grid.setGraph(
            *divmod(place, columns), framed(graph, [x[0], edges.min() - margin], [x[-1], edges.max() + margin])
        )
    return grid
