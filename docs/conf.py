"""Sphinx's settings for the manual. `make docs` builds it."""

import warnings

from sphinx_gallery.sorting import ExplicitOrder

import sklearn_sparse

project, release = "sklearn-sparse", sklearn_sparse.__version__
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
html_theme, html_show_copyright = "furo", False
default_role = "literal"
myst_heading_anchors = 3  # so that a link to a missing section fails too
autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_typehints = "none"  # the docstrings give types and shapes
numpydoc_show_class_members = False

EXAMPLES = [  # in the gallery's order
    *("demo", "changed_import", "features", "choose", "density", "restore", "edges", "waveforms"),
    *("parts", "fill_table", "large", "stream", "own_prior", "sentences"),
]
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "within_subsection_order": ExplicitOrder([f"{name}.py" for name in EXAMPLES]),
    "filename_pattern": r"(?<!sentences)\.py$",  # that one downloads a model
    "download_all_examples": False,
    "write_computation_times": False,
}
suppress_warnings = ["config.cache"]  # the order above is an object, which Sphinx need not cache
for category in UserWarning, RuntimeWarning, FutureWarning:  # an example that warns fails
    warnings.filterwarnings("error", category=category, module="__main__|sklearn")


def skip_scikit_learns_methods(app, what, name, member, skip, options):
    """Their docstrings link to pages of scikit-learn's own manual."""
    return (getattr(member, "__module__", None) or "").startswith("sklearn.") or None


def setup(app):
    app.connect("autodoc-skip-member", skip_scikit_learns_methods)
