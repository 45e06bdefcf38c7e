"""What the language model reads from the descriptions in a card."""
