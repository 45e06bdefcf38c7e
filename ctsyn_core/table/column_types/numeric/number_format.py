"""The text format of a numeric column: decimal mark, grouping, sign, unit and exponent."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple, Self

import numpy as np

from ctsyn_core.serialization.keys import StoredModel, stored_as
from ctsyn_core.table.cells import mask_digits
from ctsyn_core.table.features import FloatArray

type DecimalMark = Literal[".", ","]
OPPOSITE_MARKS: dict[str, DecimalMark] = {".": ",", ",": "."}

_CURRENCY = (
    r"[A-Z]{0,2}[$€£¥₹₩₽₺₪₫₴₦₱฿¢]|(?:USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|BRL|MXN|ZAR)"
    r"|(?:Rs|Rp|kr|Fr|RM)\.?|R\s|%"
)
_UNIT = rf"‰|°\s?[CF]?|(?:{_CURRENCY}|[^\W\d_]{{1,10}})?(?:/[^\W\d_]{{1,8}})?[²³]?(?:(?<=[^\W\d])\.)?"
_NUMBER_PATTERN = re.compile(
    rf"(?P<prefix>[-−–+(]?\s?(?:{_CURRENCY})?\s*[-−–+(]?)"
    r"(?P<mantissa>9(?:[9.,'’\s]*9)?|[.,]9+)(?P<exponent>[eE][-+]?9{1,3})?"
    rf"(?P<suffix>\)?\s?(?:{_UNIT})?[-)]?)"
)
_MANTISSA_PATTERNS = {
    decimal_mark: re.compile(
        rf"(?P<integer>9*|9{{1,3}}(?P<group>[{group_mark}'’\s])(?:999(?P=group)|(?P<lakh>99,))*999)"
        rf"(?:[{decimal_mark}](?P<fraction>9+))?"
    )
    for decimal_mark, group_mark in OPPOSITE_MARKS.items()
}


class NumberShape(NamedTuple):
    """The structure of a number's digit mask, such as "-$9,999.99"."""

    prefix: str
    suffix: str
    unit: str
    is_negative: bool
    group_separator: str
    has_lakh_grouping: bool
    integer_digits: int
    decimals: int
    exponent_mask: str


@lru_cache(maxsize=4096)
def parse_strict_shape(digit_mask: str, decimal_mark: DecimalMark) -> NumberShape | None:
    """Return the shape of `digit_mask`, or None if it is not a number with `decimal_mark`."""
    number = _NUMBER_PATTERN.fullmatch(digit_mask)
    mantissa = number and _MANTISSA_PATTERNS[decimal_mark].fullmatch(number["mantissa"])
    if not number or not mantissa or number["prefix"].count("(") != number["suffix"].count(")"):
        return None
    if (affixes := number["prefix"] + number["suffix"]).lstrip().startswith("/"):
        return None  # "$20/hr" is a rate, but "4711/AB" is a code.
    return NumberShape(
        prefix=number["prefix"],
        suffix=number["suffix"],
        unit=re.sub(r"[-−–+()\s]|(?<=[a-z]{3})s$", "", affixes).casefold(),
        is_negative=re.search("[-−–(]", affixes) is not None,
        group_separator=mantissa["group"] or "",
        has_lakh_grouping=mantissa["lakh"] is not None,
        integer_digits=mantissa["integer"].count("9"),
        decimals=len(mantissa["fraction"] or ""),
        exponent_mask=number["exponent"] or "",
    )


def parse_number_shape(digit_mask: str, decimal_mark: DecimalMark) -> NumberShape | None:
    """Like `parse_strict_shape`, but fall back to the opposite mark, as for 2.5 among decimal commas."""
    return parse_strict_shape(digit_mask, decimal_mark) or parse_strict_shape(digit_mask, OPPOSITE_MARKS[decimal_mark])


class NumberFormat(StoredModel):
    decimal_mark: DecimalMark = stored_as("mark", ".")
    group_separator: str = stored_as("group", "")
    has_lakh_grouping: bool = stored_as("lakh", False)
    """Whether digits are grouped the Indian way, as in 12,34,567."""
    unit: str = stored_as("unit", "")
    positive_affixes: tuple[str, str] = stored_as("positive", ("", ""))
    negative_affixes: tuple[str, str] = stored_as("negative", ("-", ""))
    min_integer_digits: int = stored_as("least_whole", 1)
    min_decimals: int = stored_as("least_decimals", 0)
    exponent_mask: str = stored_as("exponent", "")
    """The exponent's digit mask, such as "E+99". Empty unless the column is in scientific notation."""

    @classmethod
    def fit(cls, texts: Sequence[str], decimal_mark: DecimalMark) -> Self:
        """Return the most common format among those `texts` that are numbers."""
        mask_counts = Counter(mask_digits(texts)).items()
        shapes = [(shape, count) for mask, count in mask_counts if (shape := parse_number_shape(mask, decimal_mark))]
        if not shapes:
            return cls(decimal_mark=decimal_mark)
        unit = _select_modal_shape(shapes, "unit").unit
        shapes = _filter_shapes(shapes, lambda shape: shape.unit == unit)
        positives = _filter_shapes(shapes, lambda shape: not shape.is_negative)
        negatives = _filter_shapes(shapes, lambda shape: shape.is_negative)
        affixes = _select_modal_shape(positives or negatives, "prefix")[:2]
        prefix, suffix = affixes if positives else (re.sub("[-−–()]", "", affix) for affix in affixes)
        negative_affixes = _select_modal_shape(negatives, "prefix")[:2] if negatives else None
        groupable = _filter_shapes(shapes, lambda shape: shape.integer_digits > 3)
        scientific = _filter_shapes(shapes, lambda shape: bool(shape.exponent_mask))
        total_count = sum(count for _, count in shapes)
        is_scientific = 2 * sum(count for _, count in scientific) > total_count
        min_integer_digits = min(shape.integer_digits for shape, _ in shapes)
        is_zero_padded = min_integer_digits > 1 and any(text[0] == "0" for text in texts)
        return cls(
            decimal_mark=decimal_mark,
            group_separator=_select_modal_shape(groupable, "group_separator").group_separator if groupable else "",
            has_lakh_grouping=any(shape.has_lakh_grouping for shape, _ in groupable),
            unit=unit,
            positive_affixes=(prefix, suffix),
            negative_affixes=negative_affixes or ("-" + prefix.lstrip("+"), suffix),
            min_integer_digits=min_integer_digits if is_zero_padded else min(min_integer_digits, 1),
            min_decimals=_infer_min_decimals(scientific if is_scientific else shapes, total_count, texts, decimal_mark),
            exponent_mask=_select_modal_shape(scientific, "exponent_mask").exponent_mask if is_scientific else "",
        )

    def parse_texts(self, texts: Sequence[str]) -> FloatArray:
        """Return the value of each text, or NaN if it is not a number or has another unit."""
        masks = mask_digits(texts)
        shapes = {mask: parse_number_shape(mask, self.decimal_mark) for mask in set(masks)}
        shapes = {mask: shape for mask, shape in shapes.items() if shape and shape.unit in ("", self.unit)}
        values = np.array([_parse_number(text, shapes.get(mask)) for text, mask in zip(texts, masks, strict=True)])
        return np.where(np.isfinite(values), values, np.nan)

    def format_literal(self, literal: str) -> str:
        """Convert a Python number `literal`, such as "-1234.50" or "1.5e-07", to this format."""
        prefix, suffix = self.negative_affixes if literal[0] == "-" else self.positive_affixes
        mantissa, _, exponent = literal.lstrip("-").partition("e")
        integer, _, fraction = mantissa.partition(".")
        fraction = fraction.rstrip("0").ljust(self.min_decimals, "0")
        integer = integer.lstrip("0").zfill(self.min_integer_digits if fraction else max(self.min_integer_digits, 1))
        if self.group_separator:
            group_boundary = r"(?<=\d)(?=(\d\d)*\d{3}$)" if self.has_lakh_grouping else r"(?<=\d)(?=(\d{3})+$)"
            integer = re.sub(group_boundary, self.group_separator, integer)
        if exponent:
            sign = "-" if exponent[0] == "-" else "+" * (self.exponent_mask[1] != "9")
            exponent = f"{self.exponent_mask[0]}{sign}{abs(int(exponent)):0{self.exponent_mask.count('9')}}"
        return f"{prefix}{integer}{self.decimal_mark if fraction else ''}{fraction}{exponent}{suffix}"


type _ShapeCounts = list[tuple[NumberShape, int]]


def _filter_shapes(shapes: _ShapeCounts, predicate: Callable[[NumberShape], bool]) -> _ShapeCounts:
    return [(shape, count) for shape, count in shapes if predicate(shape)]


def _select_modal_shape(shapes: _ShapeCounts, field: str) -> NumberShape:
    """Return the most common of the shapes that have the most common value of `field`."""
    value_counts: Counter[Hashable] = Counter()
    for shape, count in shapes:
        value_counts[getattr(shape, field)] += count
    modal_value = value_counts.most_common(1)[0][0]
    return max((item for item in shapes if getattr(item[0], field) == modal_value), key=lambda item: item[1])[0]


def _infer_min_decimals(shapes: _ShapeCounts, total_count: int, texts: Sequence[str], decimal_mark: str) -> int:
    """Return the modal decimal count if `texts` are zero-padded to it, tolerating 10% of shorter cells."""
    decimals = _select_modal_shape(shapes, "decimals").decimals
    if not (shorter := _filter_shapes(shapes, lambda shape: shape.decimals < decimals)):
        return decimals
    are_exceptions = sum(count for _, count in shorter) <= 0.1 * total_count
    is_padded = are_exceptions and re.search(rf"[{decimal_mark}]\d{{{decimals - 1}}}0(?!\d)", " ".join(texts))
    return decimals if is_padded else min(shape.decimals for shape, _ in shorter)


def _parse_number(text: str, shape: NumberShape | None) -> float:
    if shape is None:
        return np.nan
    digits = text[len(shape.prefix) : len(text) - len(shape.suffix)].replace(shape.group_separator, "")
    magnitude = float(digits.replace(",", "."))
    return -magnitude if shape.is_negative else magnitude
