"""Inference of whether "." or "," is a column's decimal mark."""

import re

from ctsyn_core.table.cells import ColumnCells, mask_digits
from ctsyn_core.table.column_types.base import ParseAmbiguity
from ctsyn_core.table.column_types.numeric.number_format import OPPOSITE_MARKS, DecimalMark, parse_strict_shape


def infer_decimal_mark(cells: ColumnCells) -> tuple[DecimalMark, ParseAmbiguity | None]:
    """Return the decimal mark of `cells`, with an ambiguity if the column alone does not determine it."""
    if cells.dtype.types:
        return ".", None
    votes: dict[DecimalMark, int] = {".": 0, ",": 0}
    ambiguous_masks, unmarked_counts = set(), []
    for mask, count in cells.digit_mask_counts.items():
        point_shape, comma_shape = parse_strict_shape(mask, "."), parse_strict_shape(mask, ",")
        if point_shape and comma_shape:
            if point_shape.decimals != comma_shape.decimals:
                ambiguous_masks.add(mask)
            else:
                unmarked_counts.append((point_shape.integer_digits, count))
        elif point_shape or comma_shape:
            votes["." if point_shape else ","] += count
    if any(votes.values()) or not ambiguous_masks:
        return max(votes, key=votes.__getitem__), None

    # Every marked cell is like "1.234". A leading zero or an ungrouped "1234" implies a decimal mark.
    masks = mask_digits(cells.unique_texts)
    examples = [text for text, mask in zip(cells.unique_texts, masks, strict=True) if mask in ambiguous_masks]
    mark: DecimalMark = "," if "," in examples[0] else "."
    if any(re.match(r"\D*0", text) for text in examples) or any(digits > 3 for digits, _ in unmarked_counts):
        return mark, None
    # Values such as "987" imply a thousands mark.
    three_digit_count = sum(count for digits, count in unmarked_counts if digits == 3)
    has_trailing_zero = len(examples) < 10 and any(re.search(r"0\D*$", text) for text in examples)
    if three_digit_count >= 3 or (three_digit_count and has_trailing_zero):
        return OPPOSITE_MARKS[mark], None

    separator = cells.file_format.separator
    default: DecimalMark | None = "," if separator == ";" else "."
    if separator == ";" and not unmarked_counts:
        default = mark  # Both interpretations write the same cells.
    elif (separator, mark) in ((";", "."), ("\t", ",")) and unmarked_counts and not three_digit_count:
        default = default if len(examples) >= 3 else None
    message = (
        f"{cells.describe_cell(examples[0])}, may have a decimal mark or a thousands mark, and nothing in the file "
        'says which. Set "decimal" to "." or "," for this column, in the card or on the Describe page.'
    )
    choices = {"Decimal point: 1,234.5": ".", "Decimal comma: 1.234,5": ","}
    return mark, ParseAmbiguity(cells.name, "decimal", choices, message, default)
