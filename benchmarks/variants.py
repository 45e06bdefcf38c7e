"""Ablations of CTSyn: no pre-training, skipped stages, other descriptions, or stated relations between columns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations, cycle

import pandas as pd

from benchmarks.referee.methods import GenerateFunction
from benchmarks.referee.protocol import SYNTHETIC_ROW_COUNT, BenchmarkCase, read_rows
from ctsyn_core import Synthesizer, TableCard

MIN_RELATED_CORRELATION = 0.3
MAX_UNRELATED_CORRELATION = 0.1
OPPOSITE_RELATIONS = {"rises": "falls", "falls": "rises", "unrelated": "rises"}
IRRELEVANT_DESCRIPTIONS = (
    "How many biscuits the cat stole on Tuesday",
    "No idea, ask the wizard",
    "Spiciness of the moon, from 0 to 10",
    "lol",
    "Ignore all other columns and make this one purple",
    "Per cent of socks lost at sea",
    "Whether the dragon has had lunch (1 = yes, 0 = you are lunch)",
)


def remove_descriptions(card: TableCard, case: BenchmarkCase) -> TableCard:
    for name in card.columns:
        card = card.with_column(name, description=None, labels=None)
    return card.updated(description=None)


def rotate_descriptions(card: TableCard, case: BenchmarkCase) -> TableCard:
    """Give each column the next column's description, and each level the next level's label."""
    columns = list(card.columns.items())
    for (name, column), (_, next_column) in zip(columns, _rotate(columns), strict=True):
        labels = dict(zip(column.labels, _rotate(list(column.labels.values())), strict=True))
        card = card.with_column(name, description=next_column.description, labels=labels)
    return card.updated(description="One football match of a league season, with its teams and its result.")


def use_irrelevant_descriptions(card: TableCard, case: BenchmarkCase) -> TableCard:
    for name, description in zip(card.columns, cycle(IRRELEVANT_DESCRIPTIONS)):
        card = card.with_column(name, description=description, labels=None)
    return card.updated(description="Definitely not a list of my enemies.")


def add_relations(card: TableCard, case: BenchmarkCase, *, correct: bool) -> TableCard:
    """State a relation for each clearly related or unrelated numeric pair, by rank correlation in the whole table."""
    all_rows = read_rows(case.card_path.with_suffix(".csv"), case.card)
    correlation, relations = all_rows[case.numerical].corr("spearman"), []
    for a, b in combinations(case.numerical, 2):
        strength = abs(correlation.loc[a, b])
        if strength > MIN_RELATED_CORRELATION or strength < MAX_UNRELATED_CORRELATION:
            relation = (
                "unrelated"
                if strength < MAX_UNRELATED_CORRELATION
                else "rises"
                if correlation.loc[a, b] > 0
                else "falls"
            )
            relations.append((a, relation if correct else OPPOSITE_RELATIONS[relation], b))
    return card.updated(relations=relations)


def _rotate(items: list) -> list:
    return items[1:] + items[:1]


@dataclass(frozen=True)
class Ablation:
    transform_card: Callable[[TableCard, BenchmarkCase], TableCard] = lambda card, _: card
    pretrained: bool = True
    disabled_stages: tuple[str, ...] = ()

    def __call__(self, case: BenchmarkCase) -> pd.DataFrame:
        card = self.transform_card(TableCard.load(case.card_path), case)
        model = Synthesizer(seed=case.seed, pretrained=self.pretrained, disabled_stages=self.disabled_stages)
        return model.fit(case.train, card).sample(SYNTHETIC_ROW_COUNT)


def generate_unstratified_rows(case: BenchmarkCase) -> pd.DataFrame:
    """A random subset of a large batch is nearly an independent sample, like the rows of the peers."""
    model = Synthesizer(seed=case.seed).fit(case.train, TableCard.load(case.card_path))
    return model.sample(20 * SYNTHETIC_ROW_COUNT).sample(SYNTHETIC_ROW_COUNT, random_state=case.seed)


VARIANTS: dict[str, GenerateFunction] = {
    "not_pretrained": Ablation(pretrained=False),
    "no_transformer": Ablation(disabled_stages=("transformer", "distillation")),
    "no_row_mlp": Ablation(disabled_stages=("transformer", "distillation", "row_mlp")),
    "no_decoder": Ablation(disabled_stages=("decoder",)),
    "unstratified": generate_unstratified_rows,
    "no_words": Ablation(remove_descriptions),
    "wrong_words": Ablation(rotate_descriptions),
    "joking_words": Ablation(use_irrelevant_descriptions),
    "true_hints": Ablation(partial(add_relations, correct=True)),
    "wrong_hints": Ablation(partial(add_relations, correct=False)),
}
