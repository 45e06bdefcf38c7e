from copy import deepcopy
from pathlib import Path

import pytest

from ctsyn_core.serialization.archive import read_archive
from ctsyn_core.serialization.migrations.model import MODEL_FORMAT_VERSION, migrate_model

FORMATS = Path(__file__).parents[2] / "formats"


@pytest.mark.parametrize(
    ("name", "version", "generator_name"),
    [("model_v1", 1, "compact"), ("model_v2", 2, "compact"), ("paper_preset_v2", 2, "paper")],
)
def test_migration_names_the_generator_without_modifying_its_input(name, version, generator_name):
    with read_archive(FORMATS / f"{name}.ctsyn", "model", MODEL_FORMAT_VERSION) as archive:
        header, keys = deepcopy(archive.header), set(archive.tensors)
    migrated = migrate_model(archive)
    assert (archive.version, archive.header, set(archive.tensors)) == (version, header, keys)
    assert (migrated.version, migrated.header["generator"]["name"]) == (MODEL_FORMAT_VERSION, generator_name)
    assert set(migrated.tensors) == keys | {
        "coupling.centre",
        "coupling.scale",
        "coupling.weights",
        "calibration.moments",
    }
