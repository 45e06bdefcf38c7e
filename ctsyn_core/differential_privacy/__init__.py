"""Differentially private estimation of a table. The real rows reach the output only through `mechanisms`."""
