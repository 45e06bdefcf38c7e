"""The HTML report is meant for sharing: it must disclose no individual and load no resource."""

import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from ctsyn_core import TableCard, evaluate

MARKUP = '<img src="x.png"><script>1</script>'
ROW_COUNT = 80


class RecordingParser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), [], []

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.extend(attrs)

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def real():
    rng = np.random.default_rng(0)
    pay = rng.lognormal(10, 0.4, ROW_COUNT).round(2)
    pay[0] = 987654.32
    team = np.array(["harpoonist"] * 4 + [MARKUP] * 30 + ["clerk"] * 46)
    start_dates = pd.Timestamp("2019-03-17") + pd.to_timedelta(rng.permutation(900)[:ROW_COUNT], unit="D")
    return pd.DataFrame(
        {
            "staff_id": [f"S-{number}" for number in rng.choice(range(70_000, 99_999), ROW_COUNT, replace=False)],
            "email": [f"box{number}@example.org" for number in range(ROW_COUNT)],
            MARKUP: team,
            "pay": [f"{amount:.2f}" for amount in pay],
            "bonus": [f"{amount:.2f}" for amount in pay / 7 + rng.normal(0, 100, ROW_COUNT)],
            "allowance": np.where(team == "harpoonist", "", rng.integers(1001, 9999, ROW_COUNT).astype(str)),
            "started": start_dates.strftime("%Y-%m-%d"),
        }
    )


@pytest.fixture(scope="module")
def report(real):
    """The synthetic rows copy the real rows, and violate a rule whose text contains a rare level."""
    return evaluate(real, real.assign(allowance="4321"), card=TableCard(target=MARKUP))


def test_html_and_json_contain_no_real_value(real, report, tmp_path):
    report.to_html(tmp_path / "report.html")
    values = {*real.drop(columns=[MARKUP, "allowance"]).to_numpy().ravel(), "harpoonist", "987,654", "987654"}
    for text in ((tmp_path / "report.html").read_text(encoding="utf-8"), report.to_json()):
        assert "clerk" in text
        assert [value for value in values if value in text] == []


def test_outer_bins_and_joint_cells_have_at_least_five_subjects(report):
    plots = [finding.plot for finding in report.worst_columns if finding.plot.range_count]
    assert min(plot.real[index] for plot in plots for index in (0, plot.range_count - 1)) >= 5 / ROW_COUNT
    cells = [cell for finding in report.worst_pairs for row in finding.plot.real for cell in row]
    assert min(cell for cell in cells if cell is not None) >= 5 / ROW_COUNT


def test_level_of_single_subject_is_suppressed_regardless_of_row_count(real):
    staff_ids = np.repeat(real["staff_id"][:10], 8).to_numpy()
    visits = real.assign(staff_id=staff_ids, ward=["isolation"] * 8 + ["general"] * 72)
    card = TableCard(subject="staff_id")
    html = evaluate(visits[["staff_id", "ward", "pay"]], visits, card=card).render_html()
    assert "general" in html
    assert "isolation" not in html


def test_larger_min_people_suppresses_more_levels(real):
    rows = real.assign(ward=["isolation"] * 8 + ["general"] * 36 + ["surgical"] * 36)[["ward", "pay"]]
    reports = [evaluate(rows, rows, card=TableCard(target="ward", min_people=count)) for count in (3, 10)]
    assert ["isolation" in report.render_html() + report.to_json() for report in reports] == [True, False]


def test_html_loads_no_resource_and_escapes_markup(report):
    html, parser = report.render_html(), RecordingParser()
    parser.feed(html)
    assert not parser.tags & {"script", "img", "link", "iframe"}
    anchors = {f"#{value}" for name, value in parser.attributes if name == "id"}
    assert {value for name, value in parser.attributes if name in ("href", "src")} == anchors
    assert not re.search(r"https?:|url\(|@import", html)
    assert MARKUP in parser.texts
