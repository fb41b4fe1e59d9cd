"""The docstrings are complete and the manual's links work. `make docs` runs the code in both."""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import sklearn_sparse
from sklearn_sparse import decomposition, plot, priors

ROOT = Path(__file__).parents[1]
PUBLIC = [getattr(sklearn_sparse, name) for name in sklearn_sparse.__all__ if name != "priors"]
PUBLIC += [getattr(each, name) for each in (decomposition, priors, plot) for name in each.__all__]


@pytest.mark.parametrize("item", PUBLIC, ids=lambda item: item.__name__)
def test_the_docstring_has_every_parameter_and_an_example(item):
    described = re.findall(r"^ *([\w, ]+) : ", item.__doc__, re.MULTILINE)
    assert set(inspect.signature(item).parameters) <= set(", ".join(described).split(", "))
    assert doctest.DocTestParser().get_examples(item.__doc__)


@pytest.mark.parametrize(
    "path",
    [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))],
    ids=lambda path: str(path.relative_to(ROOT)),
)
def test_the_pages_links_lead_to_files(path):
    links = re.findall(r"\]\((?!http)([^)#]+)", path.read_text(encoding="utf-8"))
    assert [link for link in links if not (path.parent / link).exists()] == []
