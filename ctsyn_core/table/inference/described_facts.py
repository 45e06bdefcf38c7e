"""Shares, moments and relations that a description states in English. Each must fit the column's type and values."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ctsyn_core.table.cells import ColumnCells, is_missing_marker
from ctsyn_core.table.column_card import MAX_SHARE_SUM, CardRelation, ColumnCard
from ctsyn_core.table.column_types.base import ColumnType
from ctsyn_core.table.header_keywords import ColumnHeader
from ctsyn_core.table.inference.descriptions import NUMBER_PATTERN

_ABOUT = r"(?:about|around|roughly|approximately|approx\.?|nearly|some|~|≈)"
_LINK = rf"\s*(?:is|was|of|[:=])?\s*{_ABOUT}?\s*"
_SD = r"(?:sd|s\.d\.|std\.?(?: ?dev\.?)?|standard deviation)"
# The number ends its clause, or only a unit follows it: "mean 7 day temperature" states no mean.
_UNIT = r"\s?(?!(?:readings|measurements|trials|tests|runs)\b)[^\s\d,;()]{1,12}"
_END = rf"(?:{_UNIT})?(?=\s*(?:$|[,;.()±]|(?:and|with|{_SD})\b))"
_MEAN_REGEX = re.compile(
    rf"(?i)\b(?:mean|average|averages|avg)(?: (?!of\b)[a-z]+(?= (?:is|was|of) |\s*[:=]))?{_LINK}{NUMBER_PATTERN}{_END}"
)
_SD_REGEX = re.compile(rf"(?i)(?<!\w){_SD}{_LINK}{NUMBER_PATTERN}{_END}")
_PLUS_MINUS_REGEX = re.compile(rf"{NUMBER_PATTERN} ?(?:±|\+/-) ?{NUMBER_PATTERN}")
_CLAUSE_SEPARATOR_REGEX = re.compile(r"[;\n]|[,.](?!\d)|\b(?:and|but)\b|(?<=%\))")
_PERCENT_REGEX = re.compile(rf"(?i)({_ABOUT}\s*)?(?<![\d.,-])(\d+(?:\.\d+)?) ?(?:%|per ?cent\b)")
_THRESHOLD_REGEX = re.compile(r"(?i)(\b(than|least|most|over|under|above|below|to|by|top|bottom)|[<>≤≥])\s*$")
_NEGATION_REGEX = re.compile(r"(?i)\b(not?|non|never|without)\b|n['’]t\b")
_PREDICATE_REGEX = re.compile(r"(?i)\s*(of|are|were|have|had|do|did)\b")
_MISSING_REGEX = re.compile(r"(?i)\b(missing|blank|empty|unknown)\b")
_SYNONYMS = dict.fromkeys(["f", "female"], ("female", "women")) | dict.fromkeys(["m", "male"], ("male", "men"))
_POSITIVE_LEVELS = {("0", "1"): "1", ("no", "yes"): "yes", ("n", "y"): "y", ("false", "true"): "true"}
_UP = r"(?:go(?:es)? up|rises?|increases?|grows?|higher|larger)"
_DOWN = r"(?:go(?:es)? down|falls?|decreases?|declines?|drops?|lower|smaller)"
_RELATED = r"(?:correlated|related|associated) (?:with|to)"
_RELATION_REGEX = re.compile(
    rf"(?i)\b(?:(?P<unrelated>(?:unrelated to|independent of|uncorrelated with|not {_RELATED}))"
    rf"|(?P<falls>{_DOWN} (?:with|as)|(?:negatively|inversely) {_RELATED})"
    rf"|(?P<rises>{_UP} (?:with|as)|positively {_RELATED}))\s+"
    r"(?P<others>(?:[^;.()]|\.(?=\w))+?)(?=$|[;()]|\.(?!\w)"
    rf"|\W+(?:and|but)\W+(?:tends? to )?(?:is )?(?:{_UP}|{_DOWN}|unrelated|independent|not) "
    rf"|,? but |, (?:{_UP}|{_DOWN}) )"
)
_REVERSAL_REGEX = re.compile(rf"(?i)\b(?:{_DOWN}|decreasing|falling|less|fewer)\b")
_FILLER_WORDS = frozenset({"the", "a", "higher", "lower", "increasing", "decreasing", "rising", "falling", "more"})


def apply_described_marginal(card: ColumnCard, cells: ColumnCells, column_type: ColumnType) -> ColumnCard:
    """Return `card` with unset `shares`, `mean` and `sd` from its description. The column's type stays as it is."""
    facts: dict[str, Any] = {}
    if "shares" in column_type.card_keys:
        facts = {"shares": _parse_shares(card, cells)}
    elif "mean" in column_type.card_keys and (moments := _parse_moments(card.description or "")):
        values = column_type.encode(cells)[:, 0]
        center, spread = np.nanmean(values), np.nanstd(values)
        low, high = (bound if isinstance(bound, float) else None for bound in (card.min, card.max))
        mean, sd = moments.get("mean", center), moments.get("sd", spread)
        # Figures far from the rows are in another unit, or describe something else.
        if (
            abs(mean - center) <= 4 * spread
            and spread / 5 <= sd <= 5 * spread
            and sd
            and np.clip(mean, low, high) == mean
        ):
            facts = moments
    return card.with_described(facts)


def find_described_relations(cards: Mapping[str, ColumnCard]) -> Iterator[CardRelation]:
    """Yield the relations in the descriptions of `cards`, which name a column by its header or its description."""
    for name, card in cards.items():
        description = "" if "relations" in card.ignored else card.description or ""
        for match in _RELATION_REGEX.finditer(description):
            if _NEGATION_REGEX.search(" ".join(description[: match.start()].rpartition(",")[2].split()[-3:])):
                continue
            for phrase in re.split(r",| and | or ", match["others"]):
                rises = bool(match["rises"]) != bool(_REVERSAL_REGEX.search(phrase))
                if (other := _find_named_column(phrase, cards)) not in (None, name):
                    yield name, "unrelated" if match["unrelated"] else "rises" if rises else "falls", str(other)


def _find_named_column(phrase: str, cards: Mapping[str, ColumnCard]) -> str | None:
    """Return the column whose header starts `phrase`, or else the only one whose description starts with it."""
    words = _list_content_words(phrase)
    headers = {name: _list_content_words(name) for name in cards}
    named = [name for name, header in headers.items() if header and words[: len(header)] == header]
    described = [
        name
        for name, card in cards.items()
        if words and _list_content_words(card.description or "")[: len(words)] == words
    ]
    return max(named, key=lambda name: len(headers[name]), default=described[0] if len(described) == 1 else None)


def _list_content_words(text: str) -> list[str]:
    return [word for word in ColumnHeader(text).words if word not in _FILLER_WORDS]


def _parse_moments(description: str) -> dict[str, float]:
    texts = {
        key: match[1]
        for key, regex in (("mean", _MEAN_REGEX), ("sd", _SD_REGEX))
        if (match := regex.search(description))
    }
    if match := _PLUS_MINUS_REGEX.search(description):
        texts = {"mean": match[1], "sd": match[2]} | texts
    return {key: float(text.replace(",", "")) for key, text in texts.items()}


def _parse_shares(card: ColumnCard, cells: ColumnCells) -> dict[str, float] | None:
    """Parse "60% female, 40% male", "female (60%)", or "about 25% smoke" for a column of yes and no."""
    if not _PERCENT_REGEX.search(card.description or "") or any("%" in text for text in cells.unique_texts):
        return None
    # A stated level is exempt from pooling, so a description can name only those that enough people have.
    hidden = set(cells.rare_texts).difference(card.named_levels)
    levels = [level for level in dict.fromkeys([*cells.unique_texts, *(card.levels or ())]) if level not in hidden]
    shares: dict[str, float] = {}
    for clause in _CLAUSE_SEPARATOR_REGEX.split(card.description or ""):
        for match in _PERCENT_REGEX.finditer(clause):
            before, after = clause[: match.start()], clause[match.end() :]
            if _THRESHOLD_REGEX.search(before) or _MISSING_REGEX.search(after):
                continue
            has_subject = bool(ColumnHeader(after).words)
            level = _find_named_level(
                after if has_subject else re.split(r"[:(](?=.*\w)", before)[-1], levels, card.labels
            )
            starts_clause = not before.rstrip() or before.rstrip()[-1] in ":(-–"
            if level is None and has_subject and (match[1] or (starts_clause and _PREDICATE_REGEX.match(after))):
                level = _find_boolean_level(levels, card.labels, is_positive=not _NEGATION_REGEX.search(after))
            if level is not None and shares.setdefault(level, share := round(float(match[2]) / 100, 6)) != share:
                return None  # The figures describe subgroups.
    total = sum(shares.values())
    is_incomplete = shares.keys() >= set(cells.unique_texts) and total < 2 - MAX_SHARE_SUM
    return shares if shares and max(shares.values()) <= 1 and total <= MAX_SHARE_SUM and not is_incomplete else None


def _find_named_level(phrase: str, levels: Sequence[str], labels: Mapping[str, str]) -> str | None:
    """Return the level with the longest text or label in `phrase`, where it may be a plural."""
    is_negated, lengths = bool(_NEGATION_REGEX.search(phrase)), {}
    for level in levels:
        for text in filter(None, (level, labels.get(level), *_SYNONYMS.get(level.lower(), ()))):
            words = r"\W+".join(map(re.escape, re.split(r"[\s_]+|(?<=\w)-", text)))
            pattern = rf"(?<!\w){words}(?:e?s)?(?!\w)" if len(text) > 1 else rf"^\W*(?:are )?{words}\W*$"
            if re.search(pattern, phrase, re.IGNORECASE) and is_negated == bool(_NEGATION_REGEX.search(text)):
                lengths[level] = len(text)
    return max(lengths, key=lengths.__getitem__, default=None)


def _find_boolean_level(levels: Sequence[str], labels: Mapping[str, str], *, is_positive: bool) -> str | None:
    texts = {
        labels.get(level, level).lower().removesuffix(".0"): level for level in levels if not is_missing_marker(level)
    }
    positive = next((text for pair, text in _POSITIVE_LEVELS.items() if set(pair) == texts.keys()), None)
    return next((level for text, level in texts.items() if positive and (text == positive) == is_positive), None)
