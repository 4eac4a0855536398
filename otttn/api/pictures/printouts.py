"""What a result prints."""

from collections.abc import Callable, Sequence

from otttn.api.pictures.display import MOST_ROWS, Summary, described_q2, shortened
from otttn.api.study import Study

_TITLE = "Tree tensor network metamodel"


def _facts(study: Study) -> dict[str, str]:
    network = study.function.tensor.below_layer
    facts = {
        "method": study.method,
        "runs": study.described_runs,
        "inputs": shortened(", ".join(study.input_names)),
        "tree": shortened(network.tree.written([shortened(name, 24) for name in study.mode_names])),
        "largest rank": str(max(network.ranks[:-1], default=1)),
        "coefficients": str(study.function.tensor.storage),
    }
    for index, codes in list(study.codes.items())[:MOST_ROWS]:
        marginal = study.distribution.getMarginal(index)
        chances = [f"{label} ({marginal.computePDF(code):.0%})" for label, code in codes.items()]
        facts[f"labels of {study.input_names[index]}"] = shortened(", ".join(chances))
    return facts


def summary_of(study: Study, moments: Callable[[], Sequence[Sequence[float]]]) -> Summary:
    """`moments` gives the means and the deviations."""
    facts, rows = _facts(study), []
    if layout := study.layout:
        for component, (name, error) in enumerate(zip(layout.components, study.component_errors)):
            errors = study.errors[layout.outputs(component)]
            rows.append([name, f"{error:.2g}", described_q2(error), f"{errors.max():.2g} at vertex {errors.argmax()}"])
        facts["mesh"] = f"{len(layout.vertices)} vertices in {shortened(', '.join(layout.axes))}"
        return Summary(_TITLE, facts, ["field", "aggregated error", "Q2", "largest error"], rows, study.warnings)
    if len(study.errors) > MOST_ROWS:
        error = study.aggregated_error()
        facts[f"all {len(study.errors)} outputs"] = f"aggregated error {error:.2g}, Q2 {described_q2(error)}"
    for name, error, mean, deviation in zip(study.output_names, study.errors, *moments()):
        rows.append([name, f"{error:.2g}", described_q2(error), f"{mean:.6g}", f"{deviation:.6g}"])
    header = ["output", "estimated error", "Q2", "mean", "standard deviation"]
    return Summary(_TITLE, facts, header, rows, study.warnings)
