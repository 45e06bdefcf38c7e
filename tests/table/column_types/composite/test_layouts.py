"""Seeded property tests: a randomly drawn layout is found, and every synthetic cell has it."""

import ast
import json
import random
import re
from datetime import date, timedelta

import pandas as pd
import pytest

ROW_COUNT = 150
SEPARATORS = [", ", ";", " | ", "、", "\n", " + ", " ", "・"]
VOCABULARIES = [
    ["red", "green", "blue", "black", "white", "grey"],
    ["Küche", "Büro", "Straße", "Wiese", "Höhle", "Brücke"],
    ["читать", "писать", "бегать", "плавать", "петь", "спать"],
    ["读书", "音乐", "运动", "做饭", "旅行", "电影"],
]


def draw_field(rng):
    """Return the sampler of a random kind of field, and the pattern of its values."""
    words, low = rng.choice(VOCABULARIES), rng.randint(10, 500)
    return rng.choice(
        [
            (lambda: str(rng.randint(low, 2 * low + 50)), r"\d+"),
            (lambda: f"{rng.uniform(1, 99):.2f}", r"\d+\.\d\d"),
            (lambda: rng.choice(words), f"(?:{'|'.join(words)})"),
            (lambda: str(date(2020, 1, 1) + timedelta(rng.randrange(900))), r"202\d-\d\d-\d\d"),
        ]
    )


def sample_column(fit_copula, cells):
    model = fit_copula(pd.DataFrame({"x": cells, "y": [index * 37 % 101 for index in range(len(cells))]}))
    synthetic = model.sample(200)
    assert not any(mask.any() for mask in model.codec.columns.find_invalid_cells(synthetic).values())
    return model.codec, synthetic.x


@pytest.mark.parametrize("seed", range(30))
def test_random_template_is_kept(fit_copula, seed):
    rng = random.Random(seed)
    fields = [(lambda: str(rng.randint(100, 999)), r"\d{3}"), *(draw_field(rng) for _ in range(rng.randint(1, 3)))]
    separators = [rng.choice([" / ", "|", " | ", "; ", " - ", "_", ": ", "、"]) for _ in fields[1:]]
    prefix, suffix = rng.choice([("", ""), ("(", ")"), ("[", "]"), ("https://a.example/", ""), ("n=", "")])
    literals = [prefix, *separators, suffix]

    def fill_template(values, escape=str):
        return "".join(escape(literal) + value for literal, value in zip(literals, [*values, ""], strict=True))

    cells = [fill_template([sample() for sample, _ in fields]) for _ in range(ROW_COUNT)]
    codec, synthetic = sample_column(fit_copula, cells)
    assert synthetic.str.fullmatch(fill_template([pattern for _, pattern in fields], re.escape)).all()
    assert len(codec.columns.features) > 2
    assert not codec.columns.features[0].levels
    assert synthetic.isin(cells).mean() < 0.5


@pytest.mark.parametrize("seed", range(12))
def test_random_list_of_options_keeps_vocabulary_order_and_frequencies(fit_copula, seed):
    rng = random.Random(seed)
    options, separator = rng.sample(rng.choice(VOCABULARIES), 6), SEPARATORS[seed % 8]
    rates = {option: rng.uniform(0.25, 0.65) for option in options}
    lists = [[option for option in options if rng.random() < rates[option]] or options[:1] for _ in range(ROW_COUNT)]
    _, synthetic = sample_column(fit_copula, [separator.join(items) for items in lists])
    synthetic_lists = [cell.split(separator) for cell in synthetic]
    assert all(items == [option for option in options if option in items] for items in synthetic_lists)
    for option in options:
        expected, actual = (sum(option in items for items in rows) / len(rows) for rows in (lists, synthetic_lists))
        assert actual == pytest.approx(expected, abs=0.13)


@pytest.mark.parametrize("seed", range(9))
def test_random_json_keeps_keys_types_and_style(fit_copula, seed):
    rng = random.Random(seed)
    number, flag, label, nested, optional, array = rng.sample(rng.choice(VOCABULARIES), 6)
    dump, load = [
        (json.dumps, json.loads),
        (lambda document: json.dumps(document, separators=(",", ":"), ensure_ascii=False), json.loads),
        (repr, ast.literal_eval),
    ][seed % 3]

    def generate_document():
        document = {number: rng.randint(1, 99), flag: rng.random() < 0.5, array: rng.sample("abcde", rng.randint(0, 3))}
        document[nested] = {label: rng.choice(["007", 'say "hi"' * (seed % 3 < 2) or "x", None])}
        return document | ({optional: round(rng.random(), 3)} if rng.random() < 0.5 else {})

    _, synthetic = sample_column(fit_copula, [dump(generate_document()) for _ in range(ROW_COUNT)])
    documents = list(map(load, synthetic))
    assert list(map(dump, documents)) == synthetic.tolist()
    assert {frozenset(document) - {number, flag, array, nested} for document in documents} == {
        frozenset(),
        frozenset({optional}),
    }
    assert {(type(document[number]), type(document[flag])) for document in documents} == {(int, bool)}
    assert {"007", None} < {document[nested][label] for document in documents}
    assert {item for document in documents for item in document[array]} == set("abcde")


@pytest.mark.parametrize("seed", range(10))
def test_random_key_agrees_with_its_row_and_is_new_and_unique(fit_copula, seed):
    rng = random.Random(seed)
    words, separator, order = rng.choice(VOCABULARIES), rng.choice("-_/|"), rng.sample(range(3), 3)
    transform = rng.choice([str, str.upper])

    def build_key(kind, day, serial):
        parts = [transform(kind), day.replace("-", ""), serial]
        return separator.join(parts[index] for index in order)

    rows = pd.DataFrame({"kind": rng.choices(words, k=ROW_COUNT)})
    rows["day"] = [str(date(2020, 1, 1) + timedelta(rng.randrange(900))) for _ in range(ROW_COUNT)]
    serials = map(str, rng.sample(range(10_000, 99_999), ROW_COUNT))
    rows["ref"] = list(map(build_key, rows.kind, rows.day, serials, strict=True))
    synthetic = fit_copula(rows).sample(200)
    new_serials = synthetic.ref.str.split(separator, regex=False).str[order.index(2)]
    assert synthetic.ref.tolist() == list(map(build_key, synthetic.kind, synthetic.day, new_serials, strict=True))
    assert synthetic.ref.is_unique
    assert not synthetic.ref.isin(rows.ref).any()


@pytest.mark.parametrize(
    "pattern",
    [
        "{a} x {b} x {c} cm",
        "{a}x{b}",
        "${a},000 - ${b},000",
        "POINT ({a}.{b} -{c}.{b})",
        "{a}.{b} ± 0.{c}",
        "{a}h {b}m",
        "{a},5 x {b},{c}",
    ],
)
def test_measurement_is_learned_as_numbers(fit_column, pattern, rng):
    cells = [pattern.format(a=a, b=b, c=c) for a, b, c in rng.integers(10, 60, (80, 3))]
    column = fit_column(cells)
    assert len(column.features) >= 2
    assert not any(feature.levels for feature in column.features)
    assert column.round_trip() == cells


def test_several_templates_and_statuses_round_trip(fit_column, rng):
    patterns = ["{}h {}m", "{}m", "", "n/a"]
    cells = [patterns[index % 7 % 4].format(*rng.integers(1, 59, 2)) for index in range(90)]
    assert fit_column(cells).round_trip() == cells


@pytest.mark.parametrize(
    "cells",
    [
        ["Europe/France/Paris", "Europe/Spain", "Asia/Japan/Osaka", "Asia/India"] * 20,
        ["Yes, often", "No, never", "Yes"] * 20,
        [f"ORD-2024-{index * 7919 % 99_991:05}" for index in range(60)],
        [f"2024-{index * 37:04}" for index in range(60)],
    ],
)
def test_labels_and_independent_keys_are_not_split(fit_column, cells):
    assert fit_column(cells).card.type in ("categorical", "ordinal", "identifier")


@pytest.mark.parametrize(
    "patterns",
    [
        ["v{a}.{b}.{c}"],
        ["19{a}.{b}.{c}"],
        ["2{a}/{b} R{c} 91V", "1{a}/{b} R{c} 88H", "2{a}/{b} R{c} 94T"],
        ["{a}.5 × {b}.{c} cm", "{a}.{c} × {b}.5 × {c}.5 cm"],
        ["PT{a}H5M", "PT{a}H30M"],
        ["7.{a}/10", "8.{b}/10"],
    ],
)
def test_numbers_within_any_text_are_fields(fit_column, patterns, rng):
    numbers = rng.integers(11, [60, 60, 19], (90, 3))
    cells = [patterns[index % len(patterns)].format(a=a, b=b, c=c) for index, (a, b, c) in enumerate(numbers)]
    column = fit_column(cells)
    assert column.card.type == "composite"
    assert not column.features[0].levels
    assert column.round_trip() == cells


def test_space_is_the_separator_if_a_finer_one_would_join_two_numbers(fit_copula):
    rng, scores = random.Random(0), [f"6-{games}"[::step] for games in range(5) for step in (1, -1)]
    _, synthetic = sample_column(fit_copula, [" ".join(rng.choices(scores, k=3)) for _ in range(ROW_COUNT)])
    assert set(synthetic.str.split().explode()) == set(scores)


def test_words_of_labels_are_no_options(fit_column):
    shades = ["", "dark ", "light ", "pale ", "very dark "]
    cells = [f"{shade}{color}{finish}" for shade in shades for color in VOCABULARIES[0] for finish in ("", " matt")]
    assert fit_column(cells * 3).card.type == "categorical"


@pytest.mark.parametrize("column_format", ["%d/%m/%Y", "%m/%d/%Y", "%Y-%m-%d %H:%M"])
@pytest.mark.parametrize("key_format", ["ORD-%Y%m%d", "L%y%m%d", "%y%m"])
def test_date_within_a_key_follows_the_date_column(fit_copula, column_format, key_format):
    days = pd.Series(pd.date_range("2023-01-01 09:30", periods=60, freq="11D").repeat(2))
    prefixes = days.dt.strftime(key_format)
    keys = prefixes + "-" + (prefixes.groupby(prefixes).cumcount() + 1).map("{:03}".format)
    synthetic = fit_copula(pd.DataFrame({"order_no": keys, "day": days.dt.strftime(column_format)})).sample(100)
    expected = pd.to_datetime(synthetic.day, format=column_format).dt.strftime(key_format)
    assert synthetic.order_no.str.rpartition("-")[0].tolist() == expected.tolist()
    assert synthetic.order_no.is_unique
    assert not synthetic.order_no.isin(keys).any()
