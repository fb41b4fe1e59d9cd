import io
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest

from sklearn_sparse import SparseCodingLearner, _saving
from sklearn_sparse.priors import CustomPrior
from tests.helpers import hyperbola, planted

X = planted(42_000, 5, 6, 0.1, density=0.3)[0]
SAVED = Path(__file__).parents[1] / "saved"


@pytest.mark.parametrize("prior", ["laplace", "cauchy", CustomPrior(hyperbola)])
def test_a_saved_model_names_only_public_classes(prior):
    named = set()

    class Spy(pickle.Unpickler):
        def find_class(self, module, name):
            named.add(module)
            return super().find_class(module, name)

    model = SparseCodingLearner(prior=prior, random_state=0).partial_fit(X[:700])
    loaded = Spy(io.BytesIO(pickle.dumps(model))).load()
    assert {name for name in named if not name.startswith(("numpy", "tests"))} == {
        "sklearn_sparse",
        "sklearn_sparse.priors",
    }
    np.testing.assert_array_equal(loaded.transform(X[:50]), model.transform(X[:50]))


RESUME = """
import joblib, sys
model, X = joblib.load(sys.argv[1], mmap_mode="r")
joblib.dump([model.transform(X), model.partial_fit(X).transform(X)], sys.argv[2])
"""


@pytest.mark.parametrize(("seen", "stage"), [(700, "warm-up"), (40_000, "marginal")])
def test_a_new_process_gives_identical_codes_and_resumes_exactly(seen, stage, tmp_path):
    model, rest = SparseCodingLearner(6, random_state=0).partial_fit(X[:seen]), X[-1500:]
    assert model._state.stage == stage
    joblib.dump((model, rest), tmp_path / "in")
    subprocess.run(
        [sys.executable, "-c", RESUME, tmp_path / "in", tmp_path / "out"],
        check=True,
        cwd=SAVED.parents[1],
    )
    codes, resumed = joblib.load(tmp_path / "out")
    np.testing.assert_array_equal(codes, model.transform(rest))
    np.testing.assert_array_equal(resumed, model.partial_fit(rest).transform(rest))


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_saving, "FORMAT_VERSION", _saving.FORMAT_VERSION + 1)
        saved = pickle.dumps(SparseCodingLearner())
    with pytest.raises(ValueError, match="Upgrade sklearn-sparse"):
        pickle.loads(saved)


@pytest.mark.parametrize("version", range(1, _saving.FORMAT_VERSION + 1))
def test_every_released_format_loads_whole(version):
    """A fixture holds a model in each stage, with rows and the results that they gave then."""
    for model, rows, codes, scores in pickle.loads(
        (SAVED / f"format_{version}.pickle").read_bytes()
    ):
        fresh = SparseCodingLearner(**model.get_params(deep=False)).partial_fit(rows)
        assert vars(model).keys() == vars(fresh).keys()
        np.testing.assert_allclose(model.transform(rows), codes, atol=1e-5)
        np.testing.assert_allclose(model.score_samples(rows), scores, atol=0.03)
        steps = model.n_iter_
        assert model.partial_fit(np.tile(rows, (20, 1))).n_iter_ > steps
