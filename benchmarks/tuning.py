"""The same search for every method: uphill along ladders of settings, on held-out training rows."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import KFold

from ._quick import few


class Method(NamedTuple):
    """Features, and a model on them. A search starts from the middle of each ladder."""

    features: Callable  # (seed, **settings) to a transformer
    feature_ladders: dict
    model: Callable
    model_ladders: dict


def tester(method, split, seed):
    """From a cell, which has an index for each ladder, to the error in % on the split."""
    X, X_test, y, y_test = split
    count = len(method.feature_ladders)

    @cache
    def features(cell):
        transformer = method.features(seed, **settings(method.feature_ladders, cell))
        return transformer.fit_transform(X, y), transformer.transform(X_test)

    def error(cell):
        train, test = features(cell[:count])
        model = method.model(seed, **settings(method.model_ladders, cell[count:]))
        return 100 * (1 - model.fit(train, y).score(test, y_test))

    return error


def settings(ladders, cell):
    return {name: ladder[i] for (name, ladder), i in zip(ladders.items(), cell, strict=True)}


def tune(method, X, y):
    """The best cell on a held-out quarter, or on all four where one has under 500 rows."""
    sizes = [len(each) for each in (method.feature_ladders | method.model_ladders).values()]
    quarters = list(KFold(4, shuffle=True, random_state=0).split(X))[: 4 if len(X) < 2000 else 1]
    testers = [tester(method, (X[a], X[b], y[a], y[b]), 0) for a, b in few(quarters, 1)]
    error = cache(lambda cell: np.mean([each(cell) for each in testers]))

    def climb(cell, axes):
        previous = None
        while cell != previous:
            previous = cell
            for axis in axes:
                near = [i for i in (cell[axis] - 1, cell[axis] + 1) if 0 <= i < sizes[axis]]
                near = [(*cell[:axis], i, *cell[axis + 1 :]) for i in near]
                if axis < len(sizes) - 1 and list(method.model_ladders) == ["C"]:
                    # Other features want another penalty.
                    near = [climb(each, [len(sizes) - 1]) for each in near]
                cell = min([cell, *near], key=error)
        return cell

    return climb(tuple((size - 1) // 2 for size in sizes), range(len(sizes))[::-1])


def test_errors(method, splits, seeds):
    """The method is tuned for each split, and then fitted to all its training rows."""
    errors = []
    for number, split in enumerate(splits):
        cell = tune(method, split[0], split[2])
        errors += [tester(method, split, number + seed)(cell) for seed in seeds]
    return errors, settings(method.feature_ladders | method.model_ladders, cell)
