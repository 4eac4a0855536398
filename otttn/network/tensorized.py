"""Networks on digits: their trees, their making from ordinary ones, and their coarsening."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import null_space

from otttn.bases.basis import Basis
from otttn.bases.digits import Digits, Encoding, digit_basis, remainder_basis, subdivision
from otttn.bases.measure import gauss_rule
from otttn.network.algebra import added, averaged_out
from otttn.network.function import TensorFunction
from otttn.network.gauge import input_spectra, norm, rounded
from otttn.network.tensor import Tensor, along
from otttn.network.tree import Tree

WORKING_DEGREE = 7
_MOST_OPEN_CELLS = 24
(_NODES,), (_WEIGHTS,) = gauss_rule(np.zeros(1), np.ones(1))
# A jump between the last node and the end of a cell would otherwise pass unseen.
_ENDS = np.array([1e-9, 1 - 1e-9])


def digit_tree(encoding: Encoding, tree: Tree, interleaved: bool, coarse_first: bool) -> Tree:
    """Each input of the tree becomes a train of its modes; or all modes form one train, scale by scale."""

    def train(modes: Sequence[int]) -> Any:
        nested: Any = []
        for mode in modes if coarse_first else reversed(modes):
            nested = [nested, mode] if nested else [mode]
        return nested

    if interleaved:
        depths = [
            (place if digits and place < digits.resolution else np.inf, mode)
            for digits, group in zip(encoding.inputs, encoding.groups)
            for place, mode in enumerate(group)
        ]
        return Tree.from_nested(train([mode for _, mode in sorted(depths)]), leaf_cores=False)
    parts = [train(group) if digits else group[0] for digits, group in zip(encoding.inputs, encoding.groups)]
    for edges in tree.children:
        parts.append([parts[edge] for edge in edges])
    return Tree.from_nested(parts[-1], leaf_cores=False)


def _digit_cores(
    function: Callable[[np.ndarray], np.ndarray], digits: Digits, error: float, exactly: bool
) -> list[np.ndarray]:
    """A train for some functions of the level, coarsest core first, as (finer edge, digit, coarser edge).

    Each edge carries the polynomials of the level's remaining part, and the functions' own shape in
    the cells where no polynomial follows them yet. The last core is the remainder's.
    """
    base, size = digits.base, WORKING_DEGREE + 1
    basis, to_digit = remainder_basis(WORKING_DEGREE), digit_basis(base).values(np.arange(float(base))) / base
    points = np.append(_NODES, _ENDS)
    projector, table = basis.values(_NODES).T * _WEIGHTS, basis.values(points)
    cells, cores = np.zeros(1), []
    for depth in range(1, digits.resolution + 1):
        children = (base * cells[:, None] + np.arange(base)).ravel()
        values = function(((children[:, None] + points) / float(base) ** depth).ravel()).reshape(
            len(children), len(points), -1
        )
        series, count = projector @ values[:, : len(_NODES)], values.shape[-1]
        misfits = np.linalg.norm(values - table @ series, axis=2).max(axis=1) * float(base) ** (-depth / 2)
        worst = np.argsort(-misfits, kind="stable")[: _MOST_OPEN_CELLS * (depth < digits.resolution)]
        still = np.sort(worst[misfits[worst] > error])
        shapes = np.zeros((size + len(still) * count, len(children), count))
        shapes[:size] = series.transpose(1, 0, 2)
        for place, child in enumerate(still):
            shapes[:, child] = np.eye(len(shapes), count, -size - place * count)
        core = np.einsum("acdr,dk->akcr", shapes.reshape(len(shapes), len(cells), base, count), to_digit)
        polynomials = np.pad(
            subdivision(base, WORKING_DEGREE).transpose(1, 0, 2), ((0, len(shapes) - size), (0, 0), (0, 0))
        )
        cores.append(np.concatenate([polynomials, core.reshape(len(shapes), base, -1)], axis=2))
        cells = children[still]
        if not len(cells):
            break
    cores[0] = cores[0][..., size:]
    cores += [subdivision(base, WORKING_DEGREE).transpose(1, 0, 2)] * ((digits.resolution - len(cores)) * exactly)
    return [*cores, np.eye(size)]


def tensorized(function: TensorFunction, finest: Encoding, fixed: Sequence[bool], error: float) -> TensorFunction:
    """An ordinary function on digits, to within about `error`. Inputs that are not `fixed` may stop short."""
    tensor, tree = function.tensor, function.tensor.tree
    trains: dict[int, list[np.ndarray]] = {}
    inputs, maps = list(finest.inputs), {}
    for index, (digits, basis, factor) in enumerate(zip(inputs, function.bases, input_spectra(tensor))):
        if digits:
            values = np.linalg.norm(factor, axis=0)
            factor = factor[:, : max(1, np.count_nonzero(values > error))] if values[0] else np.eye(len(factor), 1)
            maps[index] = np.linalg.pinv(factor, rcond=0)

            def on_levels(
                levels: np.ndarray, own: Digits = digits, basis: Basis = basis, factor: np.ndarray = factor
            ) -> np.ndarray:
                return basis.values(own.levels.quantile(np.minimum(levels, 1 - 2.0**-53))) @ factor

            trains[index] = _digit_cores(on_levels, digits, error / 10, fixed[index])
            inputs[index] = replace(digits, resolution=len(trains[index]) - 1, remainder=True)
    encoding = Encoding(inputs)
    modes, names = encoding.groups[-1].stop, {index: group[0] for index, group in enumerate(encoding.groups)}
    children: list[tuple[int, ...]] = []
    cores: list[np.ndarray] = []

    def add(core: np.ndarray, *edges: int) -> int:
        children.append(edges)
        cores.append(core)
        return modes + len(cores) - 1

    for index, train in trains.items():
        names[index] = add(train[-1], encoding.groups[index][-1])
        for core, mode in zip(train[-2::-1], encoding.groups[index][-2::-1]):
            names[index] = add(core, names[index], mode)
    for node, (core, edges) in enumerate(zip(tensor.map_inputs(maps).cores, tree.children)):
        if tree.is_leaf(node) and edges[0] in trains:
            top = names[tree.dimension + node] = names[edges[0]]
            cores[top - modes] = along(core.T, cores[top - modes], 2)
        else:
            names[tree.dimension + node] = add(core, *(names[edge] for edge in edges))
    bases = []
    for digits, basis in zip(inputs, function.bases):
        bases += (
            [digit_basis(digits.base)] * digits.resolution + [remainder_basis(WORKING_DEGREE)] if digits else [basis]
        )
    tensor = rounded(Tensor(Tree(modes, tuple(children)), cores), error)
    return replace(function, tensor=tensor, bases=bases, encoding=encoding)


def coarsened(function: TensorFunction, index: int, degree: int, error: float) -> TensorFunction:
    """With as many of an input's finest digits folded into its remainder as `error` allows; one digit stays."""
    assert function.encoding is not None
    digits, (*modes, last) = function.encoding.inputs[index], function.encoding.groups[index]
    assert digits is not None
    sizes, bases = function.tensor.sizes, list(function.bases)
    sizes[last], bases[last] = degree + 1, remainder_basis(degree)
    tensor, kept = function.tensor.resized(sizes), subdivision(digits.base, degree)
    details = null_space(kept.reshape(-1, degree + 1).T).reshape(digits.base, degree + 1, -1)

    def folded(parts: np.ndarray) -> Tensor:
        rows = np.eye(digits.base, tensor.sizes[modes[-1]])[:, None]
        return added(*(tensor.map_inputs({modes[-1]: row, last: part.T}) for row, part in zip(rows, parts)))

    spent = 0.0
    while len(modes) > 1 and (spent := np.hypot(spent, norm(folded(details)))) <= error:
        tensor = rounded(folded(kept), 0.02 * error)
        modes.pop()
    remaining = [mode for mode in tensor.inputs if not modes[-1] < mode < last]
    inputs = list(function.encoding.inputs)
    inputs[index] = replace(digits, resolution=len(modes))
    return replace(
        function,
        tensor=averaged_out(tensor, remaining),
        bases=[bases[mode] for mode in remaining],
        encoding=replace(function.encoding, inputs=inputs),
    )
