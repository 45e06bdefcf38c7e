"""The definition of a metric, and text formatting that all checks share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from ctsyn_core.evaluation.checks.verdicts import is_alarm
from ctsyn_core.evaluation.context import EvaluationContext
from ctsyn_core.evaluation.results import MetricScore, ScoreUnit, Verdict
from ctsyn_core.formatting import format_list

MIN_METRIC_ROWS = 5
NO_TARGET_MESSAGE = "Needs a number or category as target: name the column to predict in the card."


class MetricUnavailableError(Exception):
    """The metric cannot be computed. The report shows the message; any other exception propagates."""

    verdict: Verdict = "unknown"


class MetricNotApplicableError(MetricUnavailableError):
    verdict: Verdict = "neutral"


@dataclass(frozen=True)
class MetricResult:
    value: float
    reference: float
    verdict: Verdict
    alarm_message: str = ""
    """Shown if `verdict` is "warn" or "fail"; otherwise `info_message` is."""
    interval: tuple[float, float] | None = None
    info_message: str = ""
    basis: str = ""
    detail: str = ""
    """See `MetricScore`."""


@dataclass(frozen=True)
class Metric:
    name: str
    measure: Callable[[EvaluationContext], MetricResult]
    description: str
    unit: ScoreUnit = "number"

    def compute_score(self, metric_id: str, context: EvaluationContext) -> MetricScore:
        context.check_cancelled()
        create_score = partial(MetricScore, id=metric_id, name=self.name, description=self.description, unit=self.unit)
        try:
            result = self.measure(context)
        except MetricUnavailableError as error:
            return create_score(verdict=error.verdict, why_missing=str(error))
        return create_score(
            value=result.value,
            reference=result.reference,
            interval=result.interval,
            verdict=result.verdict,
            basis=result.basis,
            detail=result.detail,
            message=result.alarm_message if is_alarm(result.verdict) else result.info_message,
        )


def compute_scores(metrics: dict[str, Metric], context: EvaluationContext) -> list[MetricScore]:
    """The keys of `metrics` are the metric IDs. Reports store them, so they must never change."""
    return [metric.compute_score(metric_id, context) for metric_id, metric in metrics.items()]


def require_test_rows(context: EvaluationContext) -> None:
    if not len(context.splits[0].test):
        raise MetricUnavailableError("Needs real rows that the generator never saw.")


def join_messages(scores: Iterable[MetricScore]) -> str:
    return " ".join(score.message for score in scores if score.message)


def format_names(names: Iterable[str]) -> str:
    return format_list([f"“{name}”" for name in names], max_count=4)


def format_row_count(count: int, singular_verb: str, plural_verb: str) -> str:
    return f"1 new row {singular_verb}" if count == 1 else f"{count:,} new rows {plural_verb}"
