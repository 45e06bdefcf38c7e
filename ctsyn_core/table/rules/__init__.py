"""Discovery and enforcement of the rules that a table satisfies."""
