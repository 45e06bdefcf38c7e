import pytest

from ctsyn_core.errors import CTSynError
from ctsyn_core.model.backbone import Backbone
from ctsyn_core.serialization.archive import write_archive


def test_load_rejects_unsupported_checkpoint_version(tmp_path):
    (tmp_path / "old").write_bytes(write_archive("checkpoint", 1, {}, {}))
    with pytest.raises(CTSynError, match="Recreate this checkpoint"):
        Backbone.load(tmp_path / "old")
