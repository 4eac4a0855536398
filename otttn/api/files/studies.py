"""All that a result holds, to and from a header and arrays. See docs/files.md."""

from dataclasses import astuple

import openturns as ot

from otttn.api.files.posteriors import described_posterior, posterior_from
from otttn.api.files.recipes import from_recipe
from otttn.api.files.storage import Arrays, Header, packed
from otttn.api.meshes import Layout, Modes
from otttn.api.study import Study
from otttn.api.supplements import Supplements
from otttn.learning.records import Record
from otttn.network.function import TensorFunction


def packed_study(study: Study, header: Header, arrays: Arrays) -> bytes:
    """With some more entries."""
    sources, tables = described_posterior(study.posterior)
    header = {
        "inputs": study.input_names,
        "outputs": study.output_names,
        "warnings": study.warnings,
        "history": [astuple(record) for record in study.history],
        "settings": study.settings,
        "method": study.method,
        "mesh": study.layout and study.layout.plain,
        "input mesh": study.modes and study.modes.layout.plain,
        "labels": list(study.codes.items()),
        "stated": study.is_law_stated,
        "fitted": None,
        **sources,
        **header,
    }
    arrays = {"x": study.x, "y": study.y, "weights": study.weights, "errors": study.errors, **tables, **arrays}
    arrays |= {"projection": study.modes.projection} if study.modes else {}
    arrays |= {} if study.left_out is None else {"left_out": study.left_out}
    return packed(study.function, header, arrays | study.supplements.arrays)


def _check_sizes(study: Study, arrays: Arrays) -> None:
    runs, inputs, outputs = len(study.x), len(study.function.groups), study.function.tensor.outputs
    laws = [each.getDimension() for each in (study.distribution, study.fitted) if each is not None]
    widths = {len(study.output_names), study.layout.size if study.layout else outputs}
    if {len(study.input_names), *laws} != {inputs} or widths != {outputs}:
        raise ValueError("its names, distribution and network do not fit together")
    shapes = {"x": (runs, inputs), "y": (runs, outputs), "left_out": (runs, outputs), "weights": (runs,)}
    shapes |= {"errors": (outputs,), "mean": (outputs,), "factor": (len(arrays.get("factor", ())), outputs)}
    shapes |= {"gradients": (runs, inputs, outputs)}
    for name in (name for name, shape in shapes.items() if name in arrays and arrays[name].shape != shape):
        raise ValueError(f"{name} has the wrong shape")


def study_from(
    function: TensorFunction,
    header: Header,
    arrays: Arrays,
    distribution: ot.Distribution | None = None,
    fitted: ot.Distribution | None = None,
) -> Study:
    """A pickle brings its distributions along, and a file has them in its header."""
    layout, source = (Layout.from_plain(header[key]) if header[key] else None for key in ("mesh", "input mesh"))
    inputs, outputs, reasons = (list(map(str, header[key])) for key in ("inputs", "outputs", "warnings"))
    places = range(len(function.groups))
    study = Study(
        function,
        arrays["errors"],
        [Record(*fields) for fields in header["history"]],
        from_recipe(header["distribution"]) if distribution is None else distribution,
        arrays["x"],
        arrays["y"],
        inputs,
        outputs,
        arrays["weights"],
        dict(header["settings"]),
        str(header["method"]),
        reasons,
        posterior_from(function, header, arrays) if header["version"] > 2 else None,
        Supplements.from_arrays(arrays),
        layout,
        Modes(source, arrays["projection"].reshape(len(places), source.size)) if source else None,
        {places.index(index): {label: float(own[label]) for label in own} for index, own in header["labels"]},
        bool(header["stated"]),
        from_recipe(header["fitted"]) if header["fitted"] else fitted,
        arrays.get("left_out"),
    )
    _check_sizes(study, arrays)
    return study
