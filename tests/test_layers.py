"""The import rules between layers."""

import ast
from pathlib import Path

import pytest

import otttn

PACKAGE = Path(otttn.__file__).parent
BELOW = {
    "kernels": set(),
    "linear": {"kernels"},
    "bases": {"kernels"},
    "network": {"kernels", "linear", "bases"},
    "analysis": {"network"},
    "export": {"kernels", "bases", "network"},
    "hopca": {"kernels", "linear", "bases", "network"},
    "inference": {"kernels", "linear", "bases", "network"},
    "learning": {"kernels", "linear", "bases", "network", "analysis", "hopca", "inference"},
    "design": {"linear", "bases", "network", "analysis", "hopca", "inference", "learning"},
    "api": {"kernels", "linear", "bases", "network", "analysis", "hopca", "inference", "learning", "design", "export"},
}
OWNERS = {"openturns": "api", "tqdm": "api", "numba": "kernels", "llvmlite": "kernels", "onnx": "export", "sklearn": ""}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield node.module.split(".")


def test_every_folder_is_a_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} == set(BELOW)


@pytest.mark.parametrize("layer", BELOW)
def test_a_layer_imports_only_what_lies_below_it(layer):
    for path in (PACKAGE / layer).rglob("*.py"):
        for package, *rest in imported(path):
            assert OWNERS.get(package, layer) == layer, f"{path} imports {package}"
            assert package != "otttn" or (rest and rest[0] in BELOW[layer] | {layer}), f"{path} imports {rest}"
            assert layer != "kernels" or package != "scipy", f"{path} imports SciPy"


def test_tuned_numbers_stand_in_one_place():
    """Only the published methods and the density estimator keep numbers of their own."""
    learner = [*(PACKAGE / "learning").glob("*.py"), *(PACKAGE / "learning").glob("[sm]*/*.py")]
    counts = {}
    for path in [*(PACKAGE / "inference").glob("*.py"), *learner]:
        constants = [node.value for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Constant)]
        if numbers := [value for value in constants if type(value) in (int, float) and value not in (0, 0.5, 1, 2)]:
            counts[path.name] = len(numbers)
    assert list(counts) == ["tuning.py"]
    assert counts["tuning.py"] <= 110
