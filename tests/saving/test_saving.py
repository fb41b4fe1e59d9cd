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
from sklearn.preprocessing import normalize

from sklearn_sparse import SparseCodingLearner
from sklearn_sparse._learner import saved_state
from sklearn_sparse._learner.state import State
from sklearn_sparse._saving import estimator as _saving
from sklearn_sparse.priors import CustomPrior
from tests.helpers import ESTIMATOR_CLASSES, fixed, hyperbola, matched_cosines, planted

X, ATOMS = planted(82_000, 5, 6, 0.1, density=0.3)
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
    models = [SparseCodingLearner(6, random_state=0).partial_fit(X[:n]) for n in (768, 79_872)]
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


def saved_arrays(value):
    if isinstance(value, dict):
        return [array for each in value.values() for array in saved_arrays(each)]
    return [value] if isinstance(value, np.ndarray) and value.dtype.kind == "f" else []


@pytest.mark.filterwarnings("ignore:fit stopped")
@pytest.mark.parametrize("params", [{}, {"prior": "spike_and_slab"}, {"gains": "learn"}], ids=list)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("n_rows", [100, 700, 5000])
def test_a_saved_model_holds_no_training_row(n_rows, method, params):
    rows = planted(n_rows, 30, 40, 0.1)[0] + 1
    model = getattr(SparseCodingLearner(8, max_iter=30, random_state=0, **params), method)(rows)
    saved = pickle.dumps(model)
    assert not any(row[:3].tobytes() in saved for row in rows[-300:])
    for array in saved_arrays(model.__getstate__()):
        if array.ndim == 2 and array.shape[1] == 30:  # nor one that was only centred and scaled
            for each in (rows, rows - model.mean_):
                assert np.abs(normalize(array) @ normalize(each).T).max() < 0.98
    np.testing.assert_array_equal(
        pickle.loads(saved).transform(rows[:9]), model.transform(rows[:9])
    )


def test_a_stream_that_is_saved_after_every_few_rows_still_learns():
    model = SparseCodingLearner(6, random_state=0)
    for rows in np.split(X[:20_000], 200):
        model = pickle.loads(pickle.dumps(model.partial_fit(rows)))
    assert matched_cosines(model.partial_fit(X[-256:]).components_, ATOMS).mean() > 0.97


@pytest.mark.parametrize(
    "params", [{}, {"fit_method": "map"}, {"prior": "spike_and_slab"}], ids=list
)
def test_a_fit_goes_on_without_the_optimisers_memory(params, monkeypatch):
    model = SparseCodingLearner(6, random_state=0, **params).fit(X[:3000])
    saved = pickle.dumps(model)
    monkeypatch.setattr(saved_state, "_STAMP", "that of a later release")
    loaded = pickle.loads(saved)
    assert loaded._state.placeholders is None
    scores = [each.partial_fit(X[3000:6000]).score(X[-250:]) for each in (model, loaded)]
    assert scores[1] > scores[0] - 0.02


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
    assert_as_good(model, record["resumed_atoms"], rows)


def assert_as_good(model, atoms_then, rows):
    """As the release that saved the model was, after it had gone on with the same rows.

    That release took other steps, so the atoms may differ. Both sets code the rows by one lasso.
    """
    rows = np.nan_to_num(rows - model.mean_) / model.sigma_
    objectives = []
    for atoms in (model.components_, np.array(atoms_then)):
        atoms = normalize(atoms / model.sigma_)
        codes = fixed(atoms, rows.std(), positive_code=model.positive_code).transform(rows)
        objectives.append(np.sum((rows - codes @ atoms) ** 2) / 2 + rows.std() * abs(codes).sum())
    assert objectives[0] < 1.02 * objectives[1]


# Written when each format was released: every estimator and option, and what its methods gave.
FORMAT_2 = pickle.loads((SAVED / "format_2.pickle").read_bytes())
FORMAT_3 = pickle.loads(lzma.decompress((SAVED / "format_3.pickle.xz").read_bytes()))
FORMAT_3 |= pickle.loads(lzma.decompress((SAVED / "format_3_kinds.pickle.xz").read_bytes()))
RECORDS = FORMAT_2 | {f"{kind}, format 3": record for kind, record in FORMAT_3.items()}
FORMAT_4 = pickle.loads(lzma.decompress((SAVED / "format_4.pickle.xz").read_bytes()))
RECORDS |= {f"{kind}, format 4": record for kind, record in FORMAT_4.items()}
LATER_ATTRIBUTES = {
    "patch_features": ["channel_groups_", "channel_scales_"],
    "patch_restorer": [
        "channel_noise_levels_",
        "photon_gains_",
        "photon_offsets_",
        "smooth_share_",
    ],
}
LATER_ATTRIBUTES |= dict.fromkeys(
    ["waveforms, format 3", "waveforms in two channels, format 3"],
    ["least_log_odds_", "noise_filter_"],
)


@pytest.mark.filterwarnings("ignore:Skipping features")
@pytest.mark.parametrize("kind", RECORDS)
def test_a_model_of_format_2_or_later_loads_whole_and_keeps_its_results(kind):
    record = RECORDS[kind]
    model, rows = pickle.loads(record["model"]), np.array(record["rows"])
    public, defaults = {name for name in vars(model) if name[0] != "_"}, type(model)().get_params()
    assert public == {*record["attributes"], *defaults, *LATER_ATTRIBUTES.get(kind, ())}
    for name in set(defaults) - set(record["attributes"]):  # the parameters that came later
        assert getattr(model, name) == (
            "white" if "waveforms" in kind and name == "noise" else defaults[name]
        )
    for method, expected in record["results"].items():
        found = getattr(model, method)(rows)
        found = found.toarray() if sparse.issparse(found) else found
        # Sampled results follow rounding, and so the processor.
        is_sampled = "spike" in kind and method != "transform"
        np.testing.assert_allclose(found, expected, atol=0.6 if is_sampled else 1e-5, rtol=1e-6)
    if "events" in record:
        events = model.events(rows)[["item", "atom", "position", "amplitude"]]
        np.testing.assert_allclose(events.tolist(), record["events"], atol=1e-8)
    if "resumed_atoms" in record:
        steps, score = model.n_iter_, model.score(rows)
        assert model.partial_fit(np.tile(rows, (30, 1))).n_iter_ > steps
        if "spike" in kind:  # a lasso's objective is not the one that these atoms minimise
            assert model.score(rows) > score
        else:
            assert_as_good(model, record["resumed_atoms"], rows)
    if "stream" in record:
        rows, share = record["stream"], np.mean(model.sigma_ / record["stream"].std(axis=0))
        score = model.score(rows)
        assert model.partial_fit(rows).score(rows) > score - 0.05
        assert model.set_params(warm_start=True, max_iter=3000).fit(rows).score(rows) > score - 0.05
        assert np.mean(model.sigma_ / rows.std(axis=0)) == pytest.approx(share, rel=0.2)


@pytest.mark.parametrize("kind", RECORDS)
def test_a_change_of_default_does_not_alter_a_saved_model(kind, monkeypatch):
    before = pickle.loads(RECORDS[kind]["model"])
    for cls in ESTIMATOR_CLASSES:
        changed = dict.fromkeys(cls.__init__.__kwdefaults__, "a later default")
        monkeypatch.setattr(cls.__init__, "__kwdefaults__", changed)
    after = pickle.loads(RECORDS[kind]["model"])
    for name in before.get_params(deep=False).keys() - {"learner", "prior"}:
        np.testing.assert_array_equal(getattr(after, name), getattr(before, name))


def test_the_fixtures_cover_every_estimator_and_every_stage():
    saved = b"".join(record["model"] for record in FORMAT_3.values())
    stages = ["warm-up", "map", "marginal", "em", "lasso", "support warm-up", "support"]
    for name in [*(cls.__name__ for cls in ESTIMATOR_CLASSES), *stages, "gain prior"]:
        assert name.encode() in saved
    saved = b"".join(record["model"] for record in FORMAT_4.values())
    for name in [*(cls.__name__ for cls in ESTIMATOR_CLASSES), *saved_state._STAGES]:
        assert name.encode() in saved


def test_an_unfitted_format_1_model_loads_and_fits():
    assert pickle.loads(KINDS["unfitted"]["model"]).fit(X[:300]).beta_ == 2


def test_the_format_states_every_field_of_the_learning_state():
    stated = {*saved_state._LASTING, *saved_state._MEMORY, "moments", "gains", "backlog"}
    from_the_plan = {"center", "positive_code", "noise_per_feature", "is_fixed"}
    assert {field.name for field in dataclasses.fields(State)} == stated | from_the_plan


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
