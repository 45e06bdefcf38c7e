"""The fine-tuning stages that estimate statistics without gradient descent."""

from dataclasses import replace

import torch
from torch import Generator, Tensor

from ctsyn_core.model.autoencoder.latent_statistics import TrainingTable
from ctsyn_core.model.autoencoder.vae import DecoderOutput
from ctsyn_core.model.backbone import get_architecture
from ctsyn_core.model.embedding.level_embeddings import arrange_level_embeddings
from ctsyn_core.model.fitted import DenoiserFactory, FittedModel
from ctsyn_core.model.gaussian.relation_priors import expand_relation_priors
from ctsyn_core.model.gaussian.shrinkage import shrink_correlations
from ctsyn_core.model.marginals.calibration import Calibration
from ctsyn_core.model.marginals.pearson_correction import CorrelationFeatures, PearsonCorrection
from ctsyn_core.model.marginals.quantiles import Marginals
from ctsyn_core.progress import ProgressCallback, ProgressUpdate
from ctsyn_core.training.finetune.pipeline import FineTuningState

MAX_TRAINING_ROWS = 20_000  # for the networks; the marginals use all rows


def fit_marginals(state: FineTuningState, progress: ProgressCallback) -> None:
    table = state.table
    state.marginals = Marginals.fit(table.values, table.grids, state.backbone.shape_prior)
    if state.borrowed_values is not None:
        table = state.table = replace(table, values=torch.cat([table.values, state.borrowed_values]))
    state.cells = state.marginals.to_normal_scores(table.values[_select_training_rows(table, state.generator)])


def arrange_levels(state: FineTuningState, progress: ProgressCallback) -> None:
    label_weights = state.backbone.decoder.label.weight.detach().cpu()
    state.table = replace(state.table, schema=arrange_level_embeddings(state.table.schema, state.cells, label_weights))


def fit_latents(state: FineTuningState, progress: ProgressCallback, *, create_denoiser: DenoiserFactory) -> None:
    """Estimate the latent statistics and assemble a model, which every later stage refines."""
    progress(ProgressUpdate("Estimating the table's statistics", 0))
    backbone, marginals, device = state.backbone, state.marginals, state.device
    statistics, rows = get_architecture(backbone.preset).fit_statistics(
        state.table, state.cells, backbone.encoder, backbone.covariance_prior, state.generator
    )
    denoiser = create_denoiser(statistics.to(device), backbone.transformer, state.generator)
    pearson, calibration = PearsonCorrection.create_identity(marginals), Calibration.create_identity(statistics.schema)
    networks = backbone.encoder, backbone.decoder.to(device), denoiser.to(device)
    state.model = FittedModel(backbone.preset, statistics, marginals, pearson, calibration, *networks, state.guidance)
    state.rows = rows.to(device)


def apply_target_prior(state: FineTuningState, progress: ProgressCallback) -> None:
    """Must follow the row MLP's training, which would otherwise learn to undo the change to the Gaussians."""
    model, table, rows = state.model, state.table, state.rows.to(torch.device("cpu"))
    if table.relation_priors or table.target is not None:
        model.statistics = model.statistics.apply_priors(table, rows, state.backbone.covariance_prior)
        model.denoiser.statistics = model.statistics.to(state.device)


def shrink_gaussians(state: FineTuningState, progress: ProgressCallback) -> None:
    """Must follow the row MLP's training, like `apply_target_prior`. Pairs with a stated relation are exempt."""
    model, statistics = state.model, state.model.statistics
    is_stated = expand_relation_priors(state.table.relation_priors, statistics.projection.axis_columns).abs() > 0
    gaussian = shrink_correlations(statistics.gaussian, statistics.row_count, is_stated)
    model.statistics = replace(statistics, gaussian=gaussian)
    model.denoiser.statistics = model.statistics.to(state.device)


@torch.no_grad()
def fit_pearson_correction(state: FineTuningState, progress: ProgressCallback) -> None:
    """Pairs of columns with a stated relation keep their generated correlation."""
    scores, marginals = _get_samples(state, progress).scores, state.marginals
    if len(marginals.columns) >= 2:
        features = CorrelationFeatures.from_samples(scores, state.table.values, marginals)
        is_unstated = expand_relation_priors(state.table.relation_priors, marginals.columns).isnan()
        shifts = state.backbone.correlation_prior(features) - features.generated_correlations
        target = features.generated_correlations + shifts * is_unstated * features.compute_shift_weights()
        state.model.pearson_correction = PearsonCorrection.fit(scores, target, marginals)


def fit_calibration(state: FineTuningState, progress: ProgressCallback) -> None:
    model, rows = state.model, state.rows.to(torch.device("cpu"))
    samples = model.correct_correlations(_get_samples(state, progress))
    first_axes = model.statistics.projection.scatter(rows.points)[..., 0]
    model.calibration = Calibration.fit(samples, rows.cells, first_axes, model.statistics.schema)


def compute_sampled_values(state: FineTuningState, progress: ProgressCallback) -> Tensor:
    """Return the `(samples, columns)` values of the finished model for the samples that calibrated it."""
    samples = state.model.correct_correlations(_get_samples(state, progress))
    return state.model.compute_values(samples, state.sampled_classes, state.generator)


def _get_samples(state: FineTuningState, progress: ProgressCallback) -> DecoderOutput:
    if state.samples is None:
        model, count, outputs = state.model, min(max(4 * len(state.table.values), 1500), 5000), []
        state.sampled_classes = model.sample_classes(count, state.generator)
        batches = state.sampled_classes.split(model.denoiser.batch_size)
        for index, classes in enumerate(batches):
            progress(ProgressUpdate("Calibrating", index / len(batches)))
            outputs.append(model.sample_decoder_output(classes, state.generator))
        state.samples = DecoderOutput.concatenate(outputs)
    return state.samples


def _select_training_rows(table: TrainingTable, generator: Generator) -> Tensor:
    """Return the indices of up to `MAX_TRAINING_ROWS` random rows, plus one row for each level that those lack."""
    order = torch.randperm(len(table.values), generator=generator)
    positions = [torch.arange(min(len(order), MAX_TRAINING_ROWS))]
    for column in table.schema.label_slices:
        levels = table.values[order, column].nan_to_num().long()
        zeros = torch.zeros(int(table.schema.level_counts[column]), dtype=torch.long)
        positions.append(zeros.scatter_reduce(0, levels, torch.arange(len(order)), "amin", include_self=False))
    return order[torch.cat(positions).unique()]
