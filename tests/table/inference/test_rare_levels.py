import numpy as np
import pandas as pd
import pytest

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.columns import ColumnCodec

COMMON_JOBS = ["Clerk", "Driver", "Nurse"] * 20
RARE_JOBS = ["Pilot", "Judge", "Director", "Actuary"]


def fit_codec(columns, /, **card_fields):
    rows = pd.DataFrame(columns)
    return rows, ColumnCodec.model_validate_json(ColumnCodec.fit(rows, TableCard(**card_fields)).model_dump_json())


def decode_repeatedly(codec, rows, repeat_count=50):
    values = np.repeat(codec.encode(rows), repeat_count, axis=0)
    return codec.decode(values[~np.isnan(values).any(axis=1)], np.random.default_rng(0), codec.create_used_values(rows))


def test_pooled_label_is_independent_of_its_holders_values():
    rows, codec = fit_codec({"job": COMMON_JOBS + RARE_JOBS, "salary": np.arange(64) * 1000 + 0.5})
    decoded = decode_repeatedly(codec, rows, 200)
    shares = pd.crosstab(decoded.job, decoded.salary, normalize="index").loc[RARE_JOBS].iloc[:, -4:]
    np.testing.assert_allclose(shares, 0.25, atol=0.1)
    with pytest.raises(CTSynError, match="name it in the card's labels"):
        codec.encode_value("job", "Pilot")


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize(
    "remark",
    ["Referred by Helen Marsh", "Ask Helen", "see Dr Okoro", "ann@mail.test", "由王伟经理介绍入职", "0770 090 0123"],
)
def test_remark_is_not_stored_even_if_a_pool_exists(remark, dtype):
    _, codec = fit_codec({"x": pd.Series([*COMMON_JOBS, *RARE_JOBS, remark], dtype=dtype)})
    assert sorted(codec.column_types["x"].filled_levels) == sorted({*COMMON_JOBS, *RARE_JOBS})
    assert remark not in codec.model_dump_json()


@pytest.mark.parametrize(
    "columns",
    [
        {"x": [*COMMON_JOBS, "Pilot", "Pilot"]},
        {"x": [*COMMON_JOBS, *["Pilot"] * 10], "patient_id": [f"P{index // 5}" for index in range(70)]},
        {"x": [*["low", "medium", ""] * 20, "high"]},
        {"x": [*map(str, range(30)), *map(str, range(30)), "Pilot"]},
    ],
)
def test_value_of_too_few_people_is_not_stored(columns):
    rows, codec = fit_codec(columns)
    assert columns["x"][-1] not in codec.model_dump_json().replace('"high":', "")
    assert ColumnCodec.fit(rows, codec.card).features == codec.features


@pytest.mark.parametrize("card_fields", [{"target": "x"}, {"columns": {"x": {"labels": {"Pilot": "Flies"}}}}])
def test_target_classes_and_named_levels_are_learned(card_fields):
    assert "Pilot" in fit_codec({"x": [*COMMON_JOBS, "Pilot"]}, **card_fields)[1].features[0].levels


def test_pooled_labels_agree_with_the_columns_that_they_determine():
    indices = [*range(4)] * 15 + [*range(4, 16)]
    rows, codec = fit_codec(
        {
            "city": [f"City {index}" for index in indices],
            "city_code": [f"C{31 * index % 97}" for index in indices],
            "country": ["FR" if index % 2 else "DE" for index in indices],
        }
    )
    assert {*decode_repeatedly(codec, rows).itertuples(index=False)} == {*rows.itertuples(index=False)}


def test_numbers_of_too_few_people_among_missing_markers_are_not_learned():
    _, codec = fit_codec({"x": [*["n/a"] * 60, "81234.56", "90110.25"]})
    assert not codec.features


def test_rare_names_under_the_header_of_a_thing_are_not_stored():
    names = [f"{first} {last}" for first in ("Anna", "Ben", "Clara") for last in ("Weber", "Smith", "Jones")]
    assert "Weber" not in fit_codec({"Team": names * 2})[1].model_dump_json()


def test_rare_levels_are_pooled_if_their_alias_has_blanks():
    indices = [*range(4)] * 15 + [*range(4, 16)]
    rows, codec = fit_codec({"city": [f"City {i}" for i in indices], "tag": [f"C{i}" * (i % 4 > 0) for i in indices]})
    decoded = decode_repeatedly(codec, rows)
    assert (set(decoded.city), set(decoded.tag)) == (set(rows.city), set(rows.tag))
