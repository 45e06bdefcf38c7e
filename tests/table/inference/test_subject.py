import numpy as np
import pandas as pd
import pytest

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.card import TableCard, infer_schema
from ctsyn_core.table.columns import ColumnCodec

ENTITY_COUNT = 30


def make_table(row_count=150, **entity_columns):
    """Return rows that each repeat the `entity_columns` of a random entity, and have a date and an amount."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(entity_columns).sample(row_count, replace=True, random_state=0, ignore_index=True)
    return rows.assign(on=make_dates(row_count, "2024-01-01", 300), amount=rng.lognormal(3, 1, row_count).round(2))


def make_dates(count=ENTITY_COUNT, start="1950-01-01", span=20_000):
    return (np.datetime64(start) + np.random.default_rng(1).integers(span, size=count)).astype(str)


def make_numbers(mean, decimals, seed):
    return np.random.default_rng(seed).normal(mean, mean / 8, ENTITY_COUNT).round(decimals)


CODES = [f"X{7 * index + 100}" for index in range(ENTITY_COUNT)]
SEXES = ["F", "M"] * (ENTITY_COUNT // 2)
GROUPS = ["a", "b", "c"] * (ENTITY_COUNT // 3)
WORDS = [f"{first}{second}" for first in ("Ba", "Ko", "Lu", "Mi", "Ne") for second in ("l", "ro", "x", "ta", "v", "q")]
CHINESE_NAMES = [family + given for family in "王李张刘陈" for given in ("伟", "芳娜", "敏", "静", "丽华", "强")]


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"patient_id": CODES}, "patient_id"),
        ({"staff_id": CODES}, "staff_id"),
        ({"doctor_id": CODES[:10] * 3, "patient_id": CODES}, "patient_id"),
        ({"order_id": CODES, "customer_id": CODES[:10] * 3}, "customer_id"),
        ({"番号": CODES, "性別": SEXES}, "番号"),
        ({"对象": CHINESE_NAMES}, "对象"),
        ({"गाहक": [f"{word}ा कि{word}" for word in WORDS]}, "गाहक"),
        ({"Кто": WORDS, "Пол": SEXES}, "Кто"),
        ({"a": make_dates(), "b": WORDS}, ["a", "b"]),
        ({"a": make_numbers(47, 6, 0), "b": make_numbers(9, 6, 1)}, ["a", "b"]),
        ({"age": make_numbers(50, 0, 0), "cm": make_numbers(170, 0, 1), "sex": SEXES}, ["age", "cm", "sex"]),
        ({"product_id": CODES, "launched": make_dates(), "price": make_numbers(9, 2, 0)}, ""),
        ({"ward": CODES, "wing": SEXES}, ""),
        ({"商品": CODES, "分類": GROUPS, "単価": make_numbers(900, 0, 0)}, ""),
        ({"Gericht": WORDS, "Preis": make_numbers(9, 2, 0)}, ""),
        ({"city": WORDS, "lat": make_numbers(47, 4, 0), "lon": make_numbers(9, 4, 1)}, ""),
        ({"celsius": make_numbers(20, 1, 0), "kelvin": make_numbers(20, 1, 0) + 273}, ""),
        ({"day": pd.date_range("2024", periods=ENTITY_COUNT), "wind": make_numbers(9, 2, 0), "rain": SEXES}, ""),
        ({"shift": GROUPS, "manager_id": CODES}, ""),
    ],
    ids=lambda value: "-".join(value),
)
def test_subject_is_a_person_and_never_a_thing(columns, expected):
    assert TableCard.infer(make_table(**columns)).subject == expected


def test_table_with_a_row_for_each_person_has_no_subject():
    rows = make_table(household_id=CODES).assign(email=[f"user{index}@mail.test" for index in range(150)])
    assert TableCard.infer(rows).subject == ""


def test_one_frequent_visitor_among_single_visits_counts_once():
    rows = pd.DataFrame({"patient_id": [f"P{index}" for index in [*range(200), 0, 0, 0]], "pulse": range(203)})
    assert infer_schema(rows).people.count == 200


@pytest.mark.parametrize("has_code", [True, False])
def test_subject_is_found_if_most_people_have_one_row(has_code, rng):
    people = pd.DataFrame({"a": [f"K{number}" for number in rng.permutation(9000)[:100]], "b": make_dates(100)})
    people = people.assign(c=rng.normal(170, 9, 100).round(2)).iloc[:, 1 - has_code :]
    rows = people.iloc[[*range(100), *[*range(10)] * 3]].assign(y=rng.normal(size=130))
    assert infer_schema(rows).people.count == 100


@pytest.mark.parametrize(("name", "start", "expected"), [("Tier", 1, "Tier"), ("年", 1990, ""), ("week", 1, "")])
def test_first_column_of_a_panel_is_the_subject_unless_it_is_a_time(name, start, expected, rng):
    rows = pd.DataFrame({name: np.arange(144) // 12 + start, "b": np.arange(144) % 12, "y": rng.normal(size=144)})
    assert TableCard.infer(rows).subject == expected


def test_card_overrides_the_subject():
    rows = make_table(patient_id=CODES, ward=WORDS)
    assert not infer_schema(rows, TableCard(subject="")).people.has_repeats
    assert infer_schema(rows, TableCard(subject="ward")).column_types["ward"].is_surrogate
    with pytest.raises(CTSynError, match='Did you mean "patient_id"'):
        infer_schema(rows, TableCard(subject="patient"))


def test_subject_code_is_replaced_whatever_its_type_in_the_card():
    rows = make_table(site=GROUPS, nr=np.arange(ENTITY_COUNT) // 3 + 1)
    for subject in ("nr", ["site", "nr"]):
        card = TableCard.infer(rows, TableCard(subject=subject, columns={"nr": {"type": "numerical"}}))
        assert (card.columns["nr"].type, card.columns["site"].type) == ("person_code", "categorical")


def test_postcodes_of_three_subjects_are_replaced():
    rows = make_table(patient_id=CODES[:3], postcode=["ZQ1 1AA", "ZQ2 4BD", "QZ9 7EE"])
    assert TableCard.infer(rows).columns["postcode"].type == "person_code"


def test_row_without_an_identifier_is_its_own_person():
    people = TableCard(subject="id").find_people(pd.DataFrame({"id": ["A", "", "A", "", "n/a", "n/a", "B"]}))
    assert people.indices.tolist() == [0, 1, 0, 2, 3, 4, 5]
    assert people.count_by_group([0, 0, 0, np.nan, 1, -1, 1], 3).tolist() == [2, 2, 0]


def test_table_of_too_few_subjects_is_rejected():
    with pytest.raises(CTSynError, match=r"only 2 subjects \(patient_id\)"):
        ColumnCodec.fit(make_table(patient_id=CODES[:2]))


def test_code_with_one_dominant_value_is_no_subject():
    rng = np.random.default_rng(0)
    codes = rng.choice([f"B{index:02}" for index in range(10)], 300, p=[0.55] + [0.05] * 9)
    rows = pd.DataFrame({"engine": codes, "mobile": np.where(codes < "B03", "no", "yes"), "seconds": rng.random(300)})
    assert TableCard.infer(rows).subject == ""


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"patient": CODES[:4], "town": WORDS[:4], "age": [31, 47, 52, 68]}, "patient"),
        ({"potilas": CODES[:5], "synt": make_dates(5), "sp": SEXES[:5]}, "potilas"),
        ({"era": CODES[:5], "pvm": make_dates(5, "2024-01-01", 300), "linja": SEXES[:5]}, ""),
        ({"machine": CODES[:5], "built": make_dates(5), "hall": SEXES[:5]}, ""),
    ],
)
def test_fewer_than_eight_people_are_subjects(columns, expected):
    assert TableCard.infer(make_table(**columns)).subject == expected


@pytest.mark.parametrize("subject_count", [3, 4, 6])
def test_postcodes_that_two_subjects_share_are_replaced(subject_count):
    postcodes = np.repeat(["ZQ1 1AA", "ZQ2 4BD", "QZ9 7EE"], 2)[:subject_count]
    rows = make_table(patient_id=CODES[:subject_count], pnro=postcodes)
    assert infer_schema(rows).column_types["pnro"].is_surrogate


@pytest.mark.parametrize("header", ["sukunimi", "Příjmení", "efternamn", "Soyadı", "nimi"])
def test_repeated_surnames_under_a_foreign_header_are_replaced(header):
    assert infer_schema(make_table(**{header: WORDS}), TableCard(subject="")).column_types[header].is_surrogate


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("Smith Jones Kowalski Rossi Garcia Novak Schmidt Dubois Qwenzor Blorvik Zantuk Vremmel", "xq"),
        ("Suomi Ruotsi Norja Tanska Viro Saksa Ranska Puola Espanja Kreikka Unkari Itävalta", ""),
    ],
)
def test_panel_of_surnames_under_an_unknown_header_has_a_subject(labels, expected, rng):
    rows = pd.DataFrame({"xq": np.repeat(labels.split(), 5), "kerta": np.arange(60) % 5, "y": rng.normal(size=60)})
    assert TableCard.infer(rows).subject == expected


def test_details_within_json_cells_reveal_the_subject():
    rows = make_table(asiakas=CODES, synt=make_dates())
    rows["meta"] = [f'{{"synt": "{date}", "n": {index % 47}}}' for index, date in enumerate(rows.pop("synt"))]
    assert TableCard.infer(rows).subject == "asiakas"


def test_day_with_its_calendar_columns_is_no_subject(rng):
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(365, size=200), "D")
    rows = pd.DataFrame({"date": days.astype(str), "month": days.month_name(), "day_of_month": days.day})
    assert TableCard.infer(rows.assign(sales=rng.normal(size=200))).subject == ""
