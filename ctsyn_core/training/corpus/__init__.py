"""The pre-training corpus and its sources."""
