"""The numeric column type."""
