"""The paper's Table 4: reconstruction by briefly pre-trained autoencoders, with and without text embeddings.

python -m benchmarks.metadata TABLES --corpus runs/corpus.ctsyn

"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import pandas as pd
import torch
from torch import Generator, Tensor, nn

from benchmarks.experiment import create_parser, print_table
from benchmarks.referee.protocol import iterate_cases
from benchmarks.referee.store import load_or_compute
from ctsyn_core import TableCard
from ctsyn_core.model.autoencoder.vae import BetaSchedule, DecoderOutput, compute_vae_losses
from ctsyn_core.model.backbone import get_architecture
from ctsyn_core.model.embedding.schema_embeddings import SchemaEmbeddings
from ctsyn_core.model.embedding.text_encoder import TEXT_EMBEDDING_WIDTH, embed_texts
from ctsyn_core.model.marginals.quantiles import Marginals
from ctsyn_core.model.presets import PRESETS, NetworkPreset
from ctsyn_core.training.corpus.corpus import Corpus, CorpusTable
from ctsyn_core.training.model_inputs import TextEmbedder, collect_schema_texts, embed_schema, get_numeric_domains
from ctsyn_core.training.trainer import (
    PretrainingRun,
    TrainingStage,
    create_accelerator,
    create_generator,
    run_training,
)

MAX_COLUMNS = 8
MAX_TEST_ROWS = 40
TABLES_PER_STEP = 2
ROWS_PER_TABLE = 32
LATENT_PRESETS = {
    "pooled": PRESETS["compact"].model_copy(update={"queries": MAX_COLUMNS, "coder_layers": 2}),
    "per-column": PRESETS["compact"],
}

SchemaTransform = Callable[[SchemaEmbeddings], SchemaEmbeddings]


def keep_schema(schema: SchemaEmbeddings) -> SchemaEmbeddings:
    return schema


def remove_column_texts(schema: SchemaEmbeddings) -> SchemaEmbeddings:
    return replace(schema, columns=torch.zeros_like(schema.columns))


def use_position_codes(schema: SchemaEmbeddings) -> SchemaEmbeddings:
    """Use fixed random codes, because the sinusoidal encodings of so few positions are nearly parallel."""
    codes = torch.randn(MAX_COLUMNS, TEXT_EMBEDDING_WIDTH, generator=create_generator(0))
    return replace(schema, columns=codes[: len(schema.columns)], table=torch.zeros_like(schema.table))


VARIANTS: dict[str, tuple[SchemaTransform, SchemaTransform]] = {
    "column-and-table": (keep_schema, keep_schema),
    "table-only": (remove_column_texts, keep_schema),
    "positions": (use_position_codes, use_position_codes),
}
"""The schema transforms of the encoder and the decoder."""


class TransformedSchemaModule(nn.Module):
    """An encoder or decoder that receives a transformed schema."""

    def __init__(self, network: nn.Module, transform: SchemaTransform) -> None:
        super().__init__()
        self.network, self.transform = network, transform

    def forward(self, inputs: Tensor, schema: SchemaEmbeddings) -> tuple[Tensor, Tensor] | DecoderOutput:
        return self.network(inputs, self.transform(schema))


@dataclass(frozen=True)
class EncodedTable:
    """The first `MAX_COLUMNS` columns of a table, as autoencoder inputs."""

    schema: SchemaEmbeddings
    train: Tensor
    test: Tensor

    @classmethod
    def from_corpus_table(
        cls, table: CorpusTable, embed: TextEmbedder, shuffle_generator: Generator | None = None
    ) -> Self:
        count = min(len(table.features), MAX_COLUMNS)
        order = (
            list(range(count))
            if shuffle_generator is None
            else torch.randperm(count, generator=shuffle_generator).tolist()
        )
        features, values = [table.features[i] for i in order], torch.tensor(table.values[:, order])
        schema = embed_schema(collect_schema_texts(table.description, features), embed)
        cells = Marginals.fit(values, get_numeric_domains(features, schema.level_counts)).to_normal_scores(values)
        test_count = min(MAX_TEST_ROWS, len(cells) // 4)
        return cls(schema, cells[test_count:], cells[:test_count])


def score_reconstruction(
    reconstruct: Callable[[EncodedTable], Tensor], tables: Sequence[EncodedTable]
) -> dict[str, float]:
    """Return the squared error of normal scores and the categorical accuracy, averaged over columns."""
    squared_errors, accuracies = [], []
    for table in tables:
        errors, is_numeric = reconstruct(table) - table.test, table.schema.level_counts == 0
        squared_errors.append(errors.square().nanmean(0)[is_numeric])
        accuracies.append((1 - errors.abs().clamp(max=1)).nanmean(0)[~is_numeric])
    return {"mse": float(torch.cat(squared_errors).nanmean()), "accuracy": float(torch.cat(accuracies).nanmean())}


def predict_marginal(table: EncodedTable) -> Tensor:
    """The baseline: each column's mean or mode."""
    modes = torch.tensor(pd.DataFrame(table.train.numpy()).mode().iloc[0].to_numpy())
    return torch.where(table.schema.level_counts == 0, table.train.nanmean(0), modes)


def pretrain_autoencoder(
    preset: NetworkPreset,
    transforms: tuple[SchemaTransform, SchemaTransform],
    tables: Sequence[EncodedTable],
    step_count: int,
    run: PretrainingRun,
) -> Callable[[EncodedTable], Tensor]:
    generator, schedule = create_generator(run.seed), BetaSchedule()
    architecture = get_architecture(preset)
    networks = architecture.encoder(preset, generator), architecture.decoder(preset, generator)
    encoder, decoder = autoencoder = nn.ModuleList(map(TransformedSchemaModule, networks, transforms, strict=True))

    def compute_loss(_: int, generator: Generator) -> Tensor:
        losses = []
        for index in torch.randint(len(tables), (TABLES_PER_STEP,), generator=generator).tolist():
            table = tables[index]
            cells = table.train[torch.randint(len(table.train), (ROWS_PER_TABLE,), generator=generator)]
            losses.append(torch.stack(compute_vae_losses(encoder, decoder, cells, table.schema, generator)))
        reconstruction, divergence = torch.stack(losses).mean(0)
        schedule.record_loss(reconstruction.item())
        return reconstruction + schedule.beta * divergence

    @torch.no_grad()
    def reconstruct(table: EncodedTable) -> Tensor:
        decoded = decoder(encoder(table.test, table.schema)[0], table.schema)
        for column, logits in decoded.logits.items():
            decoded.scores[:, column] = logits.argmax(1)
        return decoded.scores

    def compute_validation_loss() -> float:
        return score_reconstruction(reconstruct, tables[:: math.ceil(len(tables) / 20)])["mse"]

    name = run.state_path.stem
    stage = TrainingStage(
        name, name, autoencoder, step_count, 4e-3, compute_loss, compute_validation_loss, schedule.state
    )
    run_training(autoencoder, [stage], run, create_accelerator(run), save=lambda: None)
    return reconstruct


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--corpus", type=Path, required=True, help="the file that `ctsyn corpus` writes")
    parser.add_argument("--steps", type=int, default=2000)
    options = parser.parse_args()
    corpus, shuffle_generator = Corpus.load(options.corpus), create_generator(1)
    unseen = [
        CorpusTable.from_frame(case.table, case.test, TableCard.load(case.card_path))
        for case in iterate_cases(options.data, options.tables, [30], [0])
    ]
    tables, stride = (
        [EncodedTable.from_corpus_table(table, corpus.get_embeddings) for table in corpus.tables],
        math.ceil(len(corpus.tables) / 150),
    )
    tests = {
        "corpus": tables[::stride],
        "unseen": [EncodedTable.from_corpus_table(table, embed_texts) for table in unseen],
        "permuted": [
            EncodedTable.from_corpus_table(table, corpus.get_embeddings, shuffle_generator)
            for table in corpus.tables[::stride]
        ],
    }

    def score_test_sets(reconstruct: Callable[[EncodedTable], Tensor]) -> dict[str, float]:
        return {
            f"{name} {score}": value
            for name, test in tests.items()
            for score, value in score_reconstruction(reconstruct, test).items()
        }

    def run_trial(
        preset: NetworkPreset, transforms: tuple[SchemaTransform, SchemaTransform], state_path: Path
    ) -> dict[str, float]:
        return score_test_sets(
            pretrain_autoencoder(preset, transforms, tables, options.steps, PretrainingRun(state_path, device="cpu"))
        )

    results = {("none", "mean or mode"): score_test_sets(predict_marginal)}
    (directory := options.out / "metadata").mkdir(parents=True, exist_ok=True)
    for latents, preset in LATENT_PRESETS.items():
        for variant, transforms in VARIANTS.items():
            path = directory / f"{latents}-{variant}-{options.steps}.result"
            results[latents, variant] = load_or_compute(
                path, partial(run_trial, preset, transforms, path.with_suffix(".state"))
            )
    print_table(f"{len(tables)} corpus tables, {options.steps} steps", pd.DataFrame(results).T, digits=4)


if __name__ == "__main__":
    main()
