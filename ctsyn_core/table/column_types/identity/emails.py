"""Fake email addresses and user names derived from the fake names in the same row."""

import re
from collections.abc import Iterator

import numpy as np

from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.column_types.identity.fake_values import fill_template
from ctsyn_core.table.column_types.identity.name_lists import tokenize_name

_SAMPLE_ROW_COUNT = 200
_MAX_ATTEMPTS = 20
_ATTEMPTS_WITHOUT_DIGIT = 6


def is_derived_from_names(emails: ColumnCells, names: ColumnCells) -> bool:
    """Return whether the local part of most `emails` contains a word of the name in the same row."""
    matches = [
        any(len(word) > 2 and word in email.lower().partition("@")[0] for word in tokenize_name(name))
        for email, name in zip(emails.raw_texts[:_SAMPLE_ROW_COUNT], names.raw_texts, strict=False)
        if email in emails.value_counts
    ]
    return 2 * sum(matches) > len(matches)


def iter_email_candidates(template: str, names: list[str], rng: np.random.Generator) -> Iterator[str]:
    """Yield addresses that fill `template` from `names`, the name cells of one row. Later ones gain a digit."""
    words = [word.replace("'", "") for name in names for word in tokenize_name(name)]
    if not words:
        return
    slot_values = {"last": words[-1], "initial": words[0][0]} | ({"first": words[0]} if len(words) > 1 else {})
    for attempt in range(_MAX_ATTEMPTS):
        variant = template if attempt < _ATTEMPTS_WITHOUT_DIGIT else re.sub(r"(?=@)|$", "{lead}", template, count=1)
        yield fill_template(variant, slot_values, rng)
