"""The versions of the model format."""

import torch

from ctsyn_core.serialization.archive import Archive
from ctsyn_core.serialization.migrations.rules import migrate_codec_rules

MODEL_FORMAT_VERSION = 4


def migrate_model(archive: Archive) -> Archive:
    while archive.version < MODEL_FORMAT_VERSION:
        archive = _MIGRATIONS[archive.version](archive)
    return archive


def _migrate_v1_to_v2(archive: Archive) -> Archive:
    """Add an identity Pearson correction."""
    zeros = torch.zeros(len(archive.tensors.get("marginals.columns", ())), dtype=torch.float64)
    correction = {"coupling.centre": zeros, "coupling.scale": zeros + 1, "coupling.weights": zeros.outer(zeros)}
    return Archive(archive.header, archive.tensors | correction, 2)


def _migrate_v2_to_v3(archive: Archive) -> Archive:
    """Name the generator, store the width of the row MLP, and convert rules to expressions."""
    preset = archive.header["generator"]
    if preset is None:
        name, state = "empty", {}
    elif preset["queries"]:
        name, state = "paper", {"preset": preset}
    else:
        width = len(archive.tensors["networks.denoiser.branch.embed.bias"])
        name, state = "compact", {"preset": preset, "row_mlp_width": width}
    changes = {"generator": {"name": name, "state": state}, "codec": migrate_codec_rules(archive.header["codec"])}
    return Archive(archive.header | changes, archive.tensors, 3)


def _migrate_v3_to_v4(archive: Archive) -> Archive:
    """Mark the moments of the calibrated scores as unknown, which disables the stratification of samples."""
    moments = {
        f"{key.removesuffix('knots')}moments": torch.full((2, len(knots)), torch.nan)
        for key, knots in archive.tensors.items()
        if key.endswith("calibration.knots")
    }
    return Archive(archive.header, archive.tensors | moments, 4)


_MIGRATIONS = {1: _migrate_v1_to_v2, 2: _migrate_v2_to_v3, 3: _migrate_v3_to_v4}
