"""The pages show the state that is stored, across tabs, reloads, imports and rejected changes."""

import io
import json

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from ctsyn_core.ui.browser_cookie import COOKIE_NAME


def test_server_sets_http_only_cookie_and_keeps_it_after_cross_site_link(open_app, server):
    user = open_app()

    def get_cookie():
        return next(cookie for cookie in user.context.cookies() if cookie["name"] == COOKIE_NAME)

    assert get_cookie()["httpOnly"]
    assert COOKIE_NAME not in user.page.evaluate("document.cookie")

    script_cookie = get_cookie() | {"value": "a" * 64, "httpOnly": False}
    user.context.add_cookies([script_cookie])
    user.page.goto(f"data:text/html,<a href='{server.url}'>Link</a>")
    user.page.get_by_text("Link").click()
    user.expect_text("More rows for a small table")
    assert (get_cookie()["value"], get_cookie()["httpOnly"]) == ("a" * 64, True)


def test_slow_upload_is_stored_once_and_deleted_completely(open_app, server):
    """A duplicate needs a progress poll to overlap the first run, so this tries several reading times."""
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(8000, 20)).round(3)).add_prefix("x")
    user = open_app()
    for row_count in (1000, 3000, 8000):
        user.upload_file(f"slow{row_count}.csv", rows[:row_count].to_csv(index=False).encode())
        user.expect_text(f"slow{row_count}.csv · {row_count:,} rows")
        user.wait_until_idle()
        (directory,) = server.find_workspaces(f"slow{row_count}.csv")
    user.click_button("Delete")
    user.click_button("Delete for good")
    user.expect_no_text("slow8000.csv")
    assert (directory.exists(), len(list(directory.parent.iterdir()))) == (False, 2)


def test_refused_sheet_keeps_table_and_sheets_are_named(open_app, server, visits_csv):
    rows, workbook = pd.read_csv(io.BytesIO(visits_csv), sep=";"), io.BytesIO()
    with pd.ExcelWriter(workbook, engine="xlsxwriter") as writer:
        for sheet_name, row_count in {"Patients": 48, "Totals": 3, "Visits": 30}.items():
            rows.drop(columns="ward")[:row_count].to_excel(writer, sheet_name=sheet_name, index=False)
    user = open_app()

    def read_sheet(sheet_name):
        user.page.get_by_role("combobox", name="Sheet").click()
        user.page.get_by_role("option", name=sheet_name).click()
        user.click_button("Read again")

    user.upload_table("study.xlsx", workbook.getvalue())
    user.fill_input("What is one row?", "One patient")
    user.navigate_to("Upload")
    user.click_button("Read it differently")
    read_sheet("Totals")
    expect(user.page.get_by_role("alert")).to_contain_text("Nothing was changed")
    user.expect_text("48 rows · 3 columns")
    read_sheet("Visits")
    user.expect_text("30 rows · 3 columns")
    user.expect_text('study.xlsx, sheet "Patients"')
    user.expect_text('study.xlsx, sheet "Visits"')
    assert len(server.find_workspaces("study.xlsx")) == 2


def test_risky_card_changes_need_confirmation_and_can_be_undone(open_app, staff_csv):
    user = open_app()
    user.upload_table("staff.csv", staff_csv)
    for answer, expected_summary in (("Keep as it is", "Personal detail"), ("Copy real values", "Category")):
        user.open_cell_editor(230, 50)
        user.page.get_by_role("option", name="Category", exact=True).click()
        user.expect_text("The values of name look like names")
        user.click_button(answer)
        expect(user.page.locator(".ct-strong", has_text=expected_summary)).to_be_visible()
    user.click_button("Undo")
    expect(user.page.locator(".ct-strong", has_text="Personal detail")).to_be_visible()

    user.select_option("Settings of a column", "hours")
    user.select_option("Decimal mark", "Point, as in 1,234.5")
    expect(user.page.get_by_role("alert")).to_contain_text('The decimal mark "." does not fit')
    expect(user.page.get_by_role("combobox", name="Decimal mark")).to_have_value("Comma, as in 1.234,5")

    user.fill_input("What is one row?", "One employee")
    user.fill_input("Fewest people who must share a value", 5)
    card = user.download_card()
    assert card["min_people"] == 5
    card |= {"description": "Imported", "target": "age", "relations": [["hours", "rises", "site"]]}
    card["columns"]["age"]["type"] = "excluded"
    user.click_button("Card file")
    user.upload_file("card.json", json.dumps(card).encode())
    expect(user.page.get_by_role("dialog").locator("td", has_text="One employee")).to_be_attached()
    user.click_button("Replace my settings")
    user.expect_text('The target has no effect: "age" is not learned')
    user.expect_text('the values of "site" have no order')
    expect(user.page.get_by_role("combobox", name="Column to predict")).to_have_value("None")
    user.click_button("Undo")
    expect(user.page.get_by_label("What is one row?")).to_have_value("One employee")
    user.expect_no_text("has no effect")


def test_tabs_keep_their_own_table_and_download(open_app, visits_csv, staff_csv):
    user = open_app()
    user.upload_table("first.csv", visits_csv)
    user.train_model()
    user.click_text("Save or load a model")
    model_file = user.download_file("Download the model")
    user.navigate_to("Download")
    user.click_button("Make the file")
    expected_file = user.download_file("Download the file")

    other_tab = user.open_second_tab("/download")
    other_tab.fill_input("New rows", 20)
    other_tab.click_button("Make the file")
    other_tab.expect_text("then 20 new ones")
    assert user.download_file("Download the file") == expected_file

    other_tab.navigate_to("Upload")
    other_tab.upload_table("second.csv", staff_csv)
    user.page.reload()
    user.expect_text("first.csv · 48 rows")
    other_tab.page.reload()
    other_tab.expect_text("second.csv · 30 rows")

    user.navigate_to("Describe")
    user.click_button("Card file")
    user.upload_file("card.json", b'{"columns": {"ward": {"type": "excluded"}}}')
    user.expect_text("model out of date")
    user.navigate_to("Train")
    user.click_text("Save or load a model")
    user.upload_file(*model_file)
    user.expect_text("follows its own card, which differs from yours in the type of ward")
    user.navigate_to("Download")
    expect(user.page.get_by_role("alert")).to_contain_text("This model would fill ward")
    user.expect_no_text("Make the file")
    user.click_button("Use the model's card")
    user.click_button("Replace my settings")
    user.expect_text("model ready")
