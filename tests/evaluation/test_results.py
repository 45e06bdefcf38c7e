"""The stored report format."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from ctsyn_core import CTSynError, evaluate
from ctsyn_core.evaluation.checks import privacy
from ctsyn_core.evaluation.migrations import migrate_v1_to_v2
from ctsyn_core.evaluation.results import load_report

V1_JSON = next(Path(__file__).parents[1].glob("formats/workspace_v1_trained/*-report.json")).read_bytes()


@pytest.fixture(scope="module")
def report(sample_fruit, card):
    return evaluate(*(sample_fruit(30, seed) for seed in range(3)), card)


def test_json_round_trip_preserves_report(report):
    assert json.loads(report.to_json())["version"] == 2
    assert load_report(report.to_json().encode()) == report


def test_version_1_report_loads_without_loss():
    loaded = load_report(V1_JSON)
    document = loaded.model_dump(mode="json", exclude_unset=True)
    for question in document["questions"]:
        for item in (question, *question["scores"]):
            del item["id"]
    assert document == json.loads(V1_JSON) | {"version": 2}
    assert all(question.answer in loaded.render_html() for question in loaded.questions)


def test_migrated_ids_select_the_same_metrics_as_current_ids(report):
    for question in load_report(V1_JSON).questions:
        current = report.get_question(question.id)
        assert current.title == question.title
        assert all(current.get_score(score.id).name == score.name for score in question.scores)


def test_migration_does_not_mutate_its_input():
    document = json.loads(V1_JSON)
    assert migrate_v1_to_v2(document)["version"] == 2
    assert document == json.loads(V1_JSON)


def test_metric_id_is_independent_of_name(monkeypatch, run_check, real):
    monkeypatch.setitem(privacy.METRICS, "copies", replace(privacy.METRICS["copies"], name="Exact matches"))
    score = run_check(privacy.check_privacy, real, real).get_score("copies")
    assert (score.name, score.value) == ("Exact matches", 1)


@pytest.mark.parametrize(
    "data",
    [V1_JSON[:-20], b"", b"\xff", b"[]", b"{}", b'{"version": 2}', b'{"version": 1, "questions": [3]}'],
    ids=["truncated", "empty", "binary", "array", "no_version", "no_fields", "invalid_question"],
)
def test_corrupt_report_raises(data):
    with pytest.raises(CTSynError, match="corrupt"):
        load_report(data)


def test_newer_version_raises():
    with pytest.raises(CTSynError, match="version 3 is not supported"):
        load_report(json.dumps(json.loads(V1_JSON) | {"version": 3}))
