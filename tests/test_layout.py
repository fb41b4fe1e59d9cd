"""Imports run one way, and the public classes can be inspected."""

import ast
import inspect
import typing
from functools import cache
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import sklearn_sparse
from sklearn_sparse import priors

PACKAGE = Path(sklearn_sparse.__file__).parent
# A place imports only from itself and from those before it.
ORDER = [
    *("_types", "_vectors", "_checks", "_pickling", "_blas", "_parallel", "_tasks"),
    *("_kernels", "priors", "_model", "_data", "_engines", "_saving", "_base"),
    *(
        "_learner",
        "_imputer",
        "_patches",
        "_waveforms",
        "_features",
        "decomposition",
        "plot",
        "precompile",
    ),
]
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
    for path in PACKAGE.rglob("*.py")
    if path != PACKAGE / "__init__.py"
}


@cache
def imported_names(module):
    names = []
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            names += [f"{source}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
    return names


def test_a_place_imports_only_from_those_before_it():
    for module in MODULES:
        for name in imported_names(module):
            if name.startswith("sklearn_sparse."):
                source, user = (ORDER.index(each.split(".")[1]) for each in (name, module))
                assert source <= user, f"{module} imports {name}"


def test_modules_import_each_other_without_cycles():
    graph = {
        module: {
            each if each in MODULES else each.rpartition(".")[0] for each in imported_names(module)
        }
        for module in MODULES
    }
    assert set(TopologicalSorter(graph).static_order()) >= set(MODULES)


def test_no_update_is_given_the_whole_plan():
    updates = [module for module in MODULES if "._learner.updates." in module]
    assert len(updates) > 10
    for module in updates:
        assert "sklearn_sparse._learner.plan.Plan" not in imported_names(module), module


def test_nothing_private_is_imported_from_scikit_learn():
    names = {name for module in MODULES for name in imported_names(module)}
    assert not [name for name in names if name.startswith("sklearn.") and "._" in name]


PUBLIC = [getattr(module, name) for module in (sklearn_sparse, priors) for name in module.__all__]


@pytest.mark.parametrize("cls", list(filter(inspect.isclass, PUBLIC)), ids=lambda cls: cls.__name__)
def test_the_source_and_the_type_hints_can_be_read(cls):
    assert inspect.getsource(cls).startswith(f"class {cls.__name__}(")
    assert set(typing.get_type_hints(cls)) >= set(inspect.get_annotations(cls))
