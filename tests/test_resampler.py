import numpy as np
import pandas as pd
import pytest
from imblearn.ensemble import BalancedBaggingClassifier
from imblearn.pipeline import make_pipeline
from imblearn.utils import check_sampling_strategy
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, recall_score
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from ctsyn_core import CTSynError, CTSynSampler, TableCard


def make_blobs(count, seed=0):
    y = (np.arange(count) % 8 == 0).astype(int)
    return np.random.default_rng(seed).normal(size=(count, 2)) + y[:, None], y


MULTICLASS_LABELS = np.repeat(["b", "a", "c", "d"], [30, 12, 5, 30])
BINARY_LABELS = np.repeat([1, 0], [7, 53])


@pytest.mark.parametrize(
    ("y", "strategy"),
    [
        *((MULTICLASS_LABELS, name) for name in ["auto", "minority", "not minority", "not majority", "all"]),
        (MULTICLASS_LABELS, {"a": 12, "c": 25}),
        (MULTICLASS_LABELS, lambda y: {"c": len(y) // 4}),
        (BINARY_LABELS, 0.5),
        (BINARY_LABELS, 1.0),
    ],
)
def test_sampling_strategy_matches_imbalanced_learn(y, strategy):
    sampler = CTSynSampler(sampling_strategy=strategy).fit(np.zeros((len(y), 1)), y)
    assert sampler.sampling_strategy_ == dict(check_sampling_strategy(strategy, y, "over-sampling"))


@parametrize_with_checks([CTSynSampler()])
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


def test_balanced_bagging_trains_each_estimator_on_balanced_classes():
    (x, y), (x_test, y_test) = make_blobs(96), make_blobs(2_000, seed=1)
    ensemble = BalancedBaggingClassifier(n_estimators=2, sampler=CTSynSampler(), random_state=0).fit(x, y)
    for pipeline in ensemble.estimators_:
        tree = pipeline["classifier"].tree_
        assert tree.n_node_samples[0] > len(y)
        assert tree.value[0, 0].tolist() == [0.5, 0.5]
    assert balanced_accuracy_score(y_test, ensemble.predict(x_test)) > 0.55


def test_sampler_in_pipeline_increases_minority_recall():
    (x, y), (x_test, y_test) = make_blobs(96), make_blobs(2_000, seed=1)
    pipeline = clone(make_pipeline(StandardScaler(), CTSynSampler(), LogisticRegression()))
    baseline_recall = recall_score(y_test, LogisticRegression().fit(x, y).predict(x_test))
    assert recall_score(y_test, pipeline.fit(x, y).predict(x_test)) > baseline_recall + 0.2


def test_dataframe_keeps_rows_and_dtypes_and_is_reproducible():
    x, y = make_blobs(48)
    frame = pd.DataFrame(
        {
            "size": np.where(np.arange(48) % 7 == 3, np.nan, x[:, 0].round(2)),
            "class": pd.Categorical(np.where(x[:, 1] > 0, "red", "blue")),
            7: (x[:, 1] * 100).astype("int32"),
        },
        index=np.arange(48)[::-1],
    )
    labels = pd.Series(np.where(y, "ill", "well"), frame.index, name="class", dtype="category")
    sampler = CTSynSampler(sampling_strategy={"ill": 20}, random_state=3)
    rows, resampled_labels = sampler.fit_resample(frame, labels)
    pd.testing.assert_frame_equal(rows[:48], frame.reset_index(drop=True))
    pd.testing.assert_series_equal(resampled_labels[:48], labels.reset_index(drop=True))
    assert resampled_labels[48:].tolist() == ["ill"] * 14
    assert not rows.duplicated().any()
    pd.testing.assert_frame_equal(clone(sampler).fit_resample(frame, labels)[0], rows)


def test_array_keeps_dtype_and_has_no_identifier_columns():
    _, y = make_blobs(48)
    x = np.column_stack([np.arange(1000, 1048), np.random.default_rng(0).integers(500, size=48)]).astype("f4")
    rows, labels = CTSynSampler().fit_resample(x, y.astype(bool)[:, None])
    assert (rows.dtype, rows.shape, labels.dtype, labels.shape) == (x.dtype, (84, 2), bool, (84, 1))
    assert (rows[:48] == x).all()
    assert labels[48:].all()
    assert 995 <= rows[:, 0].min() < rows[:, 0].max() <= 1052


def test_card_can_describe_the_target_and_define_rules():
    x, y = make_blobs(48)
    card = TableCard(target="ill", columns={"ill": {"labels": {"0": "well", "1": "ill"}}}, rules=["a >= 0.5"])
    rows, _ = CTSynSampler(card=card).fit_resample(pd.DataFrame(x.round(2), columns=["a", "b"]), list(y))
    assert list(rows) == ["a", "b"]
    assert rows["a"][48:].min() >= 0.5


def test_balanced_input_is_returned_unchanged():
    x, y = make_blobs(12)[0], np.array(["a", "b"] * 6)
    rows, labels = CTSynSampler().fit_resample(x, y)
    assert (rows == x).all()
    assert (labels == y).all()
    assert labels.dtype == y.dtype


@pytest.mark.parametrize(
    ("strategy", "x", "y", "message"),
    [
        ("majority", None, BINARY_LABELS, "cannot be 'majority'"),
        (0.5, None, MULTICLASS_LABELS, "two classes"),
        (1.5, None, BINARY_LABELS, "at most 1"),
        (0.05, None, BINARY_LABELS, "at least 7"),
        ({1: 20.5}, None, BINARY_LABELS, "an integer"),
        ({2: 20}, None, BINARY_LABELS, "not in y"),
        ("auto", None, np.zeros(20), "only one class"),
        ("auto", None, np.linspace(0, 1, 20), "continuous"),
        ("auto", None, [None, "a", "b"], "missing values"),
        ("auto", None, np.eye(20), "one column"),
        ("auto", np.zeros((5, 2)), BINARY_LABELS, "5 rows"),
        ("auto", np.zeros(60), BINARY_LABELS, "two-dimensional"),
        ("auto", csr_array(np.eye(60)), BINARY_LABELS, "sparse"),
        ("auto", pd.DataFrame({"a": range(60), "is_synthetic": False}), BINARY_LABELS, "is_synthetic"),
    ],
)
def test_invalid_input_raises_with_reason(strategy, x, y, message):
    with pytest.raises(CTSynError, match=message):
        CTSynSampler(sampling_strategy=strategy).fit_resample(np.ones((len(y), 2)) if x is None else x, y)
