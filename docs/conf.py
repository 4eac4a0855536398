"""The site's settings. Build it with `sphinx-build -W docs docs/_build`."""

import otttn

project = "otttn"
release = otttn.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "sphinx_gallery.gen_gallery"]
exclude_patterns = ["_build"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
autodoc_default_options = {"members": True, "undoc-members": True, "inherited-members": True}
autodoc_inherit_docstrings = False
autodoc_member_order = "bysource"
autodoc_typehints = "signature"
python_use_unqualified_type_names = True
toc_object_entries_show_parents = "hide"
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py",
    "within_subsection_order": "FileNameSortKey",
    "capture_repr": (),
    "download_all_examples": False,
    "write_computation_times": False,
}


def _is_foreign(app, what, name, member, skip, options):
    """What a class inherits from OpenTURNS is documented there."""
    return True if not str(getattr(member, "__module__", "")).startswith("otttn") else None


def setup(app):
    app.connect("autodoc-skip-member", _is_foreign)
