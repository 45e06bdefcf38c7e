import numpy as np
import pandas as pd
from playwright.sync_api import expect

QUESTION = "How satisfied are you with the"
ANSWERS = np.array(["Very dissatisfied", "Dissatisfied", "Neutral", "Satisfied", "Very satisfied"])


def create_survey_csv():
    rng = np.random.default_rng(0)
    mood = rng.normal(size=90)
    answers = {
        f"{QUESTION} {topic}?": ANSWERS[np.digitize(mood + rng.normal(0, 0.6, 90), [-1.2, -0.4, 0.4, 1.2])]
        for topic in ("library", "canteen")
    }
    stays = np.where(mood + rng.normal(size=90) > 0, "yes", "no")
    rows = pd.DataFrame({"spend": rng.lognormal(5 + mood, 1.5).round(), **answers, "stays": stays})
    return rows.to_csv(index=False, float_format="%.0f").encode()


def open_report(user, target):
    user.navigate_to("Describe")
    user.select_option("Column to predict, if any", target)
    user.train_model()
    user.navigate_to("Preview")
    user.select_tab("Report")
    user.expect_text("The same regression on real and on new rows")


def test_grid_plots_and_report_are_readable(open_app):
    user = open_app()
    user.upload_file("survey.csv", content := create_survey_csv())
    user.page.get_by_test_id("stDataFrame").first.click(position={"x": 60, "y": 18})
    smallest = sorted((line.split(",")[0] for line in content.decode().splitlines()[1:]), key=int)
    expect(user.page.locator("#glide-cell-0-3").first).to_have_text(smallest[3])

    open_report(user, "stays")
    open_report(user, "spend")
    user.expect_text("Last run")
    expect(user.page.locator(".ct-scores tr", has_text="Trained on new only").locator("td").last).to_have_text("–")
    expect(user.page.locator(".ct-scores tr", has_text="Detection").locator("td").last).not_to_have_text("–")
    expect(user.page.locator(".coefficients .interval").first).to_be_visible()

    user.select_tab("Associations")
    user.expect_text("How…canteen?")
    user.select_tab("Columns")
    user.page.set_viewport_size({"width": 390, "height": 800})
    user.expect_text("spend (log scale)")
    for chart in user.page.locator(".js-plotly-plot").filter(has_text=QUESTION).all():
        expect(chart.locator(".ytick")).to_have_text(ANSWERS.tolist())
