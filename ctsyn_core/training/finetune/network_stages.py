"""The fine-tuning stages that train a network."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ctsyn_core.model.autoencoder.vae import BetaSchedule, compute_vae_losses
from ctsyn_core.model.diffusion.denoiser import add_noise, compute_diffusion_loss
from ctsyn_core.model.diffusion.denoiser_inputs import DenoiserInputs
from ctsyn_core.model.diffusion.row_mlp import RowMLP, RowMLPDenoiser
from ctsyn_core.progress import ProgressCallback, ProgressUpdate, scale_progress
from ctsyn_core.training.finetune.pipeline import FineTuningState
from ctsyn_core.training.optimization import run_optimizer, sample_batch_indices

FINE_TUNING_BATCH_SIZE = 64
ROW_MLP_BATCH_SIZE = 128
ROW_MLP_TIME_EXPONENT = 1.8  # more low noise than in pre-training, since a table's own detail is learned there
BATCHES_PER_NOISE_CALL = 8
TEACHER_ROWS_PER_STEP = 16
DIFFUSION_DESCRIPTION = "Fine-tuning the diffusion model"


def train_autoencoder(state: FineTuningState, progress: ProgressCallback, *, steps: int) -> None:
    """The only stage that changes the encoder. It is needed only without pre-training."""
    backbone, device, schedule = state.backbone, state.device, BetaSchedule()
    encoder, decoder = backbone.encoder.to(device), backbone.decoder.to(device)
    cells, schema = state.cells.to(device), state.table.schema.to(device)

    def compute_loss() -> Tensor:
        batch = cells[sample_batch_indices(cells, FINE_TUNING_BATCH_SIZE, state.generator)]
        reconstruction_loss, divergence = compute_vae_losses(encoder, decoder, batch, schema, state.generator)
        schedule.record_loss(reconstruction_loss.item())
        return reconstruction_loss + schedule.beta * divergence

    groups = [([*encoder.parameters(), *decoder.parameters()], 0.15 / backbone.preset.coder_width)]
    run_optimizer("Training the autoencoder", compute_loss, groups, steps, progress)
    encoder.cpu()


def train_decoder(state: FineTuningState, progress: ProgressCallback, *, steps: int) -> None:
    decoder, statistics, rows = state.model.decoder, state.model.denoiser.statistics, state.rows

    def compute_loss() -> Tensor:
        batch = sample_batch_indices(rows.points, FINE_TUNING_BATCH_SIZE, state.generator)
        latents = statistics.projection.reconstruct(rows.points[batch])
        return decoder(latents, statistics.schema).compute_loss(rows.cells[batch])

    run_optimizer("Fine-tuning the decoder", compute_loss, [(decoder.parameters(), 2e-4)], steps, progress)


def train_transformer(state: FineTuningState, progress: ProgressCallback, *, steps: int) -> None:
    denoiser, rate = state.model.denoiser, 0.1 / state.model.preset.width

    def compute_loss() -> Tensor:
        return denoiser.compute_loss(*_sample_batch(state, FINE_TUNING_BATCH_SIZE), state.generator)

    groups = [(denoiser.transformer.parameters(), rate), (denoiser.table_embeddings.parameters(), 20 * rate)]
    run_optimizer(DIFFUSION_DESCRIPTION, compute_loss, groups, steps, progress)


def distill_transformer(state: FineTuningState, progress: ProgressCallback, *, steps: int) -> None:
    """Train the row MLP on the transformer's outputs. These targets are noise-free, so they can be reused."""
    row_mlp, batch_size, batches = _get_row_mlp(state), state.model.statistics.batch_size, []
    batch_count = math.ceil(steps * TEACHER_ROWS_PER_STEP / batch_size)
    with torch.no_grad():
        for index in range(batch_count):
            progress(ProgressUpdate(DIFFUSION_DESCRIPTION, 0.6 * index / batch_count))
            inputs, _ = _sample_noisy_batch(state, batch_size)
            batches.append((row_mlp.build_features(inputs), state.model.denoiser.run_transformer(inputs)))
    features, targets = map(torch.cat, zip(*batches, strict=True))

    def compute_loss() -> Tensor:
        batch = sample_batch_indices(features, ROW_MLP_BATCH_SIZE, state.generator)
        return compute_diffusion_loss(row_mlp(features[batch]), targets[batch])

    groups = [(row_mlp.parameters(), 5e-3)]
    run_optimizer(DIFFUSION_DESCRIPTION, compute_loss, groups, steps, scale_progress(progress, 0.6, 1))


def train_row_mlp(state: FineTuningState, progress: ProgressCallback, *, steps: int) -> None:
    """Each step uses new noise, because even this small network memorizes noise that is reused."""
    row_mlp = _get_row_mlp(state)

    def generate_losses() -> Iterator[Tensor]:
        while True:
            inputs, targets = _sample_noisy_batch(state, BATCHES_PER_NOISE_CALL * ROW_MLP_BATCH_SIZE)
            features = row_mlp.build_features(inputs).split(ROW_MLP_BATCH_SIZE)
            for batch, target in zip(features, targets.split(ROW_MLP_BATCH_SIZE), strict=True):
                yield compute_diffusion_loss(row_mlp(batch), target)

    run_optimizer(DIFFUSION_DESCRIPTION, generate_losses().__next__, [(row_mlp.parameters(), 8e-3)], steps, progress)


def _get_row_mlp(state: FineTuningState) -> RowMLP:
    assert isinstance(state.model.denoiser, RowMLPDenoiser)
    return state.model.denoiser.row_mlp


def _sample_batch(state: FineTuningState, count: int) -> tuple[Tensor, Tensor]:
    batch = sample_batch_indices(state.rows.points, count, state.generator)
    return state.rows.points[batch], state.rows.classes[batch]


def _sample_noisy_batch(state: FineTuningState, count: int) -> tuple[DenoiserInputs, Tensor]:
    return add_noise(
        state.model.denoiser.statistics, *_sample_batch(state, count), state.generator, ROW_MLP_TIME_EXPONENT
    )
