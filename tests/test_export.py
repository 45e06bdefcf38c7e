import pandas as pd
import pytest

from ctsyn_core import CTSynError, ExportRequest, Synthesizer, TableCard, export, read_table, run_export


@pytest.fixture(scope="module")
def rows(clinic):
    patients = clinic(40).assign(id=[f"P-{1000 + index}" for index in range(40)])
    patients.loc[:2, "height"] = None
    return read_table(patients.to_csv(index=False, sep=";").encode())


@pytest.fixture(scope="module")
def model(rows):
    return Synthesizer(steps=2).fit(rows, TableCard(target="outcome"))


@pytest.mark.parametrize(
    ("name", "mode"), [("out.csv", "sample"), ("out.xlsx", "sample"), ("out.parquet", "sample"), ("out.csv", "boost")]
)
def test_batches_follow_the_real_rows_and_keep_identifiers_unique(model, rows, tmp_path, monkeypatch, name, mode):
    monkeypatch.setattr(export, "EXPORT_BATCH_SIZE", 40)
    updates = []
    result = run_export(model, ExportRequest(mode=mode, row_count=100), rows, tmp_path / name, progress=updates.append)
    output = read_table(tmp_path / name)
    assert (result.real_row_count, result.synthetic_row_count) == (40, 100)
    assert output["is_synthetic"].str.lower().tolist() == ["false"] * 40 + ["true"] * 100
    assert output["id"].tolist()[:80] == [*rows["id"], *result.preview["id"]]
    assert output["id"].is_unique
    assert not output.drop(columns="id").duplicated().any()
    fractions = [update.fraction for update in updates]
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


def test_export_without_rows_uses_the_file_format_of_the_model(model, tmp_path):
    where = {"sex": ["F"], "age": [("30", None)]}
    request = ExportRequest(row_count=8, seed=3, where=where, balance_column="ward", shares={"north": 3, "east": 1})
    assert ExportRequest.model_validate_json(request.model_dump_json()) == request
    assert run_export(model, request, None, tmp_path / "out.csv").real_row_count == 0
    expected = model.sample(8, where=where, balance={"ward": {"north": 3, "east": 1}}, seed=3)
    assert (tmp_path / "out.csv").read_text() == expected.to_csv(index=False, sep=";", lineterminator="\n")


def test_top_up_reports_the_number_of_rows_that_it_wrote(model, rows, tmp_path):
    request = ExportRequest(mode="top_up", balance_column="ward", include_real_rows=False)
    result = run_export(model, request, rows, tmp_path / "out.csv")
    output = read_table(tmp_path / "out.csv")
    assert (result.real_row_count, result.synthetic_row_count) == (0, len(output))
    assert pd.concat([rows, output])["ward"].value_counts().nunique() == 1


@pytest.mark.parametrize("is_typed", [False, True])
def test_impute_counts_imputed_and_remaining_blank_cells(model, rows, tmp_path, is_typed):
    rows = rows.copy()
    rows.loc[5, "id"] = ""
    if is_typed:
        rows = rows.mask(rows == "").astype({"height": float})
    result = run_export(model, ExportRequest(mode="impute"), rows, tmp_path / "out.csv")
    assert (result.imputed_cell_count, result.blank_cell_count) == (3, 1)
    assert result.preview.index.tolist() == [0, 1, 2]
    assert (read_table(tmp_path / "out.csv")["height"] != "").all()


@pytest.mark.parametrize(
    ("fields", "has_rows", "message"),
    [
        ({"mode": "boost"}, False, "requires the real rows"),
        ({"mode": "top_up"}, True, "require `balance_column`"),
        ({"shares": {"F": 1}}, True, "require `balance_column`"),
        ({"mode": "boost", "where": {"sex": ["F"]}}, True, "supports no conditions"),
        ({"mode": "impute", "balance_column": "sex"}, True, "supports no conditions"),
        ({"row_count": 2_000_000}, True, "1,048,575"),
    ],
)
def test_invalid_request_raises_and_writes_nothing(model, rows, tmp_path, fields, has_rows, message):
    with pytest.raises(CTSynError, match=message):
        run_export(model, ExportRequest(**fields), rows if has_rows else None, tmp_path / "out.xlsx")
    assert not any(tmp_path.iterdir())
