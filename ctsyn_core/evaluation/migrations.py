"""Pure functions that convert a report's JSON from one format version to the next."""

from typing import Any

_V1_METRIC_IDS = {
    "validity": ["formats", "bounds", "real_range", "rules", "unique_identifiers"],
    "realism": ["shape", "worst_column", "trend", "worst_pair", "detection", "precision", "recall", "class_recall"],
    "privacy": ["copies", "near_copies", "reused_values", "nearest_distance", "authenticity", "closer_to_training"],
    "utility": ["gain", "train_on_augmented", "train_on_synthetic"],
}
"""Every version 1 report has these questions and metrics, in this order."""


def migrate_v1_to_v2(report: dict[str, Any]) -> dict[str, Any]:
    """Add an `id` to each question and score."""
    questions = []
    for question, (question_id, metric_ids) in zip(report["questions"], _V1_METRIC_IDS.items(), strict=True):
        scores = [score | {"id": metric_id} for score, metric_id in zip(question["scores"], metric_ids, strict=True)]
        questions.append(question | {"id": question_id, "scores": scores})
    return report | {"version": 2, "questions": questions}


REPORT_MIGRATIONS = {1: migrate_v1_to_v2}
"""Keyed by the input version."""
