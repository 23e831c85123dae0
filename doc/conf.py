"""Sphinx's settings. Build with: sphinx-build -W doc doc/_build"""

import sys
from pathlib import Path

import sktransfer

sys.path.insert(0, str(Path(__file__).parent))

project, release = "sktransfer", sktransfer.__version__
extensions = [
    "catalogue",
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates"]
templates_path = ["_templates"]
default_role = "literal"
myst_heading_anchors = 2
autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "filename_pattern": r"\.py",
    "within_subsection_order": "catalogue.reading_order",
    "capture_repr": (),
    "remove_config_comments": True,
    "abort_on_example_error": True,
    "download_all_examples": False,
    "write_computation_times": False,
}
html_theme, html_title = "furo", "sktransfer"
html_show_copyright = False
