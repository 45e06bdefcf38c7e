"""Scores generators on the CTSyn paper's tables. Its scores use no code from the product."""
