"""Download and loading of the language model."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from tokenizers import Tokenizer
from torch.nn import Module

from ctsyn_core.errors import CTSynError
from ctsyn_core.progress import ProgressCallback, ProgressUpdate

LANGUAGE_MODEL_ID = "sentence-transformers/all-MiniLM-L6-v2"
MODEL_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
MODEL_FILE_NAMES = ["config.json", "tokenizer.json", "model.safetensors"]
MODEL_SIZE_BYTES = 91_300_000
MAX_TOKEN_COUNT = 128
MODEL_DIRECTORY_VARIABLE = "CTSYN_LANGUAGE_MODEL"

_INSTRUCTIONS = (
    f"copy {', '.join(MODEL_FILE_NAMES)} from huggingface.co/{LANGUAGE_MODEL_ID} into a directory, "
    f"and set the environment variable {MODEL_DIRECTORY_VARIABLE} to its path."
)


def locate_language_model(progress: ProgressCallback) -> Path:
    """Return the configured directory, else the cached snapshot. Only a cache miss accesses the network."""
    from huggingface_hub import try_to_load_from_cache

    if directory := os.environ.get(MODEL_DIRECTORY_VARIABLE):
        if missing := [name for name in MODEL_FILE_NAMES if not Path(directory, name).is_file()]:
            raise CTSynError(f"The language model directory {directory} has no {missing[0]}. Please {_INSTRUCTIONS}")
        return Path(directory)
    paths = [try_to_load_from_cache(LANGUAGE_MODEL_ID, name, revision=MODEL_REVISION) for name in MODEL_FILE_NAMES]
    return Path(str(paths[0])).parent if all(isinstance(path, str) for path in paths) else _download_snapshot(progress)


def _download_snapshot(progress: ProgressCallback) -> Path:
    from httpx2 import HTTPError
    from huggingface_hub import snapshot_download
    from tqdm import tqdm

    fraction = 0.0

    def report_bytes(byte_count: float) -> None:
        nonlocal fraction  # transferred and written bytes have separate bars, so report the maximum
        fraction = max(fraction, min(byte_count / MODEL_SIZE_BYTES, 1))
        progress(ProgressUpdate(f"Downloading the language model (90 MB, once): {fraction:.0%}", 0.0))

    class ProgressAdapter(tqdm):
        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"disable": True})

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            report_bytes(self.n)

    report_bytes(0)
    options: dict[str, Any] = {"allow_patterns": MODEL_FILE_NAMES, "tqdm_class": ProgressAdapter}
    try:
        return Path(snapshot_download(LANGUAGE_MODEL_ID, revision=MODEL_REVISION, **options))
    # Xet raises RuntimeError, a SOCKS proxy without socksio ImportError, and an unknown proxy scheme ValueError.
    except (OSError, HTTPError, RuntimeError, ImportError, ValueError) as error:
        raise CTSynError(
            "CTSyn needs a language model (90 MB, downloaded once), and the download failed. "
            f"Check the internet connection and any proxy settings and try again, or {_INSTRUCTIONS}"
        ) from error


@cache
def load_language_model(directory: Path, expected_width: int) -> tuple[Tokenizer, Module]:
    """Return the tokenizer and the network in `directory`. The `Auto` classes would take longer to import and load."""
    from transformers.models.bert.modeling_bert import BertConfig, BertModel

    try:
        tokenizer = Tokenizer.from_buffer((directory / "tokenizer.json").read_bytes())
        config = BertConfig.from_json_file(directory / "config.json")
        weights = load_file(directory / "model.safetensors")
    except (OSError, ValueError, SafetensorError) as error:
        cause = "a file is truncated, damaged or a Git LFS pointer"
        raise CTSynError(f"Cannot load the language model in {directory}: {cause}. Please {_INSTRUCTIONS}") from error
    with torch.device("meta"):  # skips the random initialization
        network = BertModel(config, add_pooling_layer=False)
    if config.hidden_size != expected_width or network.load_state_dict(weights, False, assign=True).missing_keys:
        raise CTSynError(f"The language model in {directory} is not {LANGUAGE_MODEL_ID}. Please {_INSTRUCTIONS}")
    tokenizer.no_padding()
    tokenizer.enable_truncation(MAX_TOKEN_COUNT)
    return tokenizer, network.eval().requires_grad_(False)
