"""Run `python -m benchmarks.descriptions train` to fit the role classifier, and `... evaluate` to score it."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import save_file
from sklearn.linear_model import LogisticRegression

from benchmarks.descriptions.examples import load_examples
from benchmarks.descriptions.tables import LabelledTable, iter_card_tables, iter_labelled_tables
from ctsyn_core import TableCard, assign_roles
from ctsyn_core.descriptions import classifier


def train_classifier() -> None:
    examples = load_examples()
    features = classifier.extract_features(list(examples)).numpy()
    model = LogisticRegression(C=10, tol=1e-3).fit(features, list(examples.values()))
    weights = np.column_stack([model.coef_, model.intercept_]).astype(np.float32, order="C")
    save_file(dict(zip(map(str, model.classes_), weights, strict=True)), classifier.WEIGHTS_PATH)


def score_columns(table: LabelledTable, *, is_described: bool) -> list[bool]:
    """Return whether each column's type is right, and its being the subject or the time. Ordinal is categorical."""
    columns = {name: {"description": text} for name, text in table.descriptions.items() if is_described}
    card = TableCard.infer(table.rows, assign_roles(table.rows, TableCard(columns=columns)))
    return [
        {card.columns[name].type, expected} in ({expected}, {"ordinal", "categorical"})
        and (name in card.subject_columns, name == card.time) == (name == table.subject, name == table.time)
        for name, expected in table.types.items()
    ]


def print_scores(tables: list[LabelledTable]) -> None:
    scores = pd.concat(
        pd.DataFrame({"type": table.types, "description": table.descriptions}).assign(
            group=table.group,
            undescribed=score_columns(table, is_described=False),
            described=score_columns(table, is_described=True),
        )
        for table in tables
    )
    print(scores[~scores.described].to_string())
    print(scores.groupby("group")[["undescribed", "described"]].agg(["mean", "size"]).round(3))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["train", "evaluate"])
    parser.add_argument("--cards", type=Path, help="also score the tables with cards in its subdirectories")
    parser.add_argument("--weights", type=Path, default=classifier.WEIGHTS_PATH, help="the classifier's file")
    arguments = parser.parse_args()
    classifier.WEIGHTS_PATH = arguments.weights
    if arguments.command == "train":
        train_classifier()
    else:
        card_tables = iter_card_tables(arguments.cards) if arguments.cards else ()
        print_scores([*iter_labelled_tables("held_out"), *card_tables])
