"""Relabeling of synthetic rows by an ensemble, to improve predictors trained on them."""
