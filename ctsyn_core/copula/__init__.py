"""A Gaussian copula over numbers and levels, which turns estimated correlations into rows for the generator."""
