import socket

import pytest
from playwright.sync_api import expect

INVALID_FILES = {
    "empty.csv": (b"", "is empty"),
    "header.csv": (b"a,b,c\n", "no rows"),
    "short.csv": (b"a,b\n1,2\n3,4\n", "at least 10"),
    "picture.csv": (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "is a picture"),
    "cut.ctsyn": (b"\x10\x00\x00", "model"),
}


@pytest.fixture
def canary_url():
    """The URL of a local listener. Teardown fails if anything connected to it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/x.png"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_page_with_unmet_precondition_links_to_required_page(open_app):
    user = open_app("/download")
    user.expect_text("There is no table yet.")
    user.click_button("Go to Upload")
    user.click_button("Try the penguins example")
    user.expect_text("344 rows · 8 columns")
    user.navigate_to("Preview")
    user.expect_text("There is no model yet.")
    user.click_button("Go to Train")
    user.expect_text("Train the model")


def test_invalid_uploads_show_errors_and_keep_existing_workspace(open_app, server, visits_csv):
    user = open_app()
    user.upload_file("kept.csv", visits_csv)
    user.expect_text("48 rows")
    for name, (content, expected_text) in INVALID_FILES.items():
        user.upload_file(name, content)
        user.expect_text(name)
        expect(user.page.get_by_role("alert")).to_contain_text(expected_text)
    user.click_button("Open")
    user.expect_text("separated by semicolon")
    user.expect_no_text("cut.ctsyn")

    (directory,) = server.find_workspaces("kept.csv")
    user.click_button("Delete")
    user.click_button("Delete for good")
    user.expect_no_text("kept.csv")
    assert not directory.exists()


def test_read_options_and_card_edits_are_applied(open_app, visits_csv):
    user = open_app()
    user.upload_file("visits.csv", b"a;b;c;d\n" + visits_csv)
    user.click_button("Read it differently")
    user.fill_input("Line of the header", 2)
    user.click_button("Read again")
    user.expect_text("header on line 2")
    user.navigate_to("Describe")

    user.expect_text("4 of 4 columns still lack a description")
    user.click_button("Data dictionary")
    user.page.get_by_label("Paste one column a line").fill("age: Age in years\nheight: In cm")
    user.upload_file("dictionary.txt", "age: Overridden\nward: Größe der Station".encode("cp1252"))
    user.click_button("Apply")
    user.expect_text("match no column: height")
    user.expect_text("2 of 4 columns still lack a description")
    user.page.keyboard.press("Escape")

    user.open_cell_editor(450, 80)
    user.page.locator(".gdg-input").fill("Weight in kg")
    user.page.keyboard.press("Enter")
    user.expect_text("1 of 4 columns still lack a description")
    user.fill_input("Highest possible", 110)

    user.select_tab("Rules")
    user.fill_input("A new rule", "height > 3")
    user.click_button("Add rule")
    user.expect_text("That change was not made.")
    user.fill_input("A new rule", "age >= 18")
    user.click_button("Add rule")
    user.expect_text("Remove")
    user.select_tab("Relations")
    user.select_option("This column", "weight")
    user.select_option("That column", "age")
    user.click_button("Add relation")
    user.expect_text("weight rises with age")

    user.select_tab("Columns")
    card = user.download_card()
    assert (card["rules"], card["relations"]) == (["age >= 18"], [["weight", "rises", "age"]])
    assert card["columns"]["age"]["description"] == "Age in years"
    assert float(card["columns"]["age"]["max"]) == 110
    assert card["columns"]["weight"]["description"] == "Weight in kg"
    assert card["columns"]["ward"]["description"] == "Größe der Station"


def test_card_resolves_ambiguity_and_is_offered_for_same_columns(open_app, ambiguous_dates_csv):
    user = open_app()
    user.upload_table("dates.csv", ambiguous_dates_csv)
    user.expect_text("How should it be read?")
    user.expect_no_text("Next: Train")
    user.expect_no_text("day_first")
    user.click_button("Card file")
    user.upload_file("card.json", b"{")
    user.expect_text("not valid JSON")
    user.click_button("Card file")
    user.upload_file("card.json", b'{"columns": {"when": {"day_first": true, "description": "Day of the visit"}}}')
    user.expect_text("Next: Train")
    user.expect_no_text("How should it be read?")

    user.navigate_to("Upload")
    user.upload_table("corrected.csv", ambiguous_dates_csv + b"\n01/01/2024,5")
    user.expect_text("How should it be read?")
    user.click_button("Use that card")
    user.expect_text("1 of 2 columns still lack a description: n")


def test_disabled_rule_is_stored_by_identifier(open_app):
    lines = [f"{index % 7 + 1},{index + 2},{(index % 7 + 1) * (index + 2)}" for index in range(40)]
    user = open_app()
    user.upload_table("orders.csv", "\n".join(["qty,price,total", *lines]).encode())
    user.select_tab("Rules")
    user.page.locator("[class*='st-key-card-'][class*='formula'] label").first.click()
    user.wait_until_idle()
    user.select_tab("Columns")
    assert user.download_card()["rules_off"] == ["formula(price, qty, total)"]


def test_markup_in_user_text_is_rendered_literally(open_app, visits_csv, canary_url):
    name, value = (
        f"![i]({canary_url}) <img src={canary_url}> **b** :red[r]",
        f"<a href={canary_url}>![j]({canary_url})</a>",
    )
    user = open_app()

    def expect_literal_text(expected_text):
        user.expect_text(expected_text)
        assert user.page.locator(f'[src*="{canary_url}"], [href*="{canary_url}"], strong:text-is("b")').count() == 0
        assert user.page.locator(".js-plotly-plot a").filter(has_text="![j]").count() == 0

    user.upload_table(
        "**b** <i>.csv", visits_csv.replace(b"outcome", name.encode()).replace(b"relapse", value.encode())
    )
    user.select_option("Column to predict, if any", name)
    user.select_option("Settings of a column", name)
    expect_literal_text(name)
    user.select_tab("Rules")
    user.fill_input("A new rule", f"![k]({canary_url}) > 3")
    user.click_button("Add rule")
    expect_literal_text("That change was not made.")
    user.train_model()
    expect_literal_text(name)
    user.navigate_to("Preview")
    user.select_tab("Columns")
    expect_literal_text("<a href=")
    user.select_tab("Associations")
    expect_literal_text("![i](")
    user.select_tab("Report")
    expect_literal_text("The new rows that come closest")
    user.navigate_to("Download")
    user.select_option("Only rows where…", name)
    user.select_option("Values", value)
    user.click_button("Make the file")
    user.click_text("Repeat this without the app")
    expect_literal_text(f"--where '{name}={value}'")
    user.click_text("Train a better model")
    expect_literal_text(f"a predictor of {name}")
