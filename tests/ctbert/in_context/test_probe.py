import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from ctsyn_core import CTBertClassifier, TableCard
from ctsyn_core.ctbert.finetune import MIN_FINETUNING_ROWS
from ctsyn_core.ctbert.in_context.probe import MAX_HEAD_AXES


def compute_mean_auc(pretraining, shifts, labels=("no", "yes")):
    """Five rows per class of correlated columns, whose means are higher by `shifts` in the class `labels[1]`."""
    scores, is_positive = [], np.arange(310) % 2
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(310, len(shifts))) + 0.5 * rng.normal(size=(310, 1)) + np.outer(is_positive, shifts)
        model = CTBertClassifier(pretraining=pretraining).fit(X[:10], np.array(labels)[is_positive[:10]])
        probabilities = model.predict_proba(X[10:])[:, model.classes_.tolist().index(labels[1])]
        scores.append(roc_auc_score(is_positive[10:], probabilities))
    return np.mean(scores)


@pytest.mark.parametrize("labels", [("no", "yes"), ("low", "high")])
def test_pretraining_improves_auc_of_weak_increasing_effects(labels):
    shifts = np.full(10, 0.5)
    assert compute_mean_auc("contrastive", shifts, labels) > compute_mean_auc(None, shifts, labels) + 0.01


def test_five_rows_per_class_override_the_prior_on_signs():
    shifts = np.full(10, -1.5)
    assert compute_mean_auc("contrastive", shifts) > compute_mean_auc(None, shifts) - 0.01


def test_uninformative_columns_give_class_frequencies():
    X, y = np.random.default_rng(0).normal(size=(560, 3)), np.arange(60) % 6 == 0
    assert CTBertClassifier().fit(X[:60], y).predict_proba(X[60:])[:, 1].mean() == pytest.approx(1 / 6, abs=0.06)


def test_wide_table_keeps_informative_column():
    X, y = np.random.default_rng(0).normal(size=(140, MAX_HEAD_AXES + 40)), np.arange(140) % 2
    X[:, -1] += 4 * y
    model = CTBertClassifier().fit(X[:40], y[:40])
    assert len(model.predictor_.in_context.axes) == MAX_HEAD_AXES
    assert roc_auc_score(y[40:], model.predict_proba(X[40:])[:, 1]) > 0.85


@pytest.mark.parametrize("values", [["a", "a", "a", "a"], ["a", "b", "c", "d"], ["a", "", "a", ""]])
def test_degenerate_categories_give_finite_probabilities(values):
    X, card = (
        pd.DataFrame({"kind": values, "size": [1.5, None, 2.5, 3.5]}),
        TableCard(columns={"kind": {"type": "categorical"}}),
    )
    np.testing.assert_allclose(CTBertClassifier(card).fit(X, [0, 1, 2, 2]).predict_proba(X).sum(1), 1)


def test_fitted_probe_holds_no_training_number():
    X = np.random.default_rng(0).normal(size=(30, 8))
    support = CTBertClassifier().fit(X, np.arange(30) % 2).predictor_.in_context.task.support[0].numpy()
    assert support.shape == X.shape
    assert not np.isin(X, support).any()


def test_head_is_unused_without_pretraining_or_on_many_rows(clinic):
    rows = clinic(MIN_FINETUNING_ROWS)
    X, y = rows.drop(columns="outcome"), rows["outcome"]
    assert CTBertClassifier(steps=0).fit(X, y).predictor_.in_context is None
    assert CTBertClassifier(pretraining=None).fit(X[:20], y[:20]).predictor_.in_context is None
