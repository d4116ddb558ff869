"""Calibration checks, and the one rule that gives each a status."""
