"""Borrowing relations between columns from another table on the same subject."""
