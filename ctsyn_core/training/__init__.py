"""The corpus, pre-training and fine-tuning."""
