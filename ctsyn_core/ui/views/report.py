"""The report on the Preview page: the four verdicts, and a tab with their scores."""

from html import escape
from typing import TYPE_CHECKING

import streamlit as st

from ctsyn_core.ui import tasks
from ctsyn_core.ui.state import TrainingRun
from ctsyn_core.ui.views.job_status import poll_result
from ctsyn_core.ui.views.widgets import (
    build_grid_options,
    create_row,
    render_chart,
    render_download_button,
    render_muted_text,
)
from ctsyn_core.ui.workspace import Workspace

if TYPE_CHECKING:
    from ctsyn_core.evaluation.comparison import Comparison
    from ctsyn_core.evaluation.results import Finding, MetricScore, Question, Report

_VERDICT_SYMBOLS = {"pass": "✓", "warn": "!", "fail": "✕", "neutral": "–", "unknown": "?"}
"""For accessibility, no verdict is indicated by colour alone."""
_MAX_FINDINGS, _CLOSEST_PAIR_COUNT = 3, 5


def render_verdicts(workspace: Workspace, run: TrainingRun) -> Report | None:
    with st.container(key="verdicts"):
        job = tasks.load_report(workspace, run)
        if job.is_active:
            st.caption("**The report is on its way.** You can look at the rows and download them meanwhile.")
        if report := poll_result(workspace, job, cancellable=True):
            tiles = "".join(
                f'<div class="ct-verdict ct-{question.verdict}">'
                f'<div class="ct-muted">{escape(question.title)}</div>'
                f"<b><span>{_VERDICT_SYMBOLS[question.verdict]}</span>{escape(question.answer)}</b></div>"
                for question in report.questions
            )
            st.html(f'<div class="ct-verdicts">{tiles}</div>')
    return report


def render_details(workspace: Workspace, run: TrainingRun, report: Report, comparison: Comparison) -> None:
    from ctsyn_core.evaluation.plots.html_report import render_regression

    previous_run = workspace.state.previous_run
    previous_report = poll_result(workspace, tasks.load_report(workspace, previous_run)) if previous_run else None
    with create_row():
        render_muted_text(f"{report.method} {report.sharing_note}")
        render_download_button("Download the report", report.render_html, f"{workspace.state.file_stem}_report.html")
    for number, question in enumerate(report.questions, start=1):
        with st.container(border=True):
            st.subheader(f"{number}. {question.title}", anchor=False)
            st.text(question.summary)
            st.html(_format_scores(question, previous_report.get_question(question.id) if previous_report else None))
            if question.id == "realism":
                _render_findings(comparison, "The columns that differ most", report.worst_columns)
                _render_findings(comparison, "The related pairs that differ most", report.worst_pairs)
            if question.id == "privacy":
                _render_closest_pairs(workspace, run, comparison)
            if question.id == "utility" and report.regression is not None:
                st.markdown("**The same regression on real and on new rows**")
                st.html(render_regression(report.regression))


def _format_scores(question: Question, previous_question: Question | None) -> str:
    header = "<th>Score</th><th>New rows</th><th>Unseen real rows</th>"
    rows = {score.id: _format_score_cells(score) for score in question.scores}
    if previous_question is not None:
        previous_values = {(item.id, item.basis): item.format_number(item.value) for item in previous_question.scores}
        header += "<th>Last run</th>"
        for score in question.scores:
            rows[score.id] += f"<td>{escape(previous_values.get((score.id, score.basis), '–'))}</td>"
    return f'<table class="ct-scores">{"".join(f"<tr>{row}</tr>" for row in [header, *rows.values()])}</table>'


def _format_score_cells(score: MetricScore) -> str:
    description = escape(" ".join(filter(None, [score.caption, score.why_missing])))
    symbol = f"<span>{_VERDICT_SYMBOLS[score.verdict]}</span>" if score.verdict in ("pass", "warn", "fail") else ""
    interval = escape(" to ".join(map(score.format_number, score.interval or ())))
    return (
        f'<td>{escape(score.name)}<div class="ct-muted">{description}</div></td>'
        f'<td class="ct-{score.verdict}">{symbol}{escape(score.format_number(score.value))}'
        f'<div class="ct-muted">{interval}</div></td><td>{escape(score.format_number(score.reference))}</td>'
    )


def _render_findings(comparison: Comparison, title: str, findings: list[Finding]) -> None:
    from ctsyn_core.evaluation.plots.figures import plot_marginal, plot_pair

    if not findings:
        return
    st.markdown(f"**{title}**")
    with st.grid(_MAX_FINDINGS, min_column_width=300):
        for index, finding in enumerate(findings[:_MAX_FINDINGS]):
            columns = finding.columns
            figure = plot_pair(comparison, *columns) if len(columns) == 2 else plot_marginal(comparison, *columns)
            with st.container(gap=None):
                render_muted_text(finding.caption)
                render_chart(figure, f"{title}-{index}")


def _render_closest_pairs(workspace: Workspace, run: TrainingRun, comparison: Comparison) -> None:
    from ctsyn_core.evaluation.privacy import closest_pairs

    st.markdown("**The new rows that come closest to a real one**")
    job = tasks.compute_plot_data(workspace, run, "closest", lambda _: closest_pairs(comparison, _CLOSEST_PAIR_COUNT))
    if (pairs := poll_result(workspace, job)) is not None:
        labels = [f"{pair_number}. {source}" for pair_number, source, _ in pairs.index]
        st.dataframe(pairs.set_axis(labels), **build_grid_options(len(pairs), len(pairs), hide_index=False))
