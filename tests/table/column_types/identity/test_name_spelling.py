import string

import numpy as np
import pandas as pd
import pytest

from ctsyn_core.table.column_types.identity.name_lists import load_known_names
from ctsyn_core.table.columns import ColumnCodec

UNLISTED_NAMES = [
    "Koskivaara Lehtovirta Saarikoski Heinämäki Niemistö Tuomisto Rautiainen Kärkkäinen Pulkkinen Mäkeläinen",
    "Bondarenko Kovalchuk Tkachenko Shevchuk Polishchuk Savchenko Lysenko Marchenko Rudenko Zinchenko",
    "KAZLAUSKAS JANKAUSKAS STANKEVIČIUS ŽUKAUSKAS PAULAUSKAS URBONAS NAVICKAS RIMKUS BALČIŪNAS SAKALAUSKAS",
    "Лапшин Зимина Карпухин Ерохин Рябцева Тюленев Шумилова Жмыхов Коростелёв Пантюхина",
]
LABELS = [
    "Gießen Marburg Fulda Kassel Wetzlar Limburg Hanau Offenbach Bensheim Korbach",
    "Leeds Bristol Sheffield Norwich Swindon Exeter Luton Oxford Plymouth Carlisle",
    "Camisa Pantalón Zapato Chaqueta Falda Vestido Bufanda Sombrero Calcetín Abrigo",
    "Quercus Fagus Betula Pinus Picea Abies Fraxinus Tilia Populus Carpinus",
]
INVENTED_WORDS = [
    "Qwenzor",
    "Blorvik",
    "Zantuk",
    "Vremmel",
    "Okrandt",
    "Jurvane",
    "Maldrek",
    "Pirrow",
    "Stavnik",
    "Korvath",
]
RANDOM_SLUGS = list(map("".join, np.random.default_rng(0).choice(list(string.ascii_lowercase), (10, 8))))
CODES = [48213, 10977, 73502, 29164, 91838, 55020, 36749, 82391, 64475, 17606]


def fit_repeated_values(**entity_columns):
    """Return rows that repeat the `entity_columns`, their codec after a JSON round trip, and the decoded rows."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(entity_columns).iloc[rng.permutation(80) % 10].reset_index(drop=True)
    rows = rows.assign(summa=rng.lognormal(3, 1, 80).round(2)).astype(str)
    codec = ColumnCodec.model_validate_json(ColumnCodec.fit(rows).model_dump_json())
    return rows, codec, codec.decode(codec.encode(rows), rng, codec.create_used_values(rows))


def assert_replaced(rows, codec, decoded, name):
    assert set(decoded[name]).isdisjoint(["", *rows[name]])
    assert not any(text in codec.model_dump_json() for text in rows[name])


@pytest.mark.parametrize("names", UNLISTED_NAMES)
def test_unlisted_names_under_an_unknown_header_are_replaced(names):
    assert len(load_known_names("last") & set(names.lower().split())) <= 2
    assert_replaced(*fit_repeated_values(xq=names.split()), "xq")


@pytest.mark.parametrize("labels", [*LABELS, " ".join(INVENTED_WORDS)])
def test_towns_products_and_species_are_learned(labels):
    rows, _, decoded = fit_repeated_values(xq=labels.split())
    assert decoded.xq.equals(rows.xq)


def test_words_that_each_have_one_sex_are_people():
    rows, codec, decoded = fit_repeated_values(xq=INVENTED_WORDS, sp=["F", "M"] * 5)
    assert codec.card.subject == "xq"
    assert_replaced(rows, codec, decoded, "xq")


@pytest.mark.parametrize("column_order", [1, -1])
@pytest.mark.parametrize(
    ("directory", "slugs"),
    [
        ("https://shop.test/", [f"aino-{name.lower()}" for name in UNLISTED_NAMES[1].split()]),
        ("https://shop.test/c?x=", RANDOM_SLUGS),
        ("/customers/", LABELS[1].lower().split()),
    ],
)
def test_integer_code_with_a_profile_url_is_the_subject(directory, slugs, column_order):
    columns = [("asiakas", CODES), ("linkki", [directory + slug for slug in slugs])]
    rows, codec, decoded = fit_repeated_values(**dict(columns[::column_order]))
    assert codec.card.subject == "asiakas"
    assert_replaced(rows, codec, decoded, "asiakas")
    assert_replaced(rows, codec, decoded, "linkki")
    assert decoded.linkki.str.startswith(directory).all()


@pytest.mark.parametrize(
    "urls",
    [
        [
            f"https://shop.test/{color}-{item}"
            for color in ("blue", "green")
            for item in ["table", "chair", "door", "box", "bag"]
        ],
        [f"https://shop.test/{town.lower()}" for town in LABELS[0].split()],
        [f"https://shop.test/products/{slug}" for slug in RANDOM_SLUGS],
    ],
)
def test_code_with_the_url_of_a_product_or_town_is_learned(urls):
    rows, codec, decoded = fit_repeated_values(tunnus=CODES, linkki=urls)
    assert codec.card.subject == ""
    assert decoded.equals(rows)


def test_leading_integer_code_of_a_named_subject_is_replaced():
    names = [f"Anna {name}" for name in UNLISTED_NAMES[1].split()]
    assert_replaced(*fit_repeated_values(asiakas=CODES, nimi=names), "asiakas")
