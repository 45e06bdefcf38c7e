"""Rule identifiers, the card's `rules_off`, and the registration of rule types."""

from typing import ClassVar

import numpy as np
import pandas as pd
import pytest

from ctsyn_core.table.rules.base import Rule
from ctsyn_core.table.rules.discovery import RuleSearch
from ctsyn_core.table.rules.registry import DISCOVERY_STEPS, RULE_TYPES

# Cards hold both the identifiers and these sentences. Do not update either when a rule is reworded.
LEGACY_SENTENCES = {
    "one_hot(paid_card, paid_cash, paid_voucher)": "Exactly one of paid_card, paid_cash and paid_voucher is set",
    "lookup(city, country)": "city decides country",
    "formula(price, qty, total)": "total = qty × price",
    "parts(clay, sand, silt)": "sand, silt and clay add up to 100",
    "calendar(ordered, day)": "The weekday of ordered decides day",
    "bands(age, group)": "age decides group, which changes at 20, 60",
    "when(km, delivery)": 'km is blank exactly when delivery is "pickup"',
    "order(ordered, sent)": "ordered is never after sent",
    "unequal(city, depot)": "city is never the same as depot",
}


@pytest.fixture
def rows(shop, rng):
    """A table with a rule of each discovered type."""
    shop[["sand", "silt", "clay"]] = rng.multinomial(100, rng.dirichlet([3, 3, 3], len(shop)))
    depots = [rng.choice(sorted(set(shop.city) - {city})) for city in shop.city]
    return shop.assign(day=shop.ordered.dt.day_name(), depot=depots)


@pytest.fixture
def reword_rules(monkeypatch):
    """Replace the sentence of every discovered rule, as a future release might."""
    add_rule = RuleSearch.add_rule

    def add_reworded_rule(search, rule):
        add_rule(search, rule.model_copy(update={"text": f"Reworded {rule.kind} of {'/'.join(rule.columns)}"}))

    monkeypatch.setattr(RuleSearch, "add_rule", add_reworded_rule)


def get_ids(rules):
    return {rule.id for rule in rules}


def test_rules_have_expected_ids_and_sentences(fit_copula, rows):
    assert {rule.id: rule.text for rule in fit_copula(rows).codec.rules} == LEGACY_SENTENCES


def test_ids_do_not_depend_on_column_order_or_fitted_constants(fit_copula, rows):
    rows = rows.assign(age=rows.age + 7, total=2 * rows.total)
    assert get_ids(fit_copula(rows[rows.columns[::-1]]).codec.rules) == set(LEGACY_SENTENCES)


@pytest.mark.parametrize("entry", ["formula(price, qty, total)", "total = qty × price"])
def test_disabled_rule_is_listed_and_not_enforced(fit_copula, shop, entry):
    model = fit_copula(shop, rules_off=[entry])
    synthetic = model.sample()
    assert [rule.text for rule in model.codec.rules_off] == ["total = qty × price"]
    assert not any("price" in rule.columns for rule in model.codec.rules)
    assert not np.allclose(synthetic.total, synthetic.qty * synthetic.price)
    assert model.codec.notes == []


@pytest.mark.usefixtures("reword_rules")
@pytest.mark.parametrize(("rule_id", "sentence"), LEGACY_SENTENCES.items(), ids=list(LEGACY_SENTENCES))
def test_reworded_rule_stays_disabled_by_id_and_by_legacy_sentence(fit_copula, rows, rule_id, sentence):
    for entry in (rule_id, sentence):
        codec = fit_copula(rows, rules_off=[entry]).codec
        (disabled,) = codec.rules_off
        assert (disabled.id, disabled.text.split()[0]) == (rule_id, "Reworded")
        assert get_ids(codec.rules) == set(LEGACY_SENTENCES) - {rule_id}
        assert codec.notes == []


@pytest.mark.usefixtures("reword_rules")
@pytest.mark.parametrize(
    ("sentence", "rule_id"),
    [
        ("wage is blank whenever age is below 20", "when(wage, age:low)"),
        ("wage is blank whenever age is at least 60", "when(wage, age:high)"),
    ],
)
def test_rules_on_same_columns_are_disabled_separately(fit_copula, rng, sentence, rule_id):
    rows = pd.DataFrame({"age": rng.integers(5, 75, 400), "wage": rng.gamma(9, 3, 400).round(2)})
    rows["wage"] = rows.wage.where(rows.age.between(20, 59))
    codec = fit_copula(rows, rules_off=[sentence]).codec
    assert get_ids(codec.rules_off) == {rule_id}
    assert get_ids(codec.rules) == {"when(wage, age:low)", "when(wage, age:high)"} - {rule_id}


@pytest.mark.usefixtures("reword_rules")
def test_abbreviated_legacy_sentences_disable_rules(fit_copula, rng):
    items = pd.DataFrame(rng.integers(0, 50, (200, 10))).add_prefix("q")
    rows = items.assign(score=items.sum(axis=1)).join(pd.get_dummies(rng.choice(list("abcdefghij"), 200), dtype=int))
    sentences = ["score = q0 + q1 + q2 + … + q8 + q9", "Exactly one of a, b, c, d, e, f, g and 3 more is set"]
    assert {rule.kind for rule in fit_copula(rows, rules_off=sentences).codec.rules_off} == {"formula", "one_hot"}


def test_id_quotes_column_names_that_contain_delimiters(fit_copula, shop):
    rows = shop[["city", "country", "price"]].set_axis(["city, town", "{owner's} (land)", "price"], axis=1)
    (rule,) = fit_copula(rows).codec.rules
    assert rule.id == "lookup('city, town', '{owner''s} (land)')"
    assert rule.model_copy(update={"text": ""}).matches("city, town decides {owner's} (land)")


@pytest.mark.parametrize("entry", ["total = qty", "total = qty × price + age", "lookup(country, city)", "(", ""])
def test_unmatched_entry_disables_nothing_and_adds_note(fit_copula, shop, entry):
    codec = fit_copula(shop, rules_off=[entry]).codec
    assert codec.rules_off == []
    assert f'"{entry}", but no such rule' in codec.notes[0]


class EvenSumRule(Rule):
    type_name: ClassVar[str] = "even_sum"

    def find_violations(self, values, index):
        return values[:, self.reads].sum(axis=1) % 2 == 1


def test_registered_rule_type_is_enforced_saved_and_can_be_disabled(fit_copula, rng, monkeypatch):
    def discover_even_sums(search):
        search.add_if_valid(EvenSumRule(text="a + b is even", columns=("a", "b"), reads=(0, 1)))

    monkeypatch.setattr("ctsyn_core.table.rules.registry.RULE_TYPES", [*RULE_TYPES, EvenSumRule])
    monkeypatch.setattr("ctsyn_core.table.rules.registry.DISCOVERY_STEPS", [*DISCOVERY_STEPS, discover_even_sums])
    rows = pd.DataFrame(2 * rng.integers(0, 500, (80, 2)) + rng.integers(0, 2, (80, 1)), columns=["a", "b"])
    assert set(fit_copula(rows).sample().sum(axis=1) % 2) == {0}
    assert set(fit_copula(rows, rules_off=["even_sum(a, b)"]).sample().sum(axis=1) % 2) == {0, 1}


@pytest.mark.parametrize(
    "entry", ["calendar(day, month)", "The month of day decides month", "bands(day, month)", "formula(day, month)"]
)
def test_date_part_formula_is_disabled_by_released_identifiers_and_sentences(fit_copula, shop, entry):
    rows = pd.DataFrame({"day": shop.ordered, "month": shop.ordered.dt.month, "price": shop.price})
    assert [rule.text for rule in fit_copula(rows, rules_off=[entry]).codec.rules_off] == ["month = month(day)"]
