"""Nothing that fewer than `min_people` people share is in the synthetic rows, the saved model or the HTML report.

Each test runs at one seed. To select more: `CTSYN_CASE_SEEDS=0,1,2 pytest tests/test_disclosure.py`.
"""

import html
import json
import os
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

from ctsyn_core import Synthesizer, TableCard, evaluate, read_table
from ctsyn_core.table.codec import TableCodec

TESTS = Path(__file__).parent
SEEDS = [int(seed) for seed in os.environ.get("CTSYN_CASE_SEEDS", "0").split(",")]
ALPHABETS = [
    "abdefgiklmnoprstuvz",
    "абвгдежзиклмнопрсту",
    "αβγδεζηθικλμνξπρστυ",
    "ابتثجحخدذرزسشصضطعفق",
    "伟芳娜敏静丽强磊军洋勇艳杰娟涛明超秀霞",
    "กขคงจฉชซดตถทนบปผพฟม",
]


class Disclosure:
    """Everything that a user would share after fitting to `rows`."""

    def __init__(self, rows, seed, card=None):
        model = Synthesizer(seed=seed).fit(rows, card)
        self.rows, self.card, data = model.sample(500), model.card, model.to_bytes()
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]["ctsyn"]
        self.model_text = json.dumps(json.loads(header), ensure_ascii=False)
        stored = [tensor.ravel() for tensor in safetensors.numpy.load(data).values() if tensor.dtype == np.float64]
        self.model_numbers = np.concatenate([*stored, np.array(re.findall(r"-?\d+\.\d+", self.model_text), float)])
        with TemporaryDirectory() as directory:
            evaluate(rows, self.rows, card=model.card).to_html(path := Path(directory, "report.html"))
            report = html.unescape(path.read_text(encoding="utf-8"))
        self.report = re.sub(r"\\u([\da-f]{4})", lambda match: chr(int(match[1], 16)), report)
        self.codec = model.codec

    def find_leaked_texts(self, texts):
        outputs = {"rows": self.rows.to_csv(), "model": self.model_text, "report": self.report}
        return {(name, text) for text in set(texts) for name, output in outputs.items() if text in output}

    def find_leaked_quantities(self, rows, column):
        values = self.codec.columns.encode(rows)[:, self.codec.feature_index.value_features[column]]
        values = values[np.abs(values) > 1000] if (values % 1 == 0).all() else values  # Small integers occur anyway.
        return {*rows[column]} & {*self.rows[column]} | {*values} & {*self.model_numbers}


def plant_people(seed):
    """Return a table in a random script with random columns, its private label columns, and its private quantities."""
    rng, alphabet = np.random.default_rng(seed), list(ALPHABETS[seed % len(ALPHABETS)])
    count = int(rng.integers(20, 60))

    def make_word(length=6):
        return "".join(rng.choice(alphabet, length)).title()

    labels = {
        "code": [f"K{number}" for number in rng.choice(np.arange(10**5, 10**6), count, replace=False)],
        "name": [f"{make_word(5)} {make_word(7)}" for _ in range(count)],
        "phone": [str(number) for number in rng.integers(13 * 10**9, 19 * 10**9, count)],
        "address": [f"{make_word()} {rng.integers(1, 200)}, {make_word()}" for _ in range(count)],
        "postcode": [f"Q{rng.integers(10, 99)} {rng.integers(1, 9)}{rng.choice(list('ABDE'))}X" for _ in range(count)],
    }
    quantities = {
        "born": [str(np.datetime64("1940-01-01") + days) for days in rng.integers(0, 22_000, count)],
        "latitude": [f"{value:.6f}" for value in rng.normal(47.2, 0.05, count)],
        "balance": [f"{value:.2f}" for value in rng.lognormal(9, 0.5, count)],
    }
    label_names = rng.choice(list(labels), rng.integers(1, 4), replace=False).tolist()
    quantity_names = rng.choice(list(quantities), rng.integers(1, 4), replace=False).tolist()
    jobs = rng.choice([make_word(), make_word(), make_word()], count).astype(object)
    jobs[0] = make_word()  # One person's job, on all of their rows.
    people = pd.DataFrame(labels | quantities)[label_names + quantity_names]
    people = people.assign(sex=rng.choice([make_word(2), make_word(3)], count), job=jobs)
    row_counts = np.r_[8, rng.integers(2, rng.integers(4, 9), count - 1)]
    rows = people.loc[people.index.repeat(row_counts)].reset_index(drop=True)
    rows["level"] = rng.normal(120, 15, len(rows)).round(1).astype(str)
    rows["grade"] = rng.choice([make_word(), make_word()], len(rows))
    rows.loc[rng.integers(len(rows)), "grade"] = remark = " ".join(make_word() for _ in range(5))
    private_texts = [jobs[0], remark, *people[label_names].to_numpy().ravel()]
    rows = rows.sample(frac=1, random_state=seed, ignore_index=True) if rng.random() < 0.5 else rows
    headers = {name: make_word(8) for name in rows}
    return (
        rows.rename(columns=headers),
        private_texts,
        [headers[name] for name in quantity_names],
        people.drop_duplicates(),
    )


@pytest.mark.parametrize("seed", range(30))
def test_planted_people_are_found_and_their_labels_are_not_stored(seed):
    rows, private_texts, _, people = plant_people(seed)
    codec = TableCodec.fit(rows)
    assert codec.card.find_people(rows).count == pytest.approx(len(people), abs=2)
    stored_text = json.dumps(codec.model_dump(mode="json"), ensure_ascii=False)
    assert [text for text in private_texts if text in stored_text] == []


@pytest.mark.parametrize("seed", [3 * seed + offset for seed in SEEDS for offset in range(3)])
def test_planted_people_are_not_disclosed(seed):
    rows, private_texts, quantity_columns, _ = plant_people(seed)
    disclosure = Disclosure(rows, seed)
    assert not disclosure.find_leaked_texts(private_texts)
    for column in quantity_columns:
        assert not disclosure.find_leaked_quantities(rows, column)
        assert not disclosure.find_leaked_texts(rows[column])


@pytest.mark.parametrize("seed", SEEDS)
class TestReportedTables:
    @staticmethod
    def fit(name, seed, card=None):
        rows = read_table(TESTS / "cases" / "privacy" / f"{name}.csv")
        return rows, Disclosure(rows, seed, card)

    def test_patients_details_are_not_disclosed(self, seed):
        rows, disclosure = self.fit("visits", seed)
        assert not disclosure.find_leaked_texts([*rows.patient_id, *rows.postcode, *rows.date_of_birth])
        assert not disclosure.find_leaked_quantities(rows, "date_of_birth")
        assert set(disclosure.rows.diagnosis) == set(rows.diagnosis)

    def test_names_remarks_and_staff_numbers_are_not_disclosed(self, seed):
        rows, disclosure = self.fit("staff", seed)
        assert not disclosure.find_leaked_texts(
            ["Helen Marsh", "jane.doe", "m.rossi", "Okonkwo", "Lindqvist", "okafor", "acme"]
        )
        for column in ("GP", "Badge", "Payroll", "Staff no"):
            assert set(disclosure.rows[column]).isdisjoint(rows[column])
        assert set(disclosure.rows.Source) == {"LinkedIn", "Website", "Job fair", "Agency"}

    def test_integer_identifiers_are_new_and_unique(self, seed):
        rows, disclosure = self.fit("pid", seed)
        assert disclosure.rows.pid.is_unique
        assert set(disclosure.rows.pid).isdisjoint(rows.pid)

    def test_only_holder_of_a_job_is_not_disclosed(self, seed):
        assert not self.fit("rare", seed)[1].find_leaked_texts(["Director"])

    def test_stray_remark_is_dropped_and_its_column_is_learned(self, seed):
        _, disclosure = self.fit("stray", seed)
        assert not disclosure.find_leaked_texts(["Ann Lee", "900123"])
        assert set(disclosure.rows.grade) == {"mild", "moderate", "severe"}


@pytest.mark.parametrize("has_identifier", [True, False])
def test_people_with_one_changing_measurement_yield_new_people(has_identifier, rng):
    people = pd.DataFrame({"age": rng.integers(20, 70, 45), "sex": rng.choice(["F", "M"], 45)})
    people = people.assign(height=rng.integers(150, 200, 45), weight=rng.normal(75, 12, 45).round(1))
    rows = people.loc[people.index.repeat(6)].assign(pulse=rng.integers(55, 95, 270))
    rows = rows.reset_index(names="person", drop=not has_identifier)
    synthetic = Synthesizer().fit(rows).sample(540)
    assert len(synthetic) == 540
    assert synthetic.merge(people).empty


def test_min_people_sets_the_size_of_a_protected_group(rng):
    rows = pd.DataFrame({"job": ["Clerk"] * 50 + ["Driver"] * 44 + ["Pilot"] * 6, "age": rng.integers(20, 65, 100)})
    assert "Pilot" in TableCodec.fit(rows).features[0].levels
    assert not Disclosure(rows, 0, TableCard(min_people=10)).find_leaked_texts(["Pilot"])


def test_only_a_released_model_asks_to_be_trained_again(clinic):
    released = Synthesizer.load(TESTS / "formats" / "all_types_v2.ctsyn")
    assert "Train it again" in Synthesizer.load(released.to_bytes()).notes[0]
    current = Synthesizer.load(Synthesizer(steps=1).fit(clinic(40)).to_bytes())
    assert "Train it again" not in " ".join(current.notes)
