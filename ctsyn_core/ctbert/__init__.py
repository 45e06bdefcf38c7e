"""The CT-BERT cross-table classifier and its pre-training."""
