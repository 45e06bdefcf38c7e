"""Conversion between Arrow arrays and text."""

import re
import uuid
from datetime import time
from decimal import Decimal
from importlib import import_module
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

import_module("pandas.core.arrays.arrow.extension_types")  # Registers pandas' period and interval types with Arrow.

_DECIMALS_BY_UNIT = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_INTERVAL_PATTERN = re.compile(r"[(\[](.+), (.+)[)\]]")


def get_extension_name(data_type: pa.DataType) -> str:
    return getattr(data_type, "extension_name", "")


def decode_dictionary(array: Any) -> Any:
    return array.cast(array.type.value_type) if pa.types.is_dictionary(array.type) else array


def array_to_text(array: Any) -> list[str]:
    """Return "" for a null or NaN, and seconds for a duration. Raise an `ArrowException` for binary data."""
    extension_name = get_extension_name((array := decode_dictionary(array)).type)
    if extension_name.startswith("pandas."):
        return ["" if pd.isna(cell) else str(cell) for cell in array.type.to_pandas_dtype().__from_arrow__(array)]
    if extension_name == "arrow.uuid":
        return [str(cell or "") for cell in array.to_pylist()]
    if pa.types.is_duration(array.type):
        ticks, exponent = array.cast(pa.int64()).to_pylist(), -_DECIMALS_BY_UNIT[array.type.unit]
        return ["" if tick is None else f"{Decimal(tick).scaleb(exponent).normalize():f}" for tick in ticks]
    if pa.types.is_floating(array.type):
        array = pc.if_else(pc.is_nan(array), None, array)
    # The coarsest lossless type avoids trailing zeros: pandas stores a date as a nanosecond timestamp.
    coarse_arrays = (array.cast(coarse_type, safe=False) for coarse_type in _list_coarser_types(array.type))
    array = next((coarse_array for coarse_array in coarse_arrays if coarse_array.cast(array.type).equals(array)), array)
    return array.cast(pa.large_string()).fill_null("").to_pylist()


def _list_coarser_types(data_type: pa.DataType) -> list[pa.DataType]:
    if pa.types.is_timestamp(data_type):
        return [pa.date32()] * (data_type.tz is None) + [pa.timestamp(unit, data_type.tz) for unit in ("s", "ms", "us")]
    return [pa.time32("s")] if pa.types.is_time(data_type) else []


def text_to_array(texts: list[str | None], data_type: pa.DataType) -> pa.Array:
    """Invert `array_to_text` for a `data_type` that is not a dictionary."""
    match get_extension_name(data_type):
        case "pandas.period":
            return pa.array(pd.array(texts, data_type.to_pandas_dtype()))
        case "pandas.interval":
            matches = [_INTERVAL_PATTERN.fullmatch(text or "") for text in texts]
            if any(text and not match for text, match in zip(texts, matches, strict=True)):
                raise ValueError("A cell is not an interval")
            bounds = [text_to_array([match and match[side] for match in matches], data_type.subtype) for side in (1, 2)]
            # Generated bounds can be reversed, and pandas would then reject the whole file.
            bounds = [pc.min_element_wise(*bounds), pc.max_element_wise(*bounds)]
            is_null = pa.array([not match for match in matches], pa.bool_())
            return data_type.wrap_array(pa.StructArray.from_arrays(bounds, ["left", "right"], mask=is_null))
        case "arrow.uuid":
            return data_type.wrap_array(pa.array([text and uuid.UUID(text).bytes for text in texts], pa.binary(16)))
    if pa.types.is_null(data_type):
        return pa.array(texts, data_type)
    if pa.types.is_time(data_type):
        return pa.array([text and time.fromisoformat(text) for text in texts], data_type)
    if pa.types.is_duration(data_type):
        decimals = _DECIMALS_BY_UNIT[data_type.unit]
        return pa.array([text and round(Decimal(text).scaleb(decimals)) for text in texts], pa.int64()).cast(data_type)
    return pa.array(texts, pa.string()).cast(data_type)
