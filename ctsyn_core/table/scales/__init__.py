"""Discovery of the numbers whose scale depends on the level of a category, or on a cluster."""
