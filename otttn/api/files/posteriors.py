"""A posterior, as a header entry and arrays. See docs/files.md."""

import numpy as np

from otttn.api.files.storage import Arrays, Header, coordinate_from, described_piece, piece_from
from otttn.bases.basis import Basis
from otttn.inference.between import Between
from otttn.inference.continuation import Continuation
from otttn.inference.covariances import StationaryCovariance
from otttn.inference.data import Data
from otttn.inference.noise_shapes import NoiseShape
from otttn.inference.posterior import Posterior
from otttn.inference.process import Process
from otttn.inference.sources import Source
from otttn.inference.unseen import Term, Unseen
from otttn.network.function import TensorFunction

_ARRAYS = ("scale", "loadings", "masses", "noise", "totals")


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("its posterior does not fit its network")


def _described_process(process: Process) -> tuple[Header, np.ndarray]:
    data, warps = process.data, [each.warps for each in process.covariance.coordinates]
    table = np.column_stack([data.x, data.y, data.weights, np.broadcast_to(data.noises, len(data))])
    return {"parameters": process.parameters.tolist(), "warps": warps}, table


def _described(source: Source) -> tuple[Header, np.ndarray]:
    if isinstance(source, Between):
        entry, table = _described_process(source.process)
        entry |= {"kind": "between", "power": source.power, "slope": source.slope, "relief": None}
        if source.relief:
            own, probes = _described_process(source.relief)
            entry["relief"], table = own | {"probes": len(probes)}, np.vstack([probes, table])
        return entry, table
    if isinstance(source, Continuation):
        return {"kind": "continuation", "size": source.size, "ramped": source.is_ramped}, source.ends
    assert isinstance(source, Unseen)
    entry = {
        "kind": "unseen",
        "pieces": [[index, described_piece(basis.pieces[0])] for index, basis in source.bases.items()],
        "terms": [[term.inputs, term.degrees.tolist(), term.coefficients.shape[1]] for term in source.terms],
    }
    return entry, np.concatenate([term.coefficients.ravel() for term in source.terms])


def _process(entry: Header, array: np.ndarray, dimension: int) -> Process:
    coordinates, parameters = list(map(coordinate_from, entry["warps"])), np.array(entry["parameters"], dtype=float)
    _require(len(array) and array.shape[1] - 3 == len(coordinates) == dimension and np.all(array[:, -2:] > 0))
    _require(parameters.ndim == 1 and len(parameters) > 3 and (len(parameters) - 3) % dimension == 0)
    y, weights, noises = array[:, -3:].T.copy()
    return Process(
        StationaryCovariance(coordinates), parameters, Data(array[:, :-3], y[:, None], weights, noises=noises)
    )


def _between(entry: Header, array: np.ndarray, mean: TensorFunction) -> Source:
    dimension, relief = len(mean.groups), None
    if own := entry["relief"]:
        probes, array = np.split(array, [own["probes"]])
        relief = _process(own, probes, dimension)
    return Between(_process(entry, array, dimension), float(entry["slope"]), float(entry["power"]), relief)


def _continuation(entry: Header, array: np.ndarray, mean: TensorFunction) -> Source:
    _require(array.shape[1:] == (4,) and np.isin(array[:, 0], range(len(mean.groups))).all())
    return Continuation.on(mean, array, float(entry["size"]), bool(entry["ramped"]))


def _unseen(entry: Header, array: np.ndarray, mean: TensorFunction) -> Source:
    dimension = len(mean.groups)
    bases, terms = {range(dimension).index(index): Basis((piece_from(piece),)) for index, piece in entry["pieces"]}, []
    for inputs, listed, count in entry["terms"]:
        degrees = np.array(listed, dtype=int).reshape(-1, len(inputs))
        _require(np.all((degrees >= 0) & (degrees < [bases[index].size for index in inputs])))
        coefficients, array = np.split(array, [len(degrees) * count])
        terms.append(Term(tuple(inputs), degrees, coefficients.reshape(len(degrees), count)))
    _require(terms and not len(array))
    return Unseen(bases, terms)


def described_posterior(posterior: Posterior) -> tuple[Header, Arrays]:
    """Without its mean."""
    entries, arrays = zip(*map(_described, posterior.sources))
    own = {f"posterior_{name}": getattr(posterior, name) for name in _ARRAYS}
    shapes = []
    for output, shape in posterior.shapes.items():
        entry, own[f"noise{output}"] = _described_process(shape.process)
        shapes.append(entry | {"output": output, "level": shape.level})
    return {"sources": entries, "noise shapes": shapes}, {
        **own,
        **{f"source{k}": array for k, array in enumerate(arrays)},
    }


def posterior_from(mean: TensorFunction, header: Header, arrays: Arrays) -> Posterior:
    readers = {"between": _between, "continuation": _continuation, "unseen": _unseen}
    sources = [readers[entry["kind"]](entry, arrays[f"source{k}"], mean) for k, entry in enumerate(header["sources"])]
    scale, loadings, masses, noise, totals = (arrays[f"posterior_{name}"] for name in _ARRAYS)
    _require(sources and loadings.shape == (len(sources), mean.tensor.outputs) and masses.shape == (len(sources),))
    _require(scale.shape == noise.shape == totals.shape == (mean.tensor.outputs,))
    shapes = {}
    for entry in header["noise shapes"]:
        output = range(len(noise)).index(entry["output"])
        process = _process(entry, arrays[f"noise{output}"], len(mean.groups) + 1)
        shapes[output] = NoiseShape(process, float(entry["level"]))
    return Posterior(mean, scale, sources, loadings, masses, noise, totals, shapes)
