"""Full-size files beyond each limit are rejected by a process with limited memory."""

import io
import os
import subprocess
import sys
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from ctsyn_core.table.files import limits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_DATA")

MEMORY_LIMIT_BYTES = 600 * 2**20
MEMORY_LIMITED_CLI = f"""
import resource
resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY_LIMIT_BYTES}, {MEMORY_LIMIT_BYTES}))
from ctsyn_core.cli import main
main()
"""
EXCESS_ROW_COUNT = limits.MAX_TABLE_ROWS + 2 * limits.MAX_NON_DATA_LINES


def make_csv_writer(row_count, column_count):
    header = ",".join(f"c{number}" for number in range(column_count)).encode()
    return lambda path: path.write_bytes(header + b"\n" + (b"1," * (column_count - 1) + b"1\n") * row_count)


def write_sparse_file(path):
    with path.open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)


def make_distant_cell_writer(row, column):
    def write_file(path):
        with xlsxwriter.Workbook(path) as workbook:
            sheet = workbook.add_worksheet()
            sheet.write(0, 0, "a")
            sheet.write(row, column, "b")

    return write_file


def write_padded_workbook(path):
    original = io.BytesIO()
    make_distant_cell_writer(1, 0)(original)
    with (
        zipfile.ZipFile(original) as source,
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as workbook,
    ):
        for name in source.namelist():
            with workbook.open(name, "w") as member:
                member.write(source.read(name))
                if name.endswith("sharedStrings.xml"):
                    member.writelines([b" " * 10**6] * (limits.MAX_UNCOMPRESSED_BYTES // 10**6))


def make_parquet_writer(cell, row_count):
    def write_file(path):
        column = pa.DictionaryArray.from_arrays(pa.repeat(0, row_count), [cell])
        pq.write_table(pa.table({"a": column}), path, store_schema=False)

    return write_file


CASES = {
    "bytes": (write_sparse_file, "larger than 250 MB"),
    "csv rows": (make_csv_writer(EXCESS_ROW_COUNT, 15), "more than 500,000 rows"),
    "csv columns": (make_csv_writer(20, limits.MAX_TABLE_COLUMNS + 1), "more than 500 columns"),
    "csv line of separators": (lambda path: path.write_bytes(b"a,b\n" + b"1," * 10**7), "more than 500 columns"),
    "csv cells": (
        make_csv_writer(limits.MAX_TABLE_CELLS // 500 + 2 * limits.MAX_NON_DATA_LINES, 500),
        "more than 40,000,000 cells",
    ),
    "csv cell": (lambda path: path.write_bytes(b"a,b\n1," + b"x" * 2 * 10**7), "longer than 32,767 characters"),
    "xlsx rows": (make_distant_cell_writer(EXCESS_ROW_COUNT, 0), "more than 500,000 rows"),
    "xlsx cells": (make_distant_cell_writer(400_000, 400), "more than 40,000,000 cells"),
    "xlsx unpacked": (write_padded_workbook, "unpacks to more than 500 MB"),
    "parquet rows": (make_parquet_writer("x", EXCESS_ROW_COUNT), "more than 500,000 rows"),
    "parquet unpacked": (make_parquet_writer("x" * 30_000, 400_000), "unpacks to more than 500 MB"),
}


@pytest.mark.parametrize(("write_file", "message"), CASES.values(), ids=CASES)
def test_oversized_file_is_rejected_within_memory_limit(write_file, message, tmp_path):
    path = tmp_path / "large"
    write_file(path)
    # Per-thread buffers and Arrow's memory pool count towards RLIMIT_DATA even when unused.
    environment = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}
    command = [sys.executable, "-c", MEMORY_LIMITED_CLI, "inspect", path]
    process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)
    path.unlink()
    assert process.returncode == 1
    assert message in process.stderr.splitlines()[-1]
