"""The report as one self-contained HTML page. Plots are static markup, without scripts or hidden data."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from pydantic import BaseModel

from ctsyn_core.evaluation.plots.styles import REAL_COLOR, SYNTHETIC_COLOR


def render_report(report: BaseModel) -> str:
    return _create_environment().get_template("html_report.html").render(report=report)


def render_regression(regression: BaseModel) -> str:
    """Return the report's table of coefficients, with its styles, for embedding in another page."""
    return _create_environment().get_template("regression.html").render(regression=regression)


@cache
def _create_environment() -> Environment:
    loader = FileSystemLoader(Path(__file__).parent)
    jinja = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    jinja.globals.update(real_color=REAL_COLOR, synthetic_color=SYNTHETIC_COLOR)
    return jinja
