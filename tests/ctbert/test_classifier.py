import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

from ctsyn_core import CTBertClassifier, CTSynError, TableCard

CARD = TableCard(
    target="outcome",
    columns={"outcome": {"description": "Whether the patient fell ill"}, "ward": {"type": "categorical"}},
    relations=[("pressure", "rises", "age")],
)


@pytest.fixture(scope="module")
def patients(clinic):
    rows = clinic(260)
    return rows.drop(columns="outcome"), rows["outcome"]


@pytest.fixture(scope="module")
def classifier(patients):
    X, y = patients
    return CTBertClassifier(CARD, steps=10).fit(X[:100], y[:100])


@pytest.mark.parametrize("pretraining", ["contrastive", "masked", None])
def test_five_shot_auc_exceeds_threshold(patients, pretraining):
    X, y = patients
    support = y.groupby(y).head(5).index
    model = CTBertClassifier(pretraining=pretraining).fit(X.loc[support], y[support])
    assert roc_auc_score(y.drop(support), model.predict_proba(X.drop(support))[:, 1]) > 0.85


def test_pretraining_improves_auc_with_one_informative_column():
    def compute_mean_auc(pretraining):
        scores = []
        for seed in range(6):
            X, y = np.random.default_rng(seed).normal(size=(216, 12)), np.arange(216) % 2
            X[:, seed] += 2 * y
            model = CTBertClassifier(pretraining=pretraining).fit(X[:16], y[:16])
            scores.append(roc_auc_score(y[16:], model.predict_proba(X[16:])[:, 1]))
        return np.mean(scores)

    assert min(compute_mean_auc("contrastive"), compute_mean_auc("masked")) > compute_mean_auc(None) + 0.01


def test_finetuning_learns_xor_interaction():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"dose": rng.normal(size=800), "arm": rng.choice(["drug", "placebo"], 800)})
    y = (X["dose"] > 0) == (X["arm"] == "drug")
    model = CTBertClassifier(pretraining=None).fit(X[:600], y[:600])
    assert model.score(X[600:], y[600:]) > 0.93


@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # From scikit-learn, for infinite y.
def test_passes_scikit_learn_estimator_checks():
    results = check_estimator(CTBertClassifier(steps=0), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_pipeline_may_drop_column_described_in_card(patients):
    drop_ward = FunctionTransformer(lambda rows: rows.drop(columns="ward"))
    pipeline = make_pipeline(drop_ward, CTBertClassifier(CARD))
    assert cross_val_score(pipeline, *patients, cv=2, scoring="roc_auc", error_score="raise").min() > 0.88


def test_fit_depends_on_seed_but_not_on_column_order(patients, classifier):
    X, y = patients
    cloned = clone(classifier)
    with pytest.raises(NotFittedError):
        cloned.predict(X)
    cloned.fit(X.iloc[:100, ::-1], y[:100])
    np.testing.assert_array_equal(cloned.predict_proba(X), classifier.predict_proba(X))
    cloned.set_params(seed=1).fit(X[:100], y[:100])
    assert 1e-3 < np.abs(cloned.predict_proba(X) - classifier.predict_proba(X)).max() < 0.2


def test_target_and_synthetic_flag_columns_in_x_are_ignored(patients, classifier):
    X, y = patients
    model = clone(classifier).fit(X.assign(outcome=y, is_synthetic=y == "ill")[:100], y[:100])
    np.testing.assert_array_equal(model.predict_proba(X), classifier.predict_proba(X))


def test_text_and_typed_cells_give_equal_probabilities(patients, classifier):
    X, _ = patients
    np.testing.assert_array_equal(classifier.predict_proba(X.astype(str)), classifier.predict_proba(X))


def test_prediction_is_independent_of_batch(patients, classifier):
    X, _ = patients
    batched = classifier.predict_proba(pd.concat([X] * 3))
    np.testing.assert_allclose(classifier.predict_proba(X[-1:]), batched[-1:], atol=1e-5)
    assert classifier.predict_proba(X[:0]).shape == (0, 2)


def test_unseen_level_is_treated_as_missing(patients, classifier):
    X, y = patients
    probabilities = classifier.predict_proba(X.assign(ward="west", height=np.nan))
    np.testing.assert_array_equal(probabilities, classifier.predict_proba(X.assign(ward=None, height="")))
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert roc_auc_score(y, probabilities[:, 1]) > 0.88


def test_level_of_one_row_is_learned():
    X, y = pd.DataFrame({"ward": ["north", "south", "east", "east", "west", "west"]}), [0, 1, 0, 0, 1, 1]
    assert CTBertClassifier(pretraining=None).fit(X, y).predict(X).tolist() == y


def test_informative_missingness_is_learned(patients):
    X, y = patients
    X = X[["height", "ward"]].assign(height=X["height"].mask(y == "ill"))
    assert CTBertClassifier().fit(X[:100], y[:100]).score(X[100:], y[100:]) > 0.95


def test_high_cardinality_column_is_learned():
    codes = np.arange(560) % 80
    X, y = pd.DataFrame({"shop": [f"S{code}" for code in codes]}), codes % 3
    model = CTBertClassifier(TableCard(columns={"shop": {"type": "categorical"}}), steps=5).fit(X, y)
    assert model.score(X, y) == 1


@pytest.mark.parametrize("dtype", [int, bool, str, "category"])
def test_predict_preserves_label_values(patients, dtype):
    X, y = patients[0][:40], (patients[1][:40] == "ill").astype(dtype)
    model = CTBertClassifier().fit(X, y)
    assert model.classes_.tolist() == sorted(set(y))
    assert (model.predict(X) == y).mean() > 0.8


def test_fit_preserves_global_random_state_and_is_picklable(patients):
    X, y = patients
    initial_states = torch.get_rng_state(), np.random.get_state()[1].copy()
    with torch.no_grad():
        model = CTBertClassifier(pretraining=None, steps=3).fit(X[:60], y[:60])
    assert torch.equal(torch.get_rng_state(), initial_states[0])
    np.testing.assert_array_equal(np.random.get_state()[1], initial_states[1])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"pretraining": "supervised"}, '"contrastive", "masked" or None'),
        ({"card": "card.json"}, "TableCard.load"),
        ({"seed": -1}, "seed=-1: expected a non-negative"),
        ({"steps": 1.5}, "steps=1.5: expected None or"),
        ({"pooling": "mean"}, "one of average"),
        ({"pooling": "max"}, "pretraining=None"),
        ({"device": "abacus"}, "abacus"),
        ({"checkpoint": "nowhere.safetensors"}, "nowhere.safetensors"),
    ],
)
def test_invalid_parameter_raises(patients, parameters, message):
    with pytest.raises(CTSynError, match=message):
        CTBertClassifier(**parameters).fit(*patients)


def test_invalid_data_raises(patients, classifier):
    X, y = patients
    for rows, classes, message in [
        (X, y[:10], "260 rows and y has 10"),
        (X, y.mask(y.index < 3), "blank in 3"),
        (X, ["ill"] * len(X), "one class only"),
        (X, X["height"], "continuous"),
        (X[["ward"]].assign(ward="north"), y, "no column to learn from"),
    ]:
        with pytest.raises(ValueError, match=message):
            CTBertClassifier().fit(rows, classes)
    with pytest.raises(CTSynError, match='no column "age"'):
        classifier.predict(X.drop(columns="age"))
    with pytest.raises(CTSynError, match="expecting 6 features"):
        classifier.predict(np.zeros((2, 3)))


def test_results_ignore_default_dtype_and_inference_mode(patients, classifier, request):
    X, y = patients
    expected = classifier.predict_proba(X)
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    torch.set_default_dtype(torch.float64)
    with torch.inference_mode():
        np.testing.assert_array_equal(clone(classifier).fit(X[:100], y[:100]).predict_proba(X), expected)
    assert torch.get_default_dtype() == torch.float64


def test_finetuning_runs_on_device_without_foreach_kernels(patients, classifier, monkeypatch):
    """Makes gradient clipping treat the CPU as it treats MPS."""
    for name in ("_has_foreach_support", "_device_has_foreach_support"):
        monkeypatch.setattr(torch.nn.utils.clip_grad, name, lambda *_: False)
    X, y = patients
    probabilities = clone(classifier).fit(X[:100], y[:100]).predict_proba(X)
    np.testing.assert_allclose(probabilities, classifier.predict_proba(X), atol=1e-4)


def test_probe_leaves_deprecated_regularization_parameter_unset(classifier):
    assert classifier.predictor_.probe.regression.C == LogisticRegression().C


@pytest.mark.cuda
def test_cuda_probabilities_match_cpu(patients):
    X, y = patients
    cpu, gpu = (CTBertClassifier(steps=5, device=name).fit(X, y).predict_proba(X) for name in ("cpu", "cuda"))
    np.testing.assert_allclose(gpu, cpu, atol=0.02)
