"""Dates that one column writes in several notations: with different UTC offsets, time zones or precisions."""

import re
from collections.abc import Sequence
from copy import replace
from typing import Literal, Self

from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.cells import ColumnCells, mask_digits
from ctsyn_core.table.column_types.datetime.datetime_format import DatetimeFormat
from ctsyn_core.table.column_types.datetime.parser import DateOrder, parse_datetimes, tokenize_mask

type NotationLabel = Literal["offset", "zone", "precision"]

_ZONE_REGEX = re.compile(r"\b(?:[A-Z]{2,4}T|UTC)$")
_PARTIAL_DATE_REGEX = re.compile(r"(?:(?P<before>\d\d)\.)?(?P<year>[12]\d{3})(?:-(?P<after>\d\d)-00)?")
"""A year or month that alone parses as no date: "1999", "03.1999", "1999-03-00" or "1999-00-00"."""
_PARTIAL_DATE_TOKENS = {
    ("year", False): (("year", "9999"),),
    ("year", True): (("year", "9999"), ("", "-00-00")),
    ("month", False): (("month", "99"), ("", "."), ("year", "9999")),
    ("month", True): (("year", "9999"), ("", "-"), ("month", "99"), ("", "-00")),
}
"""Keyed by the precision, and by whether zeros stand for the unknown parts."""


class DatetimeNotations(StoredModel):
    """The formats among which the column's one field selects, keyed by that field's value."""

    label: NotationLabel = stored_as("label")
    formats: dict[str, DatetimeFormat] = stored_as("formats")
    """If `label` is "precision", from the finest to the coarsest."""

    @classmethod
    def fit(cls, cells: ColumnCells, base: DatetimeFormat) -> Self | None:
        """Return None unless enough people have each of several notations. Daylight saving time is one notation."""
        if not base.has_date or base.time_zone:
            return None
        masks = cells.digit_mask_counts
        has_zones = len({match[0] for mask in masks if (match := _ZONE_REGEX.search(mask))}) > 1
        label: NotationLabel = "offset" if base.utc_offset is not None else "zone" if has_zones else "precision"
        has_zeros = any(text.endswith("-00") for text in cells.unique_texts)
        if (
            label == "precision"
            and not has_zeros
            and len({_get_precision(mask, base.order) for mask in masks} - {""}) < 2
        ):
            return None
        notations = {text: [_get_notation(label, text, base.order)] for text in cells.unique_texts}
        formats = {}
        for notation in sorted(filter(None, cells.find_shared_keys(notations))):
            if label == "offset":
                offset = int(parse_datetimes([f"00:00{notation}"], base.order, 0, has_date=False)[1, 0])
                tokens = tuple(("", notation) if field == "offset" else (field, text) for field, text in base.tokens)
                formats[notation] = replace(base, tokens=tokens, utc_offset=offset)
            else:
                texts = [text for text in notations if notations[text] == [notation]]
                fitted = None if _PARTIAL_DATE_REGEX.fullmatch(texts[0]) else DatetimeFormat.fit(texts, base.order)
                formats[notation] = fitted or replace(base, tokens=_PARTIAL_DATE_TOKENS[notation, "-" in texts[0]])
        return cls(label=label, formats=formats) if len(formats) > 1 else None

    def __str__(self) -> str:
        phrases = {"offset": "with the UTC offsets", "zone": "in the time zones", "precision": "to the nearest"}
        return f"{phrases[self.label]} {', '.join(self.formats)}"

    def split_text(self, text: str) -> dict[str, str]:
        notation = _get_notation(self.label, text, next(iter(self.formats.values())).order)
        return {self.label: notation} if notation in self.formats else {}

    def expand_texts(self, texts: Sequence[str]) -> list[str]:
        """Rewrite each partial date so that it parses as a month."""
        matches = map(_PARTIAL_DATE_REGEX.fullmatch, texts)
        return [f"{m['year']}-{_get_month(m) or 1}" if m else text for m, text in zip(matches, texts, strict=True)]

    def drop_offsets(self) -> Self:
        """Return notations that write each offset without converting the time to it."""
        formats = {notation: replace(item, utc_offset=None) for notation, item in self.formats.items()}
        return self.model_copy(update={"formats": formats})


def _get_month(partial_date: re.Match[str]) -> int:
    return int(partial_date["before"] or partial_date["after"] or 0)


def _get_precision(mask: str, order: DateOrder) -> str:
    fields = dict(tokenize_mask(mask, order))
    is_month = "year" in fields and "quarter" not in fields and "" in fields
    return "year" if mask == "9999" else "day" if "day" in fields else "month" if is_month or mask == "99.9999" else ""


def _get_notation(label: str, text: str, order: DateOrder) -> str:
    mask, start = "".join(mask_digits([text])), 0
    if label == "precision" and (match := _PARTIAL_DATE_REGEX.fullmatch(text)):
        return "month" if _get_month(match) else "year"
    if not tokenize_mask(mask, order):
        return ""
    if label != "offset":
        return _get_precision(mask, order) if label == "precision" else "".join(_ZONE_REGEX.findall(text))
    for field, token in tokenize_mask(mask, order):
        if field == "offset":
            return text[start : start + len(token)]
        start += len(token)
    return ""
