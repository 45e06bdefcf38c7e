"""Fault injection: a full disk, signals and exhausted memory lose no data and leak no real rows."""

import gc
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from ctsyn_core import Synthesizer
from ctsyn_core.cli import run_cli
from ctsyn_core.table.codec import TableCodec

pytest.importorskip("resource")

MAX_FILE_BYTES = 200

KILLED_WHILE_SAVING_SCRIPT = f"""
import resource, signal
from ctsyn_core import Synthesizer
model = Synthesizer.load("model.ctsyn")
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # Exceeding the file size limit now kills the process in mid-write.
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, ({MAX_FILE_BYTES}, {MAX_FILE_BYTES}))
model.save("model.ctsyn")
"""

SIGNALED_COMMAND_SCRIPT = """
import signal, sys
from ctsyn_core import Synthesizer, export
from ctsyn_core.cli import main
export.EXPORT_BATCH_SIZE, sample = 5, Synthesizer.sample
def signal_before_later_batches(self, count, *, seed, **options):
    if seed is None:
        signal.raise_signal(signal.SIGHUP)
    return sample(self, count, seed=seed, **options)
Synthesizer.sample = signal_before_later_batches
sys.argv = "ctsyn augment real.csv --model model.ctsyn --rows 10 --out old.xlsx".split()
main()
"""

SIGNALED_WRITER_SCRIPT = """
import signal, sys
from ctsyn_core import cli, read_table, write_table
output_path, signal_name, caller = sys.argv[1:]
def generate_batches():
    yield from [read_table("real.csv")] * 20
    signal.raise_signal(signal.Signals[signal_name])
def write_output(arguments=None):
    write_table(generate_batches(), output_path)
if caller == "nohup":
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
cli.run_cli = write_output
write_output() if caller == "library" else cli.main()
"""


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory, clinic):
    """Holds a table, its model and existing output files."""
    directory, rows = tmp_path_factory.mktemp("inputs"), clinic(30)
    rows.to_csv(directory / "real.csv", index=False)
    Synthesizer(steps=2).fit(rows).save(directory / "model.ctsyn")
    for suffix in ("csv", "xlsx", "parquet", "html"):
        (directory / f"old.{suffix}").write_text("existing contents")
    (directory / "tmp").mkdir()
    return directory


@pytest.fixture(autouse=True)
def working_directory(input_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(input_directory, tmp_path / "copy"))


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def run_script(script, *arguments):
    """Run `script` in a subprocess whose temporary directory is `./tmp`."""
    environment = os.environ | {"TMPDIR": str(Path("tmp").resolve())}
    reset_sighup = "import signal; signal.signal(signal.SIGHUP, signal.SIG_DFL)"  # pytest may run under nohup.
    command = [sys.executable, "-B", "-c", reset_sighup + script, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.mark.filterwarnings("ignore:unclosed file:ResourceWarning")  # xlsxwriter leaks a file if a write fails.
@pytest.mark.parametrize(
    "command",
    [
        "sample model.ctsyn --rows 500 --out old.csv",
        "sample model.ctsyn --rows 500 --out old.xlsx",
        "sample model.ctsyn --rows 500 --out old.parquet",
        "fit real.csv --steps 2 --out model.ctsyn",
        "evaluate real.csv real.csv --out old.html",
    ],
)
def test_full_disk_fails_the_command_and_changes_no_file(command, capsys, limit_file_size):
    before, arguments = read_all_files(), command.split()
    with limit_file_size(MAX_FILE_BYTES):
        status = run_cli(arguments)
    gc.collect()
    assert status == 1
    assert capsys.readouterr().err.splitlines()[-1] == f"Error: Could not write {arguments[-1]}: File too large."
    assert read_all_files() == before


def test_process_killed_while_writing_keeps_the_existing_file():
    before = read_all_files()
    process = run_script(KILLED_WHILE_SAVING_SCRIPT)
    assert process.returncode == -signal.SIGXFSZ, process.stderr
    after = read_all_files()
    (temporary_path,) = after.keys() - before.keys()
    assert (temporary_path.suffix, len(after.pop(temporary_path))) == (".part", MAX_FILE_BYTES)
    assert after == before


def test_sighup_during_augment_exits_with_130_and_leaves_no_temporary_file():
    before = read_all_files()
    process = run_script(SIGNALED_COMMAND_SCRIPT)
    assert process.returncode == 130, process.stderr
    assert read_all_files() == before


def test_sigterm_during_a_write_leaves_no_temporary_file():
    before = read_all_files()
    assert "KeyboardInterrupt" in run_script(SIGNALED_WRITER_SCRIPT, "old.csv", "SIGTERM", "cli").stderr
    assert read_all_files() == before


def test_sighup_is_ignored_under_nohup():
    process = run_script(SIGNALED_WRITER_SCRIPT, "old.csv", "SIGHUP", "nohup")
    assert process.returncode == 0, process.stderr
    assert len(Path("old.csv").read_text().splitlines()) == 1 + 20 * 30


@pytest.mark.parametrize("output_path", ["old.csv", "old.xlsx", "old.parquet"])
def test_unhandled_sighup_leaves_nothing_in_the_system_temporary_directory(output_path):
    """Library callers and `streamlit run app.py` have no signal handler, so no cleanup code runs."""
    assert run_script(SIGNALED_WRITER_SCRIPT, output_path, "SIGHUP", "library").returncode == -signal.SIGHUP
    assert list(Path("tmp").iterdir()) == []
    assert Path(output_path).read_text() == "existing contents"


def raise_error(error):
    raise error


CUDA_ERROR = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB.")
MPS_ERROR = RuntimeError("MPS backend out of memory (MPS allocated: 8.50 GiB, max allowed: 9.07 GiB).")


@pytest.mark.parametrize(
    ("allocate", "expected", "unexpected"),
    [
        (lambda: raise_error(CUDA_ERROR), ["GPU ran out", "--device cpu", "CUDA_VISIBLE_DEVICES"], "Apple"),
        (lambda: raise_error(MPS_ERROR), ["GPU ran out", "--device cpu", "Apple"], "CUDA"),
        (lambda: torch.empty(2**60, dtype=torch.uint8), ["Out of memory"], "GPU"),
        (lambda: bytes(2**60), ["Out of memory"], "GPU"),
    ],
    ids=["cuda", "mps", "torch", "python"],
)
def test_out_of_memory_advice_matches_the_device(allocate, expected, unexpected, monkeypatch, capsys):
    before = read_all_files()
    for name in ("fit", "model_validate"):  # Called in `Synthesizer.fit`, and while `load` has the archive open.
        monkeypatch.setattr(TableCodec, name, lambda *_, **__: allocate())
    for command in ("fit real.csv --out model.ctsyn", "sample model.ctsyn --rows 5 --out old.csv"):
        assert run_cli(command.split()) == 1
        message = capsys.readouterr().err.splitlines()[-1]
        assert [text for text in [*expected, unexpected] if text in message] == expected
    assert read_all_files() == before


def test_other_runtime_errors_are_not_reported_as_out_of_memory(monkeypatch):
    monkeypatch.setattr(Synthesizer, "fit", lambda *_, **__: torch.ones(2) @ torch.ones(3))
    with pytest.raises(RuntimeError, match="size"):
        run_cli(["fit", "real.csv", "--out", "model.ctsyn"])
