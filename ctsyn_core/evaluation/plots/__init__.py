"""Figures, projections and the HTML report."""
