import numpy as np
import pandas as pd
import pytest

from ctsyn_core import TableCard
from ctsyn_core.evaluation.checks.validity import check_validity

CARD = TableCard(columns={"tax": {"min": 0}})


def sample_orders(seed, first_id):
    rng = np.random.default_rng(seed)
    net, tax = rng.integers(100, 900, 100), rng.integers(5, 90, 100)
    ids, size = [f"SO-{first_id + index}" for index in range(100)], rng.choice(["small", "large"], 100)
    return pd.DataFrame({"order_id": ids, "net": net, "tax": tax, "total": net + tax, "size": size})


def test_valid_rows_pass(run_check):
    assert run_check(check_validity, sample_orders(0, 1000), sample_orders(1, 5000), card=CARD).verdict == "pass"


def test_violations_are_counted_and_attributed_to_columns(run_check):
    synthetic = sample_orders(1, 5000)
    synthetic.loc[:19, "size"], synthetic.loc[20:49, "total"] = "huge", 500
    synthetic.loc[50, "order_id"], synthetic.loc[60, "tax"] = "SO-5000", -1
    question = run_check(check_validity, sample_orders(0, 1000), synthetic, card=CARD)
    failed_ids = {score.id for score in question.scores if score.verdict == "fail"}
    assert failed_ids == {"formats", "bounds", "rules", "unique_identifiers"}
    assert "20 new rows have a value or a format that the real table does not, in “size”" in question.summary
    assert question.get_score("unique_identifiers").value == pytest.approx(0.99)


def test_values_outside_real_range_fail(run_check, real, held_out):
    question = run_check(check_validity, real, held_out.assign(mass=held_out["mass"] + 1000))
    assert (question.get_score("real_range").value, question.verdict) == (0, "fail")
    assert "240 new rows lie outside the real range of “mass”" in question.summary
