import shutil
import socket

import pytest
import torch
from huggingface_hub import _snapshot_download, constants

from ctsyn_core.errors import CTSynError
from ctsyn_core.model.embedding.language_model import (
    LANGUAGE_MODEL_ID,
    MODEL_DIRECTORY_VARIABLE,
    MODEL_FILE_NAMES,
    MODEL_REVISION,
    MODEL_SIZE_BYTES,
    locate_language_model,
)
from ctsyn_core.model.embedding.text_encoder import embed_texts
from ctsyn_core.progress import ignore_progress

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 90868376\n"


@pytest.fixture
def model_copy(tmp_path, monkeypatch):
    """A copy of the language model, selected by the environment variable."""
    source = locate_language_model(ignore_progress)
    for name in MODEL_FILE_NAMES:
        shutil.copy(source / name, tmp_path)
    monkeypatch.setenv(MODEL_DIRECTORY_VARIABLE, str(tmp_path))
    return tmp_path


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    """The language model's directory in an empty Hugging Face cache, with the network blocked."""
    monkeypatch.delenv(MODEL_DIRECTORY_VARIABLE, raising=False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a connection was opened"))
    return tmp_path / f"models--{LANGUAGE_MODEL_ID.replace('/', '--')}"


@pytest.fixture
def mock_file_download(empty_cache, monkeypatch):
    """Replace the file listing and the transfer inside the real `snapshot_download`."""
    monkeypatch.setattr(_snapshot_download, "read_tree_cache", lambda *_: dict.fromkeys(MODEL_FILE_NAMES))
    return lambda download: monkeypatch.setattr(_snapshot_download, "hf_hub_download", download)


def test_pinned_snapshot_is_used_offline_beside_newer_partial_commit(empty_cache):
    newer_revision = "f" * 40
    for revision, names in [(MODEL_REVISION, MODEL_FILE_NAMES), (newer_revision, ["config.json"])]:
        (empty_cache / "snapshots" / revision).mkdir(parents=True)
        for name in names:
            (empty_cache / "snapshots" / revision / name).touch()
    (empty_cache / "refs").mkdir()
    (empty_cache / "refs" / "main").write_text(newer_revision)
    assert locate_language_model(ignore_progress) == empty_cache / "snapshots" / MODEL_REVISION


def test_download_progress_is_monotonic_with_two_progress_bars(mock_file_download):
    def download(repository, filename, revision, tqdm_class, **_):
        assert revision == MODEL_REVISION
        if filename == "model.safetensors":
            progress_bar = tqdm_class(total=MODEL_SIZE_BYTES)
            for _ in range(2):
                progress_bar.update_transfer(0.4 * MODEL_SIZE_BYTES)
                progress_bar.update(0.1 * MODEL_SIZE_BYTES)
            progress_bar.update(0.8 * MODEL_SIZE_BYTES)

    mock_file_download(download)
    updates = []
    assert locate_language_model(updates.append).name == MODEL_REVISION
    percentages = [int(update.stage.split()[-1].removesuffix("%")) for update in updates]
    assert percentages == sorted(percentages)
    assert set(percentages) == {0, 40, 80, 100}


@pytest.mark.parametrize("error", [RuntimeError("CAS service error"), ImportError("socksio")], ids=["xet", "socks"])
def test_failed_download_gives_instructions(error, mock_file_download):
    def download(*_, **__):
        raise error

    mock_file_download(download)
    with pytest.raises(CTSynError, match=f"download failed.*{MODEL_DIRECTORY_VARIABLE}"):
        locate_language_model(ignore_progress)


def test_offline_cache_miss_gives_instructions(empty_cache, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(CTSynError, match=f"needs a language model.*{MODEL_DIRECTORY_VARIABLE}"):
        embed_texts(["age"])


def test_configured_directory_loads_silently(model_copy, monkeypatch, capsys):
    actual = embed_texts(["age"])
    assert capsys.readouterr().err == ""
    monkeypatch.delenv(MODEL_DIRECTORY_VARIABLE)
    torch.testing.assert_close(actual, embed_texts(["age"]))


@pytest.mark.parametrize("name", MODEL_FILE_NAMES)
def test_truncated_pointer_or_missing_file_gives_instructions(name, model_copy):
    content = (model_copy / name).read_bytes()
    for damaged in (content[: len(content) // 2], LFS_POINTER):
        (model_copy / name).write_bytes(damaged)
        with pytest.raises(CTSynError, match="truncated, damaged or a Git LFS pointer"):
            embed_texts(["age"])
    (model_copy / name).unlink()
    with pytest.raises(CTSynError, match=f"has no {name}"):
        embed_texts(["age"])
