"""Evidence from spelling that words or URL slugs are person names that no list has: "-escu", "-yan", "Mc-"."""

import math
import pkgutil
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from itertools import accumulate
from statistics import fmean, median

from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.header_keywords import NON_PERSON_WORDS, PERSON_WORDS

CERTAIN_NAME_SCORE, LIKELY_NAME_SCORE, POSSIBLE_NAME_SCORE = 0.33, 0.15, -0.15
"""The `score_name_spelling` that suffices alone, with weak evidence from other columns, and with strong evidence."""
SLUG_REGEX = re.compile(r"\S*://\S+|/\S+|[a-z]+([-_.][a-z]+)+[-_]?\d*")

_NAME_ATTRIBUTES = {"person": r".*(first|last)_.*names.*"}
_WORD_ATTRIBUTES = {
    "address": "cities|city_names|towns|places|localities|municipalities|communes|districts|provinces|regions|states|"
    "countries",
    "geo": "land_coords",
    "lorem": "word_list|parts_of_speech",
    "job": "jobs",
    "color": "all_colors",
    "person": "language_names",
}
"""For each of Faker's providers, a pattern of the attributes that list such words in some locale."""
_WORD_REGEX = re.compile(r"[^\W\d_]{3,}")
_PROFILE_WORDS = PERSON_WORDS | {"profile", "people", "u"}
_MAX_LIST_WEIGHT = 300  # Otherwise a list of 10,000 Italian towns would make every Italian word a town.
_PSEUDO_SHARE = 1e-6
_MIN_WORD_COUNT = 8
_MIN_MEDIAN_LENGTH = 5  # Shorter words are usually abbreviations, such as airport codes.


class _Lexicon:
    """Weighted words, sorted as written and reversed, so that those with an affix are adjacent."""

    def __init__(self, attribute_patterns: dict[str, str]) -> None:
        weights = defaultdict[str, float](float)
        for words in _iter_word_lists(attribute_patterns):
            for word in words:
                weights[word] += min(1, _MAX_LIST_WEIGHT / len(words))
        weight_by_key = {key: weight for word, weight in weights.items() for key in _make_keys(word)}
        self._keys = sorted(weight_by_key)
        self._cumulative_weights = [0, *accumulate(map(weight_by_key.__getitem__, self._keys))]

    def get_share(self, prefix: str) -> float:
        """Return the smoothed share of the keys that start with `prefix`."""
        start, end = (self._cumulative_weights[bisect_left(self._keys, key)] for key in (prefix, prefix + "\uffff"))
        return (end - start) / self._cumulative_weights[-1] + _PSEUDO_SHARE


def score_name_spelling(cells: ColumnCells) -> float:
    """Return the mean log ratio of the affixes' frequency in names to that in towns, jobs and common words.

    It is minus infinity unless `cells` hold enough single words or slugs. A path such as "/users/" is decisive.
    """
    has_slugs = cells.get_match_ratio(SLUG_REGEX) >= 0.9
    if len(cells.sample_values) < _MIN_WORD_COUNT or not (has_slugs or cells.get_match_ratio(_WORD_REGEX) >= 0.8):
        return -math.inf
    counts = Counter(word for text in cells.sample_values for word in set(_WORD_REGEX.findall(text.lower())))
    words = [word for word, count in counts.items() if 2 * count < len(cells.sample_values)]
    paths = [re.sub(r"^\S*://[^/]*", "", text).lower() for text in cells.sample_values]
    directories = set.intersection(*({*re.findall(r"[/?&]([a-z]+?)s?(?=[/=])", path)} for path in paths))
    if directories & NON_PERSON_WORDS or directories & _PROFILE_WORDS:
        return math.inf if directories & _PROFILE_WORDS else -math.inf
    if len(words) < _MIN_WORD_COUNT or not (has_slugs or median(map(len, words)) >= _MIN_MEDIAN_LENGTH):
        return -math.inf
    names, other_words = _load_lexicons()
    affixes = [key[:end] for word in words for key in _make_keys(word) for end in range(3, len(key) + 1)]
    return fmean(math.log(names.get_share(affix) / other_words.get_share(affix)) for affix in affixes)


def contains_non_person_words(phrases: list[list[str]]) -> bool:
    """Return whether many `phrases` have a place, a job or a common word, and far fewer have a person's name."""
    if len(phrases) < _MIN_WORD_COUNT:
        return False
    names, other_words = _load_lexicons()
    margins = [
        [names.get_share(f"^{word}$") - other_words.get_share(f"^{word}$") for word in words] for words in phrases
    ]
    name_count, other_count = sum(max(row) > 0 for row in margins), sum(min(row) < 0 for row in margins)
    return other_count >= max(2 * name_count, len(phrases) / 3)


def contains_person_slugs(cells: ColumnCells, min_score: float) -> bool:
    return cells.get_match_ratio(SLUG_REGEX) >= 0.9 and score_name_spelling(cells) >= min_score


def _make_keys(word: str) -> tuple[str, str]:
    return f"^{word}$", f"${word[::-1]}^"


@cache
def _load_lexicons() -> tuple[_Lexicon, _Lexicon]:
    return _Lexicon(_NAME_ATTRIBUTES), _Lexicon(_WORD_ATTRIBUTES)


def _iter_word_lists(attribute_patterns: dict[str, str]) -> Iterator[set[str]]:
    """Yield the lowercase words of each provider in each language."""
    for category, pattern in attribute_patterns.items():
        package, words_by_language = import_module(f"faker.providers.{category}"), defaultdict[str, set[str]](set)
        locales = [module.name for module in pkgutil.iter_modules(package.__path__) if module.ispkg]
        for locale in ["", *locales]:
            for attribute, entries in vars(import_module(f".{locale}", package.__name__).Provider).items():
                if re.fullmatch(pattern, attribute) and isinstance(entries, tuple | list | dict):
                    words_by_language[locale[:2]].update(_WORD_REGEX.findall(str(entries).lower()))
        yield from words_by_language.values()
