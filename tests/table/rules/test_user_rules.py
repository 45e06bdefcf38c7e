from contextlib import suppress

import numpy as np
import pandas as pd
import pytest

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.card import TableCard
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.columns import ColumnCodec
from ctsyn_core.table.rules.feature_index import FeatureIndex
from ctsyn_core.table.rules.registry import discover_rules


def test_bounds_and_comparisons_hold_in_synthetic_rows(fit_copula, shop):
    rows = shop.rename(columns={"km": "km (>= 1)", "ordered": "Order date"})
    rules = ["18 <= age < 65", "km (>= 1) > price", "`Order date` ≥ 2024-01-01", "total<400", "city != Graz"]
    model = fit_copula(rows, rules=rules)
    synthetic = model.sample()
    assert (synthetic.age.min(), synthetic.age.max()) == (18, 64)
    assert not (synthetic["km (>= 1)"] <= synthetic.price).any()
    assert synthetic["km (>= 1)"].isna().any()
    assert synthetic["Order date"].min() >= pd.Timestamp("2024-01-01")
    assert synthetic.total.max() < 400
    assert "Graz" not in set(synthetic.city)
    violation_count = (~shop.age.between(18, 64)).sum()
    assert f'"18 <= age < 65" is broken by {violation_count} of the 200 real rows' in model.codec.notes[0]


def test_user_inequality_preserves_gaps_despite_violating_row(fit_copula, shop):
    shop.loc[0, "sent"] -= pd.to_timedelta(365, "D")
    synthetic = fit_copula(shop, rules=["sent >= ordered"]).sample()
    assert (synthetic.sent - synthetic.ordered).dt.days.between(0, 8).all()


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("age", "Write a bound"),
        ("age >", "Write a bound"),
        ("age + 1 > qtty", '"qtty" is a column'),
        ("age = 2 * qtty", "not a number"),
        ("age = 2 * qty + (1", "Write a bound"),
        ("age = year(qty)", r"takes \(date\), not \(number\)"),
        ("age = min(qty)", "takes"),
        ("age + city > 3", "not \\(number, category"),
        ("age + qty", "Write a bound"),
        ("age > 3 whenever qty", "Write a bound"),
        ("qty > " + "(" * 500 + "age" + ")" * 500, "nested"),
        ("age = __import__('os').getpid() + qty", "not a number"),
        ("age, qty and city decide sent", "at most two keys"),
        ("Exactly one of age and qty is set", "only yes and no"),
        ("Age > 3", "is a column"),
        ("age > print('hello')", "not a number"),
        ("age < sent", "both hold numbers"),
        ("age = qty + 0.3 * qty + 100", "No real row obeys it"),
        ("city > Bonn", "no order"),
        ("age > 500", "No real row obeys it"),
    ],
)
def test_invalid_rule_raises_error_that_names_rule_and_cause(shop, rule, message):
    with pytest.raises(CTSynError, match=message) as error:
        TableCodec.fit(shop[["age", "qty", "sent", "city"]], TableCard(rules=[rule]))
    assert rule in str(error.value)


@pytest.fixture
def orders(shop):
    return shop[["city", "age", "qty", "price", "total", "km", "delivery", "ordered", "sent"]]


@pytest.mark.parametrize(
    ("rule", "check"),
    [
        ("age + 2 * qty <= 90", lambda t: t.age + 2 * t.qty <= 90),
        ("age < 30 or not (qty > 5 and price > 20)", lambda t: (t.age < 30) | (t.qty <= 5) | (t.price <= 20)),
        ('qty <= 10 whenever city is "Lyon" or "Graz"', lambda t: (t.qty <= 10) | ~t.city.isin(["Lyon", "Graz"])),
        ("qty = 1 whenever age < 18", lambda t: (t.qty == 1) | (t.age >= 18)),
        ("km is blank exactly when age is below 40", lambda t: t.km.isna() == (t.age < 40)),
        ("km is not blank whenever qty > 15", lambda t: t.km.notna() | (t.qty <= 15)),
        ("sent - ordered <= 2", lambda t: (t.sent - t.ordered).dt.days <= 2),
        ("sent = ordered + 2", lambda t: (t.sent - t.ordered).dt.days == 2),
        ("sent = ordered + 1 whenever city = Bonn", lambda t: ((t.sent - t.ordered).dt.days == 1) | (t.city != "Bonn")),
        ("weekday(ordered) <= 5", lambda t: t.ordered.dt.day_of_week < 5),
        ("mod(qty, 2) = 0", lambda t: t.qty % 2 == 0),
        ("age + qty = 50", lambda t: t.age + t.qty == 50),
        ('city = if(age < 40, "Bonn", "Kiel")', lambda t: t.city == np.where(t.age < 40, "Bonn", "Kiel")),
        ("qty = min(ceil(age / 10), 6)", lambda t: t.qty == np.minimum(np.ceil(t.age / 10), 6)),
    ],
)
def test_rule_in_grammar_holds_in_synthetic_rows(fit_copula, orders, rule, check):
    assert not check(orders).all()
    assert check(fit_copula(orders, rules=[rule]).sample(100)).all()


def test_equation_is_solved_for_a_blank_operand(fit_copula, orders):
    rows = orders[["qty", "price", "total"]].head(12)
    model = fit_copula(rows, rules=["total / qty = price"])
    assert [rule.is_user_defined for rule in model.codec.rules] == [True]
    pd.testing.assert_frame_equal(model.impute(rows.assign(total=rows.total.mask(rows.index < 2))), rows)


@pytest.mark.parametrize("level", ["Research and Development", "North (old)", "a, b", "kg 2"])
def test_level_needs_no_quotes(fit_copula, rng, level):
    rows = pd.DataFrame({"site": rng.choice([level, "East", "West"], 60), "kg": rng.normal(70, 9, 60).round(2)})
    assert set(fit_copula(rows, rules=[f"site != {level}"]).sample(50).site) == {"East", "West"}


@pytest.mark.parametrize("date_format", ["%d/%m/%Y", "%b %d, %Y"])
def test_thresholds_are_accepted_back_whatever_the_cell_format(fit_copula, rng, date_format):
    days, weights = (
        pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300, 200), "D"),
        rng.uniform(1, 1.2, 200),
    )
    rows = pd.DataFrame({"day": days.strftime(date_format), "kg": [f"{kg:.4f}".replace(".", ",") for kg in weights]})
    rows["fee"] = np.where(days < "2024-06-13", np.nan, rng.integers(1, 900, 200))
    rows["tax"] = np.where(weights < 1.125, 0, rng.integers(1, 900, 200))
    discovered = fit_copula(rows).codec.rules
    declared = fit_copula(rows, rules=[rule.text for rule in discovered]).codec.rules
    assert len(discovered) == 2
    assert [rule.when for rule in declared] == [rule.when for rule in discovered]


def test_random_token_sequence_is_enforceable_or_raises_user_error(orders, rng, monkeypatch):
    monkeypatch.setattr("ctsyn_core.table.rules.registry.DISCOVERY_STEPS", [])
    columns = ColumnCodec.fit(orders)
    index, values, people = FeatureIndex(columns), columns.encode(orders), columns.card.find_people(orders)
    operands = ["age", "city", "km", "sent", "delivery", "0", "1e999", '"Lyon"', "blank", "2023-13-45", "(age", "km)"]
    operands += ["year(sent)", "if(age > 3, km, qty)", "max(km, age)", "-qty", "luhn(km)", "not km is blank", "√km"]
    operators = [
        *"+*/^=<=≥,",
        "!=",
        "is",
        "is",
        "is not",
        "and",
        "or",
        "whenever",
        "exactly when",
        "decides",
        "add up to",
    ]
    accepted_count = 0
    for _ in range(600):
        pairs = zip(rng.choice(operands, rng.integers(2, 5)), rng.choice(operators, 4), strict=False)
        columns.card.rules[:] = [" ".join([token for pair in pairs for token in pair][:-1])]
        with suppress(CTSynError):
            for rule in discover_rules(index, values, people)[0]:
                rule.apply(values.copy(), index)
                rule.propagate_conditions({}, index)
                accepted_count += 1
    assert accepted_count >= 10
