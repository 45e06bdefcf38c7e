"""Overrides for `read_table`. This module imports no pandas, because the CLI's `--help` lists its fields."""

from ctsyn_core.serialization.keys import StoredModel, stored_as


class ReadOptions(StoredModel):
    """Keyword arguments of `read_table`. An option that is None is detected from the file."""

    sheet: str | None = stored_as("sheet", None, description="The worksheet of an xlsx file.")
    separator: str | None = stored_as("separator", None, description='One character, or "tab".')
    encoding: str | None = stored_as("encoding", None, description="Such as utf-8 or cp1251.")
    header_line: int | None = stored_as("header_line", None, description="Line number of the header.", ge=1)
