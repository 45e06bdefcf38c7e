"""Benchmarks, run from the project's root. `docs/benchmarks.md` gives the commands and the figures."""
