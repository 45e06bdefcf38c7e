import numpy as np
import pandas as pd
import pytest

from ctsyn_core.table.card import TableCard

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "numbers", "expected"),
    [
        ("番号", RNG.permutation(300)[:100], "identifier"),
        ("Lfd", np.arange(1001, 1101), "identifier"),
        ("Payroll", 10_000 + RNG.permutation(1500)[:100], "identifier"),
        ("week", np.arange(1, 101), "numerical"),
        ("Jahr", np.arange(1920, 2020), "numerical"),
        ("Gehalt", 20_000 + RNG.permutation(70_000)[:100], "numerical"),
        ("Miete", 50 * RNG.permutation(120)[:100], "numerical"),
    ],
)
def test_serial_numbers_are_identifiers_and_measurements_are_not(name, numbers, expected, rng):
    rows = pd.DataFrame({name: numbers, "other": rng.normal(size=100).round(2)})
    assert TableCard.infer(rows).columns[name].type == expected


def test_unique_integers_that_predict_another_number_are_a_quantity(rng):
    rows = pd.DataFrame({"Stufe": np.arange(100), "Wirkung": (np.arange(100) + rng.normal(0, 9, 100)).round(1)})
    assert TableCard.infer(rows).columns["Stufe"].type == "numerical"


@pytest.mark.parametrize(
    ("template", "expected"),
    [("ZQ{} 1AA", "person_code"), ("4917{}3551", "person_code"), ("梧桐路{}号", "personal")],
)
def test_label_that_each_subject_alone_has_is_replaced(template, expected, rng):
    patients = np.repeat(np.arange(10, 40), 4)
    rows = pd.DataFrame({"patient": patients, "列": map(template.format, patients), "y": rng.normal(size=120)})
    assert TableCard.infer(rows).columns["列"].type == expected


def test_several_permutations_of_the_same_numbers_are_ranks(rng):
    rows = pd.DataFrame({name: rng.permutation(80) + 1 for name in ("wealth", "health", "safety")})
    assert {card.type for card in TableCard.infer(rows).columns.values()} == {"numerical"}
