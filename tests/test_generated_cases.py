"""End-to-end checks of the synthetic rows for each table in `cases/generated.py`.

Each case runs at one seed. To select more: `CTSYN_CASE_SEEDS=0,1,2 pytest tests/test_generated_cases.py`.
"""

import os
import runpy
from pathlib import Path

import pytest

from ctsyn_core import Synthesizer, read_table, write_table

GENERATED = runpy.run_path(str(Path(__file__).parent / "cases" / "generated.py"))
SEEDS = [int(seed) for seed in os.environ.get("CTSYN_CASE_SEEDS", "0").split(",")]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", GENERATED["CASES"])
def test_synthetic_rows_pass_generated_case_checks(name, seed, tmp_path):
    generate_file, check = GENERATED["CASES"][name]
    input_path, output_path = tmp_path / "real.csv", tmp_path / "synthetic.csv"
    input_path.write_bytes(generate_file(seed))
    rows = read_table(input_path)
    write_table(Synthesizer(seed=seed).fit(rows).sample(500), output_path, like=rows)
    assert check(*(GENERATED["read_rows"](path.read_bytes()) for path in (input_path, output_path))) == []
