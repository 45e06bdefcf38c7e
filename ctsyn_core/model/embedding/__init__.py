"""Text embeddings of the schema (paper section 3.1)."""
