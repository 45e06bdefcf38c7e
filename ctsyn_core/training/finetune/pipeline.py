"""Fine-tuning as a list of named stages that update one shared state."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import NamedTuple

import torch
from torch import Generator, Tensor

from ctsyn_core.model.autoencoder.latent_statistics import EncodedRows, TrainingTable
from ctsyn_core.model.autoencoder.vae import DecoderOutput
from ctsyn_core.model.backbone import Backbone
from ctsyn_core.model.fitted import FittedModel
from ctsyn_core.model.marginals.quantiles import Marginals
from ctsyn_core.progress import ProgressCallback, scale_progress


@dataclass
class FineTuningState:
    backbone: Backbone  # trained in place
    table: TrainingTable
    guidance: float
    device: torch.device
    generator: Generator
    borrowed_values: Tensor | None = None  # joins the table's rows after the marginals are fitted
    marginals: Marginals = field(init=False)  # set by fit_marginals, as is cells
    cells: Tensor = field(init=False)
    rows: EncodedRows = field(init=False)  # set by fit_latents, on the device, as is model
    model: FittedModel = field(init=False)
    samples: DecoderOutput | None = None  # before the Pearson correction; shared by the stages that need samples
    sampled_classes: Tensor = field(init=False)


class FineTuningStage(NamedTuple):
    name: str
    run: Callable[[FineTuningState, ProgressCallback], None]
    cost: float  # relative duration, for progress reports


def run_stages(stages: Sequence[FineTuningStage], state: FineTuningState, progress: ProgressCallback) -> None:
    offsets = list(accumulate((stage.cost for stage in stages), initial=0.0))
    for stage, (start, end) in zip(stages, pairwise(offsets), strict=True):
        stage.run(state, scale_progress(progress, start / offsets[-1], end / offsets[-1]))
    state.model.denoiser.eval()
