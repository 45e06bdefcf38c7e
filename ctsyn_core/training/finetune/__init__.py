"""Fine-tuning of the generator on one table."""
