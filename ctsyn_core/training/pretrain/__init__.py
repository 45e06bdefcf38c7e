"""Cross-table pre-training of the generator."""
