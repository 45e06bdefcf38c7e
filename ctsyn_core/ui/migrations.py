"""Pure migrations of the parsed `workspace.json`."""

from typing import Any


def _migrate_v1_to_v2(document: dict[str, Any]) -> dict[str, Any]:
    """Convert `order` to the library's `ExportRequest`, stored as `export_request`."""
    order = document["order"]
    if order["purpose"] == "balance":
        mode = "top_up" if order["balance"] == "top_up" else "sample"
    else:
        mode = {"alike": "sample", "boost": "boost", "fill": "impute"}[order["purpose"]]
    request = {
        "mode": mode,
        "row_count": order["count"],
        "seed": order["seed"],
        "include_real_rows": order["augmented"],
        "add_flag_column": order["flag"],
        "where": order["among"] | {column: [bounds] for column, bounds in order["between"].items()},
        "balance_column": order["column"],
        "shares": order["shares"],
    }
    unchanged = {key: value for key, value in document.items() if key != "order"}
    return unchanged | {"version": 2, "export_request": request}


MIGRATIONS = {1: _migrate_v1_to_v2}
"""By source version."""
