"""CT-BERT's three tables of AUC, with logistic regression and boosted trees beside it.

    python benchmarks/ctbert.py TABLES few-shot [--names NAME ...]
    python benchmarks/ctbert.py TABLES overall [--rows 2000] [--folds 5]
    python benchmarks/ctbert.py TABLES pooling --corpus CORPUS [--steps 200]

TABLES holds CSV files, each with its card as JSON. Scores are cached under --out, so an interrupted run
resumes. Delete that directory after changing the code or the weights.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, QuantileTransformer, StandardScaler

from ctsyn_core import CTBertClassifier, TableCard
from ctsyn_core.ctbert.network import CTBertConfig
from ctsyn_core.ctbert.pretrain import CTBertObjective, pretrain_ctbert
from ctsyn_core.ctbert.vocabulary import Pooling, embed_pooling_inputs
from ctsyn_core.serialization.atomic_write import atomic_write
from ctsyn_core.training.corpus.corpus import Corpus
from ctsyn_core.training.model_inputs import collect_schema_texts
from ctsyn_core.training.trainer import PretrainingRun

FEW_SHOT_TABLES = "vehicle", "pc4", "adult", "phishing", "cylinder-bands", "car"
SAMPLE_COUNT_BY_SHOTS = {5: 20, 10: 8, 20: 8}
FEW_SHOT_TEST_ROWS = 500
MIN_LARGE_TABLE_ROWS = 200
POOLING_TABLES = "vehicle", "adult", "car", "credit-g", "wilt"
POOLING_CORPUS_STRIDE = 6


@dataclass(frozen=True)
class BenchmarkSplit:
    table: str
    rows: int
    """Rows per class in the few-shot benchmark, otherwise the maximum training size."""
    seed: int
    card: TableCard
    train: pd.DataFrame
    test: pd.DataFrame

    def get_columns(self, *, numerical: bool) -> list[str]:
        column_cards = self.card.columns.items()
        return [
            name
            for name, column in column_cards
            if (column.type == "numerical") == numerical and name != self.card.target
        ]


EstimatorFactory = Callable[[BenchmarkSplit], BaseEstimator]


def create_logistic_regression(split: BenchmarkSplit, *, ranks: bool) -> BaseEstimator:
    """Use standardized numbers or their `ranks`. On a large table, cross-validate the L2 penalty."""
    rank_transform = QuantileTransformer(n_quantiles=min(len(split.train), 200)) if ranks else None
    inputs = make_column_transformer(
        (
            make_pipeline(SimpleImputer(keep_empty_features=True), rank_transform, StandardScaler()),
            split.get_columns(numerical=True),
        ),
        (OneHotEncoder(handle_unknown="ignore"), split.get_columns(numerical=False)),
    )
    model = LogisticRegression(max_iter=2000)
    if len(split.train) >= MIN_LARGE_TABLE_ROWS:
        c_values = np.array([0.03, 0.2, 1, 10])  # scikit-learn 1.10 replaces `C` with its inverse, `alpha`.
        grid = {"alpha": 1 / c_values} if "alpha" in model.get_params() else {"C": c_values}
        model = GridSearchCV(model, grid, scoring="roc_auc_ovr", cv=3)
    return make_pipeline(inputs, model)


def create_boosted_trees(split: BenchmarkSplit) -> BaseEstimator:
    """Native categorical support ignores levels of under ten rows, so small tables are one-hot encoded."""
    categories, is_large = split.get_columns(numerical=False), len(split.train) >= MIN_LARGE_TABLE_ROWS
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=250)
    one_hot = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    non_empty_columns = [name for name in split.get_columns(numerical=True) if split.train[name].notna().any()]
    trees = HistGradientBoostingClassifier(
        min_samples_leaf=int(np.clip(len(split.train) // 20, 2, 20)),
        max_features=0.3,
        categorical_features=list(range(len(categories))) if is_large and categories else None,
        random_state=split.seed,
    )
    inputs = make_column_transformer((codes if is_large else one_hot, categories), ("passthrough", non_empty_columns))
    return make_pipeline(inputs, trees)


def create_ctbert(split: BenchmarkSplit, **parameters: object) -> BaseEstimator:
    return CTBertClassifier(split.card, seed=split.seed).set_params(**parameters)


METHODS: dict[str, EstimatorFactory] = {
    "logistic": partial(create_logistic_regression, ranks=False),
    "logistic, ranks": partial(create_logistic_regression, ranks=True),
    "boosted trees": create_boosted_trees,
    "no pre-training": partial(create_ctbert, pretraining=None),
    "masked": partial(create_ctbert, pretraining="masked"),
    "contrastive": partial(create_ctbert, pretraining="contrastive"),
}


@cache
def load_table(path: Path) -> tuple[pd.DataFrame, TableCard]:
    card = TableCard.load(path.with_suffix(".json"))
    dtypes = {name: str for name, column in card.columns.items() if column.type != "numerical"}
    rows = pd.read_csv(path, dtype=dtypes, keep_default_na=False, na_values=[""])
    return rows.fillna(dict.fromkeys(dtypes, "")), card


def iterate_few_shot_splits(directory: Path, names: list[str]) -> Iterator[BenchmarkSplit]:
    for shots, sample_count in SAMPLE_COUNT_BY_SHOTS.items():
        for seed in range(sample_count):
            for name in names:
                rows, card = load_table(directory / f"{name}.csv")
                shuffled = rows.sample(frac=1, random_state=seed)
                train = shuffled.groupby(card.target).head(shots)
                yield BenchmarkSplit(name, shots, seed, card, train, shuffled.drop(train.index)[-FEW_SHOT_TEST_ROWS:])


def iterate_fold_splits(paths: list[Path], max_rows: int, fold_count: int) -> Iterator[BenchmarkSplit]:
    """Yield the first `fold_count` of five folds."""
    for fold in range(fold_count):
        for path in paths:
            rows, card = load_table(path)
            splits = StratifiedKFold(5, shuffle=True, random_state=0).split(rows, rows[card.target])
            train, test = (rows.iloc[indices] for indices in list(splits)[fold])
            yield BenchmarkSplit(
                path.stem, max_rows, fold, card, train.sample(frac=1, random_state=fold)[:max_rows], test
            )


def create_pooling_methods(corpus_path: Path, step_count: int, output_directory: Path) -> dict[str, EstimatorFactory]:
    """Pre-train each pooling and objective for `step_count` steps on a subset of the corpus."""
    full_corpus = Corpus.load(corpus_path)
    corpus = Corpus(full_corpus.tables[::POOLING_CORPUS_STRIDE], full_corpus.texts, full_corpus.quantized_embeddings)

    @cache
    def get_token_embeddings() -> dict[str, object]:
        groups = (group for table in corpus.tables for group in collect_schema_texts("", table.features))
        texts = sorted({text for group in groups for text in group}, key=lambda text: (len(text), text))
        return dict(zip(texts, embed_pooling_inputs(texts, "none"), strict=True))

    methods: dict[str, EstimatorFactory] = {}
    for pooling in get_args(Pooling):
        methods[f"{pooling}/no pre-training"] = partial(create_ctbert, pretraining=None, pooling=pooling)
        for objective in get_args(CTBertObjective):
            path = output_directory / f"{pooling}-{objective}-{step_count}.safetensors"
            if not path.exists():
                embed_tokens = (
                    None if pooling == "average" else lambda texts: [get_token_embeddings()[text] for text in texts]
                )
                run = PretrainingRun(path.with_suffix(".state"))
                pretrain_ctbert(
                    corpus,
                    objective,
                    step_count,
                    path,
                    run,
                    config=CTBertConfig(pooling=pooling),
                    embed_tokens=embed_tokens,
                )
            methods[f"{pooling}/{objective}"] = partial(create_ctbert, checkpoint=path)
    return methods


def compute_auc(method: EstimatorFactory, split: BenchmarkSplit) -> float:
    """Return the macro one-vs-rest AUC."""
    target = split.card.target
    model = method(split).fit(split.train.drop(columns=target), split.train[target])
    probabilities = model.predict_proba(split.test.drop(columns=target))
    return float(roc_auc_score(split.test[target].to_numpy()[:, None] == model.classes_, probabilities))


def score_methods(splits: Iterator[BenchmarkSplit], methods: dict[str, EstimatorFactory], path: Path) -> pd.DataFrame:
    """Return a row per split and a column per method, cached in `path`."""
    cached = json.loads(path.read_text()) if path.exists() else {}
    results = {}
    for split in splits:
        for name, method in methods.items():
            key = split.rows, split.table, split.seed, name
            if (text := json.dumps(key)) not in cached:
                cached[text] = compute_auc(method, split)
                with atomic_write(path) as file:
                    file.write(json.dumps(cached, indent=0).encode())
            results[key] = cached[text]
    return pd.Series(results).rename_axis(["rows", "table", "seed", None]).unstack()[list(methods)]


def print_results(results: pd.DataFrame) -> None:
    for rows, group in results.groupby("rows"):
        means = group.groupby("table").mean()
        means.loc["mean"] = means.mean()
        print(f"\n{rows} rows\n{means.round(3).to_string()}")
        by_seed = group.groupby("seed").mean()
        for objective in get_args(CTBertObjective):
            for baseline in ("no pre-training", "logistic"):
                gains = by_seed[objective] - by_seed[baseline]
                print(f"{objective} minus {baseline}: {gains.mean():+.4f}, standard error {gains.sem():.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", type=Path)
    parser.add_argument("part", choices=["few-shot", "overall", "pooling"])
    parser.add_argument("--out", type=Path, default=Path("runs/ctbert"))
    parser.add_argument("--names", nargs="+", default=FEW_SHOT_TABLES, help="the tables of the few-shot part")
    parser.add_argument("--rows", type=int, default=2000, help="maximum training rows")
    parser.add_argument("--folds", type=int, default=5, choices=range(1, 6), help="how many of the five to run")
    parser.add_argument("--corpus", type=Path, help="for the pooling table: a file from ctsyn corpus")
    parser.add_argument("--steps", type=int, default=200, help="of each pre-training for the pooling table")
    options = parser.parse_args()
    if options.part == "pooling" and options.corpus is None:
        parser.error("the pooling table needs --corpus")
    options.out.mkdir(parents=True, exist_ok=True)

    if options.part == "few-shot":
        splits = iterate_few_shot_splits(options.tables, options.names)
        print_results(score_methods(splits, METHODS, options.out / "few-shot.json"))
    elif options.part == "overall":
        splits = iterate_fold_splits(sorted(options.tables.glob("*.csv")), options.rows, options.folds)
        print_results(score_methods(splits, METHODS, options.out / "overall.json"))
    else:
        methods = create_pooling_methods(options.corpus, options.steps, options.out)
        splits = iterate_fold_splits(
            [options.tables / f"{name}.csv" for name in POOLING_TABLES], options.rows, options.folds
        )
        means = score_methods(splits, methods, options.out / f"pooling-{options.steps}.json").mean()
        print(means.set_axis(means.index.str.split("/", expand=True)).unstack().round(3).to_string())


if __name__ == "__main__":
    main()
