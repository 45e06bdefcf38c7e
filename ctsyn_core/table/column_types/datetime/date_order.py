"""Inference of the order of day, month and year in a column."""

import numpy as np

from ctsyn_core.table.cells import ColumnCells
from ctsyn_core.table.column_types.base import ParseAmbiguity
from ctsyn_core.table.column_types.datetime.datetime_format import DatetimeFormat
from ctsyn_core.table.column_types.datetime.grid import find_monthly_schedule
from ctsyn_core.table.column_types.datetime.parser import DAY, NAT, DateOrder, TickArray, compute_span, tokenize_mask

type DatetimeParseResult = tuple[DatetimeFormat | None, TickArray, ParseAmbiguity | None]


def parse_in_best_order(cells: ColumnCells, day_first: bool | None) -> DatetimeParseResult:
    """Parse `cells.unique_texts` in the order that `day_first` sets, or else in the one that parses the most."""
    orders: list[DateOrder] = ["dmy", "mdy", "ymd"] if day_first is None else ["dmy" if day_first else "mdy"]
    # Orders that tokenize every mask identically, as for ISO dates, are tried only once.
    unique = {tuple(tokenize_mask(mask, order) for mask in cells.digit_mask_counts): order for order in orders[::-1]}
    fitted_formats = (DatetimeFormat.fit(cells.unique_texts, order) for order in orders if order in unique.values())
    formats = {candidate.order: candidate for candidate in fitted_formats if candidate}
    if not formats:
        return None, np.full(len(cells.unique_texts), NAT), None
    ticks = {order: candidate.parse_texts(cells.unique_texts) for order, candidate in formats.items()}
    max_parsed_count = max((values != NAT).sum() for values in ticks.values())
    if max_parsed_count < 0.9 * len(cells.value_counts) and (swapped := DatetimeFormat.fit(cells.unique_texts, "ydm")):
        # YYYY-DD-MM is so rare that it must parse nearly every value that the other orders reject.
        swapped_ticks = swapped.parse_texts(cells.unique_texts)
        if 5 * (len(cells.value_counts) - (swapped_ticks != NAT).sum()) < len(cells.value_counts) - max_parsed_count:
            return swapped, swapped_ticks, None
    # Under the wrong order, the days of a few weeks spread over months or years.
    spans = {order: compute_span(ticks[order]) for order in ticks if (ticks[order] != NAT).sum() == max_parsed_count}
    orders = list(spans)
    if "ymd" in orders and len(orders) > 1:
        is_clearly_ymd = all(3 * spans["ymd"] < spans[order] for order in orders[:-1])
        orders = ["ymd"] if is_clearly_ymd or "" not in dict(formats["ymd"].tokens) else orders[:-1]
    if len(orders) == 1 or not max_parsed_count or (ticks["dmy"] == ticks["mdy"]).all():
        return formats[orders[0]], ticks[orders[0]], None
    order = min(spans, key=spans.__getitem__)
    order = order if order in orders else orders[0]
    return formats[order], ticks[order], _build_ambiguity(cells, formats[order], ticks)


def _build_ambiguity(cells: ColumnCells, best: DatetimeFormat, ticks: dict[DateOrder, TickArray]) -> ParseAmbiguity:
    """Describe a column that parses equally well day-first and month-first."""
    is_parsed = (ticks["dmy"] != NAT) & (ticks["mdy"] != NAT)
    days = {order: np.unique(ticks[order][is_parsed] // DAY) for order in ("dmy", "mdy")}
    monthly_orders = [order for order in days if find_monthly_schedule(days[order])]
    default_day_first = None
    if ("", ".") in best.tokens or cells.file_format.separator == ";":
        default_day_first = True
    elif len(monthly_orders) == 1 and np.ptp(days[monthly_orders[0]]) > 366:
        default_day_first = monthly_orders[0] == "dmy"
    elif is_parsed.any() and np.ptp(days[best.order]) < 12:  # Within one month, both orders write the same cells.
        default_day_first = best.order == "dmy"
    elif "half" in dict(best.tokens):  # AM and PM suggest the US order.
        default_day_first = False
    example = cells.unique_texts[int(np.argmax(ticks["dmy"] != ticks["mdy"]))]
    message = (
        f"{cells.describe_cell(example)}, may have its day or its month first, and nothing in the file says which. "
        'Set "day_first" to true or false for this column, in the card or on the Describe page.'
    )
    choices = {"Day first: 31/01/2024": True, "Month first: 01/31/2024": False}
    return ParseAmbiguity(cells.name, "day_first", choices, message, default_day_first)
