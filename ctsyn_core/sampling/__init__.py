"""Conditional sampling, rejection of invalid rows, and imputation."""
