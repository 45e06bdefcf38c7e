"""Property tests: random instances of each structure are kept, and their sentences parse back to the same rules."""

import os

import numpy as np
import pandas as pd
import pytest

from ctsyn_core.table.rules import constant_sum

ROW_COUNT = 200
NAMES = [
    *["Größe (cm)", "prix, net", "数量", "a-b", "x / y", "in and out", "max", "2020", "% off", "it is", "not set"],
    *["Цена", "km (>= 1)", "owner's", "Q1: 5 + 3?", "month", "A", "A B", "x²", "v(g)"],
]
LEVELS = ["Nord", "Süd", "東", 'size 5"', "R and D", "a, b", "x > 1", "one or two", "A", "été"]
STRUCTURES = {}


def register_structure(plant):
    """`plant(rng, rows)` adds columns to `rows`, and returns a function that tests each row of a table."""
    STRUCTURES[plant.__name__.removeprefix("plant_")] = plant
    return plant


def plant_column(rows, compute):
    """Add the column "y", which must equal `compute(table)`."""
    rows["y"] = compute(rows)
    if not pd.api.types.is_float_dtype(rows.y):
        return lambda table: table.y == compute(table)
    rows["y"] = rows.y.round(2)
    return lambda table: (table.y - compute(table)).abs() < 0.00501


def choose(rng, *options):
    return options[rng.integers(len(options))]


def draw_term(rng):
    weight = choose(rng, 0.5, 1.2, 1.5, 2, 3, 0.25)
    return choose(
        rng,
        lambda t: weight * t.price,
        lambda t: weight * t.qty * t.price,
        lambda t: t.price + t.fee,
        lambda t: weight * t.fee + 10,
        lambda t: t.qty * t.price + t.fee,
        lambda t: 100 * t.price / t.qty,
    )


@register_structure
def plant_arithmetic(rng, rows):
    return plant_column(rows, draw_term(rng))


@register_structure
def plant_compound_term(rng, rows):
    return plant_column(
        rows,
        choose(
            rng,
            lambda t: 100 * (t.price - t.cost) / t.cost,
            lambda t: 100 * t.price / (t.price + t.fee),
            lambda t: t.qty * (t.price - t.cost),
            lambda t: np.log10(t.price),
        ),
    )


@register_structure
def plant_directed_rounding(rng, rows):
    function, divisor = choose(rng, np.floor, np.ceil), choose(rng, 3, 4, 5)
    return plant_column(rows, lambda t: function(t.price / divisor).astype(int))


@register_structure
def plant_flag_surcharges(rng, rows):
    levels, weights = choose(rng, ["ja", "nein"], ["是", "否"]), rng.choice([2, 3.5, 10], 2)
    rows["start"], rows["end"] = rng.choice(levels, (2, len(rows)))
    return plant_column(rows, lambda t: t.price + (t[["start", "end"]] == levels[0]) @ weights)


@register_structure
def plant_rate_by_level(rng, rows):
    rows["other"], rates = rng.choice(LEVELS, len(rows)), dict(zip(LEVELS, rng.integers(5, 99, 10) / 100, strict=True))
    return plant_column(rows, lambda t: t.price * t.other.map(rates))


@register_structure
def plant_mean_of_filled_cells(rng, rows):
    rows["fee"] = rows.fee.mask(rng.random(len(rows)) < 0.2)
    return plant_column(rows, lambda t: t[["price", "fee", "cost"]].mean(axis=1))


@register_structure
def plant_comparison(rng, rows):
    rows["end"], limit = rows.day + pd.to_timedelta(rng.integers(-15, 20, len(rows)), "D"), choose(rng, 0, 7)
    return plant_column(rows, lambda t: (t.end - t.day).dt.days.gt(limit).map({True: LEVELS[0], False: LEVELS[1]}))


@register_structure
def plant_subtotal(rng, rows):
    rows["y"] = rng.integers(20, 200, len(rows))
    rows["start"] = rng.binomial(rows.y, rng.uniform(0.2, 0.8, len(rows)))
    rows["end"] = rng.binomial(rows.y - rows.start, rng.uniform(0.4, 1, len(rows)))
    return lambda t: t.start + t.end <= t.y


@register_structure
def plant_level_threshold(rng, rows):
    threshold = rng.integers(9, 13)
    is_eligible = (rows.qty >= threshold) & (rng.random(len(rows)) < 0.75)
    rows["y"] = np.where(is_eligible, LEVELS[3], rng.choice(LEVELS[:3], len(rows)))
    return lambda t: (t.qty >= threshold) | (t.y != LEVELS[3])


@register_structure
def plant_extremum(rng, rows):
    names, function = ["price", "fee", "cost"][: rng.integers(2, 4)], choose(rng, "min", "max")
    return plant_column(rows, lambda t: t[names].agg(function, axis=1))


@register_structure
def plant_range(rng, rows):
    rows.insert(3, "other", rng.uniform(1, 70, len(rows)).round(2))
    names = ["price", "fee", "cost", "other"][rng.integers(2) :]
    return plant_column(rows, lambda t: t[names].max(axis=1) - t[names].min(axis=1))


@register_structure
def plant_remainder(rng, rows):
    rows["other"], modulus, offset = rng.integers(20, 900, len(rows)), choose(rng, 3, 7, 12, 60), rng.integers(2)
    return plant_column(rows, lambda t: t.other % modulus + offset)


@register_structure
def plant_month_shift(rng, rows):
    rows["other"] = rng.choice([1, 2, 3, 6], len(rows))
    count_months = choose(rng, lambda count: 6, lambda count: count, lambda count: 12 * count)
    days = choose(rng, 0, -1)

    def shift_date(row):
        return row.day + pd.DateOffset(months=count_months(row.other)) + pd.Timedelta(days=days)

    return plant_column(rows, lambda t: t.apply(shift_date, axis=1))


@register_structure
def plant_threshold_by_level(rng, rows):
    levels = rng.choice(LEVELS, rng.integers(2, 4), replace=False)
    rows["other"], thresholds = rng.choice(levels, len(rows)), dict(zip(levels, [6, 12, 16], strict=False))
    return plant_column(rows, lambda t: (t.qty < t.other.map(thresholds)).map({True: "low", False: "normal"}))


@register_structure
def plant_cap_by_level(rng, rows):
    caps, function = dict(zip(rows.kind.unique(), [30, 45, 20, 50], strict=False)), choose(rng, np.minimum, np.maximum)
    return plant_column(rows, lambda t: function(t.price, t.kind.map(caps)))


@register_structure
def plant_offset_inequality(rng, rows):
    offset = rng.integers(14, 19)
    rows["other"] = rng.integers(offset + 2, 66, len(rows))
    rows["y"] = (rng.beta(choose(rng, 1.5, 3), 1, len(rows)) * (rows.other - offset + 1)).astype(int)
    return lambda t: t.y <= t.other - offset


@register_structure
def plant_minimum_age(rng, rows):
    age = pd.DateOffset(years=int(rng.integers(14, 22)))
    rows["start"] = pd.Timestamp("1955-01-01") + pd.to_timedelta(rng.integers(0, 16000, len(rows)), "D")
    earliest = rows.start + age
    rows["y"] = (earliest + (pd.Timestamp("2024-01-01") - earliest) * rng.random(len(rows)) ** 2).dt.normalize()
    return lambda t: t.y >= t.start + age


@register_structure
def plant_clipping(rng, rows):
    limit = choose(rng, 40, 55, 60)
    return plant_column(
        rows,
        choose(
            rng,
            lambda t: (t.price - t.fee).clip(lower=0),
            lambda t: (t.price - t.fee).abs(),
            lambda t: (t.price + t.fee).clip(upper=limit),
            lambda t: t.price.clip(15, limit - 10),
        ),
    )


@register_structure
def plant_category_branch(rng, rows):
    terms = {level: draw_term(rng) for level in rows.kind.unique()}
    return plant_column(rows, lambda t: sum(term(t) * (t.kind == level) for level, term in terms.items()))


@register_structure
def plant_threshold_branch(rng, rows):
    below, above, threshold = draw_term(rng), draw_term(rng), rng.integers(6, 15)
    return plant_column(rows, lambda t: below(t).where(t.qty < threshold, above(t)))


@register_structure
def plant_date_part(rng, rows):
    return plant_column(
        rows,
        choose(
            rng,
            lambda t: t.day.dt.isocalendar().week.astype(int),
            lambda t: t.day.dt.day,
            lambda t: t.day.dt.day_of_year,
            lambda t: t.day.dt.strftime("%Y-%m"),
            lambda t: t.day.dt.strftime("%A"),
            lambda t: t.day - pd.to_timedelta(t.day.dt.day_of_week, "D"),
        ),
    )


@register_structure
def plant_completed_years(rng, rows):
    rows["start"] = pd.Timestamp("1950-01-01") + pd.to_timedelta(rng.integers(0, 18000, len(rows)), "D")
    get_end = choose(rng, lambda t: t.day, lambda t: pd.Series(pd.Timestamp("2024-06-30"), t.index))

    def count_years(table):
        start, end = (dates.dt.strftime("%Y%m%d").astype(int) for dates in (table.start, get_end(table)))
        return (end - start) // 10000

    return plant_column(rows, count_years)


@register_structure
def plant_elapsed_time(rng, rows):
    start, unit = rng.integers(0, 288, len(rows)) * 5, choose(rng, 1, 60)
    for name, minutes in (("start", start), ("end", start + rng.integers(12, 120, len(rows)) * 5)):
        rows[name] = [f"{minute // 60 % 24:02}:{minute % 60:02}" for minute in minutes]

    def compute_duration(table):
        start, end = (pd.to_timedelta(table[name] + ":00").dt.total_seconds() / 60 for name in ("start", "end"))
        return (end - start) % 1440 / unit

    return plant_column(rows, compute_duration)


@register_structure
def plant_two_key_lookup(rng, rows):
    rows["other"] = rng.choice(choose(rng, LEVELS[:5], [1, 2, 5, 10]), len(rows))
    prices = {(a, b): round(rng.uniform(1, 90), 2) for a in rows.kind.unique() for b in rows.other.unique()}
    return plant_column(rows, lambda t: pd.Series(map(prices.get, zip(t.kind, t.other, strict=True)), dtype=float))


@register_structure
def plant_bands(rng, rows):
    thresholds = [0, rng.integers(4, 8), rng.integers(11, 16), 99]
    return plant_column(rows, lambda t: pd.cut(t.qty, thresholds, labels=LEVELS[:3]).astype(str))


@register_structure
def plant_conditional_blank(rng, rows):
    levels = rows.kind.unique()[: rng.integers(1, 3)]
    rows["y"] = rows.cost.sample(frac=1, random_state=0, ignore_index=True).mask(rows.kind.isin(levels))
    return lambda t: t.y.isna() == t.kind.isin(levels)


@register_structure
def plant_implication(rng, rows):
    threshold = rng.integers(6, 10)
    rows["y"] = rng.integers(1, 900, len(rows)) * ((rows.qty >= threshold) & (rng.random(len(rows)) < 0.75))
    return lambda t: (t.qty >= threshold) | (t.y == 0)


@register_structure
def plant_inequality(rng, rows):
    rows["y"] = rows.day + pd.to_timedelta(rng.integers(0, rng.integers(20, 90), len(rows)), "D")
    return lambda t: t.y >= t.day


@register_structure
def plant_combinations(rng, rows):
    allowed = {level: np.roll(LEVELS[:5], i)[:3] for i, level in enumerate(rows.kind.unique())}
    rows["y"] = [str(rng.choice(allowed[level])) for level in rows.kind]
    return lambda t: pd.Series([level in allowed[key] for key, level in zip(t.kind, t.y, strict=True)])


@register_structure
def plant_bounded_sum(rng, rows):
    low, high = choose(rng, (0, 100), (80, 100), (180, 200))
    parts = rng.integers(0, high, (100_000, rng.integers(2, 4)))
    names = ["y", "start", "end"][: parts.shape[1]]
    rows[names] = parts[(parts.sum(axis=1) >= low) & (parts.sum(axis=1) <= high)][: len(rows)]
    return lambda t: t[names].sum(axis=1).between(low, high)


@register_structure
def plant_permutation(rng, rows):
    names, start = ["y", "start", "end", "other", "last"][: rng.integers(3, 6)], rng.integers(2)
    rows[names] = (rng.normal(size=(len(rows), len(names))) + np.arange(len(names)) / 3).argsort().argsort() + start
    return lambda t: pd.Series((np.sort(t[names]) == np.arange(len(names)) + start).all(axis=1))


@register_structure
def plant_gap(rng, rows):
    factor = choose(rng, 10, 100)
    rows["y"] = (rng.normal(70, 8, len(rows)) * np.where(np.arange(len(rows)) < 5, factor, 1)).round(1)
    return lambda t: ~t.y.between(120, 40 * factor)


def make_instance(structure, seed):
    """Return a table with random column names, and a function that tests the rows of a table with those names."""
    rng = np.random.default_rng([seed, *structure.encode()])
    rows = pd.DataFrame({name: rng.uniform(1, 70, ROW_COUNT).round(2) for name in ("price", "fee", "cost")})
    rows["qty"] = rng.integers(1, 20, ROW_COUNT)
    rows["kind"] = rng.choice(rng.choice(LEVELS, rng.integers(3, 5), replace=False), ROW_COUNT)
    rows["day"] = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 1100, ROW_COUNT), "D")
    check = STRUCTURES[structure](rng, rows)
    if seed % 2:  # Plant an exception: a value of "y" from another row that violates the structure, if there is one.
        rows.loc[7, "y"] = next((y for y in rows.y[8:20] if not check(rows.assign(y=y))[7]), rows.y[7])
    columns = rows.columns
    return rows.set_axis(rng.choice(NAMES, len(columns), replace=False).tolist(), axis=1), lambda t: check(
        t.set_axis(columns, axis=1)
    )


@pytest.mark.parametrize("seed", range(int(os.environ.get("CTSYN_PROPERTY_SEED_COUNT", "2"))))
@pytest.mark.parametrize("structure", STRUCTURES)
def test_random_structure_is_kept_and_its_sentences_are_accepted_back(fit_copula, monkeypatch, structure, seed):
    rows, check = make_instance(structure, seed)
    model = fit_copula(rows, subject="")
    assert check(model.sample(200)).mean() >= 0.98, model.rule_texts

    monkeypatch.setattr("ctsyn_core.table.rules.registry.DISCOVERY_STEPS", [constant_sum.discover_constant_sums])
    declared = fit_copula(rows, subject="", rules=model.rule_texts)
    assert check(declared.sample(200)).mean() >= 0.98, model.rule_texts
    shuffled = pd.DataFrame({name: np.roll(rows[name], shift) for shift, name in enumerate(rows)})
    expected, actual = (codec.find_violations(shuffled) for codec in (model.codec, declared.codec))
    assert {text: mask.tolist() for text, mask in actual.items()} == {t: mask.tolist() for t, mask in expected.items()}
