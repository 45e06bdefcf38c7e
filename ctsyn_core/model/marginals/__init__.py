"""Per-column distributions and their calibration."""
