"""The datetime column type."""
