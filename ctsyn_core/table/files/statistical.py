"""The reader and writer of SPSS (.sav) and Stata (.dta) files."""

import io
import re
from collections import defaultdict
from contextlib import suppress
from copy import replace
from typing import Any, BinaryIO

import pandas as pd

from ctsyn_core.errors import CTSynError
from ctsyn_core.formatting import format_list
from ctsyn_core.table.files import limits
from ctsyn_core.table.files.file_format import FileFormat, FileType, VariableFormat
from ctsyn_core.table.files.source_file import ParsedFile, TableOutput
from ctsyn_core.table.files.variables import VariableCodec, infer_variable

_PROGRAM_NAMES = {"sav": "SPSS", "dta": "Stata"}
_SIGNATURES: dict[FileType, bytes] = {"sav": rb"\$FL[23]", "dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\x00"}
_INVALID_NAME_PATTERNS = {"sav": r"[^\w.@#$]+|\.$", "dta": r"\W+"}
_RESERVED_NAMES = {
    "sav": r"(?i)[\d_.#$].*|all|and|by|eq|ge|gt|le|lt|ne|not|or|to|with|",
    "dta": r"\d.*|_(all|b|coef|cons|n|N|pi|pred|rc|skip)|byte|double|float|if|in|int|long|str\d*|strL|using|with|",
}
_MAX_NAME_LENGTHS = {"sav": 64, "dta": 32}


def detect_statistical_type(data: bytes) -> FileType | None:
    return next((file_type for file_type, signature in _SIGNATURES.items() if re.match(signature, data)), None)


def read_statistical_file(data: bytes, file_type: FileType, encoding: str | None) -> ParsedFile:
    values_by_name, metadata = _load_values(data, file_type, encoding)
    columns, variables, column_metadata = [], {}, {}
    for name, values in values_by_name.items():
        ranges = [(bounds["lo"], bounds["hi"]) for bounds in metadata.missing_ranges.get(name, [])]
        variables[name] = variable = VariableFormat(
            storage_type=metadata.readstat_variable_types[name],
            display_format=metadata.original_variable_types[name],
            label=metadata.column_names_to_labels[name],
            measure=metadata.variable_measure[name],
            missing_ranges=ranges,
        )
        codec, labels = VariableCodec(variable, file_type), metadata.variable_value_labels.get(name, {})
        columns.append(codec.format_values(values))
        missing_codes = {text for value, text in set(zip(values, columns[-1], strict=True)) if codec.is_missing(value)}
        keys = {
            "description": variable.label,
            "labels": dict(zip(codec.format_values(list(labels)), labels.values(), strict=True)),
            "missing": sorted(missing_codes),
            "day_first": codec.day_first,
        }
        column_metadata[name] = {key: value for key, value in keys.items() if value or value is False}
    file_format = FileFormat(file_type=file_type, suffix=f".{file_type}", variables=variables, source_encoding=encoding)
    return ParsedFile(list(values_by_name), columns, file_format, column_metadata)


def _load_values(data: bytes, file_type: str, encoding: str | None) -> tuple[dict[str, list[Any]], Any]:
    """Return the stored values, with dates as numbers and missing-value codes intact, and pyreadstat's metadata."""
    import pyreadstat  # Deferred: the import is slow, and most tables are in other formats.

    read_file = getattr(pyreadstat, f"read_{file_type}")
    options = {"encoding": encoding, "user_missing": True, "disable_datetime_conversion": True, "output_format": "dict"}
    try:
        _, metadata = read_file(io.BytesIO(data), metadataonly=True, **options)
        row_count, column_count = metadata.number_rows or 0, max(1, metadata.number_columns)
        limits.check_shape(row_count, column_count)
        # An SPSS header need not state the row count. One row beyond the limits is enough to reject the table.
        row_limit = min(limits.MAX_TABLE_ROWS, limits.MAX_TABLE_CELLS // column_count) + 1
        return read_file(io.BytesIO(data), row_limit=0 if row_count > 0 else row_limit, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise CTSynError(
            f"The {_PROGRAM_NAMES[file_type]} file cannot be read ({error}). Save it again, or specify its encoding."
        ) from error


def write_statistical_file(output: TableOutput, file: BinaryIO, file_type: FileType) -> list[str]:
    """Write all batches at once, since pyreadstat cannot append."""
    import pyreadstat

    batches, source, file_format = list(output.batches), output.source, output.file_format
    rows = pd.concat([batch.rows for batch in batches], ignore_index=True)
    source_values, metadata = (
        _load_values(source.data, file_type, source.file_format.source_encoding) if source else ({}, None)
    )
    names = _make_variable_names(list(map(str, rows.columns)), file_type)
    values_by_name, options, notes = {}, defaultdict[str, Any](dict), []
    for position, ((label, column), name) in enumerate(zip(rows.items(), names, strict=True)):
        card, variable = output.column_metadata.get(str(label), {}), file_format.variables.get(str(label))
        if variable is None or file_format.file_type != file_type:
            description = card.get("description", None if name == label else str(label))
            variable = replace(infer_variable(column, file_type), label=description)
        indices = [
            i for batch in batches for i in batch.find_source_cells(batch.rows.iloc[:, position], source).tolist()
        ]
        codec = VariableCodec(variable, file_type)
        try:
            new_values = iter(codec.parse_column(column[[index < 0 for index in indices]]))
            values = [next(new_values) if index < 0 else source_values[str(label)][index] for index in indices]
        except ValueError:
            notes.append(f'Column "{label}" is written as text, since a cell does not fit its variable.')
            codec = VariableCodec(VariableFormat(storage_type="string", label=variable.label), file_type)
            values = codec.parse_column(column)
        value_labels = {}
        for code, meaning in card.get("labels", {}).items():
            with suppress(ValueError):  # A card can label a code that the variable cannot hold.
                value_labels[codec.parse_label_code(code)] = meaning
        values_by_name[name] = codec.build_series(values)
        for option, value in codec.get_writer_options(values, value_labels).items():
            options[option][name] = value
    if metadata:
        options["file_label"] = metadata.file_label or ""
        options |= {"note": metadata.notes} if file_type == "sav" and metadata.notes else {}
    if renamed := [f'"{label}" to {name}' for label, name in zip(rows.columns, names, strict=True) if label != name]:
        notes.append(
            f"{_PROGRAM_NAMES[file_type]} does not allow some names, so they were changed: {format_list(renamed)}."
        )
    try:
        getattr(pyreadstat, f"write_{file_type}")(pd.DataFrame(values_by_name), file.name, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise CTSynError(f"The table does not fit {_PROGRAM_NAMES[file_type]} ({error}). Write CSV instead.") from error
    return notes


def _make_variable_names(column_names: list[str], file_type: str) -> list[str]:
    """Return valid names that are unique, in SPSS regardless of case. Valid `column_names` are unchanged."""
    names: dict[str, str] = {}
    get_key, max_length = str.lower if file_type == "sav" else str, _MAX_NAME_LENGTHS[file_type]
    for number, column_name in enumerate(column_names, 1):
        name = re.sub(_INVALID_NAME_PATTERNS[file_type], "_", column_name)
        name = f"v{name}" if re.fullmatch(_RESERVED_NAMES[file_type], name) else name
        while get_key(name) in names or len(name.encode() if file_type == "sav" else name) > max_length:
            name = f"{name.encode()[: max_length - 8].decode(errors='ignore')}_{number}"
            number += 1
        names[get_key(name)] = name
    return list(names.values())
