import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.dictionary import apply_dictionary, parse_value_labels
from ctsyn_core.table.files import write_table


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.dictionaries(*[st.text('a1 =;,|"\n:', max_size=5)] * 2, max_size=4))
def test_quoted_labels_round_trip(labels):
    pairs = ([text.replace('"', '""') for text in pair] for pair in labels.items())
    assert parse_value_labels("; ".join(f'"{code}" = "{label}"' for code, label in pairs)) == labels


@pytest.mark.parametrize("text", ["1=low, 2=high, or more", "1, low | 2, high, or more", "1: low; 2: high, or more"])
def test_common_label_syntaxes_are_parsed(text):
    assert parse_value_labels(text) == {"1": "low", "2": "high, or more"}


def test_invalid_labels_raise_with_example():
    with pytest.raises(CTSynError, match="Write labels as"):
        parse_value_labels("yes and no")


@pytest.mark.parametrize(
    "dictionary",
    [
        'Variable,Type,Description,Values\nsex,int,Sex,"1=F, 2=M"\nAge Years,int,"Age, in years",\nbmi,float,Mass,\n',
        "sex\tSex\t1 = F; 2 = M\nage_years\tAge, in years\nbmi\tMass\n",
        "| Column | Meaning | Codes |\n|---|---|---|\n| `sex` | Sex | 1=F; 2=M |\n"
        "| age_years | Age, in years | |\n| bmi | Mass | |",
        "Name;Label;Value labels\r\nSEX;Sex;1=F, 2=M\r\nage_years;Age, in years;\r\nbmi;Mass;\r\n".encode("utf-16"),
        "- sex: Sex (1 = F, 2 = M)\n- age_years - Age, in years\n\n- bmi: Mass",
    ],
)
def test_dictionary_sets_descriptions_and_labels(dictionary):
    rows = pd.DataFrame({"sex": [1, 2, 1], "age_years": [30, 41, 57]})
    card, unmatched_names = apply_dictionary(dictionary, TableCard.infer(rows))
    columns = TableCard.infer(rows, card).columns
    assert columns["sex"].labels == {"1": "F", "2": "M"}
    assert columns["age_years"].description == "Age, in years"
    assert unmatched_names == ["bmi"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("description", ["€ 5", "°C", "Größe"])
def test_dictionary_bytes_are_decoded_like_a_table(description, encoding):
    card, _ = apply_dictionary(f"x: {description}".encode(encoding), TableCard(columns={"x": {}}))
    assert card.columns["x"].description == description


def test_dictionary_without_matching_column_raises():
    with pytest.raises(CTSynError, match="names none of the table's columns"):
        apply_dictionary("height: In cm", TableCard(columns={"age": {}}))


@pytest.mark.parametrize("encoding", ["cp1251", "utf-8", "utf-16"])
def test_dictionary_may_use_the_encoding_of_its_table(encoding):
    card, _ = apply_dictionary("x: Возраст".encode(encoding), TableCard(columns={"x": {}}), encoding="windows-1251")
    assert card.columns["x"].description == "Возраст"


@pytest.mark.parametrize(
    ("dictionary", "expected_description"),
    [
        ("variable,code,label\nsex,1,female\nsex,2,male\narm,1,placebo\n", "Old"),
        ("sex;1;female\nsex;2;male\narm;1;placebo\n", "Old"),
        ("name,label,value\nsex,female,1\nsex,male,2\narm,placebo,1\n", "Old"),
        ("Variable,Label,Value,Value label\nsex,Gender,1,female\n,,2,male\narm,Arm,1,placebo\n", "Gender"),
        ("variable,code,label\nsex,,Gender\nsex,1,female\nsex,2,male\narm,1,placebo\n", "Gender"),
    ],
)
def test_codebook_with_one_line_per_code_sets_labels(dictionary, expected_description):
    card, unmatched_names = apply_dictionary(dictionary, TableCard(columns={"sex": {"description": "Old"}, "arm": {}}))
    assert card.columns["sex"].labels == {"1": "female", "2": "male"}
    assert card.columns["arm"].labels == {"1": "placebo"}
    assert (card.columns["sex"].description, unmatched_names) == (expected_description, [])


def test_wrapped_lines_are_joined():
    text = "age: Age in years at\nthe first visit\n    (source: the chart)\nsex: Sex\n  1 = F\n  2 = M\n\nEnd of list"
    card, unmatched_names = apply_dictionary(text, TableCard(columns={"age": {}, "sex": {}}))
    assert card.columns["age"].description == "Age in years at the first visit (source: the chart)"
    assert (card.columns["sex"].description, unmatched_names) == ("Sex 1 = F; 2 = M", [])


def test_workbook_and_pasted_text_are_both_applied(tmp_path):
    write_table(pd.DataFrame({"name": ["age", "sex"], "description": ["Years", "Old"]}), path := tmp_path / "a.xlsx")
    card, _ = apply_dictionary([path.read_bytes(), "sex: New"], TableCard(columns={"age": {}, "sex": {}}))
    assert [column.description for column in card.columns.values()] == ["Years", "New"]
