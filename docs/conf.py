"""Sphinx's settings for the manual. `make docs` builds it."""

import sklearn_sparse

project, release = "sklearn-sparse", sklearn_sparse.__version__
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
html_theme, html_show_copyright = "furo", False
default_role = "literal"
myst_heading_anchors = 3  # so that a link to a missing section fails too
autodoc_default_options = {"members": True, "inherited-members": True}
autodoc_typehints = "none"  # the docstrings give types and shapes
numpydoc_show_class_members = False


def skip_scikit_learns_methods(app, what, name, member, skip, options):
    """Their docstrings link to pages of scikit-learn's own manual."""
    return (getattr(member, "__module__", None) or "").startswith("sklearn.") or None


def setup(app):
    app.connect("autodoc-skip-member", skip_scikit_learns_methods)
