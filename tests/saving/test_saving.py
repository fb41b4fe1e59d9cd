import copy
import dataclasses
import lzma
import pickle
import re
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline

from sklearn_sparse import SparseCodingLearner
from sklearn_sparse._learner import saved_state
from sklearn_sparse._saving import estimator as _saving
from sklearn_sparse.priors import CustomPrior
from tests.helpers import ESTIMATOR_CLASSES, hyperbola, planted

X = planted(82_000, 5, 6, 0.1, density=0.3)[0]
SAVED = Path(__file__).parents[1] / "saved"


@pytest.mark.parametrize("prior", ["laplace", "cauchy", CustomPrior(hyperbola)])
def test_a_saved_model_names_only_public_classes(prior):
    model = SparseCodingLearner(prior=prior, random_state=0).partial_fit(X[:700])
    saved = pickle.dumps(model)
    assert set(re.findall(rb"sklearn[\w.]*", saved)) == {
        b"sklearn_sparse",
        b"sklearn_sparse.priors",
    }
    loaded = pickle.loads(saved)
    np.testing.assert_array_equal(loaded.transform(X[:50]), model.transform(X[:50]))


RESUME = """
import joblib, sys
models, X = joblib.load(sys.argv[1], mmap_mode="r")
joblib.dump([(m.transform(X), m.partial_fit(X).transform(X)) for m in models], sys.argv[2])
"""


def test_a_new_process_gives_identical_codes_and_resumes_exactly(tmp_path):
    models = [SparseCodingLearner(6, random_state=0).partial_fit(X[:n]) for n in (700, 80_000)]
    assert [model._state.stage.name for model in models] == ["warm-up", "marginal"]
    rest = X[-1500:]
    joblib.dump((models, rest), tmp_path / "in")
    subprocess.run(
        [sys.executable, "-c", RESUME, tmp_path / "in", tmp_path / "out"],
        check=True,
        cwd=SAVED.parents[1],
    )
    for model, (codes, resumed) in zip(models, joblib.load(tmp_path / "out"), strict=True):
        np.testing.assert_array_equal(codes, model.transform(rest))
        np.testing.assert_array_equal(resumed, model.partial_fit(rest).transform(rest))


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_saving, "FORMAT_VERSION", _saving.FORMAT_VERSION + 1)
        saved = pickle.dumps(SparseCodingLearner())
    with pytest.raises(ValueError, match="Upgrade sklearn-sparse"):
        pickle.loads(saved)


def test_format_1_loads_whole():
    """A fixture holds a model in each stage, with rows and the results that they gave then."""
    for model, rows, codes, scores in pickle.loads((SAVED / "format_1.pickle").read_bytes()):
        fresh = SparseCodingLearner(**model.get_params(deep=False)).partial_fit(rows)
        assert vars(model).keys() == vars(fresh).keys()
        np.testing.assert_allclose(model.transform(rows), codes, atol=1e-5)
        np.testing.assert_allclose(model.score_samples(rows), scores, atol=0.03)
        steps = model.n_iter_
        assert model.partial_fit(np.tile(rows, (20, 1))).n_iter_ > steps


# Written by release 37f52c4: each kind of model, its results, and where a stream then took it.
KINDS = pickle.loads((SAVED / "format_1_kinds.pickle").read_bytes())


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "unfitted"])
def test_a_format_1_model_keeps_its_results_and_resumes(kind):
    record = KINDS[kind]
    model = pickle.loads(pickle.dumps(pickle.loads(record["model"])))
    rows = np.array(record["rows"])
    np.testing.assert_allclose(model.transform(rows), record["codes"], atol=1e-6)
    np.testing.assert_allclose(model.score_samples(rows), record["scores"], atol=1e-6)
    steps = model.n_iter_
    model.partial_fit(np.tile(rows, (20, 1)))
    assert model.n_iter_ >= steps + 3
    assert model.beta_ == pytest.approx(record["resumed_beta"], rel=0.05)
    if kind in ("first_rows", "warm_up_stream"):
        # That release's warm-up had another lasso penalty, so the atoms go elsewhere, but as far.
        then = {"dict_init": record["resumed_atoms"], "beta": record["resumed_beta"]}
        then = SparseCodingLearner(**then, sigma=model.sigma_, fit_dict=False).fit(rows)
        assert model.score(rows) >= then.score(rows)
    else:
        np.testing.assert_allclose(model.components_, record["resumed_atoms"], atol=0.05)


# Written when each format was released: every estimator and option, and what its methods gave.
FORMAT_2 = pickle.loads((SAVED / "format_2.pickle").read_bytes())
FORMAT_3 = pickle.loads(lzma.decompress((SAVED / "format_3.pickle.xz").read_bytes()))
FORMAT_3 |= pickle.loads(lzma.decompress((SAVED / "format_3_kinds.pickle.xz").read_bytes()))
RECORDS = FORMAT_2 | {f"{kind}, format 3": record for kind, record in FORMAT_3.items()}
LATER_ATTRIBUTES = {
    "patch_features": ["channel_groups_", "channel_scales_"],
    "patch_restorer": [
        "channel_noise_levels_",
        "photon_gains_",
        "photon_offsets_",
        "smooth_share_",
    ],
}


@pytest.mark.filterwarnings("ignore:Skipping features")
@pytest.mark.parametrize("kind", RECORDS)
def test_a_model_of_format_2_or_3_loads_whole_and_keeps_its_results(kind):
    record = RECORDS[kind]
    model, rows = pickle.loads(record["model"]), np.array(record["rows"])
    public, defaults = {name for name in vars(model) if name[0] != "_"}, type(model)().get_params()
    assert public == {*record["attributes"], *defaults, *LATER_ATTRIBUTES.get(kind, ())}
    for name in set(defaults) - set(record["attributes"]):  # the parameters that came later
        assert getattr(model, name) == defaults[name]
    for method, expected in record["results"].items():
        found = getattr(model, method)(rows)
        found = found.toarray() if sparse.issparse(found) else found
        # Sampled results follow rounding, and so the processor.
        is_sampled = "spike" in kind and method != "transform"
        np.testing.assert_allclose(found, expected, atol=0.6 if is_sampled else 1e-5, rtol=1e-6)
    if "resumed_atoms" in record:
        steps = model.n_iter_
        assert model.partial_fit(np.tile(rows, (30, 1))).n_iter_ > steps
        np.testing.assert_allclose(model.components_, record["resumed_atoms"], atol=0.05)


@pytest.mark.parametrize("kind", RECORDS)
def test_a_change_of_default_does_not_alter_a_saved_model(kind, monkeypatch):
    before = pickle.loads(RECORDS[kind]["model"])
    for cls in ESTIMATOR_CLASSES:
        changed = dict.fromkeys(cls.__init__.__kwdefaults__, "a later default")
        monkeypatch.setattr(cls.__init__, "__kwdefaults__", changed)
    after = pickle.loads(RECORDS[kind]["model"])
    for name in before.get_params(deep=False).keys() - {"learner", "prior"}:
        np.testing.assert_array_equal(getattr(after, name), getattr(before, name))


def test_format_2_covers_every_estimator_and_every_part_of_the_learning_state():
    saved = b"".join(record["model"] for record in FORMAT_2.values())
    estimators = ["SparseCodingLearner", "SparseCodingImputer", "PatchFeatures", "PatchRestorer"]
    added_in_format_3 = {"gain prior"}
    added_in_format_3 |= {"lasso", "support warm-up", "support", "record"}
    for name in [*estimators, *(kind for kind, _ in saved_state._LAYOUT.values())]:
        assert (name.encode() in saved) == (name not in added_in_format_3)


def test_format_3_covers_every_estimator_and_every_part_of_the_learning_state():
    saved = b"".join(record["model"] for record in FORMAT_3.values())
    estimators = [cls.__name__ for cls in ESTIMATOR_CLASSES]
    for name in [*estimators, *(kind for kind, _ in saved_state._LAYOUT.values())]:
        assert name.encode() in saved


def test_an_unfitted_format_1_model_loads_and_fits():
    assert pickle.loads(KINDS["unfitted"]["model"]).fit(X[:300]).beta_ == 2


@pytest.mark.parametrize("cls", saved_state._LAYOUT, ids=lambda cls: cls.__name__)
def test_the_format_states_every_field_of_the_learning_state(cls):
    names = getattr(cls, "_fields", None) or [field.name for field in dataclasses.fields(cls)]
    assert sorted(names) == sorted(saved_state._LAYOUT[cls][1].values())


def test_a_model_saved_in_mid_fit_holds_nothing_of_the_pipeline():
    make_pipeline(SparseCodingLearner(callback=save_and_stop, random_state=0)).fit(X[:300])
    assert b"sklearn." not in SNAPSHOTS[-1]
    loaded = pickle.loads(SNAPSHOTS[-1])
    assert vars(loaded).keys() == vars(SparseCodingLearner().partial_fit(X[:10])).keys()


SNAPSHOTS = []


def save_and_stop(model):
    SNAPSHOTS.append(pickle.dumps(model))
    return True


class Annotated(SparseCodingLearner):
    pass


@pytest.mark.parametrize("cls", [SparseCodingLearner, Annotated])
@pytest.mark.parametrize(
    "twin", [copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_copies_keep_the_class_and_a_users_attributes(cls, twin):
    model = cls(random_state=0).set_output(transform="pandas").partial_fit(X[:300])
    model._note = "kept"
    other = twin(model)
    assert (type(other), other._note) == (cls, "kept")
    assert other.transform(X[:5]).equals(model.transform(X[:5]))
