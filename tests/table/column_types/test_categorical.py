import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctsyn_core.errors import CTSynError
from ctsyn_core.table.cells import normalize_cell


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.text(max_size=8).map(normalize_cell), min_size=2, max_size=30))
def test_decode_inverts_encode(fit_column, cells):
    assert fit_column(cells * 3, type="categorical").round_trip() == cells * 3


def test_levels_ignore_whitespace_and_are_case_sensitive(fit_column):
    fitted = fit_column(["Aa", "Aa", "Aa ", "AA", "aa", "", " "] * 3)
    assert fitted.features[0].levels == ("AA", "Aa", "aa", "")


def test_unicode_variants_are_merged_and_case_variants_are_reported(fit_column):
    fitted = fit_column(["Köln", "Köln", "Ko\u0308ln", "Home", "Home", "HOME"] * 3)
    assert fitted.features[0].levels == ("HOME", "Home", "Köln")
    assert '"HOME" and "Home"' in fitted.codec.notes["x"]


def test_no_break_space_and_formula_escape_do_not_create_levels(fit_column):
    fitted = fit_column(["New\xa0York", "New York", "New York", "+ve", "+ve", "'+ve"] * 3)
    assert fitted.round_trip() == (["New York"] * 3 + ["+ve"] * 3) * 3


def test_encode_value_matches_known_levels_and_rejects_unknown_ones(fit_column):
    codec = fit_column(["Yes", "No", "Yes", "No", "No", ""] * 2).codec
    assert [codec.encode_value("x", cell)[1] for cell in ("no", " Yes", None)] == [0, 1, 2]
    with pytest.raises(CTSynError, match=r'no value "maybe"\. Its values are "No", "Yes"'):
        codec.encode_value("x", "maybe")
    unseen = pd.DataFrame({"x": ["Yes", "maybe"]})
    assert np.isnan(codec.encode(unseen)[:, 0]).tolist() == codec.find_invalid_cells(unseen)["x"].tolist() == [0, 1]
