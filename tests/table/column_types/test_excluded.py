def test_sparse_column_is_excluded_unless_it_holds_a_repeated_flag(fit_column):
    fitted = fit_column(["501.77", "498.13", *[""] * 50])
    assert set(fitted.sample_cells(20)) == {""}
    assert "501" not in fitted.serialized
    assert fit_column(["x", "x", "x", *[""] * 50]).features[0].levels == ("x", "")
