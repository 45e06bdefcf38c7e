"""Versioned file formats and atomic writes."""
