import json

import numpy as np
import pandas as pd

from ctsyn_core import evaluate, read_table, write_table
from ctsyn_core.evaluation.comparison import Comparison


def test_formula_escaping_in_written_csv_does_not_change_encoding(tmp_path):
    original = pd.DataFrame({"=dip": ["=A1", "-ve", "trace"] * 10, "age": range(30, 60)})
    write_table(original, tmp_path / "rows.csv")
    escaped = read_table(tmp_path / "rows.csv")
    assert escaped.iloc[0, 0] == "'=A1"
    for comparison in (Comparison(original, escaped), Comparison(escaped, original)):
        np.testing.assert_array_equal(comparison.synthetic_values, comparison.real_values)


def test_real_detail_inside_a_structured_cell_is_detected(sample_fruit):
    def sample(seed, mail_seed):
        mails = [f"box{number}@example.org" for number in np.random.default_rng(mail_seed).integers(10**6, size=60)]
        cells = [json.dumps({"mail": mail, "plan": "ab"[(index + seed) % 2]}) for index, mail in enumerate(mails)]
        return sample_fruit(60, seed).assign(buyer=cells)

    verdicts = [evaluate(sample(0, 0), sample(1, seed)).get_question("privacy").verdict for seed in (0, 1)]
    assert verdicts == ["fail", "pass"]
