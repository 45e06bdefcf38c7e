"""Detection of numbers that are codes rather than quantities: category codes and missing-value codes."""

import numpy as np

from ctsyn_core.table import header_keywords as keywords
from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.features import FloatArray

_NINES_CODES = [10**exponent - difference for exponent in range(2, 10) for difference in (1, 2, 3)]
_UNSIGNED_CODES = [*_NINES_CODES, 77, 88, 777, 888, 7777, 8888, 99.9, 999.9, 9999.9, 999.99, 9999.99]
_MISSING_CODES = np.array([9, *_UNSIGNED_CODES, *np.negative([*_UNSIGNED_CODES, 1, 7, 8, 9, 9.99, 99.99, 999.25])])
_BINARY_CODE_SETS = ({"0", "1"}, {"1", "2"}, {"-1", "1"})
_CATEGORY_WORDS = keywords.make_word_set(
    "class label category type group cluster segment status sex gender race ethnicity region species arm"
)
_MEASURABLE_WORDS = keywords.make_word_set("area room land test service material file event")
"""Words that denote a location or an object, but also a quantity of it."""


def has_category_codes(cells: ColumnCells, card: ColumnCard) -> bool:
    """Return whether the numbers in `cells` are labels whose magnitude is meaningless."""
    texts, header = cells.value_counts, cells.header
    sample = [text.removesuffix(".0") for text in cells.sample_values]
    if cells.dtype.categorical or card.order or set(sample) in _BINARY_CODE_SETS:
        return True
    if card.labels and sum(text in card.labels for text in texts) > 0.8 * len(texts):
        return True
    has_code_suffix = header.ends_with_any(keywords.CODE_WORDS | keywords.KEY_WORDS)
    if has_code_suffix and header.contains_any(keywords.OBJECT_WORDS | keywords.CODE_WORDS):
        return True
    integers = [text for text in sample if text.isdecimal()]
    if not integers or len(integers) < 0.9 * len(sample):
        return False
    if any(text[0] == "0" and len(text) > 1 for text in integers) or header.contains_any(keywords.POSTCODE_WORDS):
        return True
    if header.ends_with_any(_CATEGORY_WORDS):
        return len(texts) <= 30
    min_length, names_entity = min(map(len, integers)), header.refers_to_any(keywords.NON_PERSON_WORDS)
    if header.ends_with_any(keywords.NUMBER_WORDS):  # "store no" is a label, but "children number" is a count.
        return names_entity or (min_length >= 3 and cells.unique_ratio < 0.9)
    if header.denotes_code or (header.text == "room" and min_length >= 3):
        return True
    is_repeated_entity = names_entity and cells.unique_ratio <= 0.5 and len(header.words) == 1
    return is_repeated_entity and not header.contains_any(_MEASURABLE_WORDS)


def detect_missing_codes(values: FloatArray, row_counts: np.ndarray) -> list[float]:
    """Return the conventional missing-value codes that are outliers in `values`, which occur `row_counts` times."""
    is_candidate = np.isin(values, _MISSING_CODES)
    other_values = values[~is_candidate & ~np.isnan(values)]
    if not is_candidate.any() or len(other_values) < 3:
        return []
    low, high, codes = other_values.min(), other_values.max(), []
    tail_width = high - np.quantile(other_values, 0.9)
    for code in np.unique(values[is_candidate]).tolist():
        count = row_counts[values == code].sum()
        if code == 9:  # Among survey answers from 1 to 5.
            is_outlier = low >= 0 and high <= 5 and count > 2 and (other_values % 1 == 0).all()
        elif code > high:
            is_outlier = code - high > high - low or (count > 1 and code > 900 and code - high > 3 * tail_width)
        elif code < 0:
            is_outlier = low - code > high - low or (low >= 0 and len(other_values) >= 5 and (count > 1 or code < -9))
        else:
            is_outlier = count > 1 and code > 900 and low > 5 * code
        if is_outlier and (count > 1 or abs(code) > 98) and (code != -1 or len(other_values) >= 5):
            codes.append(code)
    return codes
