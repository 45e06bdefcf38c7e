"""Decoding of the text files that users supply: tables and data dictionaries."""

import codecs
import io
import math
from collections.abc import Iterator

from charset_normalizer import from_bytes
from charset_normalizer.utils import iana_name

from ctsyn_core.errors import CTSynError


def resolve_encoding(data: bytes, encoding: str | None = None, *, legacy_encoding: str = "cp1252") -> str:
    """Return the canonical name of `encoding`. None selects UTF-8, UTF-16 or else `legacy_encoding`."""
    if encoding is None:
        candidates = ["utf_8", "utf_16", iana_name(resolve_encoding(b"", legacy_encoding), strict=False), "cp1252"]
        # The library's own ranking assumes prose: it rejects "°C", and takes a UTF-8 "€ 5" for cp1252.
        matches = from_bytes(data, cp_isolation=candidates, threshold=math.inf, preemptive_behaviour=False)
        if not matches:
            raise CTSynError("The file is not a table in a known encoding. Save it as UTF-8, or specify the encoding.")
        encoding = min((name for match in matches for name in match.could_be_from_charset), key=candidates.index)
    try:
        "a".encode(encoding)  # Unlike `codecs.lookup`, this rejects codecs such as rot13.
    except (LookupError, ValueError) as error:
        raise CTSynError(f'"{encoding}" is not an encoding. Specify one such as utf-8, cp1252 or shift_jis.') from error
    encoding = codecs.lookup(encoding).name
    return "utf-8-sig" if encoding == "utf-8" and data.startswith(codecs.BOM_UTF8) else encoding


def decode_lines(data: bytes, encoding: str) -> Iterator[str]:
    """Decode `data` lazily, preserving its line terminators."""
    try:
        yield from io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
    except UnicodeError as error:
        raise CTSynError(f"The file is not {encoding} text. Specify another encoding.") from error
