"""The networks that are pre-trained across tables, and their checkpoint format."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

from torch import Generator

from ctsyn_core.model.autoencoder.latent_statistics import EncodedRows, LatentStatistics
from ctsyn_core.model.autoencoder.vae import Decoder, Encoder, PooledDecoder, PooledEncoder
from ctsyn_core.model.diffusion.transformer import DiffusionTransformer, PerColumnTransformer, PooledTransformer
from ctsyn_core.model.gaussian.covariance_prior import CovariancePrior
from ctsyn_core.model.marginals.pearson_correction import CorrelationPrior
from ctsyn_core.model.marginals.shape_prior import ShapePrior
from ctsyn_core.model.presets import NetworkPreset
from ctsyn_core.serialization.archive import read_archive, write_archive
from ctsyn_core.serialization.atomic_write import atomic_write
from ctsyn_core.serialization.stored_module import StoredModule, declare_keys

CHECKPOINT_FORMAT_VERSION = 2


class Architecture(NamedTuple):
    encoder: type[Encoder]
    decoder: type[Decoder]
    transformer: Callable[[NetworkPreset, Generator], DiffusionTransformer]
    fit_statistics: Callable[..., tuple[LatentStatistics, EncodedRows]]
    uses_priors: bool


ARCHITECTURES = {
    "compact": Architecture(Encoder, Decoder, PerColumnTransformer, LatentStatistics.fit, uses_priors=True),
    "paper": Architecture(PooledEncoder, PooledDecoder, PooledTransformer, LatentStatistics.fit_pooled, False),
}


def get_architecture(preset: NetworkPreset) -> Architecture:
    return ARCHITECTURES[preset.architecture]


class Backbone(StoredModule):
    stored_keys: ClassVar = declare_keys(
        "encoder decoder transformer", shape_prior="shapes", covariance_prior="prior", correlation_prior="coupling"
    )

    def __init__(self, preset: NetworkPreset, generator: Generator) -> None:
        super().__init__()
        self.preset, architecture = preset, get_architecture(preset)
        self.encoder = architecture.encoder(preset, generator)
        self.decoder = architecture.decoder(preset, generator)
        self.shape_prior = ShapePrior(generator)
        self.covariance_prior = CovariancePrior(generator)
        self.transformer = architecture.transformer(preset, generator)
        self.correlation_prior = CorrelationPrior(generator)

    def save(self, path: str | os.PathLike[str]) -> None:
        with atomic_write(path) as file:
            header = self.preset.model_dump()
            file.write(write_archive("checkpoint", CHECKPOINT_FORMAT_VERSION, header, self.state_dict()))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        with read_archive(Path(path), "checkpoint", CHECKPOINT_FORMAT_VERSION, min_version=2) as archive:
            backbone = cls(NetworkPreset.model_validate(archive.header), Generator())
            backbone.load_state_dict(archive.tensors)
        return backbone
