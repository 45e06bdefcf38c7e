import numpy as np
import pandas as pd
import pytest

from ctsyn_core import Synthesizer

WEEKS = np.array([0, 2, 4, 8, 12, 24])
LABELS = np.array(["screening", "baseline", "early", "middle", "late", "follow-up"])


@pytest.fixture(scope="module", params=["week", "visit", "date"])
def study(request):
    """Return the time column, a table in which 1 of 8 patients skips a visit, and a model of it."""
    rng, (patients, visits) = np.random.default_rng(0), np.divmod(np.arange(240), 6)
    days = rng.integers(300, size=40)[patients] + 7 * WEEKS[visits]
    times = {"week": WEEKS[visits], "visit": LABELS[visits], "date": np.datetime64("2023-01-02") + days}
    rows = pd.DataFrame({"patient_id": [f"P{index:03}" for index in patients], request.param: times[request.param]})
    rows["pressure"] = (rng.normal(140, 12, 40)[patients] + rng.normal(0, 3, 240)).round(1)
    rows = rows[(patients % 8 != 7) | (visits != 1 + patients % 3)].astype(str)
    return request.param, rows, Synthesizer(steps=1).fit(rows)


@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
def test_blank_times_get_the_occasions_between_their_neighbors(study, step, rng):
    column, rows, model = study
    is_complete = rows.groupby("patient_id").transform("size") == 6
    is_masked = is_complete & (rng.random(len(rows)) < 0.2)
    assert is_masked.sum() > 25
    imputed = model.impute(rows.assign(**{column: rows[column].mask(is_masked, "")})[::step])
    assert imputed[column][::step].tolist() == rows[column].tolist()


def test_shuffled_rows_get_the_occasions_that_their_subject_lacks(study):
    column, rows, model = study
    is_masked = (rows.index % 7 == 0) & (rows.groupby("patient_id").transform("size") == 6)
    imputed = model.impute(rows.assign(**{column: rows[column].mask(is_masked, "")}).sample(frac=1, random_state=0))
    assert imputed[column].sort_index().tolist() == rows[column].tolist()


def test_subject_with_no_known_time_or_too_many_rows_is_filled(study):
    column, rows, model = study
    masked = pd.concat([rows.head(60), rows.head(1).assign(**{column: ""})], ignore_index=True)
    masked.loc[masked.patient_id == "P001", column] = ""
    imputed = model.impute(masked)[column]
    assert (imputed != "").all()
    assert column == "date" or imputed[6:12].tolist() == rows[column][6:12].tolist()
