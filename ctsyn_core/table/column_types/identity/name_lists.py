"""Person names and common words from Faker's lists, loaded on first use."""

import re
from functools import cache
from importlib import import_module
from itertools import chain, pairwise
from typing import Any

from ctsyn_core.table.header_keywords import make_word_set, strip_accents

LOCALES = make_word_set(
    "en_US en_GB en_IN de_DE es_ES fr_FR it_IT nl_NL pt_BR sv_SE tr_TR en_NG ja_JP zh_CN ko_KR ru_RU pl_PL"
)
HONORIFICS = make_word_set(
    "mr mrs ms miss mx dr prof sir rev jr sr herr frau hr fr dhr mevr sig srta mme mlle sra dott md phd"
)
LETTERS = r"(?:[^\W\d_]|[\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0980-\u0e4e])++"
"""A run of letters, and of the vowel signs of Hebrew, Arabic, Indic scripts and Thai."""
LETTERS_REGEX = re.compile(LETTERS)
NAME_WORD_REGEX = re.compile(rf"{LETTERS}(?:['’-]{LETTERS})*")


def load_provider(category: str, locale: str = "en_US") -> Any:
    return import_module(f"faker.providers.{category}.{locale}").Provider


@cache
def load_known_names(part: str) -> frozenset[str]:
    """Return the lowercase, unaccented names of all `LOCALES`. `part` is "first" or "last"."""
    return frozenset(
        strip_accents(name).lower()
        for locale in LOCALES
        for attribute in (f"{part}_names", f"{part}_romanized_names", f"male_{part}_names")
        for name in getattr(load_provider("person", locale), attribute, ())
    )


@cache
def load_common_words() -> frozenset[str]:
    """Return common English words that are not known names."""
    lorem = load_provider("lorem")
    phrases = chain(lorem.word_list, *lorem.parts_of_speech.values(), load_provider("job").jobs)
    words = frozenset(NAME_WORD_REGEX.findall(" ".join(phrases).lower()))
    return words - load_known_names("first") - load_known_names("last")


@cache
def load_fake_names(part: str) -> list[str]:
    """Return the names from which fakes are built. `part` is "first" or "last"."""
    return list(getattr(load_provider("person"), f"{part}_names"))


def count_full_names(text: str) -> int:
    """Count the known first names that precede a known last name, as in "Transfer to Anna Weber"."""
    pairs = pairwise(NAME_WORD_REGEX.findall(strip_accents(text).lower()))
    return sum(first in load_known_names("first") and last in load_known_names("last") for first, last in pairs)


def tokenize_name(name: str) -> list[str]:
    """Return the lowercase, unaccented words of `name` without honorifics. "Last, First" is reordered."""
    words = NAME_WORD_REGEX.findall(strip_accents(" ".join(reversed(name.split(",")))).lower())
    return [word for word in words if word not in HONORIFICS]
