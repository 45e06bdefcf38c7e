from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import f1_score
from sklearn.tree import DecisionTreeClassifier

from ctsyn_core import CTSynError, Synthesizer, TableCard
from ctsyn_core.boost import relabeler
from ctsyn_core.boost.relabeling import create_relabeling_sampler
from ctsyn_core.progress import ignore_progress
from ctsyn_core.sampling.rejection import RejectionSampler
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.intervals import UNBOUNDED, is_in_intervals


def sample_boosted(rows, count=400, *, progress=ignore_progress, **card_options):
    """Boost a generator that samples columns independently, so that any signal in the target is the teacher's."""
    codec, rng = TableCodec.fit(rows, TableCard(**{"target": "y"} | card_options)), np.random.default_rng(0)

    def sample_independent(count, conditions):
        columns = enumerate(codec.encode(rows).T)
        candidates = [column[is_in_intervals(column, conditions.get(index, [UNBOUNDED]))] for index, column in columns]
        return np.column_stack([rng.choice(column, count) for column in candidates])

    sample = create_relabeling_sampler(codec, rows, sample_independent, rng, progress)
    boosted = RejectionSampler(codec, None).sample_rows(sample, count, rng)
    assert not any(mask.any() for mask in codec.find_violations(boosted).values())
    return boosted


def make_lognormal_rows(count):
    return pd.DataFrame(np.random.default_rng(1).lognormal(3, 0.5, (count, 3)).round(2), columns=list("abc"))


@pytest.fixture(scope="module")
def synthesizer(clinic):
    return Synthesizer().fit(clinic(60), TableCard(target="outcome"))


def test_boosted_rows_improve_decision_tree_on_average(clinic):
    test_rows, gains = clinic(2_000, seed=99), []

    def compute_f1(training_rows):
        inputs = ["age", "height", "weight", "pressure"]
        tree = DecisionTreeClassifier(random_state=0).fit(training_rows[inputs], training_rows["outcome"])
        return f1_score(test_rows["outcome"], tree.predict(test_rows[inputs]), average="macro")

    for rows in (clinic(60, seed) for seed in range(4)):
        boosted = Synthesizer().fit(rows, TableCard(target="outcome")).boost(rows, 600)
        assert len(boosted) == 600
        assert boosted.dtypes.equals(rows.dtypes)
        gains.append(compute_f1(pd.concat([rows, boosted])) - compute_f1(rows))
    assert np.mean(gains) > 0.01


def test_saved_model_boosts_identically_without_language_model(synthesizer, clinic, tmp_path, monkeypatch):
    monkeypatch.setenv("CTSYN_LANGUAGE_MODEL", str(tmp_path / "missing"))
    rows, loaded = clinic(60), Synthesizer.load(synthesizer.to_bytes())
    pd.testing.assert_frame_equal(loaded.boost(rows, 20, seed=2), synthesizer.boost(rows, 20, seed=2))


def test_boost_ignores_default_dtype_and_inference_mode(synthesizer, clinic, request):
    expected = synthesizer.boost(clinic(60), 20, seed=2)
    request.addfinalizer(lambda: torch.set_default_dtype(torch.float32))
    torch.set_default_dtype(torch.float64)
    with torch.inference_mode():
        pd.testing.assert_frame_equal(synthesizer.boost(clinic(60), 20, seed=2), expected)


def test_class_labels_follow_ratio_despite_missing_values():
    rows = make_lognormal_rows(80).assign(y=lambda rows: np.where(rows.a > 1.3 * rows.b, "high", "low"))
    rows.loc[::5, "c"], rows.loc[::9, "y"] = np.nan, None
    updates = []
    boosted = sample_boosted(rows, progress=updates.append)
    assert ((boosted.y == "high") == (boosted.a > 1.3 * boosted.b)).mean() > 0.93
    assert boosted.y.notna().all()
    assert boosted.c.isna().any()
    assert all(0 <= later.fraction - earlier.fraction < 0.1 for earlier, later in pairwise(updates))


def test_regression_labels_are_denoised():
    def compute_mean(rows):
        return 30 * np.log(rows.a / 20) ** 2 + rows.b / 2

    rows = make_lognormal_rows(120)
    rows["y"] = (compute_mean(rows) + np.random.default_rng(2).normal(0, 3, 120)).round(1).mask(rows.index % 8 == 0)
    boosted = sample_boosted(rows)
    assert boosted.y.notna().all()
    assert (boosted.y - compute_mean(boosted)).abs().median() < (rows.y - compute_mean(rows)).abs().median() / 2


@pytest.mark.parametrize(("task", "column_type"), [("classification", "numerical"), ("regression", "ordinal")])
def test_card_task_overrides_target_column_type(task, column_type):
    rows = make_lognormal_rows(60).assign(y=np.random.default_rng(3).permutation([1] * 29 + [3] * 2 + [5] * 29))
    boosted = sample_boosted(rows, task=task, columns={"y": {"type": column_type}})
    assert set(boosted.y) <= {1, 3, 5}
    assert ((boosted.y == 3).mean() > 0.5) == (task == "regression")


def test_singleton_and_unpredictable_classes_are_retained():
    rows = make_lognormal_rows(101).assign(y=["common"] * 91 + ["rare"] * 9 + ["single"])
    frequencies = sample_boosted(rows, 1_000).y.value_counts(normalize=True)
    assert frequencies["single"] == pytest.approx(1 / (91**0.5 + 3 + 1), abs=0.03)
    assert frequencies["rare"] > 0.02


def test_classes_beyond_teacher_limit_keep_generator_labels(monkeypatch):
    monkeypatch.setattr(relabeler, "MAX_TEACHER_CLASSES", 3)
    rows = make_lognormal_rows(1_000).assign(y=[f"kind {index % 200}" for index in range(1_000)])
    assert sample_boosted(rows, columns={"y": {"type": "categorical"}}).y.nunique() > 150


def test_conditional_column_stays_consistent_with_class():
    rows = make_lognormal_rows(90).assign(y=["refund", "kept", "kept"] * 30)
    rows["c"] = rows.c.where(rows.y == "refund")
    boosted = sample_boosted(rows)
    assert (boosted.c.notna() == (boosted.y == "refund")).all()
    assert 0.3 < (boosted.y == "refund").mean() < 0.5


def test_date_target_modeled_as_offset_is_relabeled():
    rng, rows = np.random.default_rng(4), make_lognormal_rows(80)
    rows["start"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 60, 80), unit="D")
    rows["y"] = rows.start + pd.to_timedelta((rows.a + rng.normal(0, 1, 80)).round(), unit="D")
    boosted = sample_boosted(rows)
    assert ((boosted.y - boosted.start).dt.days - boosted.a).abs().median() < 1.5


def test_label_that_violates_user_rule_is_discarded():
    rows = make_lognormal_rows(60).assign(y=lambda rows: (rows.a + np.random.default_rng(5).normal(0, 2, 60)).round(1))
    boosted = sample_boosted(rows, rules=["y >= 20"])
    assert boosted.y.min() >= 20
    assert (boosted.a < 15).mean() > 0.1


def test_derived_target_is_not_relabeled():
    boosted = sample_boosted(make_lognormal_rows(60).assign(y=lambda rows: (rows.a + rows.b).round(2)))
    assert np.allclose(boosted.y, boosted.a + boosted.b)


@pytest.mark.parametrize(
    ("rows", "card_options", "message"),
    [
        (make_lognormal_rows(30), {"target": ""}, "needs a column to predict"),
        (make_lognormal_rows(30).assign(y="same"), {}, 'cannot predict "y"'),
        (pd.DataFrame({"y": ["a", "b"] * 15, "site": "north"}), {}, "needs another"),
        (make_lognormal_rows(30).assign(y=["a", "b"] * 3 + [None] * 24), {}, "and has 6"),
    ],
)
def test_unlearnable_target_raises(rows, card_options, message):
    with pytest.raises(CTSynError, match=message):
        sample_boosted(rows, **card_options)
