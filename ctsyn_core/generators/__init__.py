"""Implementations of the `TableGenerator` protocol."""
