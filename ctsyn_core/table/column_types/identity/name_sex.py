"""Agreement of fake first names with a column that tells a person's sex."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Literal, Self

import numpy as np

from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.cells import ColumnCells, normalize_cell
from ctsyn_core.table.column_types.base import DecodeContext
from ctsyn_core.table.column_types.datetime.names import match_case
from ctsyn_core.table.column_types.identity import name_lists
from ctsyn_core.table.header_keywords import ROLE_WORDS, make_word_set, strip_accents

type Sex = Literal["female", "male"]

_MAX_LEVELS, _MAX_ATTEMPTS, _MAX_SAMPLE_ROWS = 8, 50, 500
_HEADER_WORDS = make_word_set("sex gender geschlecht sexe sexo sesso genero geslacht kon пол 性别 性別")
_LEVELS_BY_SEX: dict[Sex, frozenset[str]] = {
    "female": make_word_set("f w female woman girl weiblich frau femme feminin mujer femenino feminino vrouw ж 女"),
    "male": make_word_set("m male man boy mannlich mann homme masculin hombre masculino maschio м 男"),
}
_TITLES: dict[Sex, dict[str, str]] = {
    "female": {"mr": "ms", "herr": "frau"},
    "male": {"ms": "mr", "mrs": "mr", "miss": "mr", "frau": "herr"},
}


class NameSexLink(StoredModel):
    column: str = stored_as("column")
    sex_by_level: dict[str, Sex] = stored_as("sexes")

    @classmethod
    def fit(cls, names: ColumnCells, categories: Mapping[str, ColumnCells]) -> Self | None:
        """Link to the first of `categories` that agrees with the real `names`, or else is a sex column by its text."""
        candidates = [cells for cells in categories.values() if len(cells.unique_texts) <= _MAX_LEVELS]
        known_sexes = _load_sex_by_name() if candidates else {}
        first_words = [name_lists.tokenize_name(text)[:1] for text in names.raw_texts[:_MAX_SAMPLE_ROWS]]
        sexes = [known_sexes.get("".join(words)) for words in first_words]
        is_role = names.header.contains_any(ROLE_WORDS)  # A doctor's name does not follow the patient's sex.
        for cells in sorted(candidates, key=lambda cells: not cells.header.contains_any(_HEADER_WORDS)):
            sex_by_level = _infer_from_names(cells, sexes)
            if not sex_by_level and cells.header.ends_with_any(_HEADER_WORDS) and not is_role:
                sex_by_level = _infer_from_levels(cells)
            if len(set(sex_by_level.values())) == 2:
                return cls(column=cells.name, sex_by_level=sex_by_level)
        return None

    def __str__(self) -> str:
        return f"First names agree with {self.column}"

    @property
    def source_columns(self) -> tuple[str, ...]:
        return (self.column,)

    def rewrite_names(self, context: DecodeContext, accept_name: Callable[[Iterable[str]], list[str]]) -> list[str]:
        """Replace the first names of the other sex. `accept_name` returns the first usable candidate, if any."""
        rng = context.rng

        @cache  # A name that repeats keeps repeating.
        def rewrite_name(name: str, sex: Sex | None) -> str:
            if sex is None or _replace_first_names(name, sex, rng) == name:
                return name
            return next(iter(accept_name(_replace_first_names(name, sex, rng) for _ in range(_MAX_ATTEMPTS))), name)

        sexes = (self.sex_by_level.get(normalize_cell(text)) for text in context.texts_by_column[self.column])
        return list(map(rewrite_name, context.texts, sexes, strict=True))


def _replace_first_names(name: str, sex: Sex, rng: np.random.Generator) -> str:
    choices, first_word = _load_first_names(sex), "".join(name_lists.tokenize_name(name)[:1])

    def replace_word(match: re.Match[str]) -> str:
        if (word := match[0].lower()) == first_word and len(word) > 1 and word.title() not in choices:
            return match_case(match[0], choices[rng.integers(len(choices))])
        return match_case(match[0], _TITLES[sex][word]) if word in _TITLES[sex] else match[0]

    return name_lists.NAME_WORD_REGEX.sub(replace_word, name)


def _infer_from_names(cells: ColumnCells, sexes: list[Sex | None]) -> dict[str, Sex]:
    """Return the sex of each level whose names nearly all have it, if such levels cover most of the known `sexes`."""
    counts: defaultdict[int, Counter[Sex]] = defaultdict(Counter)
    for code, sex in zip(cells.codes.tolist(), sexes, strict=False):
        if sex and code >= 0 and cells.people_counts[code] >= cells.people.min_people:
            counts[code][sex] += 1
    pure = {code: count for code, count in counts.items() if max(count.values()) >= 0.85 * count.total() >= 2}
    if sum(count.total() for count in pure.values()) < max(0.7 * sum(map(Counter.total, counts.values())), 10):
        return {}
    return {cells.unique_texts[code]: count.most_common(1)[0][0] for code, count in pure.items()}


def contains_sexes(cells: ColumnCells) -> bool:
    """Return whether the header or the two levels of `cells` denote a sex."""
    has_two_sexes = len(cells.value_counts) == 2 and len(set(_infer_from_levels(cells).values())) == 2
    return has_two_sexes or cells.header.ends_with_any(_HEADER_WORDS)


def _infer_from_levels(cells: ColumnCells) -> dict[str, Sex]:
    words = {text: strip_accents(text).lower() for text in cells.unique_texts}
    return {text: sex for text in words for sex, levels in _LEVELS_BY_SEX.items() if words[text] in levels}


@cache
def _load_first_names(sex: Sex, locale: str = "en_US") -> list[str]:
    return list(getattr(name_lists.load_provider("person", locale), f"first_names_{sex}", ()))


@cache
def _load_sex_by_name() -> dict[str, Sex]:
    """Return the lowercase, unaccented first names that only one sex has; for English names, only one in English."""
    sex_by_name: dict[str, Sex] = {}
    for locales in (name_lists.LOCALES, ["en_US"]):
        female, male = (
            {strip_accents(name).lower() for locale in locales for name in _load_first_names(sex, locale)}
            for sex in _LEVELS_BY_SEX
        )
        sex_by_name |= {name: "female" if name in female else "male" for name in female ^ male}
    return sex_by_name
