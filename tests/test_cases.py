"""End-to-end checks of the synthetic rows for each CSV file in `cases/`.

Each case runs at three seeds. To override them: `CTSYN_CASE_SEEDS=3,4 pytest tests/test_cases.py`.
"""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from ctsyn_core import Synthesizer, read_table, write_table

CASE_DIRECTORY = Path(__file__).parent / "cases"
SEEDS = [int(seed) for seed in os.environ.get("CTSYN_CASE_SEEDS", "0,1,2").split(",")]
CHECKS_BY_CASE = {}


def register_check(check):
    CHECKS_BY_CASE[check.__name__.removeprefix("check_")] = check
    return check


def read_as_text(path, separator):
    return pd.read_csv(path, sep=separator, dtype=str, keep_default_na=False, encoding="utf-8-sig")


def parse_numbers(cells):
    return pd.to_numeric(cells.replace("", None))


def all_match(cells, pattern):
    return cells.str.fullmatch(pattern).all()


def assert_similar_rate(real, synthetic, condition, tolerance):
    assert condition(synthetic).mean() == approx(condition(real).mean(), abs=tolerance)


def assert_similar_frequencies(real, synthetic, tolerance):
    assert set(synthetic) <= set(real)
    frequencies = [cells.value_counts(normalize=True) for cells in (real, synthetic)]
    assert frequencies[0].sub(frequencies[1], fill_value=0).abs().max() <= tolerance


def compute_nearest_hamming_distances(real, synthetic):
    """Return the Hamming distance from each `synthetic` row to its nearest `real` row."""
    return (synthetic.to_numpy()[:, None] != real.to_numpy()).sum(axis=2).min(axis=1)


@register_check
def check_bounded_scores(real, synthetic):
    for column, maximum in (("Attendance %", 100), ("Quiz (of 20)", 20)):
        assert all_match(synthetic[column], r"\d+")
        assert parse_numbers(synthetic[column]).max() <= maximum
        assert_similar_rate(real[column], synthetic[column], lambda cells, maximum=maximum: cells == str(maximum), 0.08)
    assert all_match(synthetic["Absences"], r"\d+")
    assert (parse_numbers(synthetic["Study hrs/week"]) >= 0).all()


@register_check
def check_decimals_and_integers(real, synthetic):
    assert all_match(synthetic.price, r"\d+\.\d\d")
    assert all_match(synthetic.weight_kg, r"\d+\.\d{3}")
    assert all_match(synthetic.in_stock, r"\d*")
    assert_similar_rate(real, synthetic, lambda rows: rows.in_stock == "", 0.06)
    assert ((parse_numbers(synthetic.length_mm) % 50 == 0) & (parse_numbers(synthetic.length_mm) > 0)).all()


@register_check
def check_leading_zeros(real, synthetic):
    for column, digit_count in (("zip", 5), ("branch", 3), ("member_no", 8)):
        assert all_match(synthetic[column], rf"\d{{{digit_count}}}")
    assert set(synthetic.zip) <= set(real.zip)
    assert set(synthetic.branch) <= set(real.branch)
    assert_similar_rate(real, synthetic, lambda rows: rows.zip.str.startswith("0"), 0.08)
    assert synthetic.member_no.is_unique


@register_check
def check_big_integers(real, synthetic):
    for column, digit_count in (("event_id", 19), ("sim_serial", 20)):
        assert all_match(synthetic[column], rf"\d{{{digit_count}}}")
        assert synthetic[column].is_unique
        assert 0.35 <= synthetic[column].str[-1].isin(list("13579")).mean() <= 0.65
    assert all_match(synthetic.bytes_total, r"\d+")
    assert_similar_rate(real, synthetic, lambda rows: parse_numbers(rows.bytes_total) > 2147483647, 0.08)


@register_check
def check_linked_blanks(real, synthetic):
    for column in ("mortgage_left", "mortgage_rate"):
        assert ((synthetic[column] != "") == (synthetic.tenure == "Mortgage")).all()
    assert ((synthetic.monthly_rent != "") == (synthetic.tenure == "Renting")).all()
    assert_similar_frequencies(real.tenure, synthetic.tenure, 0.08)
    assert_similar_rate(real, synthetic, lambda rows: rows.income == "", 0.08)


@register_check
def check_na_is_a_value(real, synthetic):
    for column in ("region", "diet", "parking"):
        assert_similar_frequencies(real[column], synthetic[column], 0.08)
    assert (synthetic[["region", "parking"]] != "").all(axis=None)


@register_check
def check_constant_and_empty(real, synthetic):
    assert (synthetic[["Site", "Schema", "Offset", "Comment"]] == ["Plant 2", "1.0", "0", ""]).all(axis=None)
    assert (synthetic.Retest == "").mean() >= 0.93
    assert 0.7 <= parse_numbers(synthetic["Fill ml"]).std() / parse_numbers(real["Fill ml"]).std() <= 1.3


@register_check
def check_mostly_zeros(real, synthetic):
    real_paid, paid = parse_numbers(real.claims_paid), parse_numbers(synthetic.claims_paid)
    assert (paid >= 0).all()
    assert_similar_rate(real_paid, paid, lambda amounts: amounts == 0, 0.08)
    assert ((paid == 0) == (parse_numbers(synthetic.claims) == 0)).all()
    for quantile in (0.5, 0.9):
        assert 0.5 <= paid[paid > 0].quantile(quantile) / real_paid[real_paid > 0].quantile(quantile) <= 2


@register_check
def check_unique_ids(real, synthetic):
    assert all_match(synthetic.order_id, r"SO-\d{6}")
    assert all_match(synthetic.payment_ref, r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
    assert all_match(synthetic.customer, r"C\d{4}")
    assert synthetic.order_id.is_unique
    assert synthetic.payment_ref.is_unique
    assert synthetic.customer.nunique() <= 250
    for column in ("order_id", "payment_ref", "customer"):
        assert not set(synthetic[column]) & set(real[column])


@register_check
def check_personal_details(real, synthetic):
    synthetic_text = "\n".join(synthetic.to_numpy().ravel()).casefold()
    details = set(real[["Full Name", "Email", "Phone"]].to_numpy().ravel()) - {""}
    assert not [detail for detail in details if detail.casefold() in synthetic_text]
    assert all(re.fullmatch(r"[^\W\d_]+( [^\W\d_]+)+", name) for name in synthetic["Full Name"])
    assert synthetic["Full Name"].nunique() >= 250
    assert synthetic.Email.is_unique
    assert all_match(synthetic.Email, r"[\w.+-]+@example\.(com|org|net)")
    assert all_match(synthetic.Phone, r"(\(\d{3}\) \d{3}-\d{4})?")


@register_check
def check_date_formats(real, synthetic):
    formats = {
        "booked": "%d/%m/%Y",
        "invoice_day": "%Y%m%d",
        "card_expiry": "%m/%y",
        "slot": "%H:%M",
        "synced_at": "%Y-%m-%dT%H:%M:%S+02:00",
    }
    for column, pattern in formats.items():
        assert (pd.to_datetime(synthetic[column], format=pattern).dt.strftime(pattern) == synthetic[column]).all()
    for column in ("booked", "invoice_day"):
        assert pd.to_datetime(synthetic[column], format=formats[column]).between("2024-03-01", "2024-10-31").all()
    assert synthetic.slot.between("08:00", "17:45").all()
    assert all_match(synthetic.slot, r"\d\d:(00|15|30|45)")


@register_check
def check_date_order(real, synthetic):
    def compute_stay_days(rows):
        discharged = rows[rows.discharge != ""]
        return (pd.to_datetime(discharged.discharge) - pd.to_datetime(discharged.admission)).dt.days

    assert (pd.to_datetime(synthetic.referral) <= pd.to_datetime(synthetic.admission)).all()
    assert (compute_stay_days(synthetic) >= 0).all()
    assert ((synthetic.discharge == "") == (synthetic.status == "On ward")).all()
    assert_similar_rate(real, synthetic, lambda rows: rows.status == "On ward", 0.06)
    assert compute_stay_days(synthetic).median() == approx(compute_stay_days(real).median(), abs=2)


@register_check
def check_invoice_totals(real, synthetic):
    amounts = synthetic[["unit_price", "subtotal", "shipping", "discount", "total"]]
    assert all(all_match(amounts[column], r"\d+\.\d\d") for column in amounts)
    assert all_match(synthetic.qty, r"[1-9]\d*")
    cents = amounts.map(lambda cell: int(cell.replace(".", "")))
    assert (cents.subtotal == parse_numbers(synthetic.qty) * cents.unit_price).all()
    assert (cents.total == cents.subtotal + cents.shipping - cents.discount).all()


@register_check
def check_city_country(real, synthetic):
    columns = ["city", "country", "currency"]
    assert compute_nearest_hamming_distances(real[columns], synthetic[columns]).max() == 0
    assert synthetic.city.nunique() >= 16
    assert_similar_frequencies(real.country, synthetic.country, 0.07)


@register_check
def check_rare_class(real, synthetic):
    assert set(synthetic.chargeback) <= {"0", "1"}
    rare, amounts = synthetic.chargeback == "1", parse_numbers(synthetic.amount)
    assert 5 <= rare.sum() <= 30
    assert amounts[rare].median() >= 2 * amounts[~rare].median()
    assert set(synthetic.method) == set(real.method)


@register_check
def check_many_categories(real, synthetic):
    assert set(synthetic.part_code) <= set(real.part_code)
    assert synthetic.part_code.nunique() >= 60
    assert_similar_rate(real, synthetic, lambda rows: rows.part_code == real.part_code.mode()[0], 0.05)


@register_check
def check_tiny_table(real, synthetic):
    assert compute_nearest_hamming_distances(real, synthetic).min() > 0
    assert (compute_nearest_hamming_distances(real, synthetic) == 1).mean() <= 0.01
    for pair in (["height_cm", "weight_kg"], ["age", "systolic"]):
        expected, actual = real[pair].astype(float), synthetic[pair].astype(float)
        assert actual.corr().iloc[0, 1] == approx(expected.corr().iloc[0, 1], abs=0.2)
        assert (actual.std() / expected.std()).between(0.7, 1.3).all()


@register_check
def check_all_categorical(real, synthetic):
    for column in real:
        assert_similar_frequencies(real[column], synthetic[column], 0.08)
    feeling, recommends = synthetic["How do you feel about your job?"], synthetic["Would you recommend us?"] == "Yes"
    happy, unhappy = feeling.isin(["Happy", "Very happy"]), feeling.isin(["Unhappy", "Very unhappy"])
    assert recommends[happy].mean() - recommends[unhappy].mean() >= 0.4


@register_check
def check_curved_relation(real, synthetic):
    expected, actual = (rows[["outdoor_c", "kwh"]].astype(float) for rows in (real, synthetic))
    for low, high in ((-np.inf, 5), (12, 20), (27, np.inf)):
        means = [rows.kwh[rows.outdoor_c.between(low, high, "left")].mean() for rows in (expected, actual)]
        assert means[1] == approx(means[0], rel=0.15)
    assert ((actual.kwh - 20 - 0.16 * (actual.outdoor_c - 16) ** 2).abs() <= 12).mean() >= 0.9


@register_check
def check_european_excel(real, synthetic):
    assert all_match(synthetic.Umsatz, r"\d{1,3}(\.\d{3})*,\d\d €")
    assert all_match(synthetic.Marge, r"-?\d+,\d%")
    assert (pd.to_datetime(synthetic.Datum, format="%d.%m.%Y").dt.strftime("%d.%m.%Y") == synthetic.Datum).all()
    assert synthetic.Umsatz.isin(real.Umsatz).mean() <= 0.5
    revenue = parse_numbers(synthetic.Umsatz.str.replace(r"\D", "", regex=True))
    assert revenue.corr(parse_numbers(synthetic["Stück"])) >= 0.6
    assert set(synthetic.Filiale) <= set(real.Filiale)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", sorted(path.stem for path in CASE_DIRECTORY.glob("*.csv")))
def test_synthetic_rows_pass_case_checks(name, seed, tmp_path):
    input_path, output_path = CASE_DIRECTORY / f"{name}.csv", tmp_path / "synthetic.csv"
    rows = read_table(input_path)
    write_table(Synthesizer(seed=seed).fit(rows).sample(500), output_path, like=rows)
    separator = ";" if name == "european_excel" else ","
    real, synthetic = read_as_text(input_path, separator), read_as_text(output_path, separator)
    assert len(synthetic) == 500
    assert list(synthetic.columns) == list(real.columns)
    if name != "all_categorical":
        assert len(synthetic.drop_duplicates()) >= 475
        assert (compute_nearest_hamming_distances(real, synthetic) == 0).sum() <= 5
    CHECKS_BY_CASE[name](real, synthetic)
