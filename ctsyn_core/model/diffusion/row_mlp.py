"""A small per-table MLP over the whole row, which is distilled from the transformer and then trained on the rows.

It learns nonlinear relations in far fewer steps than attention, and samples at a tenth of the cost.
"""

from typing import ClassVar, NamedTuple, Self

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import one_hot

from ctsyn_core.model.autoencoder.latent_statistics import LatentStatistics
from ctsyn_core.model.device import autocast_bfloat16
from ctsyn_core.model.diffusion.denoiser import Denoiser
from ctsyn_core.model.diffusion.denoiser_inputs import MAX_INPUT_MAGNITUDE, DenoiserInputs
from ctsyn_core.model.diffusion.transformer import DiffusionTransformer
from ctsyn_core.model.layers import NOISE_EMBEDDING_WIDTH, Linear, create_feed_forward, embed_noise_level
from ctsyn_core.serialization.stored_module import StoredModule, declare_keys

GATE_SCALE = 0.3
MIN_WIDE_AXIS_COUNT = 64


class RowMLPShape(NamedTuple):
    width: int
    frequencies: tuple[float, ...]  # of the Fourier features, with which thresholds and clusters need fewer steps

    @classmethod
    def from_axis_count(cls, axis_count: int) -> Self:
        return cls(96, (2.5, 6.0)) if axis_count < MIN_WIDE_AXIS_COUNT else cls(192, ())


class RowMLP(StoredModule):
    stored_keys: ClassVar = declare_keys("embed blocks head")

    def __init__(self, class_count: int, axis_count: int, shape: RowMLPShape, generator: Generator) -> None:
        super().__init__()
        self.class_count, self.axis_count, self.shape = class_count, axis_count, shape
        width, features_per_axis = shape.width, 3 + 2 * len(shape.frequencies)
        self.embed = Linear(features_per_axis * axis_count + class_count + NOISE_EMBEDDING_WIDTH, width, generator)
        self.blocks = nn.ModuleList(create_feed_forward(width, generator) for _ in range(2))
        self.head = Linear(width, 3 * axis_count, generator, gain=0)

    def build_features(self, inputs: DenoiserInputs) -> Tensor:
        """Return `(rows, features)`. They depend on no weight, so training builds several batches at once."""
        classes = one_hot(inputs.classes, self.class_count) * 2.0
        mean = inputs.posterior_mean.clamp(-MAX_INPUT_MAGNITUDE, MAX_INPUT_MAGNITUDE)
        features = [inputs.whitened, inputs.point_mass_shift, mean, classes, embed_noise_level(inputs.sigma)]
        for frequency in self.shape.frequencies:  # the posterior means of the sine and cosine of each clean axis
            # The clamp avoids slow subnormal numbers.
            angles, damping = mean * frequency, (-(inputs.axis_std * frequency).clamp(max=6).square() / 2).exp()
            features += [angles.sin() * damping, angles.cos() * damping]
        return torch.cat(features, 1)

    def forward(self, features: Tensor) -> Tensor:
        """Return F, `(rows, axes)`, which equals the point-mass shift at initialization."""
        # Evaluation uses full precision, so that a saved model's rows do not depend on bfloat16 support.
        with autocast_bfloat16(features.device, enabled=self.training):
            hidden = self.embed(features)
            for block in self.blocks:
                hidden = hidden + block(hidden)
            offset, whitened_gate, shift_gate = self.head(hidden).float().chunk(3, dim=1)
        whitened, shift = features[:, : 2 * self.axis_count].chunk(2, dim=1)
        return offset + shift + GATE_SCALE * (whitened_gate * whitened + shift_gate * shift)


class RowMLPDenoiser(Denoiser):
    """Predicts F with a `RowMLP`. During sampling, the transformer supplies only the guidance term.

    By default, `shape` depends on the number of axes.
    """

    def __init__(
        self,
        statistics: LatentStatistics,
        transformer: DiffusionTransformer,
        generator: Generator,
        shape: RowMLPShape | None = None,
    ) -> None:
        super().__init__(statistics, transformer, generator)
        class_count, axis_count = statistics.gaussian.means.shape
        self.row_mlp = RowMLP(class_count, axis_count, shape or RowMLPShape.from_axis_count(axis_count), generator)

    @property
    def batch_size(self) -> int:
        return 8 * super().batch_size

    def forward(self, noisy: Tensor, sigma: Tensor, classes: Tensor, guidance: float = 1.0) -> Tensor:
        inputs = DenoiserInputs.from_noisy_points(self.statistics, noisy, sigma, classes)
        output = self.row_mlp(self.row_mlp.build_features(inputs))
        if guidance == 1:
            return output
        return output + self._compute_guidance_term(inputs, self.run_transformer(inputs), guidance)
