"""The file format: a NumPy archive of plain arrays and one JSON header. See docs/files.md."""

import io
import json
import os
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from otttn.bases.basis import Basis
from otttn.bases.coordinate import Coordinate, Warp
from otttn.bases.digits import Digits, Encoding, Levels
from otttn.bases.piece import Piece
from otttn.kernels.machine import ROOT
from otttn.network.function import TensorFunction
from otttn.network.tensor import Tensor
from otttn.network.tree import Tree

FORMAT_VERSION = 6
# Files are written without compression, and their numbers gain little by it.
_MOST_INFLATION = 20
# What may hold an infinity, and what holds NaN for an unknown.
_UNBOUNDED = ("history", "distribution", "fitted")
_INCOMPLETE = ("gradients", "left_out")

type Arrays = dict[str, np.ndarray]
type Header = dict[str, Any]


def described_piece(piece: Piece) -> Header:
    ends = _ends((piece.low, piece.high))
    return {"warps": piece.coordinate.warps, "steps": piece.steps.tolist(), "interval": ends, "height": piece.height}


def coordinate_from(warps: Sequence[Any]) -> Coordinate:
    return Coordinate(
        tuple(Warp(range(ROOT + 1).index(kind), float(shift), float(scale)) for kind, shift, scale in warps)
    )


def _ends(interval: Sequence[float]) -> list[float | None]:
    return [float(end) if np.isfinite(end) else None for end in interval]


def _interval(ends: Sequence[float | None]) -> tuple[float, float]:
    low, high = (side * np.inf if end is None else float(end) for end, side in zip(ends, (-1, 1), strict=True))
    return low, high


def piece_from(entry: Header) -> Piece:
    steps = np.array(entry["steps"], dtype=float).reshape(-1, 3)
    return Piece(coordinate_from(entry["warps"]), steps, *_interval(entry["interval"]), float(entry["height"]))


def _described_encoding(encoding: Encoding | None) -> Header:
    if encoding is None:
        return {}
    digits = [each and [each.base, each.resolution, each.remainder] for each in encoding.inputs]
    return {"digits": digits, "step": encoding.step}


def _encoding(header: Header, arrays: Arrays) -> Encoding | None:
    if "digits" not in header:
        return None
    inputs = [
        entry and Digits(Levels(arrays[f"levels{index}"].reshape(-1, 3)), int(entry[0]), int(entry[1]), bool(entry[2]))
        for index, entry in enumerate(header["digits"])
    ]
    return Encoding(inputs, float(header["step"]))


def packed(function: TensorFunction, header: Header, arrays: Arrays) -> bytes:
    """A function, with whatever else belongs to it."""
    header = {
        "format": "otttn",
        "version": FORMAT_VERSION,
        "tree": function.tensor.tree.children,
        "bases": [[described_piece(piece) for piece in basis.pieces] for basis in function.bases],
        "limits": [basis.limits and _ends(basis.limits) for basis in function.bases],
        "probability": function.is_probability,
        **_described_encoding(function.encoding),
        **header,
    }
    tensorized = enumerate(function.encoding.inputs if function.encoding else ())
    arrays = {
        "header": np.frombuffer(json.dumps(header).encode(), dtype=np.uint8),
        "offset": function.offset,
        "scale": function.scale,
        **{f"core{node}": core for node, core in enumerate(function.tensor.cores)},
        **{f"mixing{index}": basis.mixing for index, basis in enumerate(function.bases) if basis.mixing is not None},
        **{f"levels{index}": digits.levels.table for index, digits in tensorized if digits},
        **arrays,
    }
    stream = io.BytesIO()
    np.savez(stream, **arrays)  # type: ignore[arg-type]
    return stream.getvalue()


def checked_tensor(dimension: int, children: Sequence[Sequence[int]], cores: Sequence[np.ndarray]) -> Tensor:
    """The kernels trust shapes blindly, so nothing is taken on trust here."""
    tree = Tree(dimension, tuple(tuple(map(int, edges)) for edges in children))
    tensor = Tensor(tree, cores)
    consistent = (
        sorted(edge for edges in tree.children for edge in edges) == list(range(dimension + tree.root))
        and all(max(edges) < dimension + node for node, edges in enumerate(tree.children))
        and [core.shape for core in cores] == tree.shapes(tensor.sizes, tensor.ranks)
        and all(core.size for core in cores)
    )
    if not consistent:
        raise ValueError("its tree and cores do not fit together")
    return tensor


def _function(header: Header, arrays: Arrays) -> TensorFunction:
    bases = [
        Basis(tuple(map(piece_from, entry)), arrays.get(f"mixing{index}"), limits and _interval(limits))
        for index, (entry, limits) in enumerate(zip(header["bases"], header["limits"], strict=True))
    ]
    tensor = checked_tensor(len(bases), header["tree"], [arrays[f"core{node}"] for node in range(len(header["tree"]))])
    encoding = _encoding(header, arrays)
    consistent = (
        all(basis.matrix.ndim == 2 and len(basis.matrix) == sum(p.size for p in basis.pieces) for basis in bases)
        and tensor.sizes == [basis.size for basis in bases]
        and (encoding is None or encoding.groups[-1].stop == len(bases))
        and arrays["offset"].shape == arrays["scale"].shape == (tensor.outputs,)
    )
    if not consistent:
        raise ValueError("its tree, cores and bases do not fit together")
    return TensorFunction(tensor, bases, arrays["offset"], arrays["scale"], encoding, bool(header["probability"]))


def _upgrade_from_version_1(header: Header, arrays: Arrays) -> None:
    """It kept no settings or weights, and the covariance itself."""
    header["settings"] = {}
    if "x" in arrays:
        arrays["weights"] = np.ones(len(arrays["x"]))
    if "covariance" in arrays:
        squares, axes = np.linalg.eigh(arrays["covariance"])
        arrays["factor"] = (axes * np.sqrt(np.maximum(squares, 0))).T


def _upgrade_from_version_2(header: Header, arrays: Arrays) -> None:
    """It kept no limits, method or posterior. The history tells the second, and the third is built when needed."""
    header["limits"] = [None] * len(header["bases"])
    origins = [origin for origin, *_ in header.get("history", ()) if origin not in ("check", "constant")]
    is_swept = set(origins) == {"sweeps"}
    header["method"] = "hopca" if origins[-1:] == ["hopca"] else "alternating" if is_swept else "automatic"


def _upgrade_from_version_3(header: Header, arrays: Arrays) -> None:
    """No function was a probability, and noise was the same at every run."""
    header |= {"probability": False, "noise shapes": []}
    for k, entry in enumerate(header.get("sources", ())):
        if entry["kind"] == "between":
            arrays[f"source{k}"] = np.pad(arrays[f"source{k}"], [(0, 0), (0, 1)], constant_values=1)


def _upgrade_from_version_4(header: Header, arrays: Arrays) -> None:
    """It had no fields or labels, did not say whether its law was estimated, and had ramps past the bounds."""
    header |= {"mesh": None, "input mesh": None, "labels": [], "stated": False, "fitted": None}
    for entry in header.get("sources", ()):
        entry |= {"size": 0.0, "ramped": True} if entry["kind"] == "continuation" else {}


def _upgrade_from_version_5(header: Header, arrays: Arrays) -> None:
    """The error between the runs did not follow the fit's own variance."""
    for entry in header.get("sources", ()):
        entry |= {"relief": None} if entry["kind"] == "between" else {}


_UPGRADES = [
    _upgrade_from_version_1,
    _upgrade_from_version_2,
    _upgrade_from_version_3,
    _upgrade_from_version_4,
    _upgrade_from_version_5,
]


def check_finite(plain: Any) -> None:
    json.dumps(plain, allow_nan=False)


def _checked_array(name: str, array: np.ndarray) -> np.ndarray:
    if array.dtype.kind != "i" and array.dtype.str[1:] != "f8":
        raise ValueError(f"{name} holds {array.dtype}")
    if np.isinf(array).any() or (name not in _INCOMPLETE and np.isnan(array).any()):
        raise ValueError(f"{name} is not finite")
    return array.astype(float, copy=False)


def unpacked[Content](data: bytes, source: str, build: Callable[[TensorFunction, Header, Arrays], Content]) -> Content:
    """Whatever goes wrong, here or in `build`, is reported as damage to the source."""
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False) as archive:
            members = zipfile.ZipFile(io.BytesIO(data)).infolist()
            if sum(member.file_size for member in members) > _MOST_INFLATION * len(data):
                raise ValueError("it unpacks to far more than its size")
            header = json.loads(archive["header"].tobytes())
            version = {"otttn": header["version"]}[header["format"]]
            if version in range(1, FORMAT_VERSION + 1):
                arrays = {name: _checked_array(name, archive[name]) for name in archive.files if name != "header"}
                check_finite([value for key, value in header.items() if key not in _UNBOUNDED])
                for upgrade in _UPGRADES[version - 1 :]:
                    upgrade(header, arrays)
                return build(_function(header, arrays), header, arrays)
            newer = version > FORMAT_VERSION
    except (
        ArithmeticError,
        AttributeError,
        EOFError,
        LookupError,
        MemoryError,
        OSError,
        RuntimeError,
        TypeError,
        ValueError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise ValueError(f"{source} is damaged, or is not an otttn file ({type(error).__name__}: {error}).") from error
    advice = "newer than this release's; upgrade otttn to read it" if newer else "which no release has written"
    raise ValueError(f"{source} has format version {version}, {advice}.")


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """The path holds either its old content or the whole of the new, whenever the process dies. It keeps its mode."""
    target = Path(path).resolve()
    temporary = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        with temporary.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, temporary)
            stream.write(data)
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        temporary.unlink(missing_ok=True)
