"""Histories from the real model, for invented tables whose structure is known."""

import numpy as np
import pandas as pd
import pytest

from ctsyn_core import CTSynError, Synthesizer, TableCard, export, read_table, write_table
from ctsyn_core.cli import run_cli
from ctsyn_core.export import ExportRequest, run_export
from ctsyn_core.generators import grouped

WEEKS = [0, 2, 4, 8, 12, 24]
CONSTANTS = ["name", "email", "born", "sex", "arm"]


@pytest.fixture(scope="module")
def trial():
    """Patients with their own level and slope, skipped visits, a stage that never falls, and deaths."""
    rng, records = np.random.default_rng(0), []
    first_names, last_names = (
        ["Anna", "John", "Mary", "Paul", "Emma", "Mark", "Lucy", "Owen"],
        ["Hill", "Ward", "Cole", "Reed", "Shaw", "Webb", "Ford", "Dean"],
    )
    for index in range(64):
        name = f"{first_names[index % 8]} {last_names[index // 8]}"
        patient = {"patient_id": f"P{index:03}", "name": name, "email": f"{name.lower().replace(' ', '.')}@mail.org"}
        patient |= {"born": pd.Timestamp("1950-01-01") + pd.Timedelta(days=rng.integers(15_000))}
        patient |= {"sex": rng.choice(["F", "M"]), "arm": rng.choice(["drug", "placebo"])}
        level, slope, stage = rng.normal(140, 12), rng.normal(-3 * (patient["arm"] == "drug"), 1.5), 1
        enrolled = pd.Timestamp("2023-01-02") + pd.Timedelta(days=rng.integers(300))
        for position, week in enumerate(WEEKS):
            if position and rng.random() < 0.08:
                continue
            stage, has_died = min(stage + (rng.random() < 0.2), 4), position and rng.random() < 0.06
            visit = {"date": enrolled + pd.Timedelta(weeks=week), "stage": stage}
            visit |= {"pressure": round(level + slope * position + rng.normal(0, 3), 1)}
            records.append(patient | visit | {"status": "died" if has_died else "alive"})
            if has_died:
                break
    return pd.DataFrame(records)


@pytest.fixture(scope="module")
def model(trial):
    return Synthesizer().fit(trial.sample(frac=1, random_state=0), TableCard(target="pressure"))


@pytest.fixture(scope="module")
def synthetic(model):
    return model.sample(subjects=500, seed=0)


def assert_valid_histories(rows):
    patients = rows.groupby("patient_id", sort=False)
    assert (rows.patient_id != rows.patient_id.shift()).sum() == patients.ngroups
    assert (patients[CONSTANTS].nunique() == 1).all(axis=None)
    assert (patients.date.diff().dropna() > pd.Timedelta(0)).all()
    assert (patients.stage.diff().dropna() >= 0).all()
    assert (patients.cumcount(ascending=False)[rows.status == "died"] == 0).all()


def fit_slopes(rows):
    """Return the slope of pressure per scheduled visit, and the arm, of each patient with four rows or more."""
    weeks = (rows.date - rows.groupby("patient_id").date.transform("min")).dt.days // 7
    patients = [part for _, part in rows.assign(visit=weeks.map(WEEKS.index)).groupby("patient_id") if len(part) > 3]
    return pd.DataFrame(
        {"arm": part.arm.iloc[0], "slope": np.polyfit(part.visit, part.pressure, 1)[0]} for part in patients
    )


def test_subjects_are_whole_and_keep_constants_order_and_irreversible_states(synthetic, trial):
    assert_valid_histories(synthetic)
    assert synthetic.patient_id.nunique() == 500
    assert len(synthetic) / 500 == pytest.approx(len(trial) / 64, rel=0.1)
    assert (synthetic.status == "died").mean() == pytest.approx((trial.status == "died").mean(), abs=0.02)


def test_subjects_have_new_details_and_the_saved_model_holds_no_real_ones(synthetic, model, trial):
    for column in ["patient_id", "name", "email", "born"]:
        assert set(synthetic[column]).isdisjoint(trial[column])
    saved = model.to_bytes()
    assert not [text for text in {*trial.name, *trial.email} if text.encode() in saved]
    patients = synthetic.drop_duplicates("patient_id")
    assert patients.email.is_unique
    assert (
        np.mean([name.split()[-1].lower() in email for name, email in zip(patients.name, patients.email, strict=True)])
        > 0.9
    )


def test_slopes_keep_their_mean_and_spread_in_each_arm_on_the_real_schedule(synthetic, trial):
    expected, actual = (fit_slopes(rows).groupby("arm").slope for rows in (trial, synthetic))
    assert actual.mean().tolist() == pytest.approx(expected.mean().tolist(), abs=0.6)
    assert actual.std().tolist() == pytest.approx(expected.std().tolist(), rel=0.3)


@pytest.mark.parametrize("count", [0, 1, 7, 103])
def test_row_count_is_exact(model, count):
    assert len(model.sample(count)) == count


@pytest.mark.parametrize("where", [{"arm": "drug"}, {"status": "died"}, {"pressure": 140.5}, {"stage": 4, "sex": "F"}])
def test_conditions_hold_in_every_row(model, where):
    rows = model.sample(40, where=where, seed=0)
    assert_valid_histories(rows)
    assert rows[list(where)].to_dict("records") == [where] * 40


def test_shares_count_subjects_for_a_constant_and_rows_for_a_changing_column(model, trial):
    shares = {"arm": {"drug": 0.8, "placebo": 0.2}}
    rows = model.sample(subjects=50, balance=shares)
    assert rows.groupby("arm").patient_id.nunique().tolist() == [40, 10]
    assert model.sample(301, balance=shares).drop_duplicates("patient_id").arm.eq("drug").mean() == pytest.approx(
        0.8, abs=0.02
    )
    assert model.sample(60, balance="status").status.value_counts().tolist() == [30, 30]
    assert pd.concat([trial, model.top_up(trial, "arm")]).arm.value_counts().nunique() == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either `count`"),
        ({"count": 5, "subjects": 5}, "either `count`"),
        ({"subjects": -1}, "`subjects` must be"),
        ({"subjects": 5, "balance": "status"}, "changes within a subject"),
        ({"count": 5, "where": {"date": "2023-01-05", "status": "died"}}, 'violate the condition on "date"'),
    ],
)
def test_impossible_request_names_its_cause(model, options, message):
    with pytest.raises(CTSynError, match=message):
        model.sample(**options)


def test_loaded_model_samples_the_same_histories(model, trial):
    assert Synthesizer.load(model.to_bytes(), real=trial).sample(80, seed=3).equals(model.sample(80, seed=3))


def test_imputation_uses_the_other_rows_of_the_subject(model, trial, rng):
    is_masked = (rng.random(len(trial)) < 0.15) & trial.patient_id.duplicated()
    masked = trial.assign(pressure=trial.pressure.mask(is_masked), sex=trial.sex.mask(is_masked))
    imputed = model.impute(masked.sample(frac=1, random_state=1)).sort_index()
    assert imputed.sex.equals(trial.sex)
    assert np.sqrt(((imputed.pressure - trial.pressure)[is_masked] ** 2).mean()) < 0.4 * trial.pressure.std()


@pytest.mark.parametrize("target", ["arm", "status"])
def test_boost_keeps_histories_valid(trial, target):
    rows = Synthesizer(steps=5).fit(trial, TableCard(target=target)).boost(trial, 200)
    assert_valid_histories(rows)
    assert (len(rows), rows[target].nunique()) == (200, 2)


@pytest.fixture(scope="module")
def panel():
    """45 people with six rows each and one changing measurement, and a model of them."""
    rng, people = np.random.default_rng(1), np.repeat(np.arange(45), 6)
    rows = pd.DataFrame({"patient": 100 + people, "age": rng.integers(20, 80, 45)[people]})
    rows["pain"] = rng.integers(0, 11, len(people))
    return rows, Synthesizer().fit(rows)


@pytest.mark.parametrize(("size", "subject_count"), [({"row_count": 120}, 20), ({"subject_count": 17}, 17)])
def test_batched_export_keeps_subjects_whole(panel, size, subject_count, tmp_path, monkeypatch):
    monkeypatch.setattr(export, "EXPORT_BATCH_SIZE", 50)
    monkeypatch.setattr(export, "EXPORT_BATCH_SUBJECTS", 7)
    result = run_export(panel[1], ExportRequest(**size), None, tmp_path / "new.csv")
    assert read_table(tmp_path / "new.csv").patient.value_counts().tolist() == [6] * subject_count
    assert result.synthetic_row_count == 6 * subject_count


def test_cli_samples_subjects(panel, tmp_path):
    panel[1].save(model_path := tmp_path / "model.ctsyn")
    write_table(panel[0], real_path := tmp_path / "real.csv")
    for index, command in enumerate(
        [["sample", model_path], ["augment", real_path, "--model", model_path, "--synthetic-only"]]
    ):
        assert run_cli([*map(str, command), "--subjects", "9", "--out", str(tmp_path / f"{index}.csv")]) == 0
        assert read_table(tmp_path / f"{index}.csv").patient.nunique() == 9


def test_independent_rows_have_no_subjects(panel):
    with pytest.raises(CTSynError, match="rows are independent"):
        Synthesizer(steps=5).fit(panel[0], TableCard(subject="")).sample(subjects=5)


def test_orders_of_a_customer_keep_their_lines_together(rng):
    records = [
        {"customer_id": f"C{customer:03}", "order_id": f"SO-{customer:03}{day:03}", "channel": channel, "line_no": line}
        | {"order_date": pd.Timestamp("2024-01-01") + pd.Timedelta(days=day), "qty": rng.integers(1, 30)}
        for customer in range(40)
        for day in np.sort(rng.choice(300, rng.integers(1, 5), replace=False))
        for channel in [rng.choice(["web", "shop", "phone"])]
        for line in range(1, rng.integers(2, 6))
    ]
    rows = Synthesizer(steps=5).fit(pd.DataFrame(records)).sample(400)
    orders = rows.groupby("order_id")
    assert (orders[["customer_id", "order_date", "channel"]].nunique() == 1).all(axis=None)
    assert (orders.cumcount() + 1).tolist() == rows.line_no.tolist()


def test_tests_in_long_format_keep_their_own_scale(rng):
    means = {"ALT": 30, "Hb": 13, "Na": 140}
    records = [
        {"subject": f"S{subject:02}", "visit": visit, "test": test, "value": round(mean * rng.normal(1, 0.1), 1)}
        for subject in range(25)
        for visit in range(1, rng.integers(3, 6))
        for test, mean in means.items()
    ]
    rows = Synthesizer(steps=5).fit(pd.DataFrame(records)).sample(600)
    assert not rows.duplicated(["subject", "visit", "test"]).any()
    assert (rows.value / rows.test.map(means)).between(0.6, 1.4).all()


def test_subjects_with_nearly_always_one_row_stay_so(rng):
    people = np.append(np.arange(120), np.arange(12))
    rows = pd.DataFrame(
        {"patient_id": [f"P{person:03}" for person in people], "age": rng.integers(20, 80, 120)[people]}
    )
    rows["pressure"] = (90 + rows.age + rng.normal(0, 5, len(people))).round(1)
    new_rows = Synthesizer(steps=5).fit(rows).sample(subjects=400)
    assert len(new_rows) == pytest.approx(440, abs=25)
    assert new_rows.age.corr(new_rows.pressure) > 0.9


def test_few_long_series_keep_their_length_and_autocorrelation(rng):
    rows = pd.DataFrame({"subject": np.repeat(["S1", "S2", "S3"], 300), "day": np.tile(np.arange(300), 3)})
    rows["level"] = rng.normal(size=(3, 300)).cumsum(axis=1).ravel().round(2)
    subjects = Synthesizer().fit(rows, TableCard(subject="subject")).sample(subjects=4).groupby("subject")
    assert subjects.day.agg(list).tolist() == [list(range(300))] * 4
    assert subjects["level"].diff().std() == pytest.approx(1, rel=0.3)


def test_large_table_is_learned_from_whole_subjects(trial, monkeypatch):
    monkeypatch.setattr(grouped, "MAX_TRAINING_ROWS", 100)
    monkeypatch.setattr(grouped, "MIN_TRAINING_SUBJECTS", 5)
    rows = Synthesizer(steps=5).fit(trial).sample(subjects=100)
    assert_valid_histories(rows)
    assert len(rows) / 100 == pytest.approx(len(trial) / 64, rel=0.2)
