"""The report and its stored format. It contains scores, text and binned frequencies, and never a row."""

import json
import math
import os
from typing import Literal, Self

from ctsyn_core.errors import CTSynError
from ctsyn_core.evaluation.migrations import REPORT_MIGRATIONS
from ctsyn_core.evaluation.plots.binning import Histogram, JointHistogram
from ctsyn_core.evaluation.plots.html_report import render_report
from ctsyn_core.serialization.atomic_write import atomic_write
from ctsyn_core.serialization.keys import StoredModel, stored_as

REPORT_FORMAT_VERSION = 2

type Verdict = Literal["pass", "warn", "fail", "neutral", "unknown"]
"""`neutral`: informational or not applicable. `unknown`: not computed, or not statistically significant."""
type ScoreUnit = Literal["number", "share", "change"]


class ReportModel(StoredModel, allow_inf_nan=False):
    """A stored model whose floats must be finite."""


class MetricScore(ReportModel):
    id: str = stored_as("id")
    """Stable across releases, unlike `name` and `description`."""
    name: str = stored_as("name")
    description: str = stored_as("meaning")
    value: float | None = stored_as("value", None)
    reference: float | None = stored_as("reference", None)
    """The metric's value with held-out real rows substituted for the synthetic rows."""
    interval: tuple[float, float] | None = stored_as("interval", None)
    """The 95% confidence interval of `value`."""
    unit: ScoreUnit = stored_as("unit")
    verdict: Verdict = stored_as("verdict")
    message: str = stored_as("remark", "")
    why_missing: str | None = stored_as("why_missing", None)
    basis: str = stored_as("basis", "")
    """The statistic and target, if they depend on the card. Only scores with equal `basis` are comparable."""
    detail: str = stored_as("detail", "")
    """The column or pair that `value` describes, if the metric selects one."""

    @property
    def caption(self) -> str:
        return " ".join(filter(None, [self.description, self.basis and f"{self.basis}.", self.detail]))

    def format_number(self, number: float | None) -> str:
        """Format `number` according to `unit`."""
        if number is None:
            return "–"
        if self.unit == "share" and 0 < min(number, 1 - number) < 0.001:
            return "<0.1%" if number < 0.5 else ">99.9%"
        return format(number, {"number": "z.2f", "share": ".1%", "change": "+z.3f"}[self.unit])


class Question(ReportModel):
    id: str = stored_as("id")
    """Stable across releases, unlike `title`."""
    title: str = stored_as("title")
    verdict: Verdict = stored_as("verdict")
    answer: str = stored_as("answer")
    summary: str = stored_as("summary")
    """Unescaped text, which may contain column names."""
    scores: list[MetricScore] = stored_as("scores")

    def get_score(self, metric_id: str) -> MetricScore:
        return {score.id: score for score in self.scores}[metric_id]


class Finding(ReportModel):
    """The shape score of one column, or the trend score of one pair of columns."""

    columns: list[str] = stored_as("columns")
    value: float = stored_as("value")
    reference: float = stored_as("reference")
    verdict: Verdict = stored_as("verdict")
    plot: Histogram | JointHistogram = stored_as("plot")
    measure: str = stored_as("measure", "")
    """The name of the statistic that `value` is based on."""

    @property
    def caption(self) -> str:
        measure = f" by {self.measure}" if self.measure else ""
        return f"Scores {self.value:.2f}{measure}; unseen real rows score {self.reference:.2f}"


class Estimate(ReportModel):
    """A coefficient and its 95% confidence interval."""

    value: float = stored_as("value")
    low: float = stored_as("low")
    high: float = stored_as("high")

    @classmethod
    def from_margin(cls, value: float, margin: float) -> Self:
        """Round to a tenth to a hundredth of `margin`, since further digits are noise."""
        digits = 1 - math.floor(math.log10(margin))
        value, low, high = (round(float(number), digits) + 0.0 for number in (value, value - margin, value + margin))
        return cls(value=value, low=low, high=high)


class Coefficient(ReportModel):
    column: str = stored_as("column")
    term: str = stored_as("term")
    """The unit of a numeric column, or the level and baseline of a categorical one."""
    real: Estimate = stored_as("real")
    synthetic: Estimate = stored_as("new")
    differs: bool = stored_as("differs")


class Regression(ReportModel):
    description: str = stored_as("description")
    coefficients: list[Coefficient] = stored_as("coefficients")


class Report(ReportModel):
    version: int = stored_as("version", REPORT_FORMAT_VERSION)
    real_row_count: int = stored_as("real_rows")
    synthetic_row_count: int = stored_as("new_rows")
    method: str = stored_as("method")
    """Describes how the held-out rows were obtained."""
    questions: list[Question] = stored_as("questions")
    worst_columns: list[Finding] = stored_as("worst_columns")
    worst_pairs: list[Finding] = stored_as("worst_pairs")
    regression: Regression | None = stored_as("regression", None)
    min_disclosed_people: int = stored_as("min_disclosed_people", 5)
    is_model_private: bool = stored_as("is_model_private", False)
    """Whether the evaluated model is differentially private."""

    @property
    def sharing_note(self) -> str:
        if self.is_model_private:
            return "This report reads the real rows, so the model's differential privacy guarantee does not cover it."
        return "The report file holds no real row, so you can pass it on."

    def get_question(self, question_id: str) -> Question:
        return {question.id: question for question in self.questions}[question_id]

    def render_html(self) -> str:
        return render_report(self)

    def to_html(self, path: str | os.PathLike[str]) -> None:
        with atomic_write(path) as file:
            file.write(self.render_html().encode())

    def to_json(self) -> str:
        return self.model_dump_json(indent=2)


def load_report(data: bytes | str) -> Report:
    """Parse the output of `Report.to_json`, migrating older format versions."""
    try:
        document = json.loads(data)
        while document["version"] in REPORT_MIGRATIONS:
            document = REPORT_MIGRATIONS[document["version"]](document)
        if document["version"] == REPORT_FORMAT_VERSION:
            return Report.model_validate(document)
    except (ValueError, KeyError, TypeError) as error:
        raise CTSynError("The report file is corrupt, or is not a CTSyn report. Run the evaluation again.") from error
    raise CTSynError(f"Report format version {document['version']!r} is not supported. Upgrade CTSyn to open it.")
