"""Detection of a card's decimal mark or date order that the cells contradict."""

from collections.abc import Iterator, Mapping

from ctsyn_core.table.cells import ColumnCells, mask_digits
from ctsyn_core.table.column_card import ColumnCard
from ctsyn_core.table.column_types.base import ParseAmbiguity
from ctsyn_core.table.column_types.datetime.date_order import parse_in_best_order
from ctsyn_core.table.column_types.datetime.datetime_format import NAT
from ctsyn_core.table.column_types.numeric.number_format import OPPOSITE_MARKS, DecimalMark, parse_strict_shape


def find_format_contradictions(
    cells: Mapping[str, ColumnCells], user_cards: Mapping[str, ColumnCard]
) -> Iterator[ParseAmbiguity]:
    """Yield an unresolved ambiguity for each key whose opposite value parses more of the column's cells."""
    for name, card in user_cards.items():
        if name in cells and card.decimal is not None:
            yield from _check_decimal_mark(cells[name], card.decimal)
        if name in cells and card.day_first is not None:
            yield from _check_date_order(cells[name], card.day_first)


def _check_decimal_mark(cells: ColumnCells, mark: DecimalMark) -> Iterator[ParseAmbiguity]:
    opposite_mark = OPPOSITE_MARKS[mark]
    votes = {
        mask: bool(parse_strict_shape(mask, opposite_mark)) - bool(parse_strict_shape(mask, mark))
        for mask in cells.digit_mask_counts
    }
    if sum(votes[mask] * count for mask, count in cells.digit_mask_counts.items()) > 0:
        pairs = zip(cells.unique_texts, mask_digits(cells.unique_texts), strict=True)
        example = next(text for text, mask in pairs if votes[mask] > 0)
        message = (
            f'The decimal mark "{mark}" does not fit {cells.describe_cell(example)}. '
            f'Set "decimal" to "{opposite_mark}" for this column, or remove the key.'
        )
        yield ParseAmbiguity(
            cells.name, "decimal", {f'With the decimal mark "{opposite_mark}"': opposite_mark}, message
        )


def _check_date_order(cells: ColumnCells, day_first: bool) -> Iterator[ParseAmbiguity]:
    is_parsed, is_parsed_otherwise = (
        parse_in_best_order(cells, order)[1] != NAT for order in (day_first, not day_first)
    )
    if is_parsed_otherwise.sum() > is_parsed.sum():
        example = cells.unique_texts[int((is_parsed_otherwise & ~is_parsed).argmax())]
        stated_part, actual_part = ("day", "month") if day_first else ("month", "day")
        message = (
            f"Dates that start with the {stated_part} do not fit {cells.describe_cell(example)}. "
            f'Set "day_first" to {str(not day_first).lower()} for this column, or remove the key.'
        )
        yield ParseAmbiguity(cells.name, "day_first", {f"With the {actual_part} first": not day_first}, message)
