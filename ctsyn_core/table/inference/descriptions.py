"""Card settings parsed from a column's description. Each applies only if the cells are consistent with it."""

import re
from typing import Any

import numpy as np

from ctsyn_core.table.cells import ColumnCells, is_missing_marker
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.base import ColumnType

_CODE_ASSIGNMENT = r"(?:^|(?<=[\s,;:(|]))[\"']?(-?\d+(?:\.\d+)?|[^\W\d]\w{0,11})[\"']?\s*=\s*"
NUMBER_PATTERN = r"[$€£]?(-?\d+(?:,\d{3})*(?:\.\d+)?)(?![.,]?\d)"
_NUMBER_SUFFIX = r"(?: ?%| ?\([^()]{1,40}\))?"
_RANGE_REGEX = re.compile(
    rf"between {NUMBER_PATTERN}{_NUMBER_SUFFIX} and {NUMBER_PATTERN}"
    rf"|(?<![\w.,/-]){NUMBER_PATTERN}{_NUMBER_SUFFIX}(?: to | ?[-–] ?| ?\.\. ?){NUMBER_PATTERN}(?![-/]\d)",
    re.IGNORECASE,
)
_OUT_OF_REGEX = re.compile(rf"(?i)(?:\bout of|\(of) {NUMBER_PATTERN}")
_BOUND_REGEXES = {
    "min": re.compile(rf"(?i)\b(?:at least|no less than|minimum(?: of)?|min) {NUMBER_PATTERN}"),
    "max": re.compile(rf"(?i)\b(?:at most|no more than|maximum(?: of)?|max|capped at) {NUMBER_PATTERN}"),
}
_PERCENT_REGEX = re.compile(r"(?i)\bper ?cent|%")
_UNBOUNDED_RATE_REGEX = re.compile(r"(?i)change|growth|return|increase|decrease|differen|margin|interest|inflation")
_APPROXIMATE_REGEX = re.compile(r"(?i)normal|typical|usual|mostly|healthy|reference|about|roughly|approx")
_ORDERING_REGEX = re.compile(r"(?i)<|>|\b(order|ordered|ranked|ranking|increasing|from \w+ to|scale)\b")


def apply_described_levels(card: ColumnCard, cells: ColumnCells) -> ColumnCard:
    """Return `card` with unset `labels`, `missing` and `order` filled from its description."""
    description = card.description or ""
    changes: dict[str, Any] = {}
    labels = card.labels or _parse_value_labels(description)
    present_codes = [code for code in labels if code in cells.unique_texts]
    if present_codes:
        changes["labels"] = labels
    if missing_codes := [code for code in present_codes if _is_missing_label(labels[code])]:
        changes["missing"] = missing_codes
    if order := _parse_level_order(description, cells):
        changes["order"] = order
    return card.with_described(changes)


def apply_described_bounds(card: ColumnCard, cells: ColumnCells, column_type: ColumnType) -> ColumnCard:
    """Return `card` with `min` and `max` from its description, or `card` itself if a value is out of those bounds."""
    description = card.description or ""
    if column_type.scale != "number" or (card.min, card.max) != (None, None) or _APPROXIMATE_REGEX.search(description):
        return card
    bounds = _parse_bounds(description)
    is_percentage = not bounds and _PERCENT_REGEX.search(description) and not _UNBOUNDED_RATE_REGEX.search(description)
    if not bounds and not is_percentage:
        return card
    values = column_type.encode(cells)[:, 0]
    minimum, maximum = np.nanmin(values), np.nanmax(values)
    if is_percentage and maximum > 1:
        bounds = {"min": 0.0, "max": 100.0}
    is_within_bounds = bounds and bounds.get("min", minimum) <= minimum and maximum <= bounds.get("max", maximum)
    return card.with_described(bounds) if is_within_bounds else card


def _parse_value_labels(description: str) -> dict[str, str]:
    """Parse "Sex (1 = female, 2 = male)" into {"1": "female", "2": "male"}."""
    parts = re.split(_CODE_ASSIGNMENT, description)
    return {code: label for code, text in zip(parts[1::2], parts[2::2], strict=True) if (label := _trim_label(text))}


def _trim_label(text: str) -> str:
    """Truncate `text` at the end of its sentence or at an unmatched closing parenthesis."""
    text = re.split(r"\.\s|\n", text)[0]
    if text.count(")") > text.count("("):
        text = text.rpartition(")")[0]
    return re.sub(r" (and|or)$", "", text.strip(" ,;|.")).strip("\"' ,")


def _is_missing_label(label: str) -> bool:
    return is_missing_marker(label) and label.lower() not in ("none", "nil", "other")


def _parse_level_order(description: str, cells: ColumnCells) -> list[str] | None:
    """Return the levels in ascending order, if `description` lists all of them and indicates an ordering."""
    if not 3 <= len(cells.value_counts) <= 20 or not _ORDERING_REGEX.search(description):
        return None
    levels = {text.lower(): text for text in cells.value_counts}
    if not all(re.search(r"[^\W\d]", level) for level in levels):
        return None
    alternatives = "|".join(map(re.escape, sorted(levels, key=len, reverse=True)))
    listed_levels = re.findall(rf"(?<!\w)(?:{alternatives})(?!\w)", description.lower())[-len(levels) :]
    if set(listed_levels) != set(levels):
        return None
    is_descending = ">" in description and "<" not in description
    return [levels[level] for level in (reversed(listed_levels) if is_descending else listed_levels)]


def _parse_bounds(description: str) -> dict[str, float]:
    if match := _RANGE_REGEX.search(description):
        bounds = dict(zip(("min", "max"), filter(None, match.groups()), strict=True))
    elif match := _OUT_OF_REGEX.search(description):
        bounds = {"min": "0", "max": match[1]}
    else:
        bounds = {key: match[1] for key, regex in _BOUND_REGEXES.items() if (match := regex.search(description))}
    return {key: float(number.replace(",", "")) for key, number in bounds.items()}
