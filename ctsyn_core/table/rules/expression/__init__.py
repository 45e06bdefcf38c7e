"""The typed expression grammar that discovered and user-defined rules share."""
