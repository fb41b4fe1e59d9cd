"""The examples run, at a small size, and so does the code in the docstrings and the docs."""

import doctest
import inspect
import re
import runpy
from pathlib import Path

import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

import sklearn_sparse
from sklearn_sparse import decomposition, plot, priors

ROOT = Path(__file__).parents[1]
PUBLIC = [getattr(sklearn_sparse, name) for name in sklearn_sparse.__all__ if name != "priors"]
PUBLIC += [getattr(each, name) for each in (decomposition, priors, plot) for name in each.__all__]
# The arguments that make each example small, and something that it must then print.
EXAMPLES = {
    "choose": (
        {"n_rows": 1200, "betas": [1, 2], "sigmas": [0.3, 0.6]},
        "Searched: {'beta': 1, 'sigma': 0.3}",
    ),
    "classify": ({"n_rows": 250}, "Accuracy on features: 0.9"),
    "demo": ({"n_atoms": 16, "betas": [2], "sigmas": [0.1, 2]}, "'sigma': 2}"),
    "edges": ({"side": 5, "n_atoms": 16}, "output/edges.png"),
    "own_prior": ({"n_rows": 600}, "Hyperbolic"),
    "parts": ({"n_rows": 100}, "Noise level: 0.01"),
    "restore": ({"size": 24}, "restored: "),
    "sentences": (
        {
            "sentences": ["a cat", "a dog", "the cat", "the dog"] * 5,
            "embed": lambda texts: TfidfVectorizer().fit_transform(texts).toarray(),
            "n_atoms": 4,
        },
        "  the dog",
    ),
    "stream": ({"n_rows": 2000}, "of the codes are not zero"),
    "waveforms": ({"n_samples": 5000}, "Noise level: 0.08"),
}


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_the_example_runs(path, tmp_path, monkeypatch, capsys):
    arguments, expected = EXAMPLES[path.stem]
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(path))["main"](**arguments)
    printed = capsys.readouterr().out
    assert expected in printed
    assert all(Path(name).stat().st_size for name in re.findall(r"output/\S+", printed))


@pytest.mark.parametrize("item", PUBLIC, ids=lambda item: item.__name__)
def test_the_docstring_has_an_example_that_runs(item):
    test = doctest.DocTestParser().get_doctest(item.__doc__, {}, item.__name__, None, 0)
    assert test.examples
    assert doctest.DocTestRunner().run(test).failed == 0


@pytest.mark.parametrize("item", PUBLIC, ids=lambda item: item.__name__)
def test_every_parameter_is_in_the_docstring(item):
    described = re.findall(r"^ *([\w, ]+) : ", item.__doc__, re.MULTILINE)
    assert set(inspect.signature(item).parameters) <= set(", ".join(described).split(", "))


@pytest.mark.parametrize(
    "path",
    [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))],
    ids=lambda path: str(path.relative_to(ROOT)),
)
def test_the_page_has_working_code_and_links(path):
    text = path.read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    assert all((path.parent / link).exists() for link in re.findall(r"\]\((?!http)([^)#]+)", text))
