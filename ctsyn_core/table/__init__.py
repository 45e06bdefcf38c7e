"""File I/O, cards, column types and rules. This package does not import torch."""
