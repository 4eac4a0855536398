"""The examples and the manual's code must run."""

import re
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest

import otttn

pytestmark = pytest.mark.usefixtures("hasty")
ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_of(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("page", [*filter(code_of, PAGES)], ids=lambda page: page.name)
def test_the_code_of_a_page_builds_an_accurate_metamodel(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    if "import onnxruntime" in page.read_text(encoding="utf-8"):
        pytest.importorskip("onnxruntime")
    exec("\n".join(code_of(page)), namespace)
    result = namespace["algorithm"].getResult() if "algorithm" in namespace else namespace["result"]
    assert max(result.getErrorEstimate()) < 0.3


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./-]+)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        headings = re.findall(r"^#+ (.*)", (page.parent / target).read_text(encoding="utf-8"), re.MULTILINE)
        assert not anchor or anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.mark.skipif(not shutil.which("cc"), reason="no C compiler")
def test_the_manuals_c_program_calls_an_export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs" / "export.md"
    exec(code_of(page)[0], {})
    Path("main.c").write_text(code_of(page, "c")[0])
    assert subprocess.check_output(code_of(page, "sh")[0], shell=True, text=True) == "12\n"


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"auto\w+:: (\w+)\n", (ROOT / "docs" / "api.rst").read_text(encoding="utf-8"))
    assert sorted(listed) == sorted(otttn.__all__)


@pytest.mark.slow
def test_the_flood_study_agrees_with_the_true_model():
    study = runpy.run_path(str(ROOT / "examples" / "flood.py"))
    assert study["q2"] > 0.999
    assert list(study["indices"].getTotalOrderIndices()) == pytest.approx(list(study["sampled"]), abs=0.03)
    assert list(study["ours"]) == pytest.approx(list(study["sampled"]), abs=0.005)
    for method in (study["by_form"], study["by_subset_sampling"]):
        assert method(study["metamodel"]) == pytest.approx(method(study["overflow"]), rel=0.25)
