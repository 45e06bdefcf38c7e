import io

import numpy as np
import pandas as pd
import pytest


def test_description_is_shown_can_be_undone_and_changes_the_download(open_app, tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"V1": ["yes", "no"] * 30, "V2": rng.normal(70, 9, 60).round(1), "V3": rng.choice([3, 17, 40], 60)}
    )
    user = open_app()
    user.upload_table("survey.csv", rows.to_csv(index=False).encode())
    user.click_button("Data dictionary")
    text = "V1: Smoking; about 20% smoke\nV2: Weight, mean 66\nV3: Type of housing"
    user.page.get_by_role("textbox", name="Paste one column a line").fill(text)
    user.click_button("Apply")
    user.expect_text("Shares: yes 20%")
    user.expect_text("Type: Category")
    user.page.keyboard.press("Escape")

    user.page.locator(".st-key-finding-1-mean-True").get_by_role("button").click()
    user.expect_text("Mean: not used")
    user.select_option("Settings of a column", "V2")
    user.fill_input("Mean", 75)
    user.page.locator(".st-key-findings").scroll_into_view_if_needed()
    user.page.screenshot(path=tmp_path / "describe.png")

    user.train_model()
    user.navigate_to("Download")
    user.fill_input("New rows", 300)
    user.click_button("Make the file")
    new_rows = pd.read_csv(io.BytesIO(user.download_file("Download the file")[1]))[len(rows) :]
    assert (new_rows.V1 == "yes").mean() == pytest.approx(0.2, abs=0.03)
    assert new_rows.V2.mean() == pytest.approx(75, abs=0.5)
    assert set(new_rows.V3) == {3, 17, 40}
