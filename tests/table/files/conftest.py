import pytest

from ctsyn_core.table.files import FileFormat, write_table


@pytest.fixture(scope="session")
def write_to_bytes(tmp_path_factory):
    """Return a function that writes batches in their source file's format and returns the file's bytes."""
    output_directory = tmp_path_factory.mktemp("output")

    def write_batches(*batches):
        path = output_directory / f"rows{FileFormat.of(batches[0]).suffix}"
        write_table(batches if len(batches) > 1 else batches[0], path)
        return path.read_bytes()

    return write_batches
