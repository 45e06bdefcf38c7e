import io
import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from ctsyn_core.cli import run_cli


def assert_snippets_reproduce(app, file_name, content):
    command = app.page.get_by_test_id("stCode").first.inner_text()
    assert not run_cli(shlex.split(command)[1:])
    assert Path(file_name).read_bytes() == content
    Path(file_name).unlink()
    app.select_tab("Python")
    exec(app.page.get_by_test_id("stCode").filter(visible=True).inner_text(), {})
    assert Path(file_name).read_bytes() == content


def save_download(app, button_label):
    file_name, content = app.download_file(button_label)
    Path(file_name).write_bytes(content)
    return content


def test_private_training_needs_confirmation_and_exports_only_synthetic_rows(
    open_app, server, visits_csv, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    app = open_app()
    app.upload_table("private.csv", visits_csv + b"44;70.00;Quarantine;well\n")
    app.navigate_to("Train")
    app.click_text("Differential privacy")
    app.expect_grid_rows(["age", "Numbers like 1.5", "", 10, 80, ""], ["outcome", "Levels", "relapse, well"])
    app.expect_no_text("Learn from a similar table too")
    app.fill_input("Privacy budget ε", 8)
    expect(app.locate_button("Train")).to_be_disabled()
    (directory,) = server.find_workspaces("private.csv")
    assert not json.loads((directory / "workspace.json").read_text())["card"]["columns"]
    app.page.screenshot(path=tmp_path / "drafts.png")

    app.click_button("Confirm as public")
    app.expect_text("count as public")
    app.train_model()
    app.open_url("/train")
    app.expect_text("ε = 8 in 1 training. Each training spends the budget again, so the next brings the total to 16")
    app.navigate_to("Preview")
    app.expect_text("differential privacy does not cover them")

    app.navigate_to("Download")
    app.click_button("Make the file")
    file_name, content = app.download_file("Download the file")
    for text in ("Augmented", "Train a better model", "Fill in blanks", "match a real row"):
        app.expect_no_text(text)
    assert (file_name, pd.read_csv(io.BytesIO(content), sep=";").shape) == ("private_synthetic.csv", (500, 4))
    app.click_text("Repeat this without the app")
    model_bytes = save_download(app, "Download that model")
    assert b"Quarantine" not in content + model_bytes
    app.page.screenshot(path=tmp_path / "download.png")
    assert_snippets_reproduce(app, file_name, content)

    app.navigate_to("Train")
    app.click_text("Differential privacy")
    app.expect_text("you have changed the choice of differential privacy")

    other_app = open_app()
    other_app.upload_table("imported.csv", visits_csv)
    other_app.navigate_to("Train")
    other_app.upload_file("private.ctsyn", model_bytes)
    other_app.expect_text("It was uploaded")
    (directory,) = server.find_workspaces("imported.csv")
    assert json.loads((directory / "workspace.json").read_text())["card"]["min_people"] == 3


def test_similar_table_is_matched_corrected_and_used(open_app, server, visits_csv, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(1)
    age = rng.integers(20, 80, 200)
    similar = pd.DataFrame(
        {"age_years": age, "V2": rng.normal(110 + age, 13).round(1), "outcome": rng.choice(["well", "relapse"], 200)}
    )
    similar.to_csv("last_year.csv", index=False)
    Path("own.csv").write_bytes(visits_csv)
    app = open_app()
    app.upload_table("own.csv", visits_csv)
    app.navigate_to("Train")
    app.click_text("Learn from a similar table too")

    def upload_file(label, path):
        app.wait_until_idle()  # Text appears before the script has replaced the previous uploader.
        app.page.get_by_role("region", name=label).locator("input[type=file]").set_input_files(path)

    Path("empty.csv").write_text("a,b\n")
    upload_file("Last year's study", "empty.csv")
    app.expect_text("Nothing was changed")
    upload_file("Last year's study", "last_year.csv")
    app.expect_text("200 rows, with a match for 2 of your columns")
    Path("dictionary.txt").write_text("V2: body weight in pounds\n")
    upload_file("data dictionary", "dictionary.txt")
    app.expect_text("a match for 3 of your columns")
    app.select_option("Match of column 3", "V2")
    app.expect_text('"V2" cannot be matched to "ward"')
    app.select_option("Match of column 4", "No match")
    app.expect_text("a match for 2 of your columns")
    app.page.screenshot(path=tmp_path / "matches.png")
    app.train_model()
    app.expect_text('matched "age_years" as "age", "V2" as "weight". ')

    app.navigate_to("Download")
    app.click_button("Make the file")
    file_name, content = app.download_file("Download the file")
    app.click_text("Repeat this without the app")
    save_download(app, "Download its card")
    assert_snippets_reproduce(app, file_name, content)

    app.navigate_to("Train")
    app.click_button("Remove")
    app.expect_text("you have changed the similar table")
