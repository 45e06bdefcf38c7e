"""Inference of level order from rating scales, sizes, calendar names and numeric bands."""

import re
from collections.abc import Sequence

from ctsyn_core.table.cells import is_missing_marker
from ctsyn_core.table.column_types.datetime.names import MONTH_NAMES_BY_LANGUAGE, WEEKDAY_NAMES

type LevelSortKey = tuple[float, int]

_INTENSIFIERS = ("strongly", "very", "extremely", "completely", "totally", "highly")
_DIMINISHERS = ("somewhat", "slightly", "fairly", "partly", "mostly", "tend to")
_NEUTRAL_LEVELS = "neutral|neither|undecided|unsure|indifferent|mixed|ok|okay|same|no change"
_ANTONYM_PAIRS = (
    "disagree agree, dissatisfied satisfied, unsatisfied satisfied, unhappy happy, unlikely likely, "
    "unimportant important, difficult easy, hard easy, negative positive, oppose support, worse better"
)
# In ascending order: "," separates ranks, and "|" separates synonyms.
_UNIPOLAR_SCALES = (
    "none|no, very low|vlow, low|minor, medium|med|mid|moderate|normal|average, high|major, very high|vhigh, "
    "urgent|critical|extreme",
    "none|no, minimal, mild|light|slight, moderate, severe|heavy, very severe|critical",
    "never|no, rarely|seldom, occasionally, sometimes, often|frequently, usually|very often, always",
    "never, yearly|annually, quarterly, monthly, fortnightly, weekly, daily",
    "terrible|awful, very poor|very bad, poor|bad, fair, average|ok|okay|neutral, good, very good|vgood, "
    "great, excellent, outstanding",
    "not at all, slightly|a little, somewhat, moderately, very|a lot, extremely",
    "xxs, xs|extra small|tiny, s|small, m|medium|med, l|large|big, xl|extra large|huge, xxl|2xl, xxxl|3xl",
    "beginner|novice|basic, intermediate, advanced, expert",
    "intern, entry|entry level, junior, mid|mid level, senior, lead, principal",
    "bronze, silver, gold, platinum, diamond",
    "none, primary, secondary|high school, some college, bachelor|bachelors, master|masters, phd|doctorate",
    "first|1st, second|2nd, third|3rd, fourth|4th, fifth|5th",
    "i, ii, iii, iv, v",
    "sehr niedrig, niedrig|gering, mittel, hoch, sehr hoch",
    "bajo|baja|bas|faible, medio|media|moyen, alto|alta|haut|élevé",
)
_AMOUNT = r"[$€£]?(\d+(?:,\d{3})*(?:\.\d+)?) ?(k\b)?%?"
_BAND_REGEX = re.compile(
    r"(?:(<|≤|under|below|less than|fewer than|up to)|(>|≥|over|above|more than))?=? ?"
    rf"{_AMOUNT}(?: ?(?:-|–|to|<=?x<=?) ?{_AMOUNT})?\+? ?([a-z]*?)\+? ?((?:or|and) \w+)?"
)
_DAYS_PER_UNIT = {"minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7, "month": 30, "year": 365}


def _build_likert_scale(negative: str, positive: str) -> list[str]:
    def build_ranks(word: str) -> list[str]:
        weak, strong = ("|".join(f"{adverb} {word}" for adverb in group) for group in (_DIMINISHERS, _INTENSIFIERS))
        return [weak, word, strong]

    return [*reversed(build_ranks(negative)), _NEUTRAL_LEVELS, *build_ranks(positive)]


_SCALES: list[dict[str, LevelSortKey]] = [
    {level: (rank, 0) for rank, synonyms in enumerate(scale) for level in synonyms.split("|")}
    for scale in (
        *(_build_likert_scale(*pair.split()) for pair in _ANTONYM_PAIRS.split(", ")),
        *(scale.split(", ") for scale in _UNIPOLAR_SCALES),
        *(
            [f"{name}|{name[:3]}|{name[:4]}".lower() for name in names]
            for names in (WEEKDAY_NAMES, MONTH_NAMES_BY_LANGUAGE[0])
        ),
    )
]


def infer_level_order(texts: Sequence[str]) -> list[str] | None:
    """Return `texts` in ascending order without unranked missing markers, if they span three ranks of one scale."""
    if not 3 <= len(texts) <= 30 or all(text.isdecimal() or is_missing_marker(text) for text in texts):
        return None
    levels = {
        text: re.sub(r"(?<=neither).*|['’]", "", re.sub(r"[\s_]+|(?<=[a-z])-(?=[a-z])", " ", text.lower()))
        for text in texts
    }
    required_levels = {level for text, level in levels.items() if not is_missing_marker(text)}
    bands = {level: sort_key for level in levels.values() if (sort_key := _parse_band(level))}
    # Match scores such as "2-0" and "2-1" parse as bands, but true bands have distinct lower bounds.
    for scale in (*_SCALES, bands if len(set(bands.values())) == len(bands) else {}):
        sort_keys = {text: scale[level] for text, level in levels.items() if level in scale}
        if required_levels <= scale.keys() and len(set(sort_keys.values())) >= 3:
            return sorted(sort_keys, key=sort_keys.__getitem__)
    return None


def _parse_band(level: str) -> LevelSortKey | None:
    """Return the first bound of a band such as "1-3 years" or "<£20k", and -1 or 1 if it lies below or above it."""
    if level in ("none", "never"):
        return -1, 0
    if (match := _BAND_REGEX.fullmatch(level)) is None:
        return None
    below, above, start, start_thousands, _, end_thousands, unit, suffix = match.groups("")
    if len(unit) == 1 or re.match(r"0\d\d", start):  # "12A" is a seat, and "01067 Dresden" is a postcode.
        return None
    bound = float(start.replace(",", "")) * _DAYS_PER_UNIT.get(unit.removesuffix("s"), 1)
    is_below = below or re.search("less|under|fewer|below|younger", suffix)
    return bound * (1000 if start_thousands or end_thousands else 1), -1 if is_below else 1 if above else 0
