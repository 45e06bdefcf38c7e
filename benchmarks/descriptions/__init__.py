"""Training and evaluation of the classifier that reads a column's role from its description."""
