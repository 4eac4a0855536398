"""A result's metamodel in a file that needs no otttn."""

from pathlib import Path

from otttn.api.files.storage import write_atomically
from otttn.api.study import Study
from otttn.export.c_source import c_source
from otttn.export.describing import steps_of


def export(study: Study, path: Path) -> None:
    if path.suffix.lower() == ".onnx":
        from otttn.export.onnx_model import onnx_model as writer
    elif path.suffix == ".c":
        writer = c_source
    else:
        raise ValueError(
            f"An export's file must end in .onnx or .c, unlike {path.name!r}. save() keeps a whole result."
        )
    names = list(study.input_names), list(study.output_names)
    write_atomically(path, writer(steps_of(study.function), path.stem, *names, study.codes))
