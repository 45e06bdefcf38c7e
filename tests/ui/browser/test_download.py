import io
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import expect

from ctsyn_core import read_table, write_table

PHONE_VIEWPORT = {"width": 390, "height": 800}
FIND_OVERFLOW_SCRIPT = """() => [...document.querySelectorAll(
    '[data-testid="stMain"] :is(h1, p, a, button, input, table, .ct-notice, .ct-muted, .js-plotly-plot)'
)].filter(element => element.checkVisibility() && !element.closest('[role="tablist"], canvas'))
  .filter(element => element.getBoundingClientRect().right > innerWidth + 1)
  .map(element => element.outerHTML.slice(0, 200))"""


def assert_page_fits_phone(user):
    desktop_viewport = user.page.viewport_size
    user.page.set_viewport_size(PHONE_VIEWPORT)
    user.page.wait_for_function(f"() => ({FIND_OVERFLOW_SCRIPT})().length === 0", polling=250)
    user.page.set_viewport_size(desktop_viewport)


def test_histories_from_upload_to_download_on_pages_that_fit_a_phone(open_app):
    content = (Path(__file__).parents[2] / "cases/privacy/visits.csv").read_bytes()
    user = open_app()
    user.upload_file("visits.csv", content)
    user.expect_text("200 rows · 9 columns")
    assert_page_fits_phone(user)

    user.navigate_to("Describe")
    user.expect_text("40 subjects, with 5 rows each.")
    expect(user.page.get_by_role("combobox", name="Time or sequence column")).to_have_value("visit")
    constants = ["date_of_birth", "postcode", "sex", "diagnosis"]
    expect(user.page.get_by_test_id("stMultiSelect")).to_contain_text(["patient_id", constants[-1]])
    assert_page_fits_phone(user)
    user.select_option("Time or sequence column", "None")
    assert user.download_card()["time"] == ""
    user.page.get_by_role("button", name="Remove patient_id").click()
    user.expect_text("The values of postcode look like")
    user.click_button("Copy real values")
    user.expect_no_text("Constant within a subject")
    user.select_option("Subject: who a row is about", "patient_id")
    user.expect_text("40 subjects")
    card = user.download_card()
    assert (card["subject"], card["time"], card["constants"]) == ("patient_id", "visit", constants)

    user.train_model()
    assert_page_fits_phone(user)
    user.navigate_to("Preview")
    user.select_tab("Subjects")
    user.expect_text("Each line is one subject.")
    user.expect_chart_count(2)
    assert_page_fits_phone(user)
    user.select_tab("Report")
    user.expect_text("Download the report")
    assert_page_fits_phone(user)

    user.navigate_to("Download")
    user.fill_input("New subjects", 12)
    user.click_text("Synthetic only")
    user.click_button("Make the file")
    user.expect_text("60 new rows of 12 subjects")
    assert_page_fits_phone(user)
    rows = pd.read_csv(io.BytesIO(user.download_file("Download the file")[1]))
    subjects = rows.groupby("patient_id")
    assert subjects.visit.agg(list).tolist() == [[1, 2, 3, 4, 5]] * 12
    assert (subjects[constants].nunique(dropna=False) == 1).all(axis=None)
    assert set(rows.patient_id).isdisjoint(read_table(content).patient_id)

    user.click_text("Repeat this without the app")
    user.page.get_by_text("--subjects").hover()
    expect(user.page.get_by_test_id("stCode").get_by_role("button", name="Copy").first).to_be_visible()
    user.page.get_by_test_id("stDataFrame").hover()
    expect(user.page.get_by_role("button", name="Search")).to_be_visible()
    expect(user.page.get_by_role("button", name="Download as CSV")).to_have_count(0)


def test_conditions_on_spss_file_are_picked_and_echoed(open_app, tmp_path):
    rng = np.random.default_rng(0)
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 360, 40), "D")
    write_table(pd.DataFrame({"ordered": dates, "amount": rng.integers(10, 500, 40)}), tmp_path / "orders.sav")
    user = open_app()
    user.upload_table("orders.sav", (tmp_path / "orders.sav").read_bytes())
    user.train_model()
    user.navigate_to("Download")

    user.select_option("Only rows where…", "amount")
    user.fill_input("From", "many")
    expect(user.page.get_by_role("alert")).to_contain_text('"many" is not a number')
    user.fill_input("From", "100")
    user.select_option("Only rows where…", "ordered")
    for index, digits in enumerate(["20240301", "20240901"]):
        user.page.get_by_test_id("stDateInput").nth(index).get_by_role("spinbutton").first.click()
        user.page.keyboard.type(digits)
        user.page.locator("h1").click()
        user.wait_until_idle()
    user.expect_text("amount is from 100 and ordered is from 1 March 2024 to 1 September 2024")
    user.click_button("Make the file")
    file_name, content = user.download_file("Download the file")
    dates = pd.to_datetime(read_table(content).ordered[40:])
    assert (file_name, len(dates)) == ("orders_augmented.sav", 500)
    assert dates.between("2024-03-01", "2024-09-01").all()
    assert dates.dt.month.nunique() >= 6
