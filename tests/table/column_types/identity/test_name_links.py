import pandas as pd
import pytest
from faker import Faker
from faker.providers.person.en_US import Provider

ROW_COUNT = 90


def generate_people(locale):
    faker = Faker(locale)
    faker.seed_instance(0)
    first_names = [(faker.first_name_female, faker.first_name_male)[index % 2]() for index in range(ROW_COUNT)]
    last_names = [faker.last_name() for _ in range(ROW_COUNT)]
    middle_names = [faker.first_name() if index % 3 else "" for index in range(ROW_COUNT)]
    return pd.DataFrame({"first_name": first_names, "middle_name": middle_names, "last_name": last_names})


@pytest.mark.parametrize(
    "build_name",
    [
        lambda first, middle, last: " ".join(filter(None, [first, middle, last])),
        lambda first, middle, last: f"{last.upper()}, {first}",
        lambda first, middle, last: f"{last}, {first} {middle[0]}." if middle else f"{last}, {first}",
        lambda first, middle, last: f"{first} {middle[0]}. {last}" if middle else f"{first} {last}",
    ],
)
def test_full_name_is_built_from_the_fake_parts(fit_copula, build_name):
    rows = generate_people("en_US")
    rows.insert(0, "name", [build_name(*parts) for parts in rows.to_numpy()])
    synthetic = fit_copula(rows).sample(100)
    assert synthetic.name.tolist() == [build_name(*parts) for parts in synthetic.to_numpy()[:, 1:]]
    assert not synthetic.name.isin(rows.name).any()


@pytest.mark.parametrize(
    ("locale", "column", "levels"),
    [("en_US", "q2", ["2", "1"]), ("de_DE", "Anrede", ["Frau", "Herr"]), ("el_GR", "sex", ["F", "M"])],
)
def test_first_names_agree_with_sex(fit_copula, locale, column, levels):
    people = generate_people(locale)
    rows = pd.DataFrame({"name": people.first_name + " " + people.last_name, column: levels * (ROW_COUNT // 2)})
    synthetic = fit_copula(rows).sample(200)
    first_names = synthetic.name.str.split().str[0]
    assert first_names[synthetic[column] == levels[0]].isin(Provider.first_names_female.keys()).all()
    assert first_names[synthetic[column] == levels[1]].isin(Provider.first_names_male.keys()).all()
    assert synthetic.name.is_unique


def test_unrelated_category_is_not_a_sex_column(fit_copula):
    rows = generate_people("en_US").assign(team=["A", "A", "B", "B", "B", "A"] * (ROW_COUNT // 6))
    assert "agree" not in fit_copula(rows).codec.columns.notes["first_name"]


def test_fields_and_user_names_follow_the_fake_name(fit_copula):
    people = generate_people("en_US")
    rows = pd.DataFrame({"prenom": people.first_name, "nom": people.last_name})
    rows["login"] = (rows.prenom + "." + rows.nom).str.lower()
    rows["contact"] = rows.prenom + " " + rows.nom + " <" + rows.login + "@post.test>"
    synthetic = fit_copula(rows.assign(age=[20, 30, 40] * (ROW_COUNT // 3))).sample(100)[rows.columns]
    for first, last, login, contact in synthetic.to_numpy():
        assert login.startswith(f"{first}.{last}".lower())
        assert contact.startswith(f"{first} {last} <{first.lower()}.{last.lower()}")
    assert synthetic.login.is_unique
    assert not synthetic.login.isin(rows.login).any()
