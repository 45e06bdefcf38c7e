"""Inference of the card from cells, headers and descriptions."""
