import io
import time
from itertools import product

import pandas as pd
from playwright.sync_api import expect

from ctsyn_core.ui.state import WorkspaceState
from ctsyn_core.ui.workspace import REPORT_FILE_NAME

MAX_STEP_COUNT = 100_000
TRAINING_TIMEOUT_SECONDS = 600


def parse_csv(content):
    return pd.read_csv(io.BytesIO(content), sep=";", dtype=str, keep_default_na=False)


def test_full_workflow_persists_across_server_restart(open_app, server, visits_csv):
    user = open_app()
    user.upload_table("visits.csv", visits_csv)
    user.select_option("Column to predict, if any", "outcome")
    # This input and "New rows" below are committed only by the following button click.
    user.page.get_by_label("What is one row?").fill("One visit to a clinic")
    user.click_button("Next: Train")
    user.train_model()

    user.click_button("Next: Preview")
    user.select_tab("Columns")
    user.expect_chart_count(4)
    user.select_tab("Associations")
    user.expect_text("Difference")
    user.expect_chart_count(4)
    user.select_tab("Map")
    user.expect_chart_count(1)

    user.click_button("Next: Download")
    user.expect_text("no statistical power")
    user.page.get_by_label("New rows", exact=True).fill("70")
    user.click_button("Make the file")
    user.expect_text("apostrophe")
    file_name, content = user.download_file("Download the file")
    rows, real_rows = parse_csv(content), parse_csv(visits_csv.replace(b"=East", b"'=East"))
    assert file_name == "visits_augmented.csv"
    assert list(rows.columns) == [*real_rows.columns, "is_synthetic"]
    assert rows.is_synthetic.str.lower().tolist() == ["false"] * 48 + ["true"] * 70
    assert rows[real_rows.columns][:48].equals(real_rows)
    synthetic_rows = rows[real_rows.columns][48:]
    assert synthetic_rows.weight.str.fullmatch(r"(\d+\.\d\d)?").all()
    assert set(synthetic_rows.ward) <= set(real_rows.ward)
    assert len(synthetic_rows.drop_duplicates()) > 60
    assert synthetic_rows[synthetic_rows.weight != ""].merge(real_rows).empty

    user.navigate_to("Preview")
    user.expect_text("Are the rows valid?")
    user.start_training(MAX_STEP_COUNT)
    user.expect_text("You can use the other pages meanwhile")
    user.page.close()
    server.terminate()
    server.start()

    user.open_url("/train").expect_text("Training did not finish, because the server stopped.")
    user.expect_no_text("The model is ready")
    user.navigate_to("Preview")
    user.expect_text("Are the rows valid?")
    user.select_tab("Report")
    assert b"Do they help a model?" in user.download_file("Download the report")[1]
    user.navigate_to("Download")
    user.click_button("Make the file")
    assert user.download_file("Download the file") == (file_name, content)
    user.navigate_to("Describe")
    assert user.download_card()["description"] == "One visit to a clinic"


def test_top_up_balances_classes_and_saved_model_works_without_table(open_app, visits_csv):
    user = open_app()
    user.upload_table("visits.csv", visits_csv)
    user.train_model()
    user.navigate_to("Download")
    user.click_text("Balance a class")
    user.select_option("Column to balance", "outcome")
    user.click_button("Make the file")
    rows = parse_csv(user.download_file("Download the file")[1])
    assert rows.outcome.value_counts().to_dict() == {"well": 42, "relapse": 42}
    assert set(rows.outcome[48:]) == {"relapse"}
    user.expect_grid_rows(["relapse", 6, 36, 42], ["well", 42, 0, 42])

    user.click_text("Fill in blanks")
    user.click_button("Make the file")
    user.expect_text("with 6 of their blanks filled")
    user.expect_text("No blank remains")
    expect(user.page.get_by_test_id("stDataFrame").locator("td", has_text="✎")).to_have_count(6)
    user.click_text("Balance a class")

    user.click_text("Shares that I choose")
    user.select_option("Only rows where…", "outcome")
    user.select_option("Values", "well")
    user.click_button("Make the file")
    expect(user.page.get_by_role("alert")).to_contain_text('"Only rows where…"')

    user.navigate_to("Train")
    user.click_text("Save or load a model")
    other_user = open_app()
    other_user.upload_file(*user.download_file("Download the model"))
    other_user.click_button("Next: Preview")
    other_user.expect_text("checked for copies")
    other_user.click_button("Next: Download")
    other_user.select_option("Only rows where…", "ward")
    other_user.select_option("Values", "North")
    other_user.click_button("Make the file")
    rows = parse_csv(other_user.download_file("Download the file")[1])
    assert (rows.shape, set(rows.ward)) == ((500, 4), {"North"})


def test_matching_rows_are_counted_and_last_run_is_the_replaced_one(open_app, server):
    rows = pd.DataFrame(list(product(["F", "M"], ["HR", "IT", "Sales"], ["yes", "no"])) * 6, columns=["a", "b", "c"])
    user = open_app()
    user.upload_table("coarse.csv", rows.to_csv(index=False).encode())
    user.train_model()
    user.navigate_to("Download")
    user.click_text("Synthetic only")
    user.click_button("Make the file")
    user.expect_text("500 of the new rows match a real row")
    user.expect_no_text("none of your real ones")

    def open_report():
        user.navigate_to("Preview")
        user.select_tab("Report")
        user.expect_text("Unseen real rows")

    def train_again():
        (directory,) = server.find_workspaces("coarse.csv")
        run_id = WorkspaceState.load(directory).run.id
        user.start_training(10)
        deadline = time.monotonic() + TRAINING_TIMEOUT_SECONDS
        while WorkspaceState.load(directory).run.id == run_id:
            assert time.monotonic() < deadline
            user.wait_until_idle()
        open_report()
        return directory / f"run-{WorkspaceState.load(directory).run.id}-{REPORT_FILE_NAME}"

    open_report()
    report_path = train_again()
    user.expect_text("Last run")
    report_path.unlink()  # As if this run had been replaced before its report was ready.
    train_again()
    user.expect_no_text("Last run")


def test_training_queue_isolates_users_across_reload_and_cancellation(open_app, visits_csv):
    first_user, second_user = open_app(), open_app()
    first_user.upload_table("first.csv", visits_csv)
    first_user.train_model()
    first_user.navigate_to("Describe")
    first_user.fill_input("What is one row?", "Something else")
    first_user.expect_text("model out of date")
    first_user.start_training(MAX_STEP_COUNT)
    first_user.expect_text("You can use the other pages meanwhile")
    first_user.page.reload()
    first_user.expect_text("You can use the other pages meanwhile")
    first_user.expect_text("Loss: lower is better")

    second_user.upload_table("second.csv", visits_csv)
    second_user.start_training(10)
    second_user.expect_text("In the queue, behind 1 other job")
    second_user.navigate_to("Upload")
    second_user.expect_text("Your tables")
    second_user.expect_no_text("first.csv")

    first_user.click_button("Cancel")
    first_user.expect_text("Training was cancelled. The last model is still in place.")
    second_user.expect_text("model ready")
    first_user.navigate_to("Download")
    first_user.expect_text("The model is out of date")
    first_user.click_button("Make the file")
    assert len(parse_csv(first_user.download_file("Download the file")[1])) == 548
