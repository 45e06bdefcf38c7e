import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from faker import Faker

from ctsyn_core.table.columns import ColumnCodec

PII_CASES = [
    ("a", "name", lambda faker: f"{faker.first_name()} {faker.last_name()}", r"[A-Z][a-z]+ [A-Z][a-z]+"),
    ("a", "name", lambda faker: f"{faker.last_name().upper()}, {faker.first_name()}", r"[A-Z]+, [A-Z][a-z]+"),
    ("Arzt", "name", lambda faker: f"Dr. {faker.last_name()}", r"Dr\. [A-Z][a-z]+"),
    ("Prénom", "first_name", lambda faker: faker.first_name().lower(), r"[a-z]+"),
    ("a", "email", lambda faker: faker.free_email(), r"[a-z\d]+@example\.(com|org|net)"),
    ("a", "phone", lambda faker: faker.numerify("(%##) 2##-####"), r"\(\d{3}\) 555-\d{4}"),
    ("a", "phone", lambda faker: faker.numerify("+49 17# #######"), r"\+49 17\d \d{7}"),
    ("Handy", "phone", lambda faker: faker.numerify("7#########"), r"7\d{9}"),
    ("a", "address", lambda faker: faker.numerify(f"%# {faker.last_name()} Road"), r"\d\d [A-Z][a-z]+ Road"),
    ("a", "address", lambda faker: faker.numerify(f"{faker.last_name()}straße %"), r"[A-Z][a-z]+straße \d"),
    ("a", "account", lambda faker: faker.numerify("DE## #### #### #### #### ##"), r"DE\d\d( \d{4}){4} \d\d"),
    ("a", "account", lambda faker: faker.credit_card_number("visa16"), r"4\d{15}"),
    ("a", "account", lambda faker: faker.ssn(), r"\d{3}-\d\d-\d{4}"),
    ("a", "ip", lambda faker: faker.ipv4_public(), r"10(\.\d+){3}"),
    ("username", "username", lambda faker: faker.user_name(), r"[a-z]+\d*"),
]


@pytest.fixture(scope="module")
def faker():
    return Faker()


@pytest.mark.parametrize(("header", "pii_type", "make_value", "pattern"), PII_CASES)
@pytest.mark.parametrize("unique_count", [60, 8])
def test_pii_is_detected_not_stored_and_replaced_in_the_same_format(
    fit_column, faker, header, pii_type, make_value, pattern, unique_count
):
    faker.seed_instance(0)
    real = ([make_value(faker) for _ in range(unique_count)] * 8)[:60]
    fitted = fit_column(real, header)
    generated = fitted.sample_cells(200, fitted.codec.create_used_values(None))
    assert (fitted.card.type, fitted.card.detail, fitted.features) == ("personal", pii_type, [])
    assert all(re.fullmatch(pattern, cell) for cell in generated)
    assert set(generated).isdisjoint(real)
    assert not any(cell in fitted.serialized for cell in real)


def test_constant_email_address_is_not_stored(fit_column):
    assert "wexlow" not in fit_column(["t.wexlow@example.org"] * 20).serialized


def test_names_detected_in_one_column_are_not_stored_by_others(rng):
    names = [f"{first} {last}" for first in ("Oru", "Velka", "Zimri") for last in ("Qast", "Ulvex", "Brinth")]
    rows = pd.DataFrame(
        {
            "Name": names * 4,
            "Buddy": rng.choice(names[:3], 36),
            "Step": rng.choice(["done", "open", "ask Oru Qast"], 36),
        }
    )
    codec = ColumnCodec.fit(rows)
    assert [card.type for card in codec.card.columns.values()] == ["personal", "personal", "placeholder"]
    assert "Qast" not in codec.model_dump_json()


def test_categorical_dtype_of_names_does_not_store_its_categories(fit_column):
    fitted = fit_column(pd.Categorical(["Oru Qast", "Velka Ulvex", "Zimri Brinth"] * 5), "name")
    assert "Qast" not in fitted.serialized
    assert max(Counter(fitted.sample_cells(50)).values()) == 5
    decoded = fitted.codec.decode(np.empty((5, 0)), fitted.rng, fitted.codec.create_used_values(None))
    assert decoded["name"].dtype == "category"


def test_fake_email_is_derived_from_the_fake_name_in_its_row():
    names = [(first, last) for first in ("Ana", "Ben", "Eva", "Ian", "Joy") for last in ("Cruz", "Khan", "Moss")]
    rows = pd.DataFrame(names, columns=["First name", "Last name"])
    rows["Manager"] = ["Paul Weber", "Rita Novak", "Omar Reyes"] * 5
    rows["Email"] = [f"{first}.{last}@firm.test".lower() for first, last in names]
    codec = ColumnCodec.model_validate_json(ColumnCodec.fit(rows).model_dump_json())
    generated = codec.decode(np.empty((300, 0)), np.random.default_rng(0), codec.create_used_values(rows))
    stems = (generated["First name"] + "." + generated["Last name"]).str.lower()
    assert (generated.Email.str.replace(r"\d?@example\.(com|org|net)$", "", regex=True) == stems).mean() > 0.97
    assert generated.Email.is_unique
