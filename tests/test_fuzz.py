"""Seeded fuzzing of rules, conditions, cards and model files. Each input gives a result or a `CTSynError`."""

import copy
import json
import os
import random
from contextlib import suppress

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ctsyn_core import CTSynError, Synthesizer, TableCard, read_table
from ctsyn_core.sampling.request import parse_where, resolve_conditions
from ctsyn_core.serialization.archive import read_archive, write_archive
from ctsyn_core.serialization.migrations.model import MODEL_FORMAT_VERSION
from ctsyn_core.table.codec import TableCodec
from ctsyn_core.table.files import write_table

TRIAL_COUNT = int(os.environ.get("CTSYN_FUZZ_TRIES", "100"))
EDGE_CASE_VALUES = [
    None,
    True,
    0,
    -1,
    7,
    0.5,
    10**30,
    1e308,
    float("nan"),
    "",
    "x",
    "age",
    "\ud800",
    "9" * 400,
    [],
    [0],
    ["x"],
    {},
]
OPERANDS = st.sampled_from(
    [
        "age",
        "seen",
        "left",
        "ward",
        "id",
        "a<b",
        "north",
        "40",
        "-1e999",
        "nan",
        "1,5",
        "2024-03-01",
        "9" * 400,
        '"',
        "",
    ]
) | st.text(max_size=4)
CARD = {
    "version": 1,
    "description": "One stay",
    "target": "ward",
    "task": "classification",
    "columns": {
        "age": {"type": "numerical", "min": 0, "max": 120, "missing": ["999"], "decimal": "."},
        "ward": {"type": "ordinal", "order": ["north", "south", "east"], "labels": {"north": "Surgery"}},
        "seen": {"type": "datetime", "min": "2024-01-01", "day_first": False, "description": "Day of arrival"},
        "mail": {"type": "personal", "detail": "email"},
    },
    "relations": [["age", "rises", "fee"]],
    "rules": ["age >= 18", "seen < left"],
    "rules_off": ["no such rule"],
}


@pytest.fixture(scope="module")
def rows(clinic):
    rng, stays = np.random.default_rng(0), clinic(40)[["age", "ward"]]
    stays["id"] = [f"S-{1000 + index}" for index in stays.index]
    stays["mail"] = stays["id"] + "@example.org"
    stays["seen"] = np.datetime64("2024-01-01") + rng.integers(0, 200, 40)
    stays["left"] = stays["seen"] + rng.integers(1, 9, 40).astype("timedelta64[D]")
    stays["a<b"] = np.where(rng.random(40) < 0.2, np.nan, rng.normal(5, 1, 40).round(1))
    stays["fee"] = rng.uniform(10, 99, 40).round(2)
    stays["total"] = (stays["fee"] * stays["age"]).round(2)
    return read_table(stays.to_csv(index=False).encode())


@pytest.fixture(scope="module")
def model(rows):
    return Synthesizer(steps=2).fit(rows, TableCard(**CARD))


def mutate_json(tree, rng):
    """Return a copy of the JSON `tree` with one node deleted or replaced, and a description of the mutation."""

    def walk_nodes(node, path):
        for key in node if isinstance(node, dict) else range(min(len(node), 3)):
            yield node, key, (*path, key)
            if isinstance(node[key], dict | list):
                yield from walk_nodes(node[key], (*path, key))

    tree = copy.deepcopy(tree)
    node, key, path = rng.choice(list(walk_nodes(tree, ())))
    if rng.random() < 0.15:
        del node[key]
        return tree, f"{path} deleted"
    node[key] = rng.choice(EDGE_CASE_VALUES)
    return tree, f"{path} = {node[key]!r:.20}"


def run_fuzz_cases(create_case):
    """Fail on any exception but `CTSynError`. `create_case(rng)` returns a description and a function to call."""
    failures = []
    for seed in range(TRIAL_COUNT):
        description, run_case = create_case(random.Random(seed))
        try:
            with suppress(CTSynError):
                run_case()
        except Exception as error:
            failures.append(f"{description}: {error!r:.100}")
    assert not failures, "\n".join(failures)


def load_and_sample(header, tensors, directory):
    loaded = Synthesizer.load(write_archive("model", MODEL_FORMAT_VERSION, header, tensors))
    write_table(loaded.sample(3), directory / "new.csv")


@settings(max_examples=TRIAL_COUNT, derandomize=True, deadline=None)
@given(OPERANDS, st.lists(st.tuples(st.sampled_from(["<", " >= ", "=", "!=", "≤", "<>", " "]), OPERANDS), max_size=2))
def test_any_rule_is_accepted_or_quoted_in_the_error(rows, first, rest):
    text = first + "".join(operator + operand for operator, operand in rest)
    try:
        codec = TableCodec.fit(rows[["age", "ward", "id", "seen", "left", "a<b"]], TableCard(rules=[text]))
    except CTSynError as error:
        assert text.strip() in str(error)
    else:
        assert any(rule.is_user_defined for rule in codec.rules) == bool(text.strip())


@settings(max_examples=3 * TRIAL_COUNT, derandomize=True, deadline=None)
@given(OPERANDS, OPERANDS, st.sampled_from(["", "..", "|", "=", "..."]), OPERANDS)
def test_any_condition_gives_valid_intervals_or_ctsyn_error(model, column, first, separator, second):
    with suppress(CTSynError):
        conditions = resolve_conditions(model.codec, parse_where([f"{column}={first}{separator}{second}"], model.codec))
        assert all(low <= high for intervals in conditions.values() for low, high in intervals)


def test_mutated_card_is_accepted_or_raises_ctsyn_error(rows):
    def create_case(rng):
        mutated, description = mutate_json(CARD, rng)
        return (
            description,
            lambda: TableCodec.fit(rows, TableCard.load(json.dumps(mutated).encode())).card.to_json().encode(),
        )

    run_fuzz_cases(create_case)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_mutated_model_header_with_valid_checksum_samples_or_raises_ctsyn_error(model, tmp_path):
    with read_archive(model.to_bytes(), "model", MODEL_FORMAT_VERSION) as archive:
        header, tensors = archive.header, archive.tensors

    def create_case(rng):
        mutated, description = mutate_json(header, rng)
        return description, lambda: load_and_sample(mutated, tensors, tmp_path)

    run_fuzz_cases(create_case)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:The use of `x.T`:UserWarning")
def test_mutated_model_tensor_with_valid_checksum_samples_or_raises_ctsyn_error(model, tmp_path):
    with read_archive(model.to_bytes(), "model", MODEL_FORMAT_VERSION) as archive:
        header, tensors = archive.header, archive.tensors
    fitted_state = [name for name in tensors if not name.startswith("networks.")]
    mutations = {
        "truncated": lambda tensor: torch.atleast_1d(tensor)[1:],
        "doubled": lambda tensor: torch.hstack([tensor, tensor]),
        "flat": torch.flatten,
        "nested": lambda tensor: tensor[None],
        "integer": torch.Tensor.long,
        "zero": torch.zeros_like,
        "shifted": lambda tensor: tensor * 1000 - 5,
        "nan": lambda tensor: tensor * torch.nan,
    }

    def create_case(rng):
        name, mutation = rng.choice(fitted_state if rng.random() < 0.9 else list(tensors)), rng.choice(list(mutations))
        mutated = tensors | {name: mutations[mutation](tensors[name])}
        return f"{name} {mutation}", lambda: load_and_sample(header, mutated, tmp_path)

    run_fuzz_cases(create_case)
