"""Column types whose values are replaced by surrogates, and the detection of personal data."""
