"""Metrics, verdicts and plots that compare synthetic rows with real rows."""
